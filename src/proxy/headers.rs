//! The changes that a message's head needs for the next hop, and no others (RFC 9110, 7.6).

use http::header::{
    AUTHORIZATION, CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, COOKIE, EXPECT,
    HOST, TE, TRAILER, TRANSFER_ENCODING, UPGRADE,
};
use http::uri::{Authority, PathAndQuery};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, Version, request, response};

use super::client::Client;
use super::grpc;
use super::provenance::{Trace, parse_traceparent};
use crate::body::{tokens, write_fields};
use crate::measure::{Phase, Phases, Reason};
use crate::time::seconds;

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const SERVER_TIMING: HeaderName = HeaderName::from_static("server-timing");
const HOP_BY_HOP: [&str; 7] =
    ["connection", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade", "http2-settings"];

/// What one pass over a request's headers found.
#[derive(Default)]
pub struct Facts {
    pub is_grpc: bool,
    pub expects_continue: bool,
    pub upgrades: bool,
    pub trace: Option<Trace>,
    hosts: usize,
    cookies: usize,
    /// In the manner of HTTP/1.
    size: usize,
    has_hop_by_hop: bool,
    takes_trailers: bool,
    has_odd_coding: bool,
}

impl Facts {
    pub fn of(head: &request::Parts) -> Self {
        let (mut facts, mut codings) = (Facts::default(), 0);
        for (name, value) in &head.headers {
            let (name, bytes) = (name.as_str(), value.as_bytes());
            facts.size += name.len() + bytes.len() + 4;
            facts.has_hop_by_hop |= HOP_BY_HOP.contains(&name);
            match name {
                "host" => facts.hosts += 1,
                "cookie" => facts.cookies += 1,
                "content-type" => facts.is_grpc = grpc::is_content_type(bytes),
                "expect" => facts.expects_continue = bytes.eq_ignore_ascii_case(b"100-continue"),
                "traceparent" => facts.trace = parse_traceparent(bytes),
                "te" => facts.takes_trailers |= has_token(value, b"trailers"),
                "transfer-encoding" => {
                    codings += 1;
                    facts.has_odd_coding = codings > 1 || !bytes.eq_ignore_ascii_case(b"chunked");
                }
                // A tunnel of HTTP/2 would carry requests that nobody times.
                "upgrade" if head.version == Version::HTTP_11 && !has_token(value, b"h2c") => {
                    facts.upgrades =
                        head.headers.get_all(CONNECTION).iter().any(|value| has_token(value, b"upgrade"));
                }
                _ => {}
            }
        }
        facts
    }

    /// Why this request must not reach the service, if it must not.
    pub fn objection(&self, head: &request::Parts, max_head_size: usize) -> Option<Reason> {
        let target = head.uri.path_and_query().map_or("", PathAndQuery::as_str);
        let lacks_host = self.hosts == 0
            && (head.version == Version::HTTP_11
                || (head.version == Version::HTTP_2 && head.uri.authority().is_none()));
        let is_path =
            target.starts_with('/') || (head.uri.scheme().is_some() && head.method != Method::CONNECT);
        let is_asterisk = target == "*" && head.method == Method::OPTIONS;
        if lacks_host || self.hosts > 1 || self.has_odd_coding || !(is_path || is_asterisk) {
            Some(Reason::Malformed)
        } else if head.version != Version::HTTP_2 {
            None
        } else if target.len() > max_head_size {
            Some(Reason::TargetTooLong)
        } else {
            (self.size + target.len() > max_head_size).then_some(Reason::HeadTooLarge)
        }
    }
}

fn has_token(value: &HeaderValue, token: &[u8]) -> bool {
    tokens(value).any(|each| each.eq_ignore_ascii_case(token))
}

pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let first =
        |headers: &HeaderMap| headers.keys().find(|name| HOP_BY_HOP.contains(&name.as_str())).cloned();
    while let Some(name) = first(headers) {
        let lists =
            headers.get_all(&name).iter().filter(|value| name == CONNECTION && *value != "keep-alive");
        let named: Vec<HeaderName> =
            lists.flat_map(tokens).filter_map(|token| HeaderName::from_bytes(token).ok()).collect();
        named
            .into_iter()
            .chain([name])
            .filter(|name| name != HOST)
            .for_each(|name| drop(headers.remove(name)));
    }
}

