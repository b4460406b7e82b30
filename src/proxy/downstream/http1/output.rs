//! A reply's bytes on their way from hyper to the socket: at once, in a burst, or through a pipe.

use std::io::{self, IoSlice};
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use tokio::io::AsyncWrite;

use crate::base::time::Nanos;
use crate::proxy::client::Client;
use crate::proxy::downstream::transport::Transport;
use crate::proxy::message::response::encode_head;
use crate::proxy::request::RequestContext;
use crate::sys::net::{BatchedWriter, Bypass, poll_write_all};

/// Further 1xx responses are dropped while this much of them waits for the client.
const MAX_INTERIM_BYTES: usize = 64 << 10;

pub struct Output {
    /// Writes through TLS are not batched.
    batch: Option<BatchedWriter>,
    /// hyper cannot send 1xx responses, so we write them ahead of its reply.
    interims: BytesMut,
    /// Bytes have been written since the last flush of the transport, and TLS may hold them.
    needs_flush: bool,
}

impl Output {
    pub fn new(client: &Client) -> Self {
        let batch = (!client.is_secure).then(|| client.socket.batched_writer());
        Output { batch, interims: BytesMut::new(), needs_flush: false }
    }

    /// Takes the 1xx responses that have come. The final reply must not have begun.
    pub fn add_interims(&mut self, context: &RequestContext) {
        for interim in context.take_interims() {
            if self.interims.len() < MAX_INTERIM_BYTES {
                encode_head(&interim, &mut self.interims);
            }
        }
    }

    pub fn awaits_burst(&self) -> bool {
        self.batch.as_ref().is_some_and(BatchedWriter::is_queued)
    }

    /// Whether bytes went into the outbox, and we have not yet seen them leave.
    pub fn has_used_outbox(&self) -> bool {
        self.batch.as_ref().is_some_and(BatchedWriter::has_deferred)
    }

    /// Nothing will follow what has been written, so the close may leave together with it.
    pub fn end_with_burst(&self, client: &Client) {
        if self.awaits_burst() {
            client.socket.end_with_burst();
        }
    }

    pub fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        transport: &mut Transport,
        context: &RequestContext,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_earlier_bytes(cx, transport))?;
        let pieces = match pieces.iter().position(|piece| Bypass::is_placeholder(piece)) {
            Some(0) => return context.client().socket.poll_drain(cx, context.bypass(), pieces[0].len()),
            Some(placeholder) => &pieces[..placeholder],
            None => pieces,
        };
        if let Some(size) = self.batch.as_mut().and_then(|batch| batch.defer(cx, pieces)) {
            return Poll::Ready(Ok(size));
        }
        self.needs_flush = true;
        transport.writer().poll_write_vectored(cx, pieces)
    }

    /// Ready when all is in the socket. Gives the time of the burst, if that sent the last byte.
    pub fn poll_written(
        &mut self,
        cx: &mut Context<'_>,
        transport: &mut Transport,
    ) -> Poll<io::Result<Option<Nanos>>> {
        let burst_at = match &mut self.batch {
            Some(batch) => ready!(batch.poll_burst()),
            None => None,
        };
        self.poll_flush_now(cx, transport).map_ok(|()| burst_at)
    }

    /// Sends all that is held, without waiting for the burst.
    pub fn poll_flush_now(
        &mut self,
        cx: &mut Context<'_>,
        transport: &mut Transport,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_earlier_bytes(cx, transport))?;
        if self.needs_flush {
            ready!(transport.writer().poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_earlier_bytes(
        &mut self,
        cx: &mut Context<'_>,
        transport: &mut Transport,
    ) -> Poll<io::Result<()>> {
        self.needs_flush |= !self.interims.is_empty();
        ready!(poll_write_all(&mut self.interims, |bytes| transport.writer().poll_write(cx, bytes)))?;
        let Some(batch) = &mut self.batch else { return Poll::Ready(Ok(())) };
        batch.poll_flush(|bytes| transport.writer().poll_write(cx, bytes))
    }
}
