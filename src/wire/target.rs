//! Targets and hosts that clients really send and servers really take, but that `http`'s types cannot hold.

use bytes::Bytes;
use http::uri::PathAndQuery;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use crate::measure::Reason;
use crate::wire::failure::Failure;

/// With the bytes outside ASCII, these are all that `PathAndQuery` can refuse in a target that we pass on.
const ODD: &AsciiSet = &CONTROLS.add(b'"').add(b'<').add(b'>').add(b'`');

/// A request's path and query as its client sent them. It is in the head's extensions only if the head's URI,
/// which then has a percent-encoded copy, differs.
#[derive(Clone, Debug)]
pub struct VerbatimTarget(pub Bytes);

/// A request was parsed with a stand-in, and cannot get its own target back. It must not reach the service.
#[derive(Debug, thiserror::Error)]
#[error("its target or host was replaced for parsing, and the original is lost")]
pub struct LostTarget;

impl From<LostTarget> for Failure {
    fn from(error: LostTarget) -> Self {
        Failure::new(Reason::Malformed, error)
    }
}

pub fn is_odd(byte: u8) -> bool {
    matches!(byte, b'"' | b'<' | b'>' | b'`' | 0x80..)
}

/// Whether this is a path and query that only its odd bytes keep out of a URI.
pub fn needs_verbatim(target: &[u8]) -> bool {
    target.iter().copied().any(is_odd)
        && target.starts_with(b"/")
        && !target.iter().any(|byte| *byte == b' ' || byte.is_ascii_control())
        && PathAndQuery::try_from(target).is_err()
}

/// Gives a head this path and query, in place of the stand-in with which it was parsed.
pub fn restore(head: &mut http::request::Parts, target: &[u8]) -> Result<(), LostTarget> {
    // A fragment is never part of a request, and `PathAndQuery` drops it from the other targets too.
    let target = target.split(|byte| *byte == b'#').next().unwrap_or_default();
    let exact = PathAndQuery::try_from(target).ok();
    if exact.is_none() {
        head.extensions.insert(VerbatimTarget(Bytes::copy_from_slice(target)));
    }
    // Where the encoded copy would be too long, the stand-in remains for routing and logs.
    let Some(shown) = exact.or_else(|| percent_encode(target, ODD).to_string().parse().ok()) else {
        return Ok(());
    };
    let mut parts = head.uri.clone().into_parts();
    parts.path_and_query = Some(shown);
    head.uri = http::Uri::from_parts(parts).map_err(|_| LostTarget)?;
    Ok(())
}

/// Whether this is a host that `Authority` refuses, although all its characters may be in one (RFC 3986, 3.2.2).
/// gRPC's C core sends `10.0.0.1:80%2C10.0.0.2:80` for a list of addresses.
pub fn is_odd_host(host: &[u8]) -> bool {
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"-._~!$&'()*+,;=%:[]".contains(byte);
    !host.is_empty() && http::uri::Authority::try_from(host).is_err() && host.iter().all(is_allowed)
}
