//! Sends a request, and sends it again where a connection was stale and that is safe.

use std::pin::pin;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use http::{HeaderMap, StatusCode, request, response};

use super::connector::Connector;
use super::error::Retry;
use super::lease::Lease;
use super::request_body::RequestBody;
use super::service::Protocol;
use crate::base::time::Nanos;
use crate::sys::runtime::or_abort;
use crate::wire::body::LARGEST_READ;
use crate::wire::failure::Failure;
use crate::wire::forwarded::FirstHop;

/// More would add to the load of a service that is already failing.
const MAX_ATTEMPTS: usize = 3;
/// A healthy service may end each connection after so many requests. A retry shares its connection with others, so
/// it can come too late several times in a row, and none of those costs the service any work.
const MAX_ATTEMPTS_IF_MISSED: usize = 10;

/// Whoever has a request to send. It supplies the body and the timeouts, and hears of each step.
pub trait Caller {
    type Body: RequestBody;

    /// The body from its beginning. Each attempt asks once, and says whether another could follow it.
    fn body(&self, may_retry: bool) -> Self::Body;

    /// The client to name behind the head's own fields.
    fn first_hop(&self) -> Option<FirstHop<'_>> {
        None
    }

    /// How much of the response the caller could take at once.
    fn room(&self) -> usize {
        LARGEST_READ
    }

    /// Whether the caller still wants an answer, and can give the whole body again.
    fn can_retry(&self) -> bool {
        true
    }

    /// No open connection is free, so a new one is about to be opened.
    fn on_connect(&mut self) {}

    /// The request is about to be written, to a connection that was free or has just been opened.
    fn on_send(&mut self, _lease: &Lease, _after_connect: bool) {}

    /// The service has sent a 1xx.
    fn on_interim(&self, _status: StatusCode, _headers: &HeaderMap) {}

    /// An attempt has failed, and another follows.
    fn on_retry(&mut self, _failure: &Failure) {}

    /// Ready when the caller gives up waiting for a connection.
    fn poll_connect_timeout(&self, _cx: &mut Context<'_>) -> Poll<Failure> {
        Poll::Pending
    }

    /// Ready when the caller gives up waiting for the response's head.
    fn poll_reply_timeout(&self, _cx: &mut Context<'_>) -> Poll<Failure> {
        Poll::Pending
    }
}

/// Gives the final response's head, and the lease from which its body is read.
pub async fn send(
    connector: &Connector,
    protocol: Protocol,
    head: &mut request::Parts,
    caller: &mut impl Caller,
    now: Nanos,
) -> Result<(response::Parts, Lease), Failure> {
    let mut attempt = 1;
    loop {
        // If one idle connection was stale, the others probably are too, so a retry opens a new one.
        let idle = if attempt == 1 { connector.reuse(protocol, now) } else { None };
        let after_connect = idle.is_none();
        let mut lease = match idle {
            Some(lease) => lease,
            None => {
                caller.on_connect();
                // Connecting is rare, and its future is large, so it is boxed.
                let connecting = Box::pin(connector.connect(protocol));
                or_abort(connecting, |cx| caller.poll_connect_timeout(cx)).await??
            }
        };
        caller.on_send(&lease, after_connect);
        let body = caller.body(attempt < MAX_ATTEMPTS_IF_MISSED && lease.may_retry(&head.method));
        let sent = {
            let interim = |status: StatusCode, headers: &HeaderMap| caller.on_interim(status, headers);
            let sending = pin!(lease.send(head, caller.first_hop(), body, caller.room(), interim));
            or_abort(sending, |cx| caller.poll_reply_timeout(cx)).await?
        };
        let error = match sent {
            Ok(response) => return Ok((response, lease)),
            Err(error) => error,
        };
        let max_attempts = match error.retry {
            Retry::Missed => MAX_ATTEMPTS_IF_MISSED,
            _ => MAX_ATTEMPTS,
        };
        if attempt >= max_attempts || !lease.allows_retry(&error, &head.method) || !caller.can_retry() {
            return Err(error.failure);
        }
        caller.on_retry(&error.failure);
        connector.service.stats.retries.fetch_add(1, Ordering::Relaxed);
        attempt += 1;
    }
}
