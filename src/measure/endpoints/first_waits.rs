//! How long an endpoint took when it was first seen. A long poll has always waited, and a hang has not.

use crate::base::time::Nanos;

/// The first requests are those that had begun by the time of so many answers. A long poll's earliest answers are its
/// quickest, so it is their beginning that counts.
const FIRST_ANSWERS: u32 = 3;

#[derive(Clone, Copy, Debug, Default)]
pub struct FirstWaits {
    answers: u32,
    /// The moment of the last of the first answers.
    until: Nanos,
    longest: Nanos,
}

impl FirstWaits {
    /// Notes a request that was served at `now`.
    pub fn note_answer(&mut self, now: Nanos, time: Nanos) {
        if self.answers < FIRST_ANSWERS {
            self.answers += 1;
            self.until = now;
        }
        if now.saturating_sub(time) <= self.until {
            self.longest = self.longest.max(time);
        }
    }

    /// Keeps the shorter wait of the two, so that a merge never makes a long poll.
    pub fn merge(&mut self, other: FirstWaits) {
        if self.answers == 0 || (other.answers > 0 && other.longest < self.longest) {
            *self = other;
        }
    }

    /// The longest time in which one of the first requests was served.
    pub fn longest(&self) -> Option<Nanos> {
        (self.answers > 0).then_some(self.longest)
    }
}
