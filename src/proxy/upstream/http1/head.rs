//! Reads a response's head, and what it says of the body and the connection. Pure.

use std::mem::MaybeUninit;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Version, response};
use httparse::{ParserConfig, Status};
use hyper::ext::ReasonPhrase;

use super::body::BodyDecoder;
use super::error::ReplyError;
use super::fields::convert;
use crate::wire::fields::{MAX_HEADERS, tokens};

const USUAL_HEADERS: usize = 64;

pub struct Head {
    pub parts: response::Parts,
    pub body: BodyDecoder,
    pub keeps_alive: bool,
    /// Whether the service has said that it will close the connection after this response.
    pub service_closes: bool,
    /// The bytes of the head, as the service sent them.
    pub source: Bytes,
}

/// Takes a head off the front of `bytes`, if all of it is there. It then reuses the memory of `spare`.
pub fn take(
    bytes: &mut Bytes,
    limit: usize,
    method: &Method,
    spare: &mut HeaderMap,
) -> Result<Option<Head>, ReplyError> {
    let mut usual = [const { MaybeUninit::uninit() }; USUAL_HEADERS];
    let mut many = Vec::new();
    let mut parser = ParserConfig::default();
    let mut parsed = httparse::Response::new(&mut []);
    // RFC 9112, 5.1 and 5.2: a proxy mends these two in a response.
    parser
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true);
    let mut status = parser.parse_response_with_uninit_headers(&mut parsed, bytes, &mut usual);
    if status == Err(httparse::Error::TooManyHeaders) {
        many.resize(MAX_HEADERS, MaybeUninit::uninit());
        status = parser.parse_response_with_uninit_headers(&mut parsed, bytes, &mut many);
    }
    let size = match status {
        Ok(Status::Partial) if bytes.len() < limit => return Ok(None),
        Ok(Status::Complete(size)) if size <= limit => size,
        Ok(_) => return Err(ReplyError::HeadTooLarge(limit)),
        Err(error) => return Err(ReplyError::Head(error)),
    };
    let mut parts = Response::new(()).into_parts().0;
    parts.status = StatusCode::from_u16(parsed.code.unwrap_or(0)).map_err(|_| ReplyError::StatusLine)?;
    parts.version = if parsed.version == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 };
    if let Some(reason) = parsed.reason.filter(|reason| Some(*reason) != parts.status.canonical_reason()) {
        parts
            .extensions
            .insert(ReasonPhrase::try_from(reason.as_bytes()).map_err(|_| ReplyError::StatusLine)?);
    }
    parts.headers = std::mem::take(spare);
    parts.headers.clear();
    let mut framing = Framing::default();
    for field in parsed.headers.iter() {
        // This usual field would only be removed again.
        if field.value == b"keep-alive" && field.name.eq_ignore_ascii_case("connection") {
            framing.says_keep_alive = true;
            continue;
        }
        let (name, value) = convert(field, bytes)?;
        framing.note(&name, &value);
        parts.headers.try_append(name, value).map_err(|_| ReplyError::Field)?;
    }
    let body = framing.body(&parts, method)?;
    // RFC 9112, 6.3: the coding wins, but what follows such a reply cannot be trusted.
    let is_ambiguous = framing.chunked.is_some() && parts.headers.remove(CONTENT_LENGTH).is_some();
    let persists = !framing.says_close && (parts.version == Version::HTTP_11 || framing.says_keep_alive);
    // These have no body, but a service that announces one may send it, and the next request would get that.
    let may_trail =
        matches!(parts.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) && framing.announces_body();
    let keeps_alive = persists
        && !may_trail
        && !is_ambiguous
        && body != BodyDecoder::UntilClose
        && parts.status != StatusCode::SWITCHING_PROTOCOLS;
    Ok(Some(Head { parts, body, keeps_alive, service_closes: !persists, source: bytes.split_to(size) }))
}

/// What the fields so far say about where the body and the connection end.
#[derive(Default)]
struct Framing {
    /// Whether the last transfer coding is `chunked`, if there is any.
    chunked: Option<bool>,
    length: Option<u64>,
    has_bad_length: bool,
    says_close: bool,
    says_keep_alive: bool,
}

impl Framing {
    fn note(&mut self, name: &HeaderName, value: &HeaderValue) {
        if name == CONTENT_LENGTH {
            for token in tokens(value) {
                let digits = str::from_utf8(token).ok().filter(|text| !text.starts_with('+'));
                let length =
                    digits.and_then(|digits| digits.parse().ok()).filter(|length| *length <= i64::MAX as u64);
                self.has_bad_length |=
                    length.is_none() || self.length.is_some_and(|known| Some(known) != length);
                self.length = length;
            }
        } else if name == TRANSFER_ENCODING {
            let last = tokens(value).last().filter(|_| value.as_bytes().is_ascii());
            self.chunked = Some(last.is_some_and(|last| last.eq_ignore_ascii_case(b"chunked")));
        } else if name == CONNECTION {
            for token in tokens(value) {
                self.says_close |= token.eq_ignore_ascii_case(b"close");
                self.says_keep_alive |= token.eq_ignore_ascii_case(b"keep-alive");
            }
        }
    }

    fn announces_body(&self) -> bool {
        self.chunked.is_some() || self.has_bad_length || self.length.is_some_and(|length| length > 0)
    }

    /// Where the body ends, by RFC 9112, 6.1 and 6.3.
    fn body(&self, head: &response::Parts, method: &Method) -> Result<BodyDecoder, ReplyError> {
        if method == Method::HEAD || matches!(head.status.as_u16(), 100..200 | 204 | 304) {
            return Ok(BodyDecoder::Ended);
        }
        match (self.chunked, self.length) {
            (Some(_), _) if head.version == Version::HTTP_10 => Err(ReplyError::CodingInHttp10),
            (Some(true), _) => Ok(BodyDecoder::ChunkSize),
            (None, _) if self.has_bad_length => Err(ReplyError::ContentLength),
            (None, Some(length)) => Ok(BodyDecoder::of_length(length)),
            (Some(false), _) | (None, None) => Ok(BodyDecoder::UntilClose),
        }
    }
}
