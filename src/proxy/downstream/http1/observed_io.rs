//! What hyper reads and writes through, so that we see what it does not report: when a request's first bytes
//! came, and when its last ones left.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::progress::Progress;
use super::read_size::ReadSize;
use super::scanner::{Scanned, Scanner};
use crate::net::{BatchedWriter, Bypass, OnSent};
use crate::proxy::downstream::transport::Transport;
use crate::proxy::message::response::encode_head;
use crate::proxy::request::RequestContext;

const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";
const MAX_INTERIM_BYTES: usize = 64 << 10;

pub struct ObservedIo<'a> {
    /// Writes through TLS are not batched.
    batch: Option<BatchedWriter>,
    on_sent: OnSent,
    transport: &'a RefCell<Transport>,
    context: Rc<RequestContext>,
    progress: Rc<RefCell<Progress>>,
    scanner: &'a RefCell<Scanner>,
    read_size: ReadSize,
    /// Nothing has been written since the last flush, so a message may begin.
    flushed: bool,
    /// hyper was told of a flush before the burst, and we have not yet seen that all of it was sent.
    owes_flush: bool,
    /// hyper cannot send 1xx responses, so we write them between its messages.
    interims: Vec<u8>,
}

impl<'a> ObservedIo<'a> {
    pub fn new(
        transport: &'a RefCell<Transport>,
        context: Rc<RequestContext>,
        progress: Rc<RefCell<Progress>>,
        scanner: &'a RefCell<Scanner>,
    ) -> Self {
        let client = context.client();
        let batch = (!client.is_secure).then(|| client.socket.batched_writer());
        let on_sent = {
            let context = context.clone();
            let progress = progress.clone();
            Rc::new(move |is_sent| progress.borrow_mut().note_burst(&context, is_sent))
        };
        ObservedIo {
            batch,
            on_sent,
            transport,
            context,
            progress,
            scanner,
            read_size: ReadSize::default(),
            flushed: true,
            owes_flush: false,
            interims: Vec::new(),
        }
    }

    /// hyper can end without waiting for a flush, so what is still held leaves now.
    pub fn finish(mut self) {
        let cleared = self.poll_batch(&mut Context::from_waker(Waker::noop()));
        self.progress.borrow_mut().note_burst(&self.context, matches!(cleared, Poll::Ready(Ok(()))));
    }

    fn poll_batch(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(batch) = &mut self.batch else { return Poll::Ready(Ok(())) };
        batch.poll_flush(|bytes| self.transport.borrow_mut().writer().poll_write(cx, bytes))
    }

    fn awaits_burst(&self) -> bool {
        self.batch.as_ref().is_some_and(BatchedWriter::is_queued)
    }

    /// Sends all that is held, without waiting for the burst.
    fn poll_flush_now(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_batch(cx))?;
        ready!(self.poll_interims(cx))?;
        ready!(self.transport.borrow_mut().writer().poll_flush(cx))?;
        self.flushed = true;
        self.owes_flush = false;
        self.progress.borrow_mut().note_flush(&self.context);
        Poll::Ready(Ok(()))
    }

    /// hyper must learn of no further request, and of no close, until the last reply has really left.
    fn poll_owed_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.awaits_burst() {
            ready!(self.transport.borrow().poll_readable(cx));
        }
        // Between two requests hyper takes any error for a clean close, so the reply is given up here.
        self.poll_flush_now(cx).map_err(|error| {
            let kind = error.kind();
            self.context.client().recorder.note_error(error);
            drop(self.context.take_undelivered());
            kind.into()
        })
    }

    fn poll_interims(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let has_any = self.context.has_interims() || !self.interims.is_empty();
        if has_any { self.poll_write_interims(cx) } else { Poll::Ready(Ok(())) }
    }

    #[cold]
    fn poll_write_interims(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // In the midst of an earlier reply there is no place for one.
        for interim in self.context.take_interims() {
            if self.flushed && self.interims.len() < MAX_INTERIM_BYTES {
                encode_head(&interim, &mut self.interims);
            }
        }
        while !self.interims.is_empty() {
            match ready!(self.transport.borrow_mut().writer().poll_write(cx, &self.interims))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => drop(self.interims.drain(..written)),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for ObservedIo<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.owes_flush {
            ready!(self.poll_owed_flush(cx))?;
        }
        if self.scanner.borrow().is_between_requests() {
            ready!(self.transport.borrow().poll_readable(cx));
        }
        let ObservedIo { transport, scanner, read_size, context, progress, .. } = &mut *self;
        let mut transport = transport.borrow_mut();
        let mut scanned = Scanned::default();
        let arrivals = ready!(transport.poll_read(cx, buffer, read_size.limit(), |bytes| {
            scanned = scanner.borrow_mut().feed(bytes);
            scanned.taken
        }))?;
        read_size.note_read(scanned.taken, context.worker());
        if scanned.begins_head {
            progress.borrow_mut().note_head(arrivals, scanned.ends_head && transport.unread.is_empty());
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ObservedIo<'_> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let size = pieces.iter().map(|piece| piece.len()).sum();
        // This is hyper's own bare 400 or 431. hyper then ends with an error, and we send one that names the reason.
        if !self.progress.borrow().is_open() {
            return Poll::Ready(Ok(size));
        }
        let hides_continue = self.progress.borrow_mut().note_write();
        if hides_continue && pieces.first().is_some_and(|first| first.starts_with(CONTINUE)) {
            return Poll::Ready(Ok(CONTINUE.len()));
        }
        ready!(self.poll_batch(cx))?;
        ready!(self.poll_interims(cx))?;
        self.flushed = false;
        let client = self.context.client();
        let pieces = match pieces.iter().position(|piece| Bypass::is_placeholder(piece)) {
            Some(0) => return client.socket.poll_drain(cx, &client.bypass, pieces[0].len()),
            Some(placeholder) => &pieces[..placeholder],
            None => pieces,
        };
        let ObservedIo { batch, on_sent, transport, .. } = &mut *self;
        match batch.as_mut().and_then(|batch| batch.hold(cx, pieces, Some(on_sent))) {
            Some(size) => Poll::Ready(Ok(size)),
            None => transport.borrow_mut().writer().poll_write_vectored(cx, pieces),
        }
    }

    /// hyper flushes us only when its own buffer is empty.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.context.client().bypass.is_holding() {
            return Poll::Ready(Err(io::Error::other("hyper has not written a body's placeholder")));
        }
        if !self.awaits_burst() {
            return self.poll_flush_now(cx);
        }
        let is_finishing = self.progress.borrow().is_finishing(&self.context);
        self.owes_flush = is_finishing;
        if is_finishing {
            self.progress.borrow_mut().promise_flush();
            return Poll::Ready(Ok(()));
        }
        self.progress.borrow_mut().await_burst();
        Poll::Pending
    }

    /// How to close is decided after hyper has finished. Only behind a whole reply may the close go with the burst.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.awaits_burst() {
            return self.poll_flush(cx);
        }
        if self.owes_flush {
            self.context.client().socket.end_with_burst();
        }
        self.progress.borrow_mut().await_burst();
        Poll::Pending
    }
}
