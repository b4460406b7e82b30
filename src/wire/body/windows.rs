//! How much an HTTP/2 peer may send that nobody has asked for yet.
//!
//! A wide window makes a transfer fast, and fills up with memory if the other side is slow. h2 has one size for
//! all streams of a connection. So a connection gets wide windows once its bodies flow, and all others get narrow
//! ones while too much waits in this thread's connections.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http_body::Frame;
use slab::Slab;

use super::error::BodyError;
use super::unread::Unread;
use crate::base::time::{Nanos, SECOND};
use crate::sys::clock;
use crate::sys::memory::{self, Pressure};

/// A thread is crowded while more than this waits in all its connections.
const CROWDED: usize = 4 << 20;
/// A connection flows if this much was taken from it within a second, and little waits in it.
const FLOWING: usize = 48 << 10;
const LITTLE: usize = 256 << 10;
/// What waits is counted anew when this much has moved, or a KiB for each body if that is more.
const RECOUNT_AFTER: usize = 32 << 10;
/// Small frames are joined when this much has been read, which is at most 400 of them.
const JOIN_AFTER: usize = 4 << 10;

thread_local! {
    static WAITING: Cell<usize> = const { Cell::new(0) };
}

#[derive(Clone, Copy, PartialEq)]
pub struct Width {
    pub stream: u32,
    /// The connection's window is always this much larger than what waits. So it slows a burst down until the
    /// streams' windows have shrunk, and yet a slow body never stalls another.
    pub headroom: u32,
}

const WIDE: Width = Width { stream: 256 << 10, headroom: 2 << 20 };
const WIDE_IN_A_CROWD: Width = Width { stream: 256 << 10, headroom: 256 << 10 };
/// The stream's window is HTTP/2's default.
const USUAL: Width = Width { stream: 65_535, headroom: 256 << 10 };
const NARROW: Width = Width { stream: 16 << 10, headroom: 256 << 10 };

/// The two settings of h2's client and server connections.
pub trait Receiver {
    fn set_connection_window(&mut self, size: u32);

    /// This fails while the peer has not acknowledged the last settings.
    fn set_stream_window(&mut self, size: u32) -> Result<(), h2::Error>;
}

/// The windows of one connection. Its task must call `adjust` whenever it has polled the connection.
pub struct Windows {
    bodies: RefCell<Slab<Rc<Unread>>>,
    width: Cell<Width>,
    changed_at: Cell<Nanos>,
    /// The windows have shrunk, and the peer may not have acknowledged that yet.
    is_shrinking: Cell<bool>,
    waiting: Cell<usize>,
    moved: Cell<usize>,
    read_since_joining: Cell<usize>,
    taken: Cell<usize>,
    taken_since: Cell<Nanos>,
    flowed_at: Cell<Option<Nanos>>,
    task: RefCell<Waker>,
}

impl Windows {
    pub fn new() -> Rc<Self> {
        let is_short = is_crowded() || is_tight();
        let width = if is_short { NARROW } else { USUAL };
        Rc::new(Windows {
            bodies: RefCell::default(),
            width: Cell::new(width),
            changed_at: Cell::new(clock::now()),
            // Until it has our settings, a peer uses HTTP/2's default of 64 KiB.
            is_shrinking: Cell::new(is_short),
            waiting: Cell::new(0),
            moved: Cell::new(0),
            read_since_joining: Cell::new(0),
            taken: Cell::new(0),
            taken_since: Cell::new(0),
            flowed_at: Cell::new(None),
            task: RefCell::new(Waker::noop().clone()),
        })
    }

    pub fn width(&self) -> Width {
        self.width.get()
    }

    /// Counts a body's unread bytes for as long as the result lives.
    pub fn track(self: &Rc<Self>, stream: h2::RecvStream) -> TrackedBody {
        let unread = Rc::new(Unread::new(stream));
        let key = self.bodies.borrow_mut().insert(unread.clone());
        self.note_moved(unread.size());
        TrackedBody { unread, windows: self.clone(), key }
    }

