//! An HTTP/2 connection to the service, which many requests share.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TRAILER, TRANSFER_ENCODING};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Request, StatusCode, Uri, Version, request, response};
use tokio::task::spawn_local;
use tokio::time::timeout;
use tokio_util::either::Either;

use super::driver::{Health, drive};
use super::paced::Paced;
use super::verbatim::{Unescaping, escape_authority, escape_path};
use crate::base::time::{Nanos, SECOND};
use crate::measure::Reason;
use crate::proxy::upstream::address::{Address, Scheme};
use crate::proxy::upstream::error::{Retry, SendError};
use crate::proxy::upstream::request_body::RequestBody;
use crate::proxy::upstream::settings::ConnectionSettings;
use crate::proxy::upstream::stream::ServiceStream;
use crate::sys::clock;
use crate::sys::runtime::OwnedTask;
use crate::wire::body::{Inbound, LARGEST_READ, Outlet, Windows, pump};
use crate::wire::failure::Cause;
use crate::wire::fields::MAX_HEADERS;
use crate::wire::forwarded::FirstHop;
use crate::wire::target::VerbatimTarget;

/// Servers take many resets for an attack: Netty closes a connection, with all that is on it, at the 200th in 30 s.
/// Any open stream may yet be cancelled, so those count against the allowance too.
const MOST_RESETS: usize = 100;
const RESET_PERIOD: Nanos = 35 * SECOND;
/// How much of one request's body may wait for the connection's socket.
const SEND_BUFFER: usize = 64 << 10;
/// How long a response whose last byte has come may take to end its stream.
const END_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Http2Connection {
    sender: RefCell<h2::client::SendRequest<Bytes>>,
    address: Address,
    is_verbatim: bool,
    task: OwnedTask,
    health: Rc<Health>,
    open_streams: Cell<usize>,
    resets: RefCell<VecDeque<Nanos>>,
    used_at: Cell<Nanos>,
}

impl Http2Connection {
    pub async fn open(
        stream: ServiceStream,
        address: Address,
        settings: ConnectionSettings,
        retires_at: Nanos,
    ) -> Result<Self, Cause> {
        let windows = Windows::new();
        let io = if settings.is_verbatim {
            Either::Right(Unescaping::new(stream.clone()))
        } else {
            Either::Left(stream.clone())
        };
        let (sender, mut connection) = h2::client::Builder::new()
            .enable_push(false)
            .initial_max_send_streams(0)
            .initial_window_size(windows.width().stream)
            .initial_connection_window_size(windows.width().headroom)
            // A stream of tiny messages to a slow client must not cost the others their connection.
            .data_frame_budget(usize::MAX)
            .max_send_buffer_size(SEND_BUFFER)
            .max_header_list_size(settings.max_head_size.max(LARGEST_READ) as u32)
            // Clients that cancel many requests must not cost the others their connection either.
            .max_concurrent_reset_streams(4096)
            .max_local_error_reset_streams(None)
            .handshake(Paced::new(io))
            .await?;
        // The service's SETTINGS say how many requests it takes, so we wait for them.
        let greeted = poll_fn(|cx| match Pin::new(&mut connection).poll(cx) {
            Poll::Ready(Ok(())) => {
                Poll::Ready(Err(Cause::from("it closed before it sent its HTTP/2 settings")))
            }
            Poll::Ready(Err(error)) => Poll::Ready(Err(format!("it does not speak HTTP/2: {error}").into())),
            Poll::Pending if connection.max_concurrent_send_streams() > 0 => Poll::Ready(Ok(())),
            Poll::Pending => Poll::Pending,
        });
        greeted.await?;
        // The greeting is no answer to the first request.
        stream.take_bytes_read();
        let health =
            Rc::new(Health { liveness: RefCell::default(), retires_at: Cell::new(retires_at), windows });
        Ok(Http2Connection {
            sender: sender.into(),
            address,
            is_verbatim: settings.is_verbatim,
            task: OwnedTask::spawn(drive(connection, stream, health.clone())),
            health,
            open_streams: Cell::new(0),
            resets: RefCell::default(),
            used_at: Cell::new(clock::now()),
        })
    }

    pub fn has_room(&self, now: Nanos) -> bool {
        let mut resets = self.resets.borrow_mut();
        while resets.pop_front_if(|at| now >= *at + RESET_PERIOD).is_some() {}
        let open = self.open_streams.get();
        now < self.health.retires_at.get()
            && open + resets.len() < MOST_RESETS
            && open < self.sender.borrow().current_max_send_streams()
            && self.takes_requests()
    }

    /// A service that drains says GOAWAY on all its connections. A request must not use up its attempts on those.
    fn takes_requests(&self) -> bool {
        let readiness = self.sender.borrow_mut().poll_ready(&mut Context::from_waker(Waker::noop()));
        !matches!(readiness, Poll::Ready(Err(_)))
    }

    /// Whether it is worth keeping for further requests. Its open streams keep it alive by themselves.
    pub fn is_wanted(&self, now: Nanos, idle_timeout: Nanos) -> bool {
        let is_in_use = self.open_streams.get() > 0 || now <= self.used_at.get().saturating_add(idle_timeout);
        is_in_use && !self.task.is_finished() && now < self.health.retires_at.get()
    }

