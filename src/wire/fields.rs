//! Header and trailer fields, as both sides of the proxy read and write them.

use bytes::BufMut;
use http::{HeaderName, HeaderValue};

/// The most header fields in one HTTP/1 message.
pub const MAX_HEADERS: usize = 1024;

/// The items of a field that is a list.
pub fn tokens(value: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    value.as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii)
}

pub fn has_token(value: &HeaderValue, token: &[u8]) -> bool {
    tokens(value).any(|each| each.eq_ignore_ascii_case(token))
}

/// Joins the values that are not empty into one.
pub fn join<'a>(values: impl Iterator<Item = &'a HeaderValue>, separator: &[u8]) -> Option<HeaderValue> {
    values
        .map(HeaderValue::as_bytes)
        .filter(|value| !value.is_empty())
        .collect::<Vec<&[u8]>>()
        .join(separator)
        .try_into()
        .ok()
}

/// Writes HTTP/1 lines, and the empty one that ends them. `http` lets no name or value hold a line's end.
pub fn write_fields<'a>(
    fields: impl IntoIterator<Item = (&'a HeaderName, &'a HeaderValue)>,
    bytes: &mut impl BufMut,
) {
    fields.into_iter().for_each(|(name, value)| {
        bytes.put_slice(name.as_ref());
        bytes.put_slice(b": ");
        bytes.put_slice(value.as_bytes());
        bytes.put_slice(b"\r\n");
    });
    bytes.put_slice(b"\r\n");
}
