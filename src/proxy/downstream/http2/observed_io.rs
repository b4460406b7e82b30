//! What h2 reads and writes through, so that we see each request's first bytes and each flush.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::heads::{Head, Heads};
use crate::proxy::client::Client;
use crate::proxy::downstream::transport::Transport;
use crate::proxy::record::Stopwatch;
use crate::sys::clock;
use crate::sys::memory::{Held, Holder, Intake};
use crate::sys::net::{Arrival, poll_write_all};
use crate::wire::body::Windows;

/// A GOAWAY without an error that names the highest possible stream, and so refuses none (RFC 9113, 6.8).
const GOAWAY_NOTICE: &[u8] = b"\0\0\x08\x07\0\0\0\0\0\x7f\xff\xff\xff\0\0\0\0";

/// h2 keeps a frame in this many bytes until its stream takes it, and never gives that room back.
const EACH_FRAME: usize = 300;
/// After a read with more DATA frames than this, their streams get a turn before the next read.
const MANY_FRAMES: usize = 64;

/// The transport and what has been seen on it. h2, the connection's task and its streams share this.
pub struct SharedIo {
    pub windows: Rc<Windows>,
    client: Rc<Client>,
    transport: RefCell<Transport>,
    /// h2 reads these before any more from the transport.
    rewritten: RefCell<Bytes>,
    intake: RefCell<Intake>,
    bytes_read: Cell<usize>,
    /// The most DATA frames that one read has brought.
    most_frames: Cell<usize>,
    /// What the heads of replies take that h2 has not written yet.
    unflushed_heads: Cell<usize>,
    has_written: Cell<bool>,
    heads: RefCell<Heads>,
    is_gone: Cell<bool>,
    is_write_blocked: Cell<bool>,
    /// h2 has written nothing since its last flush, so a frame may begin.
    is_between_frames: Cell<bool>,
    /// This much of our own GOAWAY is yet to be written.
    notice: Cell<&'static [u8]>,
    /// These time replies whose bytes are all in h2's write buffer.
    unflushed: RefCell<Vec<Box<Stopwatch>>>,
}

impl SharedIo {
    pub fn new(client: Rc<Client>, transport: Transport) -> Self {
        SharedIo {
            windows: Windows::new(),
            heads: RefCell::new(Heads::new(client.worker.settings().max_head_size)),
            rewritten: RefCell::default(),
            intake: RefCell::default(),
            bytes_read: Cell::new(0),
            most_frames: Cell::new(0),
            unflushed_heads: Cell::new(0),
            has_written: Cell::new(false),
            client,
            transport: RefCell::new(transport),
            is_gone: Cell::new(false),
            is_write_blocked: Cell::new(false),
            is_between_frames: Cell::new(true),
            notice: Cell::default(),
            unflushed: RefCell::default(),
        }
    }

    /// Gives the transport once h2 has ended, unless the client is gone or given up. Streams may outlive h2.
    pub fn take_transport(&self) -> Option<Transport> {
        let socket = &self.client.socket;
        let is_of_use = !self.is_gone() && !self.is_write_blocked() && !socket.will_reset();
        is_of_use.then(|| self.transport.replace(Transport::clear(socket.clone())))
    }

    /// Whether the client has closed or reset the connection. h2 is never told, because it would drop the
    /// requests that it has read and not yet handed over, and those must be counted.
    pub fn is_gone(&self) -> bool {
        self.is_gone.get()
    }

    /// While h2 cannot write, it leaves the frames that it has read undecoded.
    pub fn is_write_blocked(&self) -> bool {
        self.is_write_blocked.get()
    }

    /// How many bytes have been read since the last call.
    pub fn take_bytes_read(&self) -> usize {
        self.bytes_read.take()
    }

    /// Whether anything has been written since the last call.
    pub fn take_has_written(&self) -> bool {
        self.has_written.take()
    }

    /// When the oldest request began to arrive that h2 has not handed over.
    pub fn oldest_arrival(&self) -> Option<Arrival> {
        self.heads.borrow().waiting.front().map(|head| head.arrival)
    }

    pub fn take_oldest_head_if(&self, is_wanted: impl FnOnce(&Head) -> bool) -> Option<Head> {
        self.heads.borrow_mut().waiting.pop_front_if(|head| is_wanted(head))
    }

    pub fn start_of(&self, first_bytes: Arrival) -> Arrival {
        self.transport.borrow_mut().start_of(first_bytes)
    }

    /// How much has come of a header block that has not ended.
    pub fn unfinished_bytes(&self) -> usize {
        self.heads.borrow().filter.bytes_held()
    }

    pub fn note_reply_head(&self, size: usize) {
        self.unflushed_heads.update(|bytes| bytes + size);
    }

