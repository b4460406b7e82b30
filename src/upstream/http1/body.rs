//! Finds a response's body in the bytes that follow its head (RFC 9112, 6 and 7). Pure.

use bytes::{Buf, Bytes};
use http::HeaderMap;
use http_body::Frame;
use httparse::{EMPTY_HEADER, Status};

use super::head::convert;
use crate::body::{Broken, MAX_HEADERS};

/// For a chunk's size with its extensions, and for all trailers.
const MAX_FRAMING_SIZE: usize = 64 << 10;

/// What is yet to come of a body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rest {
    Nothing,
    Length(u64),
    UntilClose,
    ChunkSize,
    ChunkData(u64),
    ChunkEnd,
    Trailers,
}

impl Rest {
    pub fn of_length(length: u64) -> Self {
        if length == 0 { Rest::Nothing } else { Rest::Length(length) }
    }

    pub fn length(self) -> Option<u64> {
        match self {
            Rest::Nothing => Some(0),
            Rest::Length(length) => Some(length),
            _ => None,
        }
    }

    /// Takes the next frame off the front of `bytes`. There is none if more must be read, or the body has ended.
    pub fn take(&mut self, bytes: &mut Bytes) -> Result<Option<Frame<Bytes>>, Broken> {
        while !bytes.is_empty() {
            *self = match *self {
                Rest::Nothing => return Ok(None),
                Rest::UntilClose => return Ok(Some(Frame::data(std::mem::take(bytes)))),
                Rest::Length(length) => {
                    return Ok(Some(self.take_data(bytes, length, Rest::Length, Rest::Nothing)));
                }
                Rest::ChunkData(size) => {
                    return Ok(Some(self.take_data(bytes, size, Rest::ChunkData, Rest::ChunkEnd)));
                }
                // httparse would read a line without digits as the last chunk.
                Rest::ChunkSize if !bytes[0].is_ascii_hexdigit() => return Err(Broken::Malformed),
                // It also takes at most 16 digits.
                Rest::ChunkSize if bytes.starts_with(b"00") => {
                    bytes.advance(1);
                    Rest::ChunkSize
                }
                Rest::ChunkSize => match whole(httparse::parse_chunk_size(bytes).ok(), bytes)? {
                    Some((used, _)) if bytes[..used - 1].contains(&b'\n') => return Err(Broken::Malformed),
                    Some((used, size)) => {
                        bytes.advance(used);
                        if size == 0 { Rest::Trailers } else { Rest::ChunkData(size) }
                    }
                    None => return Ok(None),
                },
                Rest::ChunkEnd | Rest::Trailers if bytes.starts_with(b"\r\n") => {
                    bytes.advance(2);
                    if *self == Rest::ChunkEnd { Rest::ChunkSize } else { Rest::Nothing }
                }
                Rest::ChunkEnd if *bytes == "\r" => return Ok(None),
                Rest::ChunkEnd => return Err(Broken::Malformed),
                Rest::Trailers => return self.take_trailers(bytes),
            };
        }
        Ok(None)
    }

    fn take_data(&mut self, bytes: &mut Bytes, size: u64, more: fn(u64) -> Rest, then: Rest) -> Frame<Bytes> {
        let taken = size.min(bytes.len() as u64);
        *self = if taken < size { more(size - taken) } else { then };
        Frame::data(bytes.split_to(taken as usize))
    }

    fn take_trailers(&mut self, bytes: &mut Bytes) -> Result<Option<Frame<Bytes>>, Broken> {
        let mut fields = vec![EMPTY_HEADER; MAX_HEADERS];
        let Some((used, fields)) = whole(httparse::parse_headers(bytes, &mut fields).ok(), bytes)? else {
            return Ok(None);
        };
        let trailers =
            fields.iter().map(|field| convert(field, bytes)).collect::<Result<HeaderMap, Broken>>()?;
        bytes.advance(used);
        *self = Rest::Nothing;
        Ok(Some(Frame::trailers(trailers)))
    }
}

/// What was parsed of `bytes`, or none if it is worth waiting for more.
fn whole<T>(parsed: Option<Status<T>>, bytes: &[u8]) -> Result<Option<T>, Broken> {
    match parsed {
        Some(Status::Complete(value)) => Ok(Some(value)),
        Some(Status::Partial) if bytes.len() < MAX_FRAMING_SIZE => Ok(None),
        _ => Err(Broken::Malformed),
    }
}
