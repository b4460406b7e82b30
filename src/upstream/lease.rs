//! One request's hold on a connection to the service.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, TRAILER};
use http::{HeaderMap, Request, Response, StatusCode};
use http_body::Frame;
use tokio::task::{JoinHandle, spawn_local};
use tokio_util::either::Either;

use super::RequestBody;
use super::exclusive::Exclusive;
use crate::body::{Broken, Inbound, Outlet, pump};
use crate::measure::{Nanos, Reason};

/// Ends its task when dropped, even if that is stuck in a write.
pub(super) struct Task(pub JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub(super) struct Shared {
    pub sender: h2::client::SendRequest<Bytes>,
    /// It takes no new requests from then on.
    pub retires_at: Cell<Nanos>,
    pub used_at: Cell<Nanos>,
    pub task: Task,
}

pub(super) enum Connection<B> {
    Http1(Box<Exclusive<B>>),
    Http2 { shared: Rc<Shared>, upload: Option<Task> },
}

/// Dropping it cancels the request at the service.
pub struct Lease<B> {
    pub(super) connection: Connection<B>,
    /// Whether the connection was open before, so that the service may have closed it meanwhile.
    pub reused: bool,
}

pub struct SendError {
    pub reason: Reason,
    pub retry: Retry,
}

/// Whether a request that got no answer may be sent again.
pub enum Retry {
    Never,
    /// The connection died under it. The service may have acted on it.
    IfIdempotent,
    /// The service has said that it did not act on it.
    Safe,
    /// Not a byte of it was written, and here is its head.
    Unsent(Box<http::request::Parts>),
}

impl<B: RequestBody> Lease<B> {
    pub fn is_http2(&self) -> bool {
        matches!(self.connection, Connection::Http2 { .. })
    }

    /// Waits for the final response's head, and gives each 1xx before it to `interim`.
    pub fn send(
        &mut self,
        request: Request<B>,
        interim: impl Fn(StatusCode, &HeaderMap) + Send + Sync + 'static,
    ) -> impl Future<Output = Result<Response<Inbound>, SendError>> {
        // Boxed, so that the rarer and larger future does not weigh on every request.
        match &mut self.connection {
            Connection::Http1(connection) => Either::Left(connection.send(request, interim)),
            Connection::Http2 { shared, upload } => {
                Either::Right(Box::pin(send_http2(shared, upload, request, interim)))
            }
        }
    }

    /// The next frame of the response that `send` gave.
    pub fn poll_body(
        &self,
        cx: &mut Context<'_>,
        body: &mut Inbound,
    ) -> Poll<Option<Result<Frame<Bytes>, Broken>>> {
        match &self.connection {
            Connection::Http1(connection) => connection.poll_with(cx, |cx| body.poll_next(cx)),
            Connection::Http2 { .. } => body.poll_next(cx),
        }
    }

    /// Whether all of the request has left for the service, or never will.
    pub fn is_sent(&self) -> bool {
        match &self.connection {
            Connection::Http1(connection) => connection.is_sent(),
            Connection::Http2 { upload, .. } => upload.as_ref().is_none_or(|task| task.0.is_finished()),
        }
    }

    /// Waits until `is_sent`.
    pub async fn sent(&mut self) {
        match &mut self.connection {
            Connection::Http1(connection) => connection.sent().await,
            Connection::Http2 { upload: Some(task), .. } => drop((&mut task.0).await),
            Connection::Http2 { upload: None, .. } => {}
        }
    }
}

async fn send_http2<B: RequestBody>(
    shared: &Shared,
    upload: &mut Option<Task>,
    request: Request<B>,
    interim: impl Fn(StatusCode, &HeaderMap),
) -> Result<Response<Inbound>, SendError> {
    let (head, mut body) = request.into_parts();
    let (request, bodiless) = (Request::from_parts(head, ()), body.is_end_stream());
    let (mut response, mut stream) = shared.sender.clone().send_request(request, bodiless).map_err(|_| {
        shared.retires_at.set(0);
        SendError { reason: Reason::NoReply, retry: Retry::Safe }
    })?;
    if !bodiless {
        // A failure resets the stream, which the response then shows.
        *upload = Some(Task(spawn_local(async move {
            let _ = pump(&mut body, &mut stream, &mut ToService).await;
        })));
    }
    while let Some(Ok(reply)) = poll_fn(|cx| response.poll_informational(cx)).await {
        interim(reply.status(), reply.headers());
    }
    let (mut head, stream) = response.await.map_err(|error| explain(shared, &error))?.into_parts();
    // With a length, an HTTP/1 client would get no trailers.
    if head.headers.contains_key(TRAILER) && !stream.is_end_stream() {
        head.headers.remove(CONTENT_LENGTH);
    }
    let body = Inbound::http2(stream, &head.headers);
    Ok(Response::from_parts(head, body))
}

fn explain(shared: &Shared, error: &h2::Error) -> SendError {
    if error.is_io() || error.is_go_away() {
        shared.retires_at.set(0);
    }
    // RFC 9113, 8.7. h2 fails a stream with the peer's GOAWAY when its id is above the last one processed.
    let graceful = error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR);
    let (reason, retry) = match error.reason() {
        Some(code) if error.is_remote() && (graceful || code == h2::Reason::REFUSED_STREAM) => {
            (Reason::NoReply, Retry::Safe)
        }
        _ if error.is_library() => (Reason::InvalidReply, Retry::Never),
        _ if error.is_io() => (Reason::NoReply, Retry::IfIdempotent),
        _ => (Reason::NoReply, Retry::Never),
    };
    SendError { reason, retry }
}

struct ToService;

impl Outlet for ToService {
    type Chunk = Bytes;

    fn wrap(&self, bytes: Bytes) -> Bytes {
        bytes
    }

    /// The request's own timeout ends the wait.
    fn poll_patience(&mut self, _: &mut Context<'_>, _: Nanos) -> Poll<()> {
        Poll::Pending
    }
}
