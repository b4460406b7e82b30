//! Turns a field that httparse has found into `http`'s types.

use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use httparse::Header;

use super::error::ReplyError;

/// The field must lie in `source`, whose memory its value then shares.
pub fn convert(field: &Header<'_>, source: &Bytes) -> Result<(HeaderName, HeaderValue), ReplyError> {
    let name = HeaderName::from_bytes(field.name.as_bytes()).map_err(|_| ReplyError::Field)?;
    let value = HeaderValue::from_maybe_shared(source.slice_ref(field.value)).or_else(|_| {
        // The value is folded over several lines, which RFC 9112, 5.2 tells a proxy to join.
        let lines: Vec<&[u8]> = field.value.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).collect();
        HeaderValue::try_from(lines.join(&b' ')).map_err(|_| ReplyError::Field)
    })?;
    Ok((name, value))
}
