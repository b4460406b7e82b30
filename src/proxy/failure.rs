//! What the proxy itself tells a client whose request failed.

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use super::grpc;
use crate::measure::{GrpcStatus, Outcome, Reason};

const PROXY_STATUS: HeaderName = HeaderName::from_static("proxy-status");

/// The status, the error type of RFC 9209, and a sentence for people.
fn describe(reason: Reason) -> (u16, &'static str, &'static str) {
    use Reason::*;
    match reason {
        Dns => (502, "dns_error", "the service's name does not resolve"),
        Refused => (502, "connection_refused", "the service refused the connection"),
        ServiceTls => (502, "tls_protocol_error", "the TLS handshake with the service failed"),
        NoReply => (502, "connection_terminated", "the service closed the connection without a reply"),
        InvalidReply | ServiceStatus => (502, "http_protocol_error", "the service's reply is not valid"),
        CutReply => (502, "http_response_incomplete", "the service cut its reply short"),
        ConnectTimeout => (504, "connection_timeout", "the service did not take the connection in time"),
        ReplyTimeout | BodyTimeout => (504, "http_response_timeout", "the service did not answer in time"),
        Deadline => (504, "http_response_timeout", "the caller's deadline has passed"),
        QueueFull => (503, "connection_limit_reached", "the service is busy and its queue is full"),
        QueueTimeout => (503, "connection_limit_reached", "the service is busy and the wait was too long"),
        ConnectionLimit => (503, "connection_limit_reached", "the proxy has too many connections"),
        StreamLimit => (503, "connection_limit_reached", "this connection has too many streams"),
        Drain => (503, "destination_unavailable", "the proxy is shutting down"),
        ClientLeft | ClientNotReading => (499, "http_request_error", "the request ended early"),
        Malformed => (400, "http_request_error", "the request is malformed"),
        ClientTls => (400, "http_request_error", "this port speaks TLS"),
        ClientTooSlow => (408, "http_request_error", "the request took too long to arrive"),
        TargetTooLong => (414, "http_request_error", "the request's target is too long"),
        RateLimited => (429, "http_request_denied", "there are too many requests"),
        HeadTooLarge => (431, "http_request_error", "the request's headers are too large or too many"),
    }
}

pub fn status(reason: Reason) -> StatusCode {
    StatusCode::from_u16(describe(reason).0).unwrap_or(StatusCode::BAD_GATEWAY)
}

/// Whether an HTTP/1 connection is of no further use after this failure.
pub fn ends_connection(reason: Reason) -> bool {
    matches!(reason.outcome(), Outcome::Rejected | Outcome::Abandoned) || reason == Reason::ConnectionLimit
}

pub fn grpc_status(reason: Reason) -> GrpcStatus {
    match (reason.outcome(), reason) {
        (Outcome::Timeout, _) | (_, Reason::ClientTooSlow) => GrpcStatus::DeadlineExceeded,
        (Outcome::Abandoned, _) => GrpcStatus::Cancelled,
        (_, Reason::HeadTooLarge | Reason::TargetTooLong) => GrpcStatus::ResourceExhausted,
        (Outcome::Rejected, _) | (_, Reason::InvalidReply) => GrpcStatus::Internal,
        _ => GrpcStatus::Unavailable,
    }
}

/// The trailers that end a gRPC call, which are also the headers of one that ends at once.
pub fn grpc_trailers(reason: Reason) -> HeaderMap {
    let message = text_value(format!("truetail: {}", describe(reason).2));
    HeaderMap::from_iter([(grpc::STATUS, (grpc_status(reason) as u16).into()), (grpc::MESSAGE, message)])
}

pub fn response(reason: Reason, is_grpc: bool) -> Response<Bytes> {
    let (_, error_type, sentence) = describe(reason);
    let mut response = Response::new(Bytes::new());
    if is_grpc {
        *response.headers_mut() = grpc_trailers(reason);
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    } else {
        *response.status_mut() = status(reason);
        *response.body_mut() = format!("truetail: {sentence}\n").into();
        let length = response.body().len().into();
        response.headers_mut().insert(CONTENT_LENGTH, length);
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    }
    let proxy_status = format!("truetail; error={error_type}; details=\"{}\"", reason.label());
    response.headers_mut().insert(PROXY_STATUS, text_value(proxy_status));
    if reason.outcome() == Outcome::Shed {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}

fn text_value(text: String) -> HeaderValue {
    text.try_into().unwrap_or(HeaderValue::from_static("truetail"))
}
