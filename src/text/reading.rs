//! Bytes to text: UTF-8 or UTF-16 by its byte-order mark, or else Windows-1252, with any line ends.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use encoding_rs::WINDOWS_1252;
use encoding_rs_io::DecodeReaderBytesBuilder;

pub const MAX_LINE_SIZE: u64 = 4 << 20;
const GZIP_MARK: &[u8] = b"\x1f\x8b";

pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes.len() as u64 <= limit,
        "{} is larger than the limit of {}",
        path.display(),
        ByteSize(limit)
    );
    Ok(bytes)
}

pub fn read_file(path: &Path, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    plain(&read_bytes(path, limit)?[..]).read_to_end(&mut bytes)?;
    ensure!(
        !bytes.contains(&0),
        "{} is not text, or is UTF-16 without its mark; save it as UTF-8",
        path.display()
    );
    Ok(decode(&bytes).into_owned())
}

/// Without its gzip, if it has any. What is not UTF-16 is left for `decode`.
pub fn stream<'a>(input: impl Read + 'a) -> io::Result<impl Read + 'a> {
    let mut input = BufReader::new(input);
    let unpacked: Box<dyn Read + 'a> = match input.fill_buf()?.starts_with(GZIP_MARK) {
        true => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        false => Box::new(input),
    };
    Ok(plain(unpacked))
}

fn plain(input: impl Read) -> impl Read {
    LineFeeds {
        input: DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input),
        after_cr: false,
    }
}

pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| WINDOWS_1252.decode(bytes).0, Cow::Borrowed)
}

/// Those that are not blank, trimmed, with their numbers.
pub fn lines(mut input: impl BufRead) -> impl Iterator<Item = Result<(u64, String)>> {
    let (mut bytes, mut number) = (Vec::new(), 0);
    let mut next = move || loop {
        bytes.clear();
        number += 1;
        let size = input.by_ref().take(MAX_LINE_SIZE).read_until(b'\n', &mut bytes)? as u64;
        ensure!(
            size < MAX_LINE_SIZE,
            "line {number} is longer than the limit of {}",
            ByteSize(MAX_LINE_SIZE)
        );
        // Files that were joined keep each one's byte-order mark.
        match decode(&bytes).trim().trim_start_matches('\u{feff}') {
            _ if size == 0 => return Ok(None),
            "" => {}
            line => return Ok(Some((number, line.to_owned()))),
        }
    };
    std::iter::from_fn(move || next().transpose())
}

/// Turns CRLF and CR into LF.
struct LineFeeds<R> {
    input: R,
    after_cr: bool,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (size, mut kept) = (self.input.read(buffer)?, 0);
            for index in 0..size {
                let byte = buffer[index];
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from(!(self.after_cr && byte == b'\n'));
                self.after_cr = byte == b'\r';
            }
            if kept > 0 || size == 0 {
                return Ok(kept);
            }
        }
    }
}
