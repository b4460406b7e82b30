//! The changes that a request's head needs for the next hop, and no others (RFC 9110, 7.6).

use http::header::{
    AUTHORIZATION, CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, COOKIE, EXPECT,
    HOST, TE, TRAILER,
};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Method, Uri, Version, request};

use super::hop_by_hop;
use super::summary::HeadSummary;
use crate::wire::fields::join;
use crate::wire::forwarded::{self, FORWARDED_FOR, FORWARDED_HOST, FORWARDED_PROTO, FirstHop};

/// Room for the headers that we add. The reply later reuses the request's map, and finds room there too.
const ADDED_HEADERS: usize = 8;

/// Where a request came from, and where it goes.
pub struct Hop<'a> {
    pub client_address: &'a HeaderValue,
    pub is_secure: bool,
    /// Whether the peer may speak for a client of its own.
    pub is_trusted: bool,
    /// This becomes the `Host` of a request that has none.
    pub service: &'a Authority,
}

/// Makes a request of any version into the HTTP/1.1 request that the service gets. Gives true if the fields of a
/// [`FirstHop`] must yet be sent with it. An untrusted peer's claims must have been removed.
#[must_use]
pub fn forward(head: &mut request::Parts, summary: &HeadSummary, hop: &Hop<'_>, has_body: bool) -> bool {
    let headers = &mut head.headers;
    // A new map is just large enough, and would grow twice. Only one that is near its limit refuses.
    let _ = headers.try_reserve(ADDED_HEADERS);
    if summary.upgrades {
        hop_by_hop::strip_for_upgrade(headers);
    } else if summary.has_hop_by_hop {
        hop_by_hop::strip(headers);
    }
    if summary.takes_trailers || summary.is_grpc {
        headers.insert(TE, HeaderValue::from_static("trailers"));
        headers.append(CONNECTION, HeaderValue::from_static("TE"));
    }
    if summary.expects_continue && head.version == Version::HTTP_10 {
        headers.remove(EXPECT);
    }
    // HTTP/2 may split the cookies over several headers, and HTTP/1 may not (RFC 9113, 8.2.3).
    if summary.cookies > 1
        && head.version == Version::HTTP_2
        && let Some(cookie) = join(headers.get_all(COOKIE).iter(), b"; ")
    {
        headers.insert(COOKIE, cookie);
    }
    // HTTP/2 needs no length to say that a body is empty, and without one an HTTP/1 service may answer 411.
    if head.version == Version::HTTP_2 && !has_body && expects_body(&head.method) {
        headers.entry(CONTENT_LENGTH).or_insert(HeaderValue::from_static("0"));
    }
    let has_host = summary.hosts > 0 || head.uri.authority().is_some();
    // RFC 9112, 3.2.2, and RFC 9113, 8.3.1: the target's authority overrides Host.
    if let Some(authority) = head.uri.authority() {
        headers.insert(HOST, host_value(authority));
    }
    if head.uri.scheme().is_some() {
        head.uri = origin_form(&head.uri);
    }
    let is_first_hop = !(hop.is_trusted && summary.has_earlier_hop);
    if !is_first_hop {
        forwarded::extend(headers, hop.client_address, hop.is_secure);
    } else if !has_host {
        // The fields are added now, or `X-Forwarded-Host` would name the host that we supply below as the client's.
        let first_hop = FirstHop { client_address: hop.client_address, is_secure: hop.is_secure };
        first_hop.add_to(headers, &HeaderMap::new());
    }
    if !has_host {
        headers.insert(HOST, host_value(hop.service));
    }
    head.version = Version::HTTP_11;
    is_first_hop && has_host
}

/// Removes the fields that a service must not find if it merges trailers into the head (RFC 9110, 6.5.1).
pub fn forward_trailers(trailers: &mut HeaderMap, is_trusted: bool) {
    if !is_trusted {
        forwarded::strip_claims(trailers);
    }
    hop_by_hop::strip(trailers);
    let content = [CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, TRAILER];
    for name in
        content.iter().chain([&AUTHORIZATION, &HOST, &FORWARDED_FOR, &FORWARDED_HOST, &FORWARDED_PROTO])
    {
        trailers.remove(name);
    }
}

/// A request of any other method should not state a length of zero (RFC 9110, 8.6).
fn expects_body(method: &Method) -> bool {
    !matches!(*method, Method::GET | Method::HEAD | Method::DELETE | Method::OPTIONS | Method::TRACE)
}

fn origin_form(uri: &Uri) -> Uri {
    match uri.path_and_query() {
        Some(target) if target.as_str().starts_with(['/', '*']) => target.clone().into(),
        _ => uri.query().and_then(|query| format!("/?{query}").parse().ok()).unwrap_or_default(),
    }
}

fn host_value(authority: &Authority) -> HeaderValue {
    let authority = authority.as_str().as_bytes();
    let host_start = memchr::memrchr(b'@', authority).map_or(0, |at| at + 1);
    HeaderValue::from_bytes(&authority[host_start..]).unwrap_or(HeaderValue::from_static(""))
}
