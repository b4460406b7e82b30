//! Holds small writes back until the tasks that are ready have run, and then sends them all in one burst.
//!
//! Waking the receiver's core is the dearest part of a small write on loopback. In a burst it stays awake.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use parking_lot::Mutex;
use rustix::net::SendFlags;

use crate::clock;
use crate::measure::Nanos;

/// A larger write goes at once: copying it would cost more than the burst saves.
const MAX_SIZE: usize = 4 << 10;

/// After two bursts of one, so many writes go at once: under a light load, holding them gains nothing.
const WRITES_BETWEEN_TRIES: u8 = 16;

thread_local! {
    static WAITING: RefCell<Vec<Arc<Mutex<Parcel>>>> = const { RefCell::new(Vec::new()) };
    static TO_SKIP: Cell<u8> = const { Cell::new(0) };
    static WAS_ALONE: Cell<bool> = const { Cell::new(false) };
}

struct Parcel {
    /// Valid while there are bytes.
    socket: RawFd,
    bytes: Vec<u8>,
    is_queued: bool,
    sent_at: Nanos,
    error: Option<io::Error>,
    /// Woken if the burst leaves work, or if it wants to know in any case.
    owner: Waker,
    wants_receipt: bool,
}

/// One socket's place in its thread's outbox. It must be dropped before the socket.
pub struct Tray {
    parcel: Arc<Mutex<Parcel>>,
    /// Saves the lock while nothing is held.
    may_hold: bool,
}

impl Tray {
    pub fn new(socket: &impl AsRawFd, wants_receipt: bool) -> Self {
        let (socket, owner) = (socket.as_raw_fd(), Waker::noop().clone());
        let parcel = Parcel {
            socket,
            bytes: Vec::new(),
            is_queued: false,
            sent_at: 0,
            error: None,
            owner,
            wants_receipt,
        };
        Tray { parcel: Arc::new(Mutex::new(parcel)), may_hold: false }
    }

    /// Takes these bytes if they are few, and others are likely to join them. `poll_clear` must have been ready.
    pub fn hold(&mut self, cx: &Context<'_>, pieces: &[IoSlice<'_>]) -> Option<usize> {
        let size = Some(pieces.iter().map(|piece| piece.len()).sum()).filter(|size| *size <= MAX_SIZE)?;
        if TO_SKIP.replace(TO_SKIP.get().saturating_sub(1)) > 0 {
            return None;
        }
        let mut parcel = self.parcel.lock();
        pieces.iter().for_each(|piece| parcel.bytes.extend_from_slice(piece));
        parcel.owner.clone_from(cx.waker());
        self.may_hold = true;
        if !std::mem::replace(&mut parcel.is_queued, true) {
            WAITING.with_borrow_mut(|waiting| {
                if waiting.is_empty() {
                    let burst = Burst;
                    tokio::task::spawn_local(async move { drop(burst) });
                }
                waiting.push(self.parcel.clone());
            });
        }
        Some(size)
    }

    /// Whether the burst is yet to come.
    pub fn is_queued(&self) -> bool {
        self.may_hold && self.parcel.lock().is_queued
    }

    /// Sends what is held with `write`. Gives the time at which a burst sent all of it, if one has since the last call.
    pub fn poll_clear(
        &mut self,
        mut write: impl FnMut(&[u8]) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<Option<Nanos>>> {
        if !self.may_hold {
            return Poll::Ready(Ok(None));
        }
        let mut parcel = self.parcel.lock();
        parcel.error.take().map_or(Ok(()), Err)?;
        while !parcel.bytes.is_empty() {
            match ready!(write(&parcel.bytes))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => drop(parcel.bytes.drain(..written)),
            }
        }
        self.may_hold = false;
        Poll::Ready(Ok(Some(std::mem::take(&mut parcel.sent_at)).filter(|at| *at > 0)))
    }
}

impl Drop for Tray {
    fn drop(&mut self) {
        self.parcel.lock().bytes.clear();
    }
}

/// Sends when dropped, so that a runtime which ends first leaves nothing waiting.
struct Burst;

impl Drop for Burst {
    fn drop(&mut self) {
        // The thread may be ending.
        let _ = WAITING.try_with(|waiting| {
            let is_alone = waiting.borrow().len() == 1;
            if WAS_ALONE.replace(is_alone) && is_alone {
                TO_SKIP.set(WRITES_BETWEEN_TRIES);
            }
            waiting.borrow_mut().drain(..).for_each(|parcel| parcel.lock().send());
        });
    }
}

impl Parcel {
    fn send(&mut self) {
        self.is_queued = false;
        if !self.bytes.is_empty() {
            // SAFETY: there are bytes only while the tray lives, and its socket outlives it.
            let socket = unsafe { BorrowedFd::borrow_raw(self.socket) };
            match rustix::net::send(socket, &self.bytes, SendFlags::empty()).map_err(io::Error::from) {
                Ok(sent) => drop(self.bytes.drain(..sent)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => (self.bytes, self.error) = (Vec::new(), Some(error)),
            }
        }
        let is_done = self.bytes.is_empty() && self.error.is_none();
        if is_done && self.wants_receipt {
            self.sent_at = clock::now();
        }
        if !is_done || self.wants_receipt {
            self.owner.wake_by_ref();
        }
    }
}
