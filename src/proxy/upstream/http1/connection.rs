//! An HTTP/1 connection to the service. It has no task: the request that holds it reads from it, so that a reply
//! goes to the client while it is still in the CPU's cache.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use bytes::{BufMut, Bytes, BytesMut};
use http::{HeaderMap, StatusCode, request, response};
use http_body::Frame;
use tokio::io::AsyncWrite;
use tokio::task::coop::{consume_budget, unconstrained};
use tokio_util::io::poll_read_buf;

use super::body::BodyDecoder;
use super::head::{self, Head};
use super::outgoing::{self, Outgoing};
use super::spelling;
use crate::base::time::Nanos;
use crate::measure::Reason;
use crate::proxy::upstream::error::{Retry, SendError};
use crate::proxy::upstream::request_body::RequestBody;
use crate::proxy::upstream::settings::ConnectionSettings;
use crate::proxy::upstream::stream::ServiceStream;
use crate::sys::memory::Intake;
use crate::sys::net::{BatchedWriter, Bypass};
use crate::sys::runtime::OwnedTask;
use crate::wire::body::{BodyError, LARGEST_READ, SMALLEST_BYPASS, SMALLEST_READ};
use crate::wire::fields::write_fields;
use crate::wire::forwarded::FirstHop;

thread_local! {
    /// All connections share this, so that it stays in the cache, and a connection that waits holds none.
    static READ_BUFFER: RefCell<BytesMut> = RefCell::default();
}

pub struct Http1Connection {
    batch: Option<BatchedWriter>,
    stream: ServiceStream,
    settings: ConnectionSettings,
    /// These bytes have been read from the stream, and not yet used.
    unread: Bytes,
    body: BodyDecoder,
    keeps_alive: bool,
    service_closes: bool,
    pub retires_at: Nanos,
}

impl Http1Connection {
    pub fn new(stream: ServiceStream, settings: ConnectionSettings, retires_at: Nanos) -> Self {
        Http1Connection {
            batch: stream.batched_writer(),
            stream,
            settings,
            unread: Bytes::new(),
            body: BodyDecoder::Ended,
            keeps_alive: false,
            service_closes: false,
            retires_at,
        }
    }

    /// Whether its last exchange ended so that another can follow.
    pub fn is_clean(&self) -> bool {
        let is_written = self.batch.as_ref().is_none_or(BatchedWriter::is_empty) && !self.stream.is_spoilt();
        is_written && self.keeps_alive && self.has_ended() && self.unread.is_empty()
    }

    /// Whether its last response has ended, and said that the service closes the connection.
    pub fn service_will_close(&self) -> bool {
        self.service_closes && self.has_ended()
    }

