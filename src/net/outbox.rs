//! Holds small writes back until the tasks that are ready have run, and then sends them all in one burst.
//!
//! Waking the receiver's core is the dearest part of a small write on loopback. In a burst it stays awake.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use rustix::net::SendFlags;

/// A larger write goes at once: copying it would cost more than the burst saves.
const MAX_SIZE: usize = 4 << 10;

/// After two bursts of one, so many writes go at once: under a light load, holding them gains nothing.
const WRITES_BETWEEN_TRIES: u8 = 16;

thread_local! {
    static WAITING: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
    static TO_SKIP: Cell<u8> = const { Cell::new(0) };
    static WAS_ALONE: Cell<bool> = const { Cell::new(false) };
}

/// Told after a burst whether all that was held has left.
pub type Receipt = Rc<dyn Fn(bool)>;

type Entry = (Rc<RefCell<Parcel>>, Option<Receipt>);

#[derive(Default)]
struct Parcel {
    /// Valid while there are bytes.
    socket: RawFd,
    bytes: Vec<u8>,
    is_queued: bool,
    error: Option<io::Error>,
    /// Woken if the burst leaves bytes or an error behind.
    owner: Option<Waker>,
}

/// One socket's place in its thread's outbox. It must be dropped before the socket.
pub struct Tray {
    parcel: Rc<RefCell<Parcel>>,
    /// Saves a look at the parcel while nothing is held.
    may_hold: bool,
}

impl Tray {
    pub fn new(socket: &impl AsRawFd) -> Self {
        Tray {
            parcel: Rc::new(RefCell::new(Parcel { socket: socket.as_raw_fd(), ..Parcel::default() })),
            may_hold: false,
        }
    }

    /// Takes these bytes if they are few, and others are likely to join them. `poll_clear` must have been ready.
    pub fn hold(
        &mut self,
        cx: &Context<'_>,
        pieces: &[IoSlice<'_>],
        receipt: Option<&Receipt>,
    ) -> Option<usize> {
        let size = Some(pieces.iter().map(|piece| piece.len()).sum()).filter(|size| *size <= MAX_SIZE)?;
        if TO_SKIP.replace(TO_SKIP.get().saturating_sub(1)) > 0 {
            return None;
        }
        let mut parcel = self.parcel.borrow_mut();
        parcel.owner.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
        if !std::mem::replace(&mut parcel.is_queued, true) {
            let entry = (self.parcel.clone(), receipt.cloned());
            WAITING.with_borrow_mut(|waiting| {
                if waiting.is_empty() {
                    let burst = Burst;
                    tokio::task::spawn_local(async move { drop(burst) });
                }
                waiting.push(entry);
            });
        }
        pieces.iter().for_each(|piece| parcel.bytes.extend_from_slice(piece));
        self.may_hold = true;
        Some(size)
    }

    /// Whether the burst is yet to come.
    pub fn is_queued(&self) -> bool {
        self.may_hold && self.parcel.borrow().is_queued
    }

    pub fn is_empty(&self) -> bool {
        self.parcel.borrow().bytes.is_empty()
    }

    /// Sends what is held with `write`, without waiting for the burst.
    pub fn poll_clear(
        &mut self,
        mut write: impl FnMut(&[u8]) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<()>> {
        if !self.may_hold {
            return Poll::Ready(Ok(()));
        }
        let mut parcel = self.parcel.borrow_mut();
        parcel.error.take().map_or(Ok(()), Err)?;
        while !parcel.bytes.is_empty() {
            match ready!(write(&parcel.bytes))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => drop(parcel.bytes.drain(..written)),
            }
        }
        self.may_hold = false;
        Poll::Ready(Ok(()))
    }
}

impl Drop for Tray {
    fn drop(&mut self) {
        self.parcel.borrow_mut().bytes.clear();
    }
}

/// Sends when dropped, so that a runtime which ends first leaves nothing waiting.
struct Burst;

impl Drop for Burst {
    fn drop(&mut self) {
        // The thread may be ending.
        let _ = WAITING.try_with(|waiting| {
            let mut waiting = waiting.borrow_mut();
            if WAS_ALONE.replace(waiting.len() == 1) && waiting.len() == 1 {
                TO_SKIP.set(WRITES_BETWEEN_TRIES);
            }
            for (parcel, receipt) in waiting.drain(..) {
                let has_left = parcel.borrow_mut().send();
                receipt.inspect(|receipt| receipt(has_left));
            }
        });
    }
}

impl Parcel {
    fn send(&mut self) -> bool {
        self.is_queued = false;
        if self.bytes.is_empty() {
            return false;
        }
        // SAFETY: there are bytes only while the tray lives, and its socket outlives it.
        let socket = unsafe { BorrowedFd::borrow_raw(self.socket) };
        match rustix::net::send(socket, &self.bytes, SendFlags::empty()).map_err(io::Error::from) {
            Ok(sent) => drop(self.bytes.drain(..sent)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => (self.bytes, self.error) = (Vec::new(), Some(error)),
        }
        let has_left = self.bytes.is_empty() && self.error.is_none();
        self.owner.iter().filter(|_| !has_left).for_each(Waker::wake_by_ref);
        has_left
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_burst_sends_what_fits_and_leaves_the_rest_to_its_owner() {
        crate::runtime::build().unwrap().block_on(async {
            let [(free, mut reader), (mut full, _unread)] = [(); 2].map(|()| UnixStream::pair().unwrap());
            full.set_nonblocking(true).unwrap();
            while full.write(&[0; 1024]).is_ok() {}
            let (told, mut trays) = (Rc::new(RefCell::new(Vec::new())), [Tray::new(&free), Tray::new(&full)]);
            let list = told.clone();
            let receipt: Receipt = Rc::new(move |has_left| list.borrow_mut().push(has_left));
            for tray in &mut trays {
                let pieces = [b"a", b"b"].map(|piece| IoSlice::new(piece));
                assert_eq!(tray.hold(&Context::from_waker(Waker::noop()), &pieces, Some(&receipt)), Some(2));
            }
            tokio::task::yield_now().await;
            let (mut sent, mut left) = ([0; 2], Vec::new());
            reader.read_exact(&mut sent).unwrap();
            assert!(
                trays
                    .iter_mut()
                    .all(|tray| tray.poll_clear(|bytes| Poll::Ready(left.write(bytes))).is_ready())
            );
            assert_eq!((&sent, &left[..], &told.borrow()[..]), (b"ab", &b"ab"[..], &[true, false][..]));
        });
    }
}
