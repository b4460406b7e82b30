//! Where an HTTP/1 connection stands among its requests, which hyper does not tell.

use crate::clock;
use crate::net::{Arrival, Arrivals};
use crate::proxy::downstream::transport::is_blank;
use crate::proxy::request::RequestContext;
use crate::time::Nanos;

/// Each request line ends with this and one more digit.
const VERSION: &[u8] = b" HTTP/1.";

/// The requests of a read that TCP merged during a stall. hyper does not say where each lies in it, so they are
/// taken to be equally long.
#[derive(Clone, Copy)]
struct Merged {
    arrivals: Arrivals,
    heads: usize,
    begun: usize,
}

impl Merged {
    fn of(bytes: &[u8], arrivals: Arrivals) -> Self {
        let heads = bytes.windows(VERSION.len()).filter(|each| *each == VERSION).count();
        let head_end = bytes.windows(4).position(|each| each == b"\r\n\r\n").map(|at| at + 4);
        // A client sends a head at once, so one with nothing behind it has the kernel's own stamp.
        let is_alone = head_end == Some(bytes.len());
        Merged {
            arrivals: if is_alone { arrivals.last.into() } else { arrivals },
            heads: heads.max(1),
            begun: 0,
        }
    }

    fn next(&self) -> Arrival {
        self.arrivals.after(self.begun, self.heads)
    }
}

#[derive(Clone, Copy)]
pub struct Progress {
    /// The first bytes of a request whose head hyper has not given us yet.
    first_bytes: Option<Arrival>,
    merged: Option<Merged>,
    /// This is true from a request's head until its reply is in the socket.
    is_open: bool,
    /// When hyper took the connection over, or the last reply ended.
    idle_since: Nanos,
    /// hyper says "100 Continue" as soon as we read a body, but that is for the service to say.
    hides_continue: bool,
    /// hyper has flushed, and the bytes are still in the outbox.
    awaits_burst: bool,
}

impl Progress {
    pub fn new(first_bytes: Arrival) -> Self {
        Progress {
            first_bytes: Some(first_bytes),
            merged: None,
            is_open: false,
            idle_since: clock::now(),
            hides_continue: false,
            awaits_burst: false,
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

    pub fn note_read(&mut self, context: &RequestContext, bytes: &[u8], arrivals: Arrivals) {
        if bytes.is_empty() {
            return;
        }
        self.merged = arrivals.is_range().then(|| Merged::of(bytes, arrivals));
        // Bytes that belong to no body are part of the next head.
        let is_head = !context.is_reading_body() && !is_blank(bytes);
        if is_head
            && self.first_bytes.is_none_or(|known| known.is_estimated && known.at >= arrivals.first().at)
        {
            self.first_bytes = Some(self.merged.map_or(arrivals.last, |merged| merged.next()));
        }
    }

    /// When the next head began to arrive. A pipelined one has no read of its own: it came with the last read.
    pub fn head_arrival(&self, context: &RequestContext) -> Arrival {
        self.first_bytes
            .or(self.merged.map(|merged| merged.next()))
            .unwrap_or_else(|| context.client().socket.arrival())
    }

    /// hyper has handed a head over.
    pub fn begin_request(&mut self, awaits_continue: bool) {
        self.first_bytes = None;
        if let Some(merged) = &mut self.merged {
            merged.begun += 1;
        }
        self.is_open = true;
        self.hides_continue = awaits_continue;
    }

    /// hyper writes again, so an earlier flush is not its last. Gives whether this may be hyper's own 100.
    pub fn note_write(&mut self) -> bool {
        self.awaits_burst = false;
        std::mem::take(&mut self.hides_continue)
    }

    pub fn await_burst(&mut self) {
        self.awaits_burst = true;
    }

    pub fn note_burst(&mut self, context: &RequestContext, is_sent: bool) {
        if std::mem::take(&mut self.awaits_burst) {
            if is_sent {
                self.note_flush(context);
            }
            context.task().wake();
        }
    }

    /// All that hyper has written is in the socket. This is where a reply's clock stops.
    pub fn note_flush(&mut self, context: &RequestContext) {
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
