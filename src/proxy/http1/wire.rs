//! What hyper reads and writes through, so that we see what it does not report: when a request's first bytes
//! came, and when its last ones left.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::is_blank;
use crate::clock;
use crate::measure::Nanos;
use crate::net::{Arrival, Tray};
use crate::proxy::client::Lane;
use crate::proxy::headers;
use crate::proxy::transport::Transport;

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
}

pub struct Wire {
    /// Before the socket, to be dropped first. TLS has none.
    tray: Option<Tray>,
    /// hyper has flushed, and all that is left is in the tray.
    awaits_burst: bool,
    pub transport: Transport,
    lane: Rc<Lane>,
    turn: Rc<RefCell<Turn>>,
    /// Nothing has been written since the last flush, so a message may begin.
    flushed: bool,
    /// 1xx responses, which hyper cannot send.
    interims: Vec<u8>,
}

impl Wire {
    pub fn new(transport: Transport, lane: Rc<Lane>, turn: Rc<RefCell<Turn>>) -> Self {
        let tray = (!lane.client.secure).then(|| Tray::new(&lane.client.socket, true));
        Wire { tray, awaits_burst: false, transport, lane, turn, flushed: true, interims: Vec::new() }
    }

    fn poll_tray(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<Nanos>>> {
        let Some(tray) = &mut self.tray else { return Poll::Ready(Ok(None)) };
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

    /// hyper flushes us only when its own buffer is empty.
    fn settle(&mut self, sent_at: Option<Nanos>) {
        self.flushed = true;
        let (mut turn, mut written) = (self.turn.borrow_mut(), self.lane.written.borrow_mut());
        let reply_ended = turn.open && !self.lane.replying.get();
        if reply_ended || !written.is_empty() {
            let now = sent_at.unwrap_or_else(clock::now);
            written.drain(..).for_each(|stopwatch| stopwatch.deliver(now));
            if reply_ended {
                (turn.open, turn.idle_since, turn.active_at) = (false, now, now);
            }
        }
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // The reply has been delivered, whatever the client has done since.
        if self.awaits_burst {
            let _ = self.as_mut().poll_flush(cx)?;
        }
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
            if std::mem::take(&mut turn.hide_continue)
                && pieces.first().is_some_and(|first| first.starts_with(CONTINUE))
            {
                return Poll::Ready(Ok(CONTINUE.len()));
            }
        }
        self.awaits_burst = false;
        ready!(self.poll_tray(cx))?;
        ready!(self.poll_interims(cx))?;
        self.flushed = false;
        match self.tray.as_mut().and_then(|tray| tray.hold(cx, pieces)) {
            Some(size) => Poll::Ready(Ok(size)),
            None => self.transport.writer().poll_write_vectored(cx, pieces),
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.awaits_burst = self.tray.as_ref().is_some_and(Tray::is_queued);
        if self.awaits_burst {
            return Poll::Pending;
        }
        let sent_at = ready!(self.poll_tray(cx))?;
        ready!(self.poll_interims(cx))?;
        ready!(self.transport.writer().poll_flush(cx))?;
        self.settle(sent_at);
        Poll::Ready(Ok(()))
    }

    /// How to close is decided after hyper has finished.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
