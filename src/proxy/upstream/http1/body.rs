//! Finds a response's body in the bytes that follow its head (RFC 9112, 6 and 7). Pure.

use bytes::{Buf, Bytes};
use http::HeaderMap;
use http_body::Frame;
use httparse::{EMPTY_HEADER, Status};

use super::error::ReplyError;
use super::fields::convert;
use crate::wire::fields::MAX_HEADERS;

/// The limit on a chunk's size line with its extensions, and on all trailers together.
const MAX_FRAMING_SIZE: usize = 64 << 10;

/// What must come next in a body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BodyDecoder {
    Ended,
    Length(u64),
    UntilClose,
    ChunkSize,
    ChunkData(u64),
    ChunkEnd,
    Trailers,
}

impl BodyDecoder {
    pub fn of_length(length: u64) -> Self {
        if length == 0 { BodyDecoder::Ended } else { BodyDecoder::Length(length) }
    }

    pub fn length(self) -> Option<u64> {
        match self {
            BodyDecoder::Ended => Some(0),
            BodyDecoder::Length(length) => Some(length),
            _ => None,
        }
    }

    /// How many of the next bytes are known to be data, with no framing among them.
    pub fn data_ahead(self) -> u64 {
        match self {
            BodyDecoder::Length(size) | BodyDecoder::ChunkData(size) => size,
            _ => 0,
        }
    }

    /// Takes the next frame off the front of `bytes`. There is none if more must be read, or the body has ended.
    pub fn take(&mut self, bytes: &mut Bytes) -> Result<Option<Frame<Bytes>>, ReplyError> {
        while !bytes.is_empty() {
            *self = match *self {
                BodyDecoder::Ended => return Ok(None),
                BodyDecoder::UntilClose => return Ok(Some(Frame::data(std::mem::take(bytes)))),
                BodyDecoder::Length(length) => {
                    return Ok(Some(self.take_data(bytes, length, BodyDecoder::Length, BodyDecoder::Ended)));
                }
                BodyDecoder::ChunkData(size) => {
                    return Ok(Some(self.take_data(
                        bytes,
                        size,
                        BodyDecoder::ChunkData,
                        BodyDecoder::ChunkEnd,
                    )));
                }
                // httparse would read a line without digits as the last chunk.
                BodyDecoder::ChunkSize if !bytes[0].is_ascii_hexdigit() => return Err(ReplyError::ChunkSize),
                // httparse takes at most 16 digits, so leading zeros are dropped first.
                BodyDecoder::ChunkSize if bytes.starts_with(b"00") => {
                    bytes.advance(1);
                    BodyDecoder::ChunkSize
                }
                BodyDecoder::ChunkSize => {
                    match whole(httparse::parse_chunk_size(bytes).map_err(|_| ReplyError::ChunkSize)?, bytes)?
                    {
                        Some((used, _)) if bytes[..used - 1].contains(&b'\n') => {
                            return Err(ReplyError::ChunkSize);
                        }
                        Some((used, size)) => {
                            bytes.advance(used);
                            if size == 0 { BodyDecoder::Trailers } else { BodyDecoder::ChunkData(size) }
                        }
                        None => return Ok(None),
                    }
                }
                BodyDecoder::ChunkEnd | BodyDecoder::Trailers if bytes.starts_with(b"\r\n") => {
                    bytes.advance(2);
                    if *self == BodyDecoder::ChunkEnd { BodyDecoder::ChunkSize } else { BodyDecoder::Ended }
                }
                BodyDecoder::ChunkEnd if *bytes == "\r" => return Ok(None),
                BodyDecoder::ChunkEnd => return Err(ReplyError::ChunkEnd),
                BodyDecoder::Trailers => return self.take_trailers(bytes),
            };
        }
        Ok(None)
    }

    fn take_data(
        &mut self,
        bytes: &mut Bytes,
        size: u64,
        more: fn(u64) -> BodyDecoder,
        then: BodyDecoder,
    ) -> Frame<Bytes> {
        let taken = size.min(bytes.len() as u64);
        *self = if taken < size { more(size - taken) } else { then };
        Frame::data(bytes.split_to(taken as usize))
    }

    #[cold]
    fn take_trailers(&mut self, bytes: &mut Bytes) -> Result<Option<Frame<Bytes>>, ReplyError> {
        let mut fields = vec![EMPTY_HEADER; MAX_HEADERS];
        let parsed = httparse::parse_headers(bytes, &mut fields).map_err(ReplyError::Trailers)?;
        let Some((used, fields)) = whole(parsed, bytes)? else {
            return Ok(None);
        };
        // httparse also ends a line at a bare LF. hyper does not, so the two would disagree on where the reply ends.
        if bytes[..used].split_inclusive(|byte| *byte == b'\n').any(|line| !line.ends_with(b"\r\n")) {
            return Err(ReplyError::Trailers(httparse::Error::NewLine));
        }
        let trailers =
            fields.iter().map(|field| convert(field, bytes)).collect::<Result<HeaderMap, ReplyError>>()?;
        bytes.advance(used);
        *self = BodyDecoder::Ended;
        Ok(Some(Frame::trailers(trailers)))
    }
}

/// What was parsed of `bytes`, or none if it is worth waiting for more.
fn whole<T>(parsed: Status<T>, bytes: &[u8]) -> Result<Option<T>, ReplyError> {
    match parsed {
        Status::Complete(value) => Ok(Some(value)),
        Status::Partial if bytes.len() < MAX_FRAMING_SIZE => Ok(None),
        Status::Partial => Err(ReplyError::FramingTooLarge(MAX_FRAMING_SIZE)),
    }
}
