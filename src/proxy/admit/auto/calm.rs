//! Tells when an overload is over.

use crate::base::time::{Nanos, SECOND, seconds};

/// A stretch is judged once it has this length and this many arrivals, or else at the longest length.
const SHORTEST: Nanos = 3 * SECOND;
const ENOUGH_ARRIVALS: f64 = 200.0;
const LONGEST: Nanos = 30 * SECOND;
/// A limit that refuses less than this share is doing nothing that is worth a refusal.
const FEW_REFUSED: f64 = 0.005;
/// Arrivals below this share of what the service has shown it can answer are no overload.
const WITHIN_CAPACITY: f64 = 0.85;

#[derive(Debug, Default)]
pub struct Calm {
    began: Nanos,
    arrivals: f64,
    refusals: f64,
    answers: f64,
    /// Replies a second in the stretch before.
    earlier_rate: f64,
}

impl Calm {
    pub fn new(now: Nanos) -> Self {
        Calm { began: now, ..Calm::default() }
    }

    pub fn note_arrival(&mut self) {
        self.arrivals += 1.0;
    }

    pub fn note_refusal(&mut self) {
        self.refusals += 1.0;
    }

    pub fn note_answer(&mut self) {
        self.answers += 1.0;
    }

    pub fn has_come(&mut self, now: Nanos) -> bool {
        let elapsed = now.saturating_sub(self.began);
        if elapsed < SHORTEST || (self.arrivals < ENOUGH_ARRIVALS && elapsed < LONGEST) {
            return false;
        }
        let length = seconds(elapsed);
        let is_idle = self.refusals <= FEW_REFUSED * self.arrivals;
        // With few slots, chance alone fills them often, so refusals would keep the limit in force for ever.
        let has_eased = self.arrivals / length < WITHIN_CAPACITY * self.earlier_rate
            && self.answers >= self.arrivals / 2.0;
        let earlier_rate = (self.answers / length).max(0.98 * self.earlier_rate);
        *self = Calm { earlier_rate, ..Calm::new(now) };
        is_idle || has_eased
    }
}
