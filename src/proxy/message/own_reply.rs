//! What the proxy itself tells a client whose request failed. The cause is never part of it.

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Response};

use super::grpc;
use crate::measure::{Outcome, Reason};

/// Callers who are refused together must not all come back together.
const RETRY_SECONDS: std::ops::RangeInclusive<u16> = 1..=4;
const PROXY_STATUS: HeaderName = HeaderName::from_static("proxy-status");

/// The error type for `Proxy-Status` (RFC 9209, 2.3).
fn error_type(reason: Reason) -> &'static str {
    use Reason::*;
    match reason {
        Dns => "dns_error",
        Refused => "connection_refused",
        ServiceTls => "tls_protocol_error",
        NoReply => "connection_terminated",
        InvalidReply | ServiceStatus | ErrorInBody => "http_protocol_error",
        CutReply => "http_response_incomplete",
        ConnectTimeout => "connection_timeout",
        ReplyTimeout | BodyTimeout | Deadline => "http_response_timeout",
        QueueFull | QueueTimeout | ConnectionLimit | StreamLimit | Memory | LocalPorts => {
            "connection_limit_reached"
        }
        Drain => "destination_unavailable",
        RateLimited => "http_request_denied",
        ClientLeft | ClientNotReading | Malformed | ClientTls | ClientTooSlow | TargetTooLong
        | HeadTooLarge => "http_request_error",
    }
}

/// Whether an HTTP/1 connection is of no further use after this failure.
pub fn ends_connection(reason: Reason) -> bool {
    reason.outcome() == Outcome::Rejected || matches!(reason, Reason::ConnectionLimit | Reason::Memory)
}

/// The trailers that end a gRPC call, which are also the headers of one that ends at once.
pub fn grpc_trailers(reason: Reason) -> HeaderMap {
    let status = HeaderValue::from(reason.grpc_status() as u16);
    let message = text_value(format!("truetail: {}", reason.description()));
    HeaderMap::from_iter([(grpc::STATUS, status), (grpc::MESSAGE, message)])
}

pub fn response(reason: Reason, is_grpc: bool) -> Response<Bytes> {
    let mut response = Response::new(Bytes::new());
    if is_grpc {
        *response.headers_mut() = grpc_trailers(reason);
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    } else {
        *response.status_mut() = reason.http_status();
        *response.body_mut() = format!("truetail: {}\n", reason.description()).into();
        let length = response.body().len().into();
        response.headers_mut().insert(CONTENT_LENGTH, length);
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    }
    let proxy_status = format!("truetail; error={}; details=\"{}\"", error_type(reason), reason.label());
    response.headers_mut().insert(PROXY_STATUS, text_value(proxy_status));
    if reason.outcome() == Outcome::Shed {
        response.headers_mut().insert(RETRY_AFTER, fastrand::u16(RETRY_SECONDS).into());
    }
    response
}

fn text_value(text: String) -> HeaderValue {
    text.try_into().unwrap_or(HeaderValue::from_static("truetail"))
}
