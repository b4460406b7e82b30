//! The changes that a response's head needs for the client, and what the proxy reads in it.

use bytes::BytesMut;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, Entry, TRAILER, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Version, response};

use super::{grpc, hop_by_hop};
use crate::base::time::seconds;
use crate::measure::{Phase, Phases, Reason};
use crate::wire::failure::Failure;
use crate::wire::fields::{has_token, join, tokens, write_fields};

const SERVER_TIMING: HeaderName = HeaderName::from_static("server-timing");

/// Readies the service's response for a client of this version.
pub fn forward(head: &mut response::Parts, client: Version, is_grpc: bool) -> Result<(), Failure> {
    if head.status == StatusCode::SWITCHING_PROTOCOLS || hop_by_hop::has_any(&head.headers) {
        replace_hop_by_hop(head, client)?;
    }
    let headers = &mut head.headers;
    mend_length(headers, head.status);
    if is_grpc && client == Version::HTTP_11 && !headers.contains_key(grpc::STATUS) {
        // hyper sends only the trailers that were announced, and none behind a length.
        headers.remove(CONTENT_LENGTH);
        headers
            .append(TRAILER, HeaderValue::from_static("grpc-status, grpc-message, grpc-status-details-bin"));
    }
    head.version = Version::HTTP_11;
    Ok(())
}

fn replace_hop_by_hop(head: &mut response::Parts, client: Version) -> Result<(), Failure> {
    let headers = &mut head.headers;
    // Only `chunked` has been undone. Any other coding is still on the body, and only HTTP/1.1 can say so.
    let codings = || headers.get_all(TRANSFER_ENCODING).iter();
    let is_coded = codings()
        .flat_map(tokens)
        .any(|coding| !coding.eq_ignore_ascii_case(b"chunked") && !coding.eq_ignore_ascii_case(b"identity"));
    let coding = if is_coded { join(codings(), b", ") } else { None };
    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        hop_by_hop::strip_for_upgrade(headers);
    } else {
        hop_by_hop::strip(headers);
    }
    match (coding, client) {
        (Some(coding), Version::HTTP_11) => drop(headers.insert(TRANSFER_ENCODING, coding)),
        (Some(_), _) => {
            let cause = "it has a transfer-encoding that the client's HTTP version cannot carry";
            return Err(Failure::new(Reason::InvalidReply, cause));
        }
        (None, _) => {}
    }
    Ok(())
}

/// Leaves one length, or none. hyper writes no reply to a HEAD that has two, and HTTP/2 clients fail a stream for that,
/// or for a length on a 204. Lengths that disagree get here only where they do not say where the body ends.
fn mend_length(headers: &mut HeaderMap, status: StatusCode) {
    let Entry::Occupied(mut lengths) = headers.entry(CONTENT_LENGTH) else { return };
    let is_number = |text: &[u8]| !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    if status == StatusCode::NO_CONTENT {
        lengths.remove();
    } else if !is_number(lengths.get().as_bytes()) || lengths.iter().nth(1).is_some() {
        let mut numbers =
            lengths.iter().flat_map(tokens).map(|text| str::from_utf8(text).ok()?.parse::<u64>().ok());
        let first = numbers.next().flatten();
        match first.filter(move |_| numbers.all(|number| number == first)) {
            Some(length) => drop(lengths.insert(length.into())),
            None => drop(lengths.remove()),
        }
    }
}

/// HTTP/2 clients take a length among the trailers for that of the body, and fail the stream (RFC 9110, 6.5.1).
pub fn forward_trailers(trailers: &mut HeaderMap) {
    hop_by_hop::strip(trailers);
    trailers.remove(CONTENT_LENGTH);
}

pub fn announces_close(headers: &HeaderMap) -> bool {
    headers.get_all(CONNECTION).iter().any(|value| has_token(value, b"close"))
}

pub fn is_event_stream(headers: &HeaderMap) -> bool {
    let start = headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().get(..17));
    start.is_some_and(|start| start.eq_ignore_ascii_case(b"text/event-stream"))
}

/// Adds the phases so far, in milliseconds, after any timings of the service's own.
#[inline(never)]
pub fn add_server_timing(headers: &mut HeaderMap, phases: &Phases) {
    let used = Phase::ALL.into_iter().filter(|phase| phases[*phase] > 0 || *phase == Phase::Queue);
    let metrics: Vec<String> =
        used.map(|phase| format!("{};dur={:.3}", phase.label(), seconds(phases[phase]) * 1e3)).collect();
    if let Ok(value) = metrics.join(", ").try_into() {
        headers.append(SERVER_TIMING, value);
    }
}

/// Writes a response's head in HTTP/1.1, for the few that hyper cannot send for us.
pub fn encode_head<B>(response: &http::Response<B>, out: &mut BytesMut) {
    let status = response.status();
    out.extend(
        format!("HTTP/1.1 {} {}\r\n", status.as_str(), status.canonical_reason().unwrap_or_default()).bytes(),
    );
    write_fields(response.headers(), out);
}
