//! What hyper reads and writes through. The connection's state decides what passes, and hears of it.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::output::Output;
use super::read_size::ReadSize;
use super::state::{State, Write};
use crate::proxy::client::Client;
use crate::proxy::downstream::transport::Transport;
use crate::proxy::request::Progress;
use crate::sys::clock;

/// hyper, its driver and the watch for a departure share this, until the connection is parked.
pub struct Shared<'a> {
    pub state: &'a mut State,
    pub transport: &'a mut Transport,
    client: &'a Client,
    pub read_size: ReadSize,
    output: Output,
    /// hyper has flushed since it last wrote, so its own buffer is empty.
    is_flushed: bool,
}

impl<'a> Shared<'a> {
    pub fn new(client: &'a Client, transport: &'a mut Transport, state: &'a mut State) -> Self {
        let output = Output::new(client);
        Shared { state, transport, client, read_size: ReadSize::default(), output, is_flushed: true }
    }

    pub fn needs_hyper(&self) -> bool {
        self.state.needs_hyper(self.is_flushed)
    }

    /// Does as `settle`, if bytes were left for a burst.
    pub fn settle_burst(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.output.has_used_outbox() { self.settle(cx) } else { Poll::Pending }
    }

    /// Gets what hyper has written into the socket, and moves the state on. Ready when the request is over.
    pub fn settle(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Poll::Ready(Err(error)) = self.poll_written(cx) {
            self.state.break_off(self.client, error);
        }
        self.state.advance(self.client);
        if self.state.is_in_message() {
            return Poll::Pending;
        }
        // The client must get what there is of a reply that was cut. Nothing more can be done if this fails.
        let _ = self.output.poll_flush_now(&mut Context::from_waker(Waker::noop()), self.transport);
        Poll::Ready(())
    }

    fn poll_written(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let (State::Body(request) | State::Replying(request)) = &*self.state else { return Poll::Pending };
        let context = &request.context;
        if !request.has_reply_begun() {
            self.output.add_interims(context);
        }
        if !self.is_flushed {
            return Poll::Pending;
        }
        if request.is_last() && context.reply() == Progress::Whole {
            self.output.end_with_burst(self.client);
        }
        let burst_at = ready!(self.output.poll_written(cx, self.transport))?;
        if context.reply() != Progress::Open || (request.has_reply_begun() && context.has_undelivered()) {
            self.state.note_written(self.client, burst_at.unwrap_or_else(clock::now));
        }
        Poll::Ready(Ok(()))
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        // The driver polls hyper again when the next request has begun, so no waker is needed.
        if !self.state.ask_for_bytes() {
            return Poll::Pending;
        }
        let before = buffer.filled().len();
        let limit = self.read_size.limit();
        let arrivals = ready!(self.transport.poll_read(cx, buffer, limit, |bytes| self.state.admit(bytes)))?;
        let bytes = &mut buffer.filled_mut()[before..];
        // A close within a request is never a half-close, and only hyper knows that a chunked body has not ended.
        if bytes.is_empty() {
            self.client.note_departure();
        }
        self.read_size.note_read(bytes.len(), &self.client.worker);
        self.state.note_read(bytes, arrivals.last.at);
        Poll::Ready(Ok(()))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, pieces: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        let size = pieces.iter().map(|piece| piece.len()).sum();
        let (context, is_first) = match self
            .state
            .judge_write(pieces.first().map_or(&[], |first| first), size)
        {
            Write::Reply { context, is_first } => (context, is_first),
            Write::Swallowed(count) => return Poll::Ready(Ok(count)),
            Write::OutOfTurn => return Poll::Ready(Err(io::Error::other("hyper writes outside a reply"))),
        };
        self.is_flushed = false;
        // A write could still succeed, and would pass for a delivery. The driver is about to end the request.
        if self.client.has_left() {
            return Poll::Pending;
        }
        if is_first {
            self.output.add_interims(&context);
        }
        self.output.poll_write(cx, self.transport, &context, pieces)
    }

    /// hyper flushes us only when its own buffer is empty.
    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(request) = self.state.request().filter(|_| !self.is_flushed) else {
            return Poll::Ready(Ok(()));
        };
        let context = &request.context;
        if context.bypass().has_bytes() {
            return Poll::Ready(Err(io::Error::other("hyper has not written a body's placeholder")));
        }
        // What waits for the burst is not hyper's concern, and `settle` sees it leave.
        if !self.output.awaits_burst() {
            ready!(self.output.poll_flush_now(cx, self.transport))?;
            // This is a stream's head. What follows it may keep hyper from resting for a long time.
            if context.reply() == Progress::Open && context.has_undelivered() {
                context.deliver(clock::now());
            }
        }
        self.is_flushed = true;
        context.release(usize::MAX);
        Poll::Ready(Ok(()))
    }
}

pub struct ObservedIo<'a, 'b>(pub &'b RefCell<Shared<'a>>);

impl AsyncRead for ObservedIo<'_, '_> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.0.borrow_mut().poll_read(cx, buffer)
    }
}

impl AsyncWrite for ObservedIo<'_, '_> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.0.borrow_mut().poll_write(cx, pieces)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.borrow_mut().poll_flush(cx)
    }

    /// How to close is decided after hyper has finished.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
