//! Turns a field that httparse has found into `http`'s types.

use bytes::Bytes;
use http::{HeaderName, HeaderValue, header};
use httparse::Header;

use super::error::ReplyError;

/// The field must lie in `source`, whose memory its value then shares.
#[inline]
pub fn convert(field: &Header<'_>, source: &Bytes) -> Result<(HeaderName, HeaderValue), ReplyError> {
    let name = name_of(field.name)?;
    let value =
        HeaderValue::from_maybe_shared(source.slice_ref(field.value)).or_else(|_| unfold(field.value))?;
    Ok((name, value))
}

/// Joins a value that is folded over several lines, as RFC 9112, 5.2 tells a proxy to.
#[cold]
fn unfold(value: &[u8]) -> Result<HeaderValue, ReplyError> {
    let lines: Vec<&[u8]> = value.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).collect();
    HeaderValue::try_from(lines.join(&b' ')).map_err(|_| ReplyError::Field)
}

/// Most replies have these names, in one of these spellings. Matching them saves checking and lowering each byte.
fn name_of(spelling: &str) -> Result<HeaderName, ReplyError> {
    Ok(match spelling {
        "Cache-Control" | "cache-control" => header::CACHE_CONTROL,
        "Connection" | "connection" => header::CONNECTION,
        "Content-Length" | "content-length" => header::CONTENT_LENGTH,
        "Content-Type" | "content-type" => header::CONTENT_TYPE,
        "Date" | "date" => header::DATE,
        "Server" | "server" => header::SERVER,
        "Transfer-Encoding" | "transfer-encoding" => header::TRANSFER_ENCODING,
        "Vary" | "vary" => header::VARY,
        _ => HeaderName::from_bytes(spelling.as_bytes()).map_err(|_| ReplyError::Field)?,
    })
}
