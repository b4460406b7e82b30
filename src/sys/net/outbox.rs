//! Holds small writes back until the tasks that are ready have run, and then sends them all in one burst.
//!
//! Waking the receiver's core is the dearest part of a small write on loopback. In a burst it stays awake.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice};
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, BytesMut};

use super::write_all::poll_write_all;
use crate::base::time::Nanos;
use crate::sys::clock;

/// A larger write goes at once, because copying it would cost more than the burst saves.
const MAX_SIZE: usize = 4 << 10;

/// Under a light load, holding writes gains nothing. So after two bursts of one write, this many go at once.
const WRITES_BETWEEN_TRIES: u8 = 16;

thread_local! {
    /// It has at most one entry for each open socket.
    static OUTBOX: RefCell<Vec<Rc<RefCell<Pending>>>> = const { RefCell::new(Vec::new()) };
    static WRITES_TO_SKIP: Cell<u8> = const { Cell::new(0) };
    static LAST_BURST_HAD_ONE: Cell<bool> = const { Cell::new(false) };
}

/// A socket that a burst can write to from outside the task that owns it.
pub trait DirectWrite {
    /// This must not block.
    fn write_now(&self, bytes: &[u8]) -> io::Result<usize>;
}

struct Pending {
    /// The reference is weak, so that the outbox neither keeps a socket open nor writes to a closed one.
    socket: Weak<dyn DirectWrite>,
    bytes: BytesMut,
    is_queued: bool,
    error: Option<io::Error>,
    /// This task is woken if it waits for the burst, or if that leaves bytes or an error behind.
    owner: Option<Waker>,
    is_awaited: bool,
    /// When a burst that was awaited sent the last byte.
    sent_at: Option<Nanos>,
}

/// Puts one socket's small writes into its thread's outbox.
///
/// To keep the bytes in order, the owner must see `poll_flush` ready before it writes anything else. Dropping
/// the writer, or the socket, discards what is still held.
pub struct BatchedWriter {
    pending: Rc<RefCell<Pending>>,
    /// This saves a look at `pending` while nothing is held.
    has_deferred: bool,
}

impl BatchedWriter {
    pub fn new(socket: &Rc<impl DirectWrite + 'static>) -> Self {
        let socket = Rc::downgrade(socket);
        let pending = Pending {
            socket,
            bytes: BytesMut::new(),
            is_queued: false,
            error: None,
            owner: None,
            is_awaited: false,
            sent_at: None,
        };
        BatchedWriter { pending: Rc::new(RefCell::new(pending)), has_deferred: false }
    }

    /// Takes these bytes, and gives their number, if they are few and other writes are likely to join them.
    pub fn defer(&mut self, cx: &Context<'_>, pieces: &[IoSlice<'_>]) -> Option<usize> {
        let size: usize = pieces.iter().map(|piece| piece.len()).sum();
        if size > MAX_SIZE {
            return None;
        }
        if WRITES_TO_SKIP.get() > 0 {
            WRITES_TO_SKIP.set(WRITES_TO_SKIP.get() - 1);
            return None;
        }
        let mut pending = self.pending.borrow_mut();
        pending.owner.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
        if !pending.is_queued {
            pending.is_queued = true;
            enqueue(self.pending.clone());
        }
        pending.sent_at = None;
        pending.bytes.reserve(size);
        for piece in pieces {
            pending.bytes.extend_from_slice(piece);
        }
        self.has_deferred = true;
        Some(size)
    }

    /// Whether the burst is yet to come.
    pub fn is_queued(&self) -> bool {
        self.has_deferred && self.pending.borrow().is_queued
    }

    /// Whether `defer` has taken bytes since `poll_flush` was last ready.
    pub fn has_deferred(&self) -> bool {
        self.has_deferred
    }

    /// Ready after the burst, with its time if it sent all that was held. It wakes the task that called `defer`.
    pub fn poll_burst(&mut self) -> Poll<Option<Nanos>> {
        if !self.has_deferred {
            return Poll::Ready(None);
        }
        let mut pending = self.pending.borrow_mut();
        pending.is_awaited = pending.is_queued;
        if pending.is_queued { Poll::Pending } else { Poll::Ready(pending.sent_at.take()) }
    }

    pub fn is_empty(&self) -> bool {
        self.pending.borrow().bytes.is_empty()
    }

    /// Sends what is held with `write`, without waiting for the burst.
    pub fn poll_flush(
        &mut self,
        write: impl FnMut(&[u8]) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<()>> {
        if !self.has_deferred {
            return Poll::Ready(Ok(()));
        }
        let mut pending = self.pending.borrow_mut();
        if let Some(error) = pending.error.take() {
            return Poll::Ready(Err(error));
        }
        ready!(poll_write_all(&mut pending.bytes, write))?;
        self.has_deferred = false;
        Poll::Ready(Ok(()))
    }
}

impl Drop for BatchedWriter {
    fn drop(&mut self) {
        self.pending.borrow_mut().bytes.clear();
    }
}

