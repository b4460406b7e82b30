//! Decompresses the beginning of a body, at a bounded cost.

use std::io::Read;

use brotli_decompressor::Decompressor;
use flate2::bufread::{GzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

/// Decompressing costs far more than reading, so less of a compressed body is looked at.
pub const MAX_DECODED: usize = 4 << 10;
/// HTTP allows Zstandard no larger window than 8 MiB (RFC 9659).
const MAX_ZSTD_WINDOW_BITS: u32 = 23;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coding {
    Identity,
    Gzip,
    Deflate,
    Brotli,
    Zstandard,
    Unknown,
}

impl Coding {
    pub fn of(headers: &HeaderMap) -> Self {
        let Some(value) = headers.get(CONTENT_ENCODING) else { return Coding::Identity };
        let known = [
            ("gzip", Coding::Gzip),
            ("br", Coding::Brotli),
            ("zstd", Coding::Zstandard),
            ("deflate", Coding::Deflate),
            ("x-gzip", Coding::Gzip),
            ("identity", Coding::Identity),
        ];
        let found =
            known.into_iter().find(|(name, _)| value.as_bytes().eq_ignore_ascii_case(name.as_bytes()));
        found.map_or(Coding::Unknown, |(_, coding)| coding)
    }

    /// As much as these first bytes of a body give, up to `MAX_DECODED`.
    pub fn decode(self, prefix: &[u8]) -> Vec<u8> {
        match self {
            Coding::Identity => beginning(prefix),
            Coding::Gzip => beginning(GzDecoder::new(prefix)),
            Coding::Deflate => beginning(ZlibDecoder::new(prefix)),
            Coding::Brotli => decode_brotli(prefix).unwrap_or_default(),
            Coding::Zstandard => decode_zstandard(prefix).unwrap_or_default(),
            Coding::Unknown => Vec::new(),
        }
    }
}

fn beginning(decoder: impl Read) -> Vec<u8> {
    let mut text = Vec::with_capacity(MAX_DECODED);
    // A prefix ends early, which is an error. What was decoded until then is kept.
    let _ = decoder.take(MAX_DECODED as u64).read_to_end(&mut text);
    text
}

/// The decoder fills its window before it gives anything, and a few bytes can fill 16 MiB. So it is told that the window
/// has at most 256 KiB, which changes nothing before that much has been decoded. The first byte has its size (RFC 7932, 9.1).
fn decode_brotli(prefix: &[u8]) -> Option<Vec<u8>> {
    /// This is no size of the RFC's, and the library would take it for one of up to 1 GiB.
    const LARGE_WINDOW: u8 = 0b001_0001;
    const SIZE_BITS: u8 = 0b1110;
    const OF_256_KIB: u8 = 0b0010;

    let (first, rest) = prefix.split_first().filter(|(first, _)| *first & 0x7f != LARGE_WINDOW)?;
    let is_large = first & 1 == 1 && first & SIZE_BITS != 0;
    let first = [if is_large { first & !SIZE_BITS | OF_256_KIB } else { *first }];
    Some(beginning(Decompressor::new(first.as_slice().chain(rest), MAX_DECODED)))
}

/// The decoder works on one block at a time, and a block has at most 128 KiB.
fn decode_zstandard(prefix: &[u8]) -> Option<Vec<u8>> {
    let mut decoder = zstd::Decoder::with_buffer(prefix).ok()?;
    decoder.window_log_max(MAX_ZSTD_WINDOW_BITS).ok()?;
    Some(beginning(decoder))
}
