//! What h2 reads and writes through, and how a reply's last byte is seen to leave.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::frames::Frames;
use crate::clock;
use crate::net::Stamped;
use crate::proxy::stopwatch::Stopwatch;
use crate::proxy::transport::Transport;

/// What the connection's task, its wire and its streams share.
pub struct Link {
    pub transport: RefCell<Transport>,
    pub frames: RefCell<Frames>,
    /// The client has closed or reset the connection. h2 is never told, because it would drop the requests
    /// that it has read and not yet handed over, and those must be counted.
    pub gone: Cell<bool>,
    /// While it cannot write, h2 leaves frames that it has read undecoded.
    pub write_pending: Cell<bool>,
    /// Of replies whose bytes are all in h2's write buffer.
    unflushed: RefCell<Vec<Box<Stopwatch>>>,
}

impl Link {
    pub fn new(transport: Transport) -> Self {
        let (gone, write_pending, unflushed) = Default::default();
        Link { transport: transport.into(), frames: Frames::new().into(), gone, write_pending, unflushed }
    }

    pub fn into_transport(self) -> Transport {
        self.transport.into_inner()
    }

    fn absorb<T>(&self, pretended: T, written: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        self.write_pending.set(written.is_pending());
        Poll::Ready(Ok(ready!(written).unwrap_or_else(|_| {
            self.gone.set(true);
            pretended
        })))
    }
}

pub struct Wire {
    pub link: Rc<Link>,
    pub socket: Stamped,
}

impl AsyncRead for Wire {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = ready!(self.link.transport.borrow_mut().poll_read(cx, buffer));
        if read.is_err() || buffer.filled().len() == before {
            self.link.gone.set(true);
            return Poll::Pending;
        }
        self.link.frames.borrow_mut().feed(&buffer.filled()[before..], self.socket.arrival());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.link.absorb(bytes.len(), self.link.transport.borrow_mut().writer().poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let all = slices.iter().map(|slice| slice.len()).sum();
        self.link.absorb(all, self.link.transport.borrow_mut().writer().poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.link.absorb((), self.link.transport.borrow_mut().writer().poll_flush(cx)))?;
        let mut unflushed = self.link.unflushed.borrow_mut();
        if !unflushed.is_empty() && !self.link.gone.get() {
            let now = clock::now();
            unflushed.drain(..).for_each(|stopwatch| stopwatch.deliver(now));
        }
        Poll::Ready(Ok(()))
    }

    /// How to close is decided after h2 has finished.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// Shared by the chunks of one reply. When h2 has let go of the last, the reply ends at the next flush.
pub struct Receipt {
    link: Rc<Link>,
    pub stopwatches: RefCell<Vec<Box<Stopwatch>>>,
    lost: Cell<bool>,
}

impl Receipt {
    pub fn new(link: &Rc<Link>, stopwatches: Vec<Box<Stopwatch>>) -> Self {
        Receipt { link: link.clone(), stopwatches: stopwatches.into(), lost: Cell::new(false) }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if !self.lost.get() {
            self.link.unflushed.borrow_mut().append(self.stopwatches.get_mut());
        }
    }
}

pub struct Chunk {
    pub bytes: Bytes,
    pub receipt: Rc<Receipt>,
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.remaining()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.receipt.lost.update(|lost| lost || self.bytes.has_remaining());
    }
}
