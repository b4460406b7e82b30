//! The memory that one task holds for its client, and whether any of it moves.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::task::Waker;

use http::HeaderMap;

use crate::base::time::{MILLISECOND, Nanos};
use crate::measure::Reason;
use crate::proxy::record::ConnectionRecorder;
use crate::sys::clock;
use crate::sys::memory::{self, Held, Holder};
use crate::sys::net::ClientSocket;
use crate::wire::failure::Failure;

/// What a request takes however small it is: its task, its stopwatch and the HTTP library's buffers.
const EACH_REQUEST: usize = 12 << 10;
/// A parsed field takes this much besides its text.
const EACH_FIELD: usize = 100;
/// The kernel's own records of a socket.
const EACH_SOCKET: usize = 4 << 10;
/// A reply may stop and go thousands of times a second, and is weighed only this often for that.
const WEIGH_EVERY: Nanos = 50 * MILLISECOND;

/// The task's own code keeps this up to date. Its worker weighs it, and may evict it.
pub struct Account {
    pub waker: Waker,
    /// An HTTP/2 stream has none, since its connection's task answers for the socket.
    connection: Option<(ClientSocket, Rc<ConnectionRecorder>)>,
    heads: Cell<usize>,
    /// The bytes of a reply that the HTTP library has, and the socket has not.
    unsent: Cell<usize>,
    /// What has come from the client over HTTP/2, and from the service.
    from_client: RefCell<Option<Weak<dyn Holder>>>,
    from_service: RefCell<Option<Weak<dyn Holder>>>,
    awaits_client: Cell<bool>,
    has_moved: Cell<bool>,
    has_begun: Cell<bool>,
    is_evicted: Cell<bool>,
    weight: Cell<Weight>,
}

/// What was found when an account was last weighed.
#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub held: Held,
    pub at: Nanos,
    pub moved_at: Nanos,
    /// When the present request began.
    pub began_at: Nanos,
    /// What the client's socket has yet to get to the client.
    sending: usize,
}

impl Account {
    pub fn new(waker: Waker, connection: Option<(ClientSocket, Rc<ConnectionRecorder>)>) -> Self {
        Account {
            waker,
            connection,
            heads: Cell::new(0),
            unsent: Cell::new(0),
            from_client: RefCell::default(),
            from_service: RefCell::default(),
            awaits_client: Cell::new(false),
            has_moved: Cell::new(true),
            has_begun: Cell::new(true),
            is_evicted: Cell::new(false),
            weight: Cell::default(),
        }
    }

    /// This much has come of a head or a handshake. More of it is no progress, since nothing can be passed on.
    pub fn note_unfinished_head(&self, bytes: usize) {
        // A buffer doubles as it grows.
        self.heads.set(EACH_REQUEST + 2 * bytes);
        // The time for which the connection was idle is no stall.
        if !self.awaits_client.replace(true) {
            self.note_progress();
        }
    }

    pub fn begin_request(&self, head_size: usize, fields: usize) {
        self.heads.set(EACH_REQUEST + 2 * head_size + fields * EACH_FIELD);
        self.awaits_client.set(false);
        self.is_evicted.set(false);
        self.has_begun.set(true);
        self.note_progress();
    }

    pub fn add_head(&self, headers: &HeaderMap) {
        self.heads.update(|bytes| bytes + Account::size_of(headers));
    }

    /// A head is in memory twice, as it was read and as it is written. Only a budget needs the size of a reply's.
    #[inline]
    pub fn size_of(headers: &HeaderMap) -> usize {
        if memory::limit().is_none() {
            return 0;
        }
        headers.iter().map(|(name, value)| EACH_FIELD + 2 * (name.as_str().len() + value.len())).sum()
    }

    /// No head is kept any more. Gives what the last ones took.
    pub fn take_heads(&self) -> usize {
        self.awaits_client.set(false);
        self.is_evicted.set(false);
        self.heads.take()
    }

    pub fn set_unsent(&self, bytes: usize) {
        self.unsent.set(bytes);
    }

    pub fn set_from_client(&self, holder: Option<Weak<dyn Holder>>) {
        self.from_client.replace(holder);
    }

    pub fn set_from_service(&self, holder: Option<Weak<dyn Holder>>) {
        self.from_service.replace(holder);
    }

    /// Bytes have been passed on.
    pub fn note_progress(&self) {
        self.has_moved.set(true);
    }

    /// Says whether it is the client who keeps the task waiting. Buffers are full when such a wait begins, so they are
    /// counted at once.
    pub fn await_client(&self, is_awaited: bool) {
        if !self.awaits_client.replace(is_awaited) && is_awaited && memory::limit().is_some() {
            // A stall counts from here, whomever the task has waited for until now.
            self.note_progress();
            let now = clock::now();
            if now >= self.weight.get().at + WEIGH_EVERY {
                self.weigh(now);
            }
        }
    }

    /// Whether the task must end what it is doing, to free its memory.
    pub fn is_evicted(&self) -> bool {
        self.is_evicted.get()
    }

    pub(super) fn awaits_client(&self) -> bool {
        self.awaits_client.get() || self.weight.get().sending > 0
    }

    pub(super) fn weight(&self) -> Weight {
        self.weight.get()
    }

    /// An idle connection that was empty stays so until something moves, since we read whatever comes on it.
    pub(super) fn may_have_changed(&self) -> bool {
        self.has_moved.get()
            || self.weight.get().held.total() > EACH_SOCKET
            || self.heads.get() > 0
            || self.from_client.borrow().is_some()
            || self.from_service.borrow().is_some()
    }

    pub(super) fn weigh(&self, now: Nanos) {
        let mut held = Held::resident(self.heads.get() + self.unsent.get());
        let mut sending = 0;
        if let Some((socket, _)) = &self.connection {
            let buffers = socket.buffers();
            sending = buffers.sending;
            held.in_sockets = EACH_SOCKET + buffers.received + buffers.sending;
        }
        for holder in [&self.from_client, &self.from_service] {
            if let Some(holder) = holder.borrow().as_ref().and_then(Weak::upgrade) {
                held = held + holder.held();
            }
        }
        let before = self.weight.get();
        // A slow client takes from its socket for a long time before that has room for a write.
        let has_moved = self.has_moved.take() || sending < before.sending;
        let moved_at = if has_moved { now } else { before.moved_at };
        let began_at = if self.has_begun.take() { now } else { before.began_at };
        self.weight.set(Weight { held, at: now, moved_at, began_at, sending });
        memory::count_socket_bytes(before.held.in_sockets, held.in_sockets);
    }

    /// A client that can still be told gets a 503. One that has not taken what it was sent gets a reset.
    pub(super) fn evict(&self) {
        self.is_evicted.set(true);
        if let Some((socket, recorder)) = &self.connection
            && socket.has_unsent_bytes()
        {
            // A reply counts as delivered once it is in the socket, so no request may be left to tell of this.
            if self.heads.get() == 0 {
                recorder
                    .log_failure(&Failure::new(Reason::Memory, "its client had not taken all that was sent"));
            }
            recorder.give_up(Reason::Memory.into());
            socket.disconnect();
        }
        self.waker.wake_by_ref();
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        memory::count_socket_bytes(self.weight.get().held.in_sockets, 0);
    }
}