    /// Makes an HTTP/1.1 request into one of HTTP/2, whose target carries the scheme and the host.
    fn convert(&self, mut head: request::Parts) -> Result<Request<()>, http::Error> {
        let host = head.headers.remove(HOST).filter(|host| !host.is_empty());
        let host = host.as_ref().map_or(self.address.authority.as_str().as_bytes(), HeaderValue::as_bytes);
        let path = head.uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
        let uri = Uri::builder().scheme(if self.address.scheme == Scheme::Https { "https" } else { "http" });
        let uri = if self.is_verbatim {
            let path = head.extensions.get().map_or(path.as_str().as_bytes(), |VerbatimTarget(path)| path);
            uri.authority(escape_authority(host)).path_and_query(escape_path(path))
        } else {
            uri.authority(host).path_and_query(path)
        };
        head.uri = uri.build()?;
        head.headers.remove(CONNECTION);
        head.headers.remove(TRANSFER_ENCODING);
        head.version = Version::HTTP_2;
        Ok(Request::from_parts(head, ()))
    }

    fn classify(&self, error: h2::Error) -> SendError {
        if error.is_io() || error.is_go_away() {
            self.health.retires_at.set(0);
        }
        // RFC 9113, 8.7. h2 fails a stream with the peer's GOAWAY only if its id is above the last one processed.
        let (reason, retry) = match error {
            _ if error.is_remote() && error.is_go_away() => (Reason::NoReply, Retry::Missed),
            _ if error.is_remote() && error.reason() == Some(h2::Reason::REFUSED_STREAM) => {
                (Reason::NoReply, Retry::Refused)
            }
            _ if error.is_library() => (Reason::InvalidReply, Retry::Never),
            _ if error.is_io() => (Reason::NoReply, Retry::IfIdempotent),
            _ => (Reason::NoReply, Retry::Never),
        };
        SendError::new(reason, retry, error)
    }
}

/// One request's place on a connection. Dropped before `finish`, it counts as a reset.
pub struct Http2Stream {
    /// The response's body, once that has begun.
    pub body: Option<Box<Inbound>>,
    connection: Rc<Http2Connection>,
    is_finished: bool,
}

impl Http2Stream {
    pub fn on(connection: Rc<Http2Connection>) -> Self {
        connection.open_streams.update(|open| open + 1);
        Http2Stream { body: None, connection, is_finished: false }
    }

    pub async fn send(
        &mut self,
        head: &request::Parts,
        first_hop: Option<FirstHop<'_>>,
        mut body: impl RequestBody,
        upload: &mut Option<OwnedTask>,
        interim: impl Fn(StatusCode, &HeaderMap),
    ) -> Result<response::Parts, SendError> {
        let connection = &self.connection;
        let health = &connection.health;
        let mut copy = head.clone();
        if let Some(hop) = first_hop {
            hop.add_to(&mut copy.headers, &head.headers);
        }
        let request = connection
            .convert(copy)
            .map_err(|error| SendError::new(Reason::Malformed, Retry::Never, error))?;
        let bodiless = body.is_end_stream();
        let (mut response, mut stream) =
            connection.sender.borrow().clone().send_request(request, bodiless).map_err(|error| {
                health.retires_at.set(0);
                SendError::new(Reason::NoReply, Retry::Missed, error)
            })?;
        health.liveness.borrow_mut().note_request(clock::now());
        if !bodiless {
            // A failure resets the stream, which the response then shows.
            *upload =
                Some(OwnedTask::spawn(async move { pump(&mut body, &mut stream, &mut ToService).await }));
        }
        while let Some(Ok(reply)) = poll_fn(|cx| response.poll_informational(cx)).await {
            interim(reply.status(), reply.headers());
        }
        let (mut head, stream) = response.await.map_err(|error| connection.classify(error))?.into_parts();
        health.liveness.borrow_mut().note_response();
        if head.headers.keys_len() > MAX_HEADERS {
            return Err(SendError::new(Reason::InvalidReply, Retry::Never, "its head has too many fields"));
        }
        // With a length, an HTTP/1 client would get no trailers.
        if head.headers.contains_key(TRAILER) && !stream.is_end_stream() {
            head.headers.remove(CONTENT_LENGTH);
        }
        self.body = Some(Box::new(Inbound::http2(stream, &head.headers, &health.windows)));
        Ok(head)
    }

    /// The request has been sent whole, and no more of the response is wanted. The end of its stream may still be on
    /// its way, in a frame of its own. Dropping the stream now would reset it, so a task waits for that.
    pub fn finish(mut self) {
        let Some(mut body) = self.body.take() else { return };
        self.is_finished = body.has_ended();
        if !self.is_finished {
            spawn_local(async move {
                self.is_finished = timeout(END_TIMEOUT, ends_without_data(&mut body)).await.unwrap_or(false);
                // The task must own the whole stream, which counts as open until here.
                drop(self);
            });
        }
    }
}

async fn ends_without_data(body: &mut Inbound) -> bool {
    loop {
        match poll_fn(|cx| body.poll_next(cx)).await {
            Some(Ok(frame)) if frame.data_ref().is_none_or(Bytes::is_empty) => {}
            last => return last.is_none(),
        }
    }
}

impl Drop for Http2Stream {
    fn drop(&mut self) {
        let connection = &self.connection;
        let now = clock::now();
        connection.open_streams.update(|open| open - 1);
        connection.used_at.set(now);
        if !self.is_finished {
            connection.resets.borrow_mut().push_back(now);
        }
    }
}

struct ToService;

impl Outlet for ToService {
    type Chunk = Bytes;

    fn wrap(&mut self, bytes: Bytes) -> Bytes {
        bytes
    }

    /// The request's own timeout ends the wait.
    fn poll_timeout(&mut self, _: &mut Context<'_>, _: Nanos) -> Poll<()> {
        Poll::Pending
    }
}
