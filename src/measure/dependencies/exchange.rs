//! What a connection carried between two readings, and what follows from that.

use std::cmp::Ordering;

use super::habits::Habits;
use super::reading::{Counters, Flow};
use super::usage::{Sum, Usage};
use crate::base::time::Nanos;

pub struct Exchange {
    pub sent: Flow,
    pub received: Flow,
    pub was_waiting: bool,
    pub is_waiting: bool,
    /// The kernel could not tell whether it now waits.
    pub is_guessed: bool,
    /// How many calls began.
    pub calls: f64,
    segment_size: u32,
}

impl Exchange {
    pub fn between(last: &Counters, now: &Counters, was_waiting: bool, habits: &Habits) -> Self {
        let sent = growth(last.sent, now.sent);
        let received = growth(last.received, now.received);
        let known = match (sent.segments, received.segments) {
            (0, 0) => Some(was_waiting),
            (_, 0) => Some(true),
            (0, _) => Some(false),
            _ => has_sent_last(last, now),
        };
        let is_waiting =
            known.unwrap_or_else(|| habits.guess_waiting(was_waiting, sent.segments, received.segments));
        // There are no more calls than the segments that went out allow, nor than the replies that came or are due.
        let replies = f64::from(received.segments) + f64::from(is_waiting) - f64::from(was_waiting);
        Exchange {
            sent,
            received,
            was_waiting,
            is_waiting,
            is_guessed: known.is_none(),
            calls: habits.calls_in(sent.segments).min(replies).max(0.0),
            segment_size: now.segment_size,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sent.segments == 0 && self.received.segments == 0
    }

    /// The time of the last call, or its age if it has not been answered.
    pub fn last_call(&self) -> Nanos {
        if self.is_waiting { self.sent.age } else { self.sent.age.saturating_sub(self.received.age) }
    }

    /// Counts what speaks for or against one call at a time. A guess proves nothing, and a message that fills its
    /// segments may well have several.
    pub fn note_evidence(&self, was_guessed: bool, usage: &mut Usage) {
        let is_small = |flow: Flow| 2 * flow.bytes < u64::from(flow.segments) * u64::from(self.segment_size);
        let due = i64::from(self.sent.segments) + i64::from(self.was_waiting) - i64::from(self.is_waiting);
        let shape = match (self.sent.segments, self.received.segments) {
            (0, _) => None,
            _ if was_guessed || self.is_guessed => None,
            (_, 0) if self.was_waiting => is_small(self.sent).then_some(Sum::Overlaps),
            (_, 0) => Some(Sum::Starts),
            (_, replies) => match due.cmp(&replies.into()) {
                Ordering::Greater => is_small(self.sent).then_some(Sum::Surpluses),
                Ordering::Less => is_small(self.received).then_some(Sum::Deficits),
                Ordering::Equal => None,
            },
        };
        let sends = (self.sent.segments > 0).then_some(Sum::Sends);
        let receipts = (self.received.segments > 0).then_some(Sum::Receipts);
        for sum in [Some(Sum::Exchanges), sends, receipts, shape].into_iter().flatten() {
            usage[sum] += 1.0;
        }
    }

    pub fn teach(&self, habits: &mut Habits) {
        let (sent, received) = (self.sent.segments, self.received.segments);
        habits.note_segments(sent, received);
        if sent == 0 {
            return;
        }
        let has_lost_earlier = self.was_waiting && !self.is_waiting;
        habits.note_calls(self.calls, (self.calls - 1.0).max(0.0) + f64::from(has_lost_earlier));
        if received == 0 && !self.was_waiting {
            habits.note_start(sent);
        } else if received > 0 && !self.is_guessed {
            habits.note_clear_ending(self.was_waiting, self.is_waiting);
        }
    }
}

fn growth(last: Flow, now: Flow) -> Flow {
    Flow {
        // A count that has gone back is one that was read while a segment was being sent again.
        segments: now.segments.wrapping_sub(last.segments).cast_signed().max(0).cast_unsigned(),
        bytes: now.bytes.saturating_sub(last.bytes),
        age: now.age,
    }
}

/// In a full pool, a reply and the next call fall into one tick of the kernel's clock. But a reply acknowledges its call,
/// so their order is unknown only if the peer has also sent a bare acknowledgement within that tick.
fn has_sent_last(last: &Counters, now: &Counters) -> Option<bool> {
    match now.sent.age.cmp(&now.received.age) {
        Ordering::Less => Some(true),
        Ordering::Greater => Some(false),
        Ordering::Equal if now.has_unacknowledged || now.ack_age < now.received.age => Some(true),
        Ordering::Equal => (now.bare_acks == last.bare_acks).then_some(false),
    }
}
