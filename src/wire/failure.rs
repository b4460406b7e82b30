//! Why a request failed: a reason from a fixed list, and the error behind it.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use http::StatusCode;

use crate::measure::{GrpcStatus, Outcome, Reason};

/// Any error. Its text goes to the log, so it must hold no header value and no query.
pub type Cause = Box<dyn Error + Send + Sync>;

/// The reason becomes a label and a status. The cause is for whoever reads the log.
#[derive(Clone, Debug)]
pub struct Failure {
    pub reason: Reason,
    cause: Option<Arc<dyn Error + Send + Sync>>,
}

impl Failure {
    #[cold]
    pub fn new(reason: Reason, cause: impl Into<Cause>) -> Self {
        Failure { reason, cause: Some(Arc::from(cause.into())) }
    }

    /// Adds a cause, unless there already is one.
    pub fn or_caused_by(self, cause: impl Into<Cause>) -> Self {
        if self.cause.is_some() { self } else { Failure::new(self.reason, cause) }
    }

    /// The cause and the errors behind it, on one line. A timeout or a limit has none.
    pub fn cause_text(&self) -> Option<String> {
        let chain = std::iter::successors(Some(self.source()?), |error| (*error).source());
        Some(chain.map(ToString::to_string).collect::<Vec<String>>().join(": "))
    }
}

impl From<Reason> for Failure {
    #[cold]
    fn from(reason: Reason) -> Self {
        Failure { reason, cause: None }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.reason.description())
    }
}

impl Error for Failure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.cause.as_deref()?)
    }
}

/// What each reason means to a client, and to a reader of the log.
impl Reason {
    pub fn description(self) -> &'static str {
        use Reason::*;
        match self {
            ServiceStatus => "the service answered with an error",
            ErrorInBody => "the service answered 200, with a failure in the body",
            Dns => "the service's name does not resolve",
            Refused => "the service refused the connection",
            ServiceTls => "the TLS handshake with the service failed",
            NoReply => "the service closed the connection without a reply",
            InvalidReply => "the service's reply is not valid",
            CutReply => "the service cut its reply short",
            ConnectTimeout => "the service did not take the connection in time",
            ReplyTimeout => "the service did not answer in time",
            BodyTimeout => "the service's reply stopped moving",
            Deadline => "the caller's deadline has passed",
            QueueFull => "the service is busy and its queue is full",
            QueueTimeout => "the service is busy and the wait was too long",
            ConnectionLimit => "the proxy has too many connections",
            StreamLimit => "this connection has too many streams",
            Memory => "the proxy has no memory for more requests",
            LocalPorts => "the proxy has no free port from which to reach the service",
            Drain => "the proxy is shutting down",
            ClientLeft => "the client left before the reply had ended",
            ClientNotReading => "the client stopped reading the reply",
            Malformed => "the request is malformed",
            HeadTooLarge => "the request's headers are too large or too many",
            TargetTooLong => "the request's target is too long",
            ClientTooSlow => "the request took too long to arrive",
            ClientTls => "this port speaks TLS, and the handshake failed",
            RateLimited => "the service answered that there are too many requests",
        }
    }

    pub fn http_status(self) -> StatusCode {
        match (self.outcome(), self) {
            (Outcome::Ok | Outcome::Error, _) => StatusCode::BAD_GATEWAY,
            (Outcome::Timeout, _) => StatusCode::GATEWAY_TIMEOUT,
            (Outcome::Shed, _) => StatusCode::SERVICE_UNAVAILABLE,
            // 499 is nginx's status for a client that has left.
            (Outcome::Abandoned, _) => StatusCode::from_u16(499).unwrap_or(StatusCode::BAD_REQUEST),
            (_, Reason::ClientTooSlow) => StatusCode::REQUEST_TIMEOUT,
            (_, Reason::TargetTooLong) => StatusCode::URI_TOO_LONG,
            (_, Reason::RateLimited) => StatusCode::TOO_MANY_REQUESTS,
            (_, Reason::HeadTooLarge) => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            (Outcome::Rejected, _) => StatusCode::BAD_REQUEST,
        }
    }

    pub fn grpc_status(self) -> GrpcStatus {
        match (self.outcome(), self) {
            (Outcome::Timeout, _) | (_, Reason::ClientTooSlow) => GrpcStatus::DeadlineExceeded,
            (Outcome::Abandoned, _) => GrpcStatus::Cancelled,
            (_, Reason::HeadTooLarge | Reason::TargetTooLong) => GrpcStatus::ResourceExhausted,
            (Outcome::Rejected, _) | (_, Reason::InvalidReply) => GrpcStatus::Internal,
            _ => GrpcStatus::Unavailable,
        }
    }
}
