//! How much a client's socket would take now. Replies are read from the service only that far ahead, so what a slow
//! client has not asked for stays in the kernel.

use std::cell::Cell;

use crate::sys::net::ClientSocket;

/// A new socket has room for this much, so a short reply costs no system call.
const AT_FIRST: usize = 32 << 10;

/// All replies on one connection share it.
pub struct Room {
    /// These bytes have been read from the service, and are not yet in the socket.
    buffered: Cell<usize>,
    /// What the kernel last said, and what is left of that.
    granted: Cell<usize>,
    left: Cell<usize>,
    /// Whether bytes have gone into the socket since the kernel was asked.
    is_stale: Cell<bool>,
}

impl Default for Room {
    fn default() -> Self {
        Room {
            buffered: Cell::new(0),
            granted: Cell::new(AT_FIRST),
            left: Cell::new(AT_FIRST),
            is_stale: Cell::new(false),
        }
    }
}

impl Room {
    pub fn available(&self, socket: &ClientSocket) -> usize {
        if socket.blocked_since().is_some() {
            return 0;
        }
        if self.left.get() <= self.granted.get() / 2 && self.is_stale.replace(false) {
            self.granted.set(socket.send_room().unwrap_or(AT_FIRST).saturating_sub(self.buffered.get()));
            self.left.set(self.granted.get());
        }
        self.left.get()
    }

    pub fn note_buffered(&self, bytes: usize) {
        self.buffered.update(|buffered| buffered + bytes);
        self.left.update(|left| left.saturating_sub(bytes));
    }

    pub fn release(&self, bytes: usize) {
        self.buffered.update(|buffered| buffered - bytes);
        self.is_stale.set(true);
    }
}
