//! An HTTP/1 connection to the service. It has no task: the request that holds it reads from it, so that a reply
//! goes to the client while it is still in the CPU's cache.
//!
//! httparse reads the syntax. hyper's client would add a channel each way, and a sixth to a request's cost.

mod body;
mod head;
mod outgoing;
mod spelling;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, StatusCode, request, response};
use http_body::Frame;
use tokio::io::AsyncWrite;
use tokio::task::coop::{consume_budget, unconstrained};
use tokio_util::io::poll_read_buf;

use self::body::Rest;
use self::head::Head;
use self::outgoing::Outgoing;
use super::lease::{Retry, SendError};
use super::stream::ServiceStream;
use super::{PoolSettings, RequestBody};
use crate::body::{Broken, STREAM_WINDOW, write_fields};
use crate::measure::Reason;
use crate::net::Tray;
use crate::runtime::OwnedTask;
use crate::time::Nanos;

const READ_SIZE: usize = STREAM_WINDOW as usize;

thread_local! {
    /// One for all connections, so that it stays in the cache, and a connection that waits holds none.
    static READ_BUFFER: RefCell<BytesMut> = RefCell::default();
}

pub struct Exclusive {
    /// Before the socket, to be dropped first. TLS has none.
    tray: Option<Tray>,
    stream: ServiceStream,
    settings: PoolSettings,
    /// Read from the stream, and not yet used.
    unread: Bytes,
    rest: Rest,
    keeps_alive: bool,
    pub retires_at: Nanos,
}

impl Exclusive {
    pub fn new(stream: ServiceStream, settings: PoolSettings, retires_at: Nanos) -> Self {
        let (tray, unread) = (stream.tray(), Bytes::new());
        Exclusive { tray, stream, settings, unread, rest: Rest::Nothing, keeps_alive: false, retires_at }
    }

    /// Whether its last exchange ended so that another can follow.
    pub fn is_clean(&self) -> bool {
        let is_written = self.tray.as_ref().is_none_or(Tray::is_empty) && !self.stream.is_spoilt();
        is_written && self.keeps_alive && self.has_ended() && self.unread.is_empty()
    }