    /// Whether the service has neither closed it nor written to it, as far as the runtime has heard.
    pub fn is_quiet(&mut self) -> bool {
        if !self.stream.may_be_readable() {
            return true;
        }
        // tokio tells a task that has used up its budget to wait, even when there is something to read.
        let read = pin!(unconstrained(poll_fn(|cx| self.poll_fill(cx, SMALLEST_READ))));
        read.poll(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    /// After the response, this is ready if the service closes. Nothing more is sent then.
    pub fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if !self.unread.is_empty() || matches!(ready!(self.poll_fill(cx, SMALLEST_READ)), Ok(true)) {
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
        first_hop: Option<FirstHop<'_>>,
        body: impl RequestBody,
        room: usize,
        upload: &mut Option<OwnedTask>,
        interim: impl Fn(StatusCode, &HeaderMap),
    ) -> Result<response::Parts, SendError> {
        outgoing::announce(&mut request.headers, body.size_hint().exact());
        let mut bytes = outgoing::request_line(request);
        if self.settings.preserve_header_case {
            let writing = Box::pin(spelling::write_fields(request, first_hop, &mut bytes));
            writing.await.map_err(|cause| SendError::new(Reason::Malformed, Retry::Never, cause))?;
        } else {
            let added = first_hop.into_iter().flat_map(|hop| hop.fields(&request.headers));
            write_fields(request.headers.iter().chain(added), &mut bytes);
        }
        let mut outgoing = Outgoing::new(bytes, body);
        if poll_fn(|cx| Poll::Ready(self.poll_write(cx, &mut outgoing))).await.is_pending() {
            let mut stream = self.stream.clone();
            *upload = Some(OwnedTask::spawn(poll_fn(move |cx| outgoing.poll_send(cx, &mut stream))));
        } else {
            // The wait for the response may be long.
            drop(outgoing);
        }
        let Head { mut parts, body, keeps_alive, service_closes, source } =
            self.read_head(request, room, interim).await?;
        self.body = body;
        self.keeps_alive = keeps_alive;
        self.service_closes = service_closes;
        if self.settings.preserve_header_case {
            parts.extensions =
                Box::pin(spelling::of_response(&source)).await.map_err(SendError::invalid_reply)?;
        }
        Ok(parts)
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, outgoing: &mut Outgoing<impl RequestBody>) -> Poll<()> {
        let small = outgoing.gather_whole(cx).zip(self.batch.as_mut());
        match small.and_then(|(bytes, batch)| batch.defer(cx, &[IoSlice::new(bytes)])) {
            Some(_) => Poll::Ready(()),
            None => outgoing.poll_send(cx, &mut self.stream),
        }
    }

    async fn read_head(
        &mut self,
        request: &mut request::Parts,
        room: usize,
        interim: impl Fn(StatusCode, &HeaderMap),
    ) -> Result<Head, SendError> {
        let mut retry = Retry::IfIdempotent;
        let mut intake = Intake::default();
        loop {
            let read = poll_fn(|cx| match self.unread.len() {
                0 => self.poll_reply(cx, room),
                before => self.poll_more_of_head(cx, &mut intake, before),
            });
            match read.await {
                Ok(true) => {}
                Ok(false) => {
                    return Err(SendError::new(
                        Reason::NoReply,
                        retry,
                        "the connection ended before a whole head had come",
                    ));
                }
                Err(error) => return Err(SendError::new(Reason::NoReply, retry, error)),
            }
            // Once the service has said anything the request is not sent again, so the reply may take over its header map.
            retry = Retry::Never;
            let limit = self.settings.max_head_size.max(LARGEST_READ);
            while let Some(head) = head::take(&mut self.unread, limit, &request.method, &mut request.headers)
                .map_err(SendError::invalid_reply)?
            {
                self.stream.note_unfinished_head(0);
                match head.parts.status {
                    StatusCode::SWITCHING_PROTOCOLS => return Ok(head),
                    status if status.is_informational() => interim(status, &head.parts.headers),
                    _ => return Ok(head),
                }
                // One read can bring thousands of interim replies, and other requests must get their turn.
                consume_budget().await;
            }
        }
    }

    /// A head must be read whole, whatever room its client has. So its rest is read only as fast as memory allows.
    #[cold]
    fn poll_more_of_head(
        &mut self,
        cx: &mut Context<'_>,
        intake: &mut Intake,
        before: usize,
    ) -> Poll<io::Result<bool>> {
        self.stream.note_unfinished_head(before);
        let limit = ready!(intake.poll_limit(cx, before));
        let is_open = ready!(self.poll_reply(cx, limit.min(SMALLEST_BYPASS)))?;
        intake.note_read(self.unread.len() - before);
        Poll::Ready(Ok(is_open))
    }

    /// Reads, and meanwhile sends what a burst has left of the request.
    fn poll_reply(&mut self, cx: &mut Context<'_>, room: usize) -> Poll<io::Result<bool>> {
        if let Some(batch) = self.batch.as_mut().filter(|batch| !batch.is_queued())
            && let Poll::Ready(Err(error)) =
                batch.poll_flush(|bytes| Pin::new(&mut self.stream).poll_write(cx, bytes))
        {
            self.stream.note_write_error(&error);
        }
        self.poll_fill(cx, room)
    }

    pub fn poll_body(
        &mut self,
        cx: &mut Context<'_>,
        room: impl Fn() -> Option<usize>,
        bypass: Option<&Bypass>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        loop {
            if let Some(frame) = self.body.take(&mut self.unread).map_err(BodyError::malformed)? {
                return Poll::Ready(Some(Ok(frame)));
            }
            if self.has_ended() {
                return Poll::Ready(None);
            }
            self.free_if_read();
            let Some(room) = room() else { return Poll::Pending };
            let ahead = self.body.data_ahead().min(room as u64) as usize;
            if let Some(bypass) = bypass.filter(|_| ahead >= SMALLEST_BYPASS)
                && let Some(placeholder) =
                    ready!(self.stream.poll_bypass(cx, bypass, ahead)).map_err(BodyError::cut)?
            {
                self.unread = placeholder;
                continue;
            }
            match ready!(self.poll_fill(cx, room)) {
                Ok(true) => {}
                Ok(false) if self.body == BodyDecoder::UntilClose => self.body = BodyDecoder::Ended,
                Ok(false) => {
                    return Poll::Ready(Some(Err(BodyError::cut("the service closed the connection"))));
                }
                Err(error) => return Poll::Ready(Some(Err(BodyError::cut(error)))),
            }
        }
    }

    /// How much of the response's body is yet to come, where its length is known.
    pub fn remaining(&self) -> Option<u64> {
        self.body.length()
    }

    pub fn has_ended(&self) -> bool {
        self.body == BodyDecoder::Ended
    }

    pub fn stream(&self) -> &ServiceStream {
        &self.stream
    }

    /// After a 101, gives the stream and what has been read of the new protocol.
    pub fn into_stream(self) -> (ServiceStream, Bytes) {
        (self.stream, self.unread)
    }

    /// Even an empty slice keeps its buffer alive.
    fn free_if_read(&mut self) {
        if self.unread.is_empty() {
            self.unread = Bytes::new();
        }
    }

    /// Adds at most `limit` bytes to `unread`. Gives false at the end of the stream.
    fn poll_fill(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<io::Result<bool>> {
        self.free_if_read();
        READ_BUFFER.with_borrow_mut(|buffer| {
            buffer.reserve(limit);
            let count =
                ready!(poll_read_buf(Pin::new(&mut self.stream), cx, &mut (&mut *buffer).limit(limit)))?;
            self.unread = if !self.unread.is_empty() {
                [&self.unread[..], buffer].concat().into()
            } else if count < LARGEST_READ / 4 {
                // A few bytes are copied, or they would keep the whole buffer alive.
                Bytes::copy_from_slice(buffer)
            } else {
                buffer.split().freeze()
            };
            buffer.clear();
            Poll::Ready(Ok(count > 0))
        })
    }
}
