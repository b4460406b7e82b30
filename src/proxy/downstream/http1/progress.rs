//! Where an HTTP/1 connection stands among its requests, which hyper does not tell.

use crate::clock;
use crate::net::{Arrival, Arrivals};
use crate::proxy::request::RequestContext;
use crate::time::Nanos;

/// What hyper has been told of bytes that it has flushed, and that are still in the outbox.
#[derive(Clone, Copy, PartialEq)]
enum Flush {
    None,
    /// It waits, and must be woken after the burst.
    Pending,
    /// It takes them to have left, which saves waking it.
    Promised,
}

#[derive(Clone, Copy)]
pub struct Progress {
    /// The first bytes of a request whose head hyper has not given us yet.
    first_bytes: Option<Arrival>,
    /// This is true from a request's head until its reply is in the socket.
    is_open: bool,
    /// When hyper took the connection over, or the last reply ended.
    idle_since: Nanos,
    /// hyper says "100 Continue" as soon as we read a body, but that is for the service to say.
    hides_continue: bool,
    flush: Flush,
}

impl Progress {
    pub fn new(first_bytes: Arrival) -> Self {
        Progress {
            first_bytes: Some(first_bytes),
            is_open: false,
            idle_since: clock::now(),
            hides_continue: false,
            flush: Flush::None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn is_idle(&self, context: &RequestContext) -> bool {
        !self.is_open && !context.is_reading_body()
    }

    pub fn idle_since(&self) -> Nanos {
        self.idle_since
    }

    /// A head has begun in the bytes with these arrivals. `is_last` says that it is whole, with nothing behind it.
    pub fn note_head(&mut self, arrivals: Arrivals, is_last: bool) {
        if self.first_bytes.is_none_or(|known| known.is_estimated && known.at >= arrivals.first().at) {
            // A client sends a head at once, so the last one has the kernel's own stamp.
            self.first_bytes = Some(if is_last { arrivals.last } else { arrivals.first() });
        }
    }

    /// When the next head began to arrive.
    pub fn head_arrival(&self, context: &RequestContext) -> Arrival {
        self.first_bytes.unwrap_or_else(|| context.client().socket.arrival())
    }

    /// hyper has handed a head over.
    pub fn begin_request(&mut self, awaits_continue: bool) {
        self.first_bytes = None;
        self.is_open = true;
        self.hides_continue = awaits_continue;
    }

    /// Whether hyper has all of a reply, and nothing to do after it but wait for the next request.
    pub fn is_finishing(&self, context: &RequestContext) -> bool {
        context.has_whole_reply() && !context.is_reading_body() && self.first_bytes.is_none()
    }

    /// hyper writes again, so an earlier flush is not its last. Gives whether this may be hyper's own 100.
    pub fn note_write(&mut self) -> bool {
        self.flush = Flush::None;
        std::mem::take(&mut self.hides_continue)
    }

    pub fn await_burst(&mut self) {
        self.flush = Flush::Pending;
    }

    pub fn promise_flush(&mut self) {
        self.flush = Flush::Promised;
    }

    pub fn has_promised_flush(&self) -> bool {
        self.flush == Flush::Promised
    }

    pub fn note_burst(&mut self, context: &RequestContext, is_sent: bool) {
        let flush = std::mem::replace(&mut self.flush, Flush::None);
        if flush == Flush::None {
            return;
        }
        if is_sent {
            self.note_flush(context);
        }
        if flush == Flush::Pending || !is_sent {
            context.task().wake();
        }
    }

    /// All that hyper has written is in the socket. This is where a reply's clock stops.
    pub fn note_flush(&mut self, context: &RequestContext) {
        context.release(usize::MAX);
        let reply_ended = self.is_open && !context.is_replying();
        if !reply_ended && !context.has_undelivered() {
            return;
        }
        let now = clock::now();
        context.deliver(now);
        if reply_ended {
            self.is_open = false;
            self.idle_since = now;
        }
    }
}