fn enqueue(pending: Rc<RefCell<Pending>>) {
    OUTBOX.with_borrow_mut(|outbox| {
        if outbox.is_empty() {
            // A new task runs after all that are ready now.
            let burst = Burst;
            tokio::task::spawn_local(async move { drop(burst) });
        }
        outbox.push(pending);
    });
}

/// Sends when it is dropped, so that a runtime which ends first leaves nothing waiting.
struct Burst;

impl Drop for Burst {
    fn drop(&mut self) {
        // If the thread is ending, its outbox is already gone.
        let _ = OUTBOX.try_with(|outbox| {
            let mut outbox = outbox.borrow_mut();
            let has_one = outbox.len() == 1;
            if LAST_BURST_HAD_ONE.replace(has_one) && has_one {
                WRITES_TO_SKIP.set(WRITES_BETWEEN_TRIES);
            }
            for pending in outbox.drain(..) {
                pending.borrow_mut().send();
            }
        });
    }
}

impl Pending {
    fn send(&mut self) {
        self.is_queued = false;
        let is_awaited = std::mem::take(&mut self.is_awaited);
        if let Some(socket) = self.socket.upgrade().filter(|_| !self.bytes.is_empty()) {
            match socket.write_now(&self.bytes) {
                Ok(sent) => {
                    // Clearing keeps the buffer's start, which the next write would else have to win back.
                    if sent == self.bytes.len() {
                        self.bytes.clear()
                    } else {
                        self.bytes.advance(sent)
                    }
                    self.sent_at = (is_awaited && self.bytes.is_empty()).then(clock::now);
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => {
                    self.bytes = BytesMut::new();
                    self.error = Some(error);
                }
            }
        }
        if (is_awaited || !self.bytes.is_empty() || self.error.is_some())
            && let Some(owner) = &self.owner
        {
            owner.wake_by_ref();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;

    use super::*;

    impl DirectWrite for UnixStream {
        fn write_now(&self, bytes: &[u8]) -> io::Result<usize> {
            (&*self).write(bytes)
        }
    }

    /// Holds "ab" for the socket, and lets `meanwhile` run before the burst. Gives whether that sent all, and
    /// the bytes that were left to the owner.
    fn burst(socket: UnixStream, meanwhile: impl FnOnce(&mut Option<Rc<UnixStream>>)) -> (bool, Vec<u8>) {
        crate::sys::runtime::build().unwrap().block_on(async {
            let mut socket = Some(Rc::new(socket));
            let mut writer = BatchedWriter::new(socket.as_ref().unwrap());
            let pieces = [b"a", b"b"].map(|piece| IoSlice::new(piece));
            assert_eq!(writer.defer(&Context::from_waker(Waker::noop()), &pieces), Some(2));
            assert!(writer.poll_burst().is_pending());
            meanwhile(&mut socket);
            tokio::task::yield_now().await;
            let is_sent = matches!(writer.poll_burst(), Poll::Ready(Some(_)));
            let mut left = Vec::new();
            assert!(writer.poll_flush(|bytes| Poll::Ready(left.write(bytes))).is_ready());
            (is_sent, left)
        })
    }

    fn received(mut peer: UnixStream) -> Vec<u8> {
        let mut bytes = Vec::new();
        peer.read_to_end(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn a_burst_sends_what_fits() {
        let (socket, peer) = UnixStream::pair().unwrap();
        assert_eq!(burst(socket, |_| {}), (true, Vec::new()));
        assert_eq!(received(peer), b"ab");
    }

    /// tokio does not promise this order. Without it nothing breaks, but each burst has one write.
    #[test]
    fn a_burst_comes_after_the_tasks_that_were_ready_before_it() {
        let held_so_far = crate::sys::runtime::build().unwrap().block_on(async {
            let write = async || {
                let socket = Rc::new(UnixStream::pair().unwrap().0);
                let mut writer = BatchedWriter::new(&socket);
                writer.defer(&Context::from_waker(Waker::noop()), &[IoSlice::new(b"a")]);
                OUTBOX.with_borrow(Vec::len)
            };
            let tasks = [(); 3].map(|()| tokio::task::spawn_local(write()));
            futures_util::future::try_join_all(tasks).await.unwrap()
        });
        assert_eq!(held_so_far, [1, 2, 3]);
    }

    #[test]
    fn a_burst_leaves_what_does_not_fit_to_the_owner() {
        let (mut socket, _peer) = UnixStream::pair().unwrap();
        socket.set_nonblocking(true).unwrap();
        while socket.write(&[0; 1024]).is_ok() {}
        assert_eq!(burst(socket, |_| {}), (false, b"ab".to_vec()));
    }

    #[test]
    fn a_socket_may_close_before_its_writer() {
        let (socket, peer) = UnixStream::pair().unwrap();
        assert!(!burst(socket, |socket| *socket = None).0);
        assert_eq!(received(peer), b"");
    }
}