    /// Whether the service has neither closed it nor written to it, as far as the runtime has heard.
    pub fn is_quiet(&mut self) -> bool {
        // A task that has used up its turn would be told to wait, whatever there is.
        let read = pin!(unconstrained(poll_fn(|cx| self.poll_fill(cx))));
        read.poll(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    /// After the response: ready if the service closes. Nothing more is sent then.
    pub fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if !self.unread.is_empty() || matches!(ready!(self.poll_fill(cx)), Ok(true)) {
            return Poll::Pending;
        }
        self.stream.spoil();
        Poll::Ready(())
    }

    /// Gives the final response's head. What cannot be written at once is left to a task in `upload`, because a
    /// request's body and its response must not wait for each other.
    pub async fn send(
        &mut self,
        request: &mut request::Parts,
        body: impl RequestBody,
        upload: &mut Option<OwnedTask>,
        interim: impl Fn(StatusCode, &HeaderMap),
    ) -> Result<response::Parts, SendError> {
        let invalid = SendError { reason: Reason::InvalidReply, retry: Retry::Never };
        outgoing::announce(&mut request.headers, body.size_hint().exact());
        let mut bytes = outgoing::request_line(request);
        match self.settings.preserve_header_case {
            true => Box::pin(spelling::write_fields(request, &mut bytes)).await.ok_or(invalid)?,
            false => write_fields(&request.headers, &mut bytes),
        }
        let mut outgoing = Outgoing::new(bytes, body);
        if poll_fn(|cx| Poll::Ready(self.poll_write(cx, &mut outgoing))).await.is_pending() {
            let mut stream = self.stream.clone();
            *upload = Some(OwnedTask::spawn(poll_fn(move |cx| outgoing.poll_send(cx, &mut stream))));
        }
        let Head { mut parts, rest, keeps_alive, source } = self.read_head(request, interim).await?;
        (self.rest, self.keeps_alive) = (rest, keeps_alive);
        if self.settings.preserve_header_case {
            parts.extensions = Box::pin(spelling::of_response(&source)).await.ok_or(invalid)?;
        }
        Ok(parts)
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, outgoing: &mut Outgoing<impl RequestBody>) -> Poll<()> {
        let small = outgoing.gather_whole(cx).zip(self.tray.as_mut());
        match small.and_then(|(bytes, tray)| tray.hold(cx, &[IoSlice::new(bytes)], None)) {
            Some(_) => Poll::Ready(()),
            None => outgoing.poll_send(cx, &mut self.stream),
        }
    }

    async fn read_head(
        &mut self,
        request: &mut request::Parts,
        interim: impl Fn(StatusCode, &HeaderMap),
    ) -> Result<Head, SendError> {
        let mut retry = Retry::IfIdempotent;
        while let Ok(true) = poll_fn(|cx| self.poll_reply(cx)).await {
            // Once the service has said anything the request is not sent again, so its map can be used anew.
            retry = Retry::Never;
            let limit = self.settings.max_head_size.max(READ_SIZE);
            while let Some(head) = head::take(&mut self.unread, limit, &request.method, &mut request.headers)
                .map_err(|_| SendError { reason: Reason::InvalidReply, retry })?
            {
                match head.parts.status {
                    StatusCode::SWITCHING_PROTOCOLS => return Ok(head),
                    status if status.is_informational() => interim(status, &head.parts.headers),
                    _ => return Ok(head),
                }
                // One read can bring thousands, and other requests must get their turn.
                consume_budget().await;
            }
        }
        Err(SendError { reason: Reason::NoReply, retry })
    }

    /// Reads, and meanwhile sends what a burst has left of the request.
    fn poll_reply(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        if let Some(tray) = self.tray.as_mut().filter(|tray| !tray.is_queued())
            && let Poll::Ready(Err(error)) =
                tray.poll_clear(|bytes| Pin::new(&mut self.stream).poll_write(cx, bytes))
        {
            self.stream.note_write_error(&error);
        }
        self.poll_fill(cx)
    }

    pub fn poll_body(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Broken>>> {
        loop {
            if let Some(frame) = self.rest.take(&mut self.unread)? {
                return Poll::Ready(Some(Ok(frame)));
            }
            if self.has_ended() {
                return Poll::Ready(None);
            }
            match ready!(self.poll_fill(cx)) {
                Ok(true) => {}
                Ok(false) if self.rest == Rest::UntilClose => self.rest = Rest::Nothing,
                Ok(false) | Err(_) => return Poll::Ready(Some(Err(Broken::Cut))),
            }
        }
    }

    /// Of the response's body, where its length is known.
    pub fn remaining(&self) -> Option<u64> {
        self.rest.length()
    }

    pub fn has_ended(&self) -> bool {
        self.rest == Rest::Nothing
    }

    /// After a 101: the stream, and what has been read of the new protocol.
    pub fn into_stream(self) -> (ServiceStream, Bytes) {
        (self.stream, self.unread)
    }

    /// Adds to `unread`. Gives false at the end of the stream.
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        // Even an empty slice keeps its buffer alive.
        if self.unread.is_empty() {
            self.unread = Bytes::new();
        }
        READ_BUFFER.with_borrow_mut(|buffer| {
            buffer.reserve(READ_SIZE);
            let count = ready!(poll_read_buf(Pin::new(&mut self.stream), cx, buffer))?;
            // A few bytes are copied, or they would keep the whole buffer alive.
            self.unread = match self.unread.is_empty() && count >= READ_SIZE / 4 {
                true => buffer.split().freeze(),
                false => [&self.unread[..], buffer].concat().into(),
            };
            buffer.clear();
            Poll::Ready(Ok(count > 0))
        })
    }
}
