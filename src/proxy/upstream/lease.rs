//! One request's use of a connection to the service, of either version.

use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, request, response};
use http_body::Frame;

use super::error::{Retry, SendError};
use super::http1::Http1Connection;
use super::http2::Http2Stream;
use super::pool::ConnectionPool;
use super::request_body::RequestBody;
use super::stream::ServiceStream;
use crate::base::time::Nanos;
use crate::sys::memory::{self, Holder};
use crate::sys::net::Bypass;
use crate::sys::runtime::OwnedTask;
use crate::wire::body::BodyError;
use crate::wire::forwarded::FirstHop;

pub(super) enum Connection {
    Http1(Box<Http1Connection>),
    Http2(Http2Stream),
}

/// Dropping it cancels the request at the service.
pub struct Lease {
    connection: Connection,
    pool: Rc<ConnectionPool>,
    /// This task sends what could not be sent at once.
    upload: Option<OwnedTask>,
    /// Whether the connection was open before, so that the service may have closed it meanwhile.
    reused: bool,
}

impl Lease {
    pub(super) fn new(connection: Connection, pool: Rc<ConnectionPool>, reused: bool) -> Self {
        Lease { connection, pool, upload: None, reused }
    }

    /// Waits for the final response's head, and gives each 1xx before it to `interim`. The request's head stays
    /// whole wherever a retry is allowed. `room` is how much of the response may be read at first.
    pub(super) async fn send(
        &mut self,
        head: &mut request::Parts,
        first_hop: Option<FirstHop<'_>>,
        body: impl RequestBody,
        room: usize,
        interim: impl Fn(StatusCode, &HeaderMap),
    ) -> Result<response::Parts, SendError> {
        match &mut self.connection {
            Connection::Http1(connection) => {
                connection.send(head, first_hop, body, room, &mut self.upload, interim).await
            }
            // This future is the rarer and the larger, so it is boxed and does not weigh on every request.
            Connection::Http2(stream) => {
                Box::pin(stream.send(head, first_hop, body, &mut self.upload, interim)).await
            }
        }
    }

    /// Whether any failure on this connection would allow a retry.
    pub(super) fn may_retry(&self, method: &Method) -> bool {
        matches!(self.connection, Connection::Http2(_)) || (self.reused && method.is_idempotent())
    }

    /// Whether a request that failed so on this connection may be sent again.
    pub(super) fn allows_retry(&self, error: &SendError, method: &Method) -> bool {
        match error.retry {
            Retry::Refused | Retry::Missed => true,
            Retry::IfIdempotent => self.reused && method.is_idempotent(),
            Retry::Never => false,
        }
    }

    /// The next frame of the response's body. Before each read, `room` says how much the receiver could take. If
    /// it gives nothing, the caller must see to it that the task is woken. With a `bypass`, a frame may be a placeholder.
    pub fn poll_body(
        &mut self,
        cx: &mut Context<'_>,
        room: impl Fn() -> Option<usize>,
        bypass: Option<&Bypass>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        match &mut self.connection {
            Connection::Http1(connection) => connection.poll_body(cx, room, bypass),
            Connection::Http2(_) if room().is_none() => Poll::Pending,
            Connection::Http2(stream) => {
                stream.body.as_mut().map_or(Poll::Ready(None), |body| body.poll_next(cx))
            }
        }
    }

    /// How much of the response's body is yet to come, where its length is known.
    pub fn remaining(&self) -> Option<u64> {
        match &self.connection {
            Connection::Http1(connection) => connection.remaining(),
            Connection::Http2(stream) => stream.body.as_ref()?.remaining(),
        }
    }

    pub fn has_ended(&self) -> bool {
        match &self.connection {
            Connection::Http1(connection) => connection.has_ended(),
            Connection::Http2(stream) => stream.body.as_ref().is_none_or(|body| body.has_ended()),
        }
    }

    /// Whether all of the request has left for the service, or never will.
    pub fn is_sent(&self) -> bool {
        self.upload.as_ref().is_none_or(OwnedTask::is_finished)
    }

    /// After the response, waits until `is_sent`.
    pub async fn sent(&mut self) {
        let Some(task) = &mut self.upload else { return };
        poll_fn(|cx| match (task.poll_finished(cx), &mut self.connection) {
            (Poll::Ready(_), _) => Poll::Ready(()),
            (Poll::Pending, Connection::Http1(connection)) => connection.poll_closed(cx),
            (Poll::Pending, Connection::Http2(..)) => Poll::Pending,
        })
        .await;
        self.upload = None;
    }

    /// Gives the connection back, so that another request can follow if its state allows.
    pub fn release(self, now: Nanos) {
        if !self.is_sent() {
            return;
        }
        match self.connection {
            Connection::Http1(connection) => self.pool.put_http1(connection, now),
            Connection::Http2(stream) => stream.finish(),
        }
    }

    /// What holds the bytes that are on their way to or from the service. Without a budget, nobody asks.
    pub fn holder(&self) -> Option<Weak<dyn Holder>> {
        memory::limit()?;
        match &self.connection {
            Connection::Http1(connection) => Some(connection.stream().holder()),
            Connection::Http2(stream) => stream.body.as_ref()?.holder(),
        }
    }

    /// Another handle to an HTTP/1 connection, which keeps it open when the lease is dropped.
    pub fn http1_stream(&self) -> Option<ServiceStream> {
        match &self.connection {
            Connection::Http1(connection) => Some(connection.stream().clone()),
            Connection::Http2(..) => None,
        }
    }

    /// After a 101, gives the stream and what has been read of the new protocol.
    pub fn into_stream(self) -> Option<(ServiceStream, Bytes)> {
        match self.connection {
            Connection::Http1(connection) => Some(connection.into_stream()),
            Connection::Http2(..) => None,
        }
    }
}