    /// `received` is the number of bytes that the connection has read since the last call.
    pub fn adjust(&self, cx: &Context<'_>, connection: &mut impl Receiver, received: usize) {
        self.task.borrow_mut().clone_from(cx.waker());
        self.moved.update(|moved| moved + received);
        self.read_since_joining.update(|bytes| bytes + received);
        if self.read_since_joining.get() >= JOIN_AFTER {
            self.read_since_joining.set(0);
            self.bodies.borrow().iter().for_each(|(_, body)| body.join_small_frames());
        }
        if self.needs_recount() {
            self.moved.set(0);
            self.set_waiting(self.bodies.borrow().iter().map(|(_, body)| body.size()).sum());
            self.resize(cx, connection);
            let size = self.waiting.get().saturating_add(self.width().headroom as usize);
            connection.set_connection_window(size.min(i32::MAX as usize) as u32);
        } else if self.is_shrinking.get() || self.width() == NARROW || is_crowded() || is_tight() {
            self.resize(cx, connection);
        }
    }

    fn resize(&self, cx: &Context<'_>, connection: &mut impl Receiver) {
        let now = clock::now();
        let wanted = self.wanted_width(now);
        // h2 does not report the acknowledgement, but it takes new settings only after it.
        if (wanted == self.width() && !self.is_shrinking.get())
            || connection.set_stream_window(wanted.stream).is_err()
        {
            return;
        }
        if self.is_shrinking.replace(wanted.stream < self.width().stream) {
            self.bodies.borrow().iter().for_each(|(_, body)| body.send_owed_update());
        }
        if self.width.replace(wanted) != wanted {
            self.changed_at.set(now);
        }
        cx.waker().wake_by_ref();
    }

    fn wanted_width(&self, now: Nanos) -> Width {
        if now >= self.taken_since.get() + SECOND {
            self.taken.set(0);
            self.taken_since.set(now);
        }
        if self.taken.get() >= FLOWING {
            self.flowed_at.set(Some(now));
        }
        let flows = self.flowed_at.get().is_some_and(|at| now < at + SECOND) && self.waiting.get() <= LITTLE;
        let has_just_narrowed = self.width() == NARROW && now < self.changed_at.get() + SECOND;
        match (is_crowded(), flows) {
            _ if is_tight() || has_just_narrowed => NARROW,
            (true, false) => NARROW,
            (true, true) => WIDE_IN_A_CROWD,
            (false, false) if self.width().stream < WIDE.stream => USUAL,
            (false, _) => WIDE,
        }
    }

    fn needs_recount(&self) -> bool {
        let for_each_body = (self.bodies.borrow().len() << 10).min(self.width().headroom as usize / 4);
        self.moved.get() >= RECOUNT_AFTER.max(for_each_body)
    }

    fn note_moved(&self, bytes: usize) {
        self.moved.update(|moved| moved + bytes);
        if self.needs_recount() {
            self.task.borrow().wake_by_ref();
        }
    }

    fn set_waiting(&self, bytes: usize) {
        let before = self.waiting.replace(bytes);
        WAITING.set(WAITING.get() - before + bytes);
    }
}

fn is_crowded() -> bool {
    WAITING.get() > CROWDED
}

fn is_tight() -> bool {
    memory::pressure() >= Pressure::Tight
}

pub struct TrackedBody {
    pub(super) unread: Rc<Unread>,
    windows: Rc<Windows>,
    key: usize,
}

impl TrackedBody {
    pub fn poll_next(&self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let released = self.unread.release();
        if released > 0 {
            self.windows.taken.update(|taken| taken.saturating_add(released));
            self.windows.note_moved(released);
        }
        self.unread.poll_next(cx)
    }
}

impl Drop for TrackedBody {
    fn drop(&mut self) {
        self.windows.bodies.borrow_mut().try_remove(self.key);
        if self.windows.bodies.borrow().is_empty() {
            self.windows.set_waiting(0);
        }
        self.windows.note_moved(self.unread.size());
    }
}