/// Strips the hop's headers, but passes an upgrade on.
fn strip_for_upgrade(headers: &mut HeaderMap) {
    let protocols: Vec<HeaderValue> = headers.get_all(UPGRADE).iter().cloned().collect();
    strip_hop_by_hop(headers);
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.extend(protocols.into_iter().map(|protocol| (UPGRADE, protocol)));
}

fn join<'a>(values: impl Iterator<Item = &'a HeaderValue>, separator: &[u8]) -> Option<HeaderValue> {
    values
        .map(HeaderValue::as_bytes)
        .filter(|value| !value.is_empty())
        .collect::<Vec<&[u8]>>()
        .join(separator)
        .try_into()
        .ok()
}

/// Makes a request of any version into the HTTP/1.1 request that the service gets.
pub fn forward_request(head: &mut request::Parts, facts: &Facts, client: &Client) {
    let headers = &mut head.headers;
    if facts.upgrades {
        strip_for_upgrade(headers);
    } else if facts.has_hop_by_hop {
        strip_hop_by_hop(headers);
    }
    if facts.takes_trailers || facts.is_grpc {
        headers.insert(TE, HeaderValue::from_static("trailers"));
        headers.append(CONNECTION, HeaderValue::from_static("TE"));
    }
    if facts.expects_continue && head.version == Version::HTTP_10 {
        headers.remove(EXPECT);
    }
    // RFC 9113, 8.2.3.
    if let Some(cookie) = (facts.cookies > 1 && head.version == Version::HTTP_2)
        .then(|| join(headers.get_all(COOKIE).iter(), b"; "))
        .flatten()
    {
        headers.insert(COOKIE, cookie);
    }
    // RFC 9112, 3.2.2, and RFC 9113, 8.3.1: the target's authority overrides Host.
    if let Some(authority) = head.uri.authority() {
        headers.insert(HOST, host_value(authority));
    }
    if head.uri.scheme().is_some() {
        head.uri = origin_form(&head.uri);
    }
    add_forwarded(headers, client);
    if facts.hosts == 0 {
        headers.entry(HOST).or_insert_with(|| host_value(&client.worker.shared.service.address.authority));
    }
    head.version = Version::HTTP_11;
}

/// RFC 9110, 6.5.1. A service that merges trailers into the head must not find these there.
pub fn forward_request_trailers(trailers: &mut HeaderMap) {
    strip_hop_by_hop(trailers);
    let content = [CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, TRAILER];
    for name in
        content.into_iter().chain([AUTHORIZATION, HOST, FORWARDED_FOR, FORWARDED_HOST, FORWARDED_PROTO])
    {
        trailers.remove(name);
    }
}

fn origin_form(uri: &Uri) -> Uri {
    match uri.path_and_query() {
        Some(target) if target.as_str().starts_with(['/', '*']) => target.clone().into(),
        _ => uri.query().and_then(|query| format!("/?{query}").parse().ok()).unwrap_or_default(),
    }
}

fn host_value(authority: &Authority) -> HeaderValue {
    let host = authority.as_str().rsplit('@').next().unwrap_or_default();
    HeaderValue::from_str(host).unwrap_or(HeaderValue::from_static(""))
}

/// A load balancer in front knows the original scheme and host better than we do, so its values stay.
fn add_forwarded(headers: &mut HeaderMap, client: &Client) {
    match headers.entry(FORWARDED_FOR) {
        http::header::Entry::Vacant(entry) => drop(entry.insert(client.address.clone())),
        http::header::Entry::Occupied(mut entry) => {
            let chain = join(entry.iter().chain([&client.address]), b", ");
            entry.insert(chain.unwrap_or_else(|| client.address.clone()));
        }
    }
    let (secure, clear) = const { (HeaderValue::from_static("https"), HeaderValue::from_static("http")) };
    headers.entry(FORWARDED_PROTO).or_insert(if client.secure { secure } else { clear });
    if let Some(host) = headers.get(HOST).cloned() {
        headers.entry(FORWARDED_HOST).or_insert(host);
    }
}