    pub fn deliver_at_flush(&self, stopwatches: Vec<Box<Stopwatch>>) {
        self.unflushed.borrow_mut().extend(stopwatches);
    }

    /// Tells the client to begin no more requests here. The frame leaves when h2 next writes or flushes.
    pub fn announce_close(&self) {
        self.notice.set(GOAWAY_NOTICE);
    }

    /// Sends that frame without h2. If the socket is full, it still leaves when h2 next runs.
    pub fn flush_announcement(&self, cx: &mut Context<'_>) {
        if let Poll::Ready(Ok(())) = self.poll_notice(cx) {
            let _ = self.hide_error((), self.transport.borrow_mut().writer().poll_flush(cx));
        }
    }

    /// Whether that frame is yet to be written.
    pub fn is_announcing(&self) -> bool {
        !self.notice.get().is_empty()
    }

    fn poll_notice(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut notice = self.notice.get();
        if self.is_between_frames.get() && !notice.is_empty() {
            let written = poll_write_all(&mut notice, |bytes| {
                self.hide_error(bytes.len(), self.transport.borrow_mut().writer().poll_write(cx, bytes))
            });
            self.notice.set(notice);
            ready!(written)?;
        }
        Poll::Ready(Ok(()))
    }

    /// Ready when h2 may write.
    fn poll_begin_write(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_notice(cx))?;
        self.is_between_frames.set(false);
        self.has_written.set(true);
        Poll::Ready(Ok(()))
    }

    fn note_error(&self, error: io::Error) {
        if !self.is_gone.replace(true) {
            self.client.recorder.note_error(error);
        }
    }

    /// Reads from the transport, and gives what must take the place of those bytes, if anything.
    fn poll_fresh(
        &self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<Option<Vec<u8>>>> {
        let before = buffer.filled().len();
        let mut intake = self.intake.borrow_mut();
        let limit = ready!(intake.poll_limit(cx, self.unfinished_bytes()));
        let arrivals = ready!(self.transport.borrow_mut().poll_read(cx, buffer, limit, |bytes| bytes.len()))?;
        let fresh = &buffer.filled()[before..];
        intake.note_read(fresh.len());
        self.bytes_read.update(|bytes| bytes + fresh.len());
        let mut heads = self.heads.borrow_mut();
        let changed = heads.feed(fresh, arrivals);
        let frames = heads.filter.take_data_frames();
        self.most_frames.update(|most| most.max(frames));
        if frames > MANY_FRAMES {
            intake.end_turn();
        }
        Poll::Ready(changed)
    }

    /// Hides a failed write from h2, which is told that it gave `pretended`.
    fn hide_error<T>(&self, pretended: T, written: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        self.is_write_blocked.set(written.is_pending());
        Poll::Ready(Ok(ready!(written).unwrap_or_else(|error| {
            self.note_error(error);
            pretended
        })))
    }
}

impl Holder for SharedIo {
    fn held(&self) -> Held {
        let frames = self.most_frames.get() * EACH_FRAME;
        Held::resident(2 * self.unfinished_bytes() + frames + self.unflushed_heads.get())
    }
}

pub struct ObservedIo(pub Rc<SharedIo>);

impl AsyncRead for ObservedIo {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let io = &self.0;
        let mut rewritten = io.rewritten.borrow_mut();
        let before = buffer.filled().len();
        while rewritten.is_empty() {
            match ready!(io.poll_fresh(cx, buffer)) {
                Ok(_) if buffer.filled().len() == before => {
                    io.is_gone.set(true);
                    return Poll::Pending;
                }
                Ok(None) => return Poll::Ready(Ok(())),
                Ok(Some(changed)) => *rewritten = changed.into(),
                Err(error) => {
                    buffer.set_filled(before);
                    io.note_error(error);
                    return Poll::Pending;
                }
            }
            buffer.set_filled(before);
        }
        let count = rewritten.len().min(buffer.remaining());
        buffer.put_slice(&rewritten[..count]);
        rewritten.advance(count);
        if rewritten.is_empty() {
            *rewritten = Bytes::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ObservedIo {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.0.poll_begin_write(cx))?;
        self.0.hide_error(bytes.len(), self.0.transport.borrow_mut().writer().poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let all = slices.iter().map(|slice| slice.len()).sum();
        ready!(self.0.poll_begin_write(cx))?;
        self.0.hide_error(all, self.0.transport.borrow_mut().writer().poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.is_between_frames.set(true);
        ready!(self.0.poll_notice(cx))?;
        ready!(self.0.hide_error((), self.0.transport.borrow_mut().writer().poll_flush(cx)))?;
        self.0.unflushed_heads.set(0);
        let mut unflushed = self.0.unflushed.borrow_mut();
        if !unflushed.is_empty() && !self.0.is_gone() {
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
