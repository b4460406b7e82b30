//! Sees a reply's last byte leave. h2 does not report that, but it drops each chunk once it has written it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::{Buf, Bytes};

use super::observed_io::SharedIo;
use crate::proxy::record::Stopwatch;
use crate::proxy::request::RequestContext;

/// The chunks of one reply share this. When h2 has dropped the last of them, the reply ends at the next flush.
pub struct ReplyTracker {
    io: Rc<SharedIo>,
    context: Rc<RequestContext>,
    stopwatches: RefCell<Vec<Box<Stopwatch>>>,
    /// h2 dropped a chunk without writing it, as it does when the stream is reset.
    has_lost_bytes: Cell<bool>,
}

impl ReplyTracker {
    pub fn new(io: Rc<SharedIo>, context: Rc<RequestContext>) -> Self {
        ReplyTracker { io, context, stopwatches: RefCell::default(), has_lost_bytes: Cell::new(false) }
    }

    /// h2 has been given the whole reply that these stopwatches time.
    pub fn track(&self, stopwatches: Vec<Box<Stopwatch>>) {
        self.stopwatches.replace(stopwatches);
    }
}

impl Drop for ReplyTracker {
    fn drop(&mut self) {
        if !self.has_lost_bytes.get() {
            self.io.deliver_at_flush(self.stopwatches.take());
        }
    }
}

pub struct Chunk {
    bytes: Bytes,
    size: usize,
    tracker: Rc<ReplyTracker>,
}

impl Chunk {
    pub fn new(bytes: Bytes, tracker: Rc<ReplyTracker>) -> Self {
        Chunk { size: bytes.len(), bytes, tracker }
    }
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
        self.tracker.context.release(self.size);
        self.tracker.has_lost_bytes.update(|lost| lost || self.bytes.has_remaining());
    }
}