/// Readies the service's response for a client of this version.
pub fn forward_response(head: &mut response::Parts, client: Version, is_grpc: bool) -> Result<(), Reason> {
    let headers = &mut head.headers;
    // Only `chunked` has been undone. Any other coding is still on the body, and only HTTP/1.1 can say so.
    let codings = || headers.get_all(TRANSFER_ENCODING).iter();
    let is_coded = codings()
        .flat_map(tokens)
        .any(|coding| !coding.eq_ignore_ascii_case(b"chunked") && !coding.eq_ignore_ascii_case(b"identity"));
    let coding = if is_coded { join(codings(), b", ") } else { None };
    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        strip_for_upgrade(headers);
    } else {
        strip_hop_by_hop(headers);
    }
    match (coding, client) {
        (Some(coding), Version::HTTP_11) => drop(headers.insert(TRANSFER_ENCODING, coding)),
        (Some(_), _) => return Err(Reason::InvalidReply),
        (None, _) => {}
    }
    if client == Version::HTTP_2 {
        mend_length(headers, head.status);
    }
    if is_grpc && client == Version::HTTP_11 && !headers.contains_key(grpc::STATUS) {
        // hyper sends only the trailers that were announced.
        headers
            .append(TRAILER, HeaderValue::from_static("grpc-status, grpc-message, grpc-status-details-bin"));
    }
    head.version = Version::HTTP_11;
    Ok(())
}

/// HTTP/1 clients bear with a repeated length, or one on a 204. HTTP/2 clients do not.
fn mend_length(headers: &mut HeaderMap, status: StatusCode) {
    let http::header::Entry::Occupied(mut lengths) = headers.entry(CONTENT_LENGTH) else { return };
    if status == StatusCode::NO_CONTENT {
        lengths.remove();
    } else if lengths.iter().flat_map(tokens).nth(1).is_some() {
        let first = tokens(lengths.get()).find_map(|token| HeaderValue::from_bytes(token).ok());
        first.map(|first| lengths.insert(first));
    }
}

pub fn announces_close(headers: &HeaderMap) -> bool {
    headers.get_all(CONNECTION).iter().any(|value| has_token(value, b"close"))
}

pub fn is_event_stream(headers: &HeaderMap) -> bool {
    let start = headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().get(..17));
    start.is_some_and(|start| start.eq_ignore_ascii_case(b"text/event-stream"))
}

/// The phases so far, in milliseconds, after any timings of the service's own.
pub fn add_server_timing(headers: &mut HeaderMap, phases: &Phases) {
    let used = Phase::ALL.into_iter().filter(|phase| phases[*phase] > 0 || *phase == Phase::Queue);
    let metrics: Vec<String> =
        used.map(|phase| format!("{};dur={:.3}", phase.label(), seconds(phases[phase]) * 1e3)).collect();
    if let Ok(value) = metrics.join(", ").try_into() {
        headers.append(SERVER_TIMING, value);
    }
}

/// A response's head in HTTP/1.1, for the few that hyper cannot send for us.
pub fn encode_head<B>(response: &http::Response<B>, out: &mut Vec<u8>) {
    let status = response.status();
    out.extend(
        format!("HTTP/1.1 {} {}\r\n", status.as_str(), status.canonical_reason().unwrap_or_default()).bytes(),
    );
    write_fields(response.headers(), out);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(500))]

        #[test]
        fn no_hop_header_survives_and_no_other_is_lost(
            fields in prop::collection::vec(("connection|te|upgrade|keep-alive|host|x-a|x-b", "(x-a|X-B|host|close|[ ,;é\"]){0,5}"), 0..8),
        ) {
            let mut headers: HeaderMap =
                fields.iter().map(|(name, value)| (name.parse().unwrap(), HeaderValue::from_bytes(value.as_bytes()).unwrap())).collect();
            strip_hop_by_hop(&mut headers);
            let named = |name: &str| {
                let lists = fields.iter().filter(|(each, _)| each == "connection");
                name != "host" && lists.flat_map(|(_, list)| list.split(',')).any(|token| token.trim().eq_ignore_ascii_case(name))
            };
            let kept = fields.iter().filter(|(name, _)| !HOP_BY_HOP.contains(&name.as_str()) && !named(name));
            prop_assert_eq!(headers.len(), kept.count());
        }
    }
}
