//! What hyper reads and writes through, so that we see what it does not report: when a request's first bytes
//! came, and when its last ones left.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::is_blank;
use crate::clock;
use crate::net::{Arrival, Receipt, Tray};
use crate::proxy::client::Lane;
use crate::proxy::headers;
use crate::proxy::transport::Transport;
use crate::time::Nanos;

const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";
const MAX_INTERIM_BYTES: usize = 64 << 10;

/// Where the connection stands between its requests.
#[derive(Clone, Copy)]
pub struct Turn {
    /// Of the request whose head hyper has not given us yet.
    pub first_bytes: Option<Arrival>,
    /// From a request's head until its reply is in the socket.
    pub open: bool,
    pub idle_since: Nanos,
    /// When hyper took over, or the last reply ended.
    pub active_at: Nanos,
    /// hyper says "100 Continue" as soon as we read a body, but that is for the service to say.
    pub hide_continue: bool,
    /// hyper has flushed, and the bytes are in the outbox.
    awaits_burst: bool,
}

impl Turn {
    pub fn new(first_bytes: Arrival) -> Self {
        let now = clock::now();
        Turn {
            first_bytes: Some(first_bytes),
            open: false,
            idle_since: now,
            active_at: now,
            hide_continue: false,
            awaits_burst: false,
        }
    }

    /// A pipelined request has no read of its own: it came with the last one.
    pub fn begin(&mut self, lane: &Lane) -> Arrival {
        self.open = true;
        self.first_bytes.take().unwrap_or(lane.client.socket.arrival())
    }

    pub fn is_idle(&self, lane: &Lane) -> bool {
        !self.open && !lane.uploading.get()
    }

    /// All that hyper has flushed is in the socket.
    fn settle(&mut self, lane: &Lane) {
        let (reply_ended, mut written) = (self.open && !lane.replying.get(), lane.written.borrow_mut());
        if reply_ended || !written.is_empty() {
            let now = clock::now();
            written.drain(..).for_each(|stopwatch| stopwatch.deliver(now));
            if reply_ended {
                (self.open, self.idle_since, self.active_at) = (false, now, now);
            }
        }
    }

    fn after_burst(&mut self, lane: &Lane, has_left: bool) {
        if std::mem::take(&mut self.awaits_burst) {
            if has_left {
                self.settle(lane);
            }
            lane.wake();
        }
    }
}

pub struct Wire {
    /// Before the socket, to be dropped first. TLS has none.
    tray: Option<Tray>,
    receipt: Receipt,
    transport: Transport,
    lane: Rc<Lane>,
    turn: Rc<RefCell<Turn>>,
    /// Nothing has been written since the last flush, so a message may begin.
    flushed: bool,
    /// 1xx responses, which hyper cannot send.
    interims: Vec<u8>,
}

impl Wire {
    pub fn new(transport: Transport, lane: Rc<Lane>, turn: Rc<RefCell<Turn>>) -> Self {
        let tray = (!lane.client.secure).then(|| Tray::new(&lane.client.socket));
        let (its_lane, its_turn) = (lane.clone(), turn.clone());
        let receipt = Rc::new(move |has_left| its_turn.borrow_mut().after_burst(&its_lane, has_left));
        Wire { tray, receipt, transport, lane, turn, flushed: true, interims: Vec::new() }
    }

    /// hyper can end without waiting for a flush, so what is still held leaves now.
    pub fn into_transport(mut self) -> Transport {
        let cleared = self.poll_tray(&mut Context::from_waker(Waker::noop()));
        self.turn.borrow_mut().after_burst(&self.lane, matches!(cleared, Poll::Ready(Ok(()))));
        self.transport
    }

    fn poll_tray(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(tray) = &mut self.tray else { return Poll::Ready(Ok(())) };
        tray.poll_clear(|bytes| self.transport.writer().poll_write(cx, bytes))
    }

    fn poll_interims(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // In the midst of an earlier reply there is no place for one.
        for interim in self.lane.interims.take() {
            if self.flushed && self.interims.len() < MAX_INTERIM_BYTES {
                headers::encode_head(&interim, &mut self.interims);
            }
        }
        while !self.interims.is_empty() {
            match ready!(self.transport.writer().poll_write(cx, &self.interims))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => drop(self.interims.drain(..written)),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(self.transport.poll_read(cx, buffer))?;
        if !self.lane.uploading.get() && !is_blank(&buffer.filled()[before..]) {
            self.turn.borrow_mut().first_bytes.get_or_insert(self.lane.client.socket.arrival());
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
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
        {
            let mut turn = self.turn.borrow_mut();
            // hyper's own bare 400 or 431. It then ends with an error, and we send one that names the reason.
            if !turn.open {
                return Poll::Ready(Ok(size));
            }
            turn.awaits_burst = false;
            if std::mem::take(&mut turn.hide_continue)
                && pieces.first().is_some_and(|first| first.starts_with(CONTINUE))
            {
                return Poll::Ready(Ok(CONTINUE.len()));
            }
        }
        ready!(self.poll_tray(cx))?;
        ready!(self.poll_interims(cx))?;
        self.flushed = false;
        let Wire { tray, receipt, transport, .. } = &mut *self;
        match tray.as_mut().and_then(|tray| tray.hold(cx, pieces, Some(receipt))) {
            Some(size) => Poll::Ready(Ok(size)),
            None => transport.writer().poll_write_vectored(cx, pieces),
        }
    }

    /// hyper flushes us only when its own buffer is empty.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.tray.as_ref().is_some_and(Tray::is_queued) {
            self.turn.borrow_mut().awaits_burst = true;
            return Poll::Pending;
        }
        ready!(self.poll_tray(cx))?;
        ready!(self.poll_interims(cx))?;
        ready!(self.transport.writer().poll_flush(cx))?;
        self.flushed = true;
        self.turn.borrow_mut().settle(&self.lane);
        Poll::Ready(Ok(()))
    }

    /// How to close is decided after hyper has finished.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
