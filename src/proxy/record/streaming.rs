//! What a stopwatch keeps once its clock has stopped, while the reply goes on as a stream.

use crate::base::time::Nanos;
use crate::measure::{ClientTime, Code, Outcome, Reason, StreamTimes};

#[derive(Clone, Copy, Default)]
pub struct Streaming {
    pub latency: Nanos,
    /// The client's share of that.
    pub client_time: ClientTime,
    /// The status that the reply began with.
    pub code: Option<Code>,
    pub is_subscription: bool,
    pub longest_gap: Nanos,
}

impl Streaming {
    /// Whether a stream that ends for this reason has served its client. A subscription ends in no other way than by
    /// one side's leaving, and its client opens another at the instance that replaces this one.
    pub fn is_served_despite(&self, reason: Reason) -> bool {
        reason.outcome() == Outcome::Abandoned
            || reason == Reason::Deadline
            || (reason == Reason::Drain && self.is_subscription)
    }

    pub fn times(&self, ended_by: Option<Reason>) -> StreamTimes {
        let ending = ended_by.map_or(Outcome::Ok, Reason::outcome);
        StreamTimes { latency: self.latency, longest_gap: self.longest_gap, ending }
    }
}
