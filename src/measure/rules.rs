//! How a route's requests are judged. The honest charge is defined here, and nowhere else.

use super::sample::Outcome;
use crate::time::Nanos;

#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub timeout: Nanos,
    pub objective: Nanos,
    pub objective_ratio: f64,
    /// The outcomes that are charged the timeout.
    pub unserved: Vec<Outcome>,
    pub abandon_grace: Nanos,
}

impl Rules {
    /// What the honest view counts for a request of this route, if it counts it at all.
    pub fn honest_time(&self, outcome: Outcome, real: Nanos) -> Option<Nanos> {
        if outcome == Outcome::Abandoned && real <= self.abandon_grace {
            return None;
        }
        let charge = if self.unserved.contains(&outcome) { self.timeout } else { 0 };
        honest_time(outcome, real, charge)
    }
}

/// A served request counts at its real time, a rejected one not at all, and any other at no less than `charge`.
pub fn honest_time(outcome: Outcome, real: Nanos, charge: Nanos) -> Option<Nanos> {
    match outcome {
        Outcome::Ok => Some(real),
        Outcome::Rejected => None,
        _ => Some(real.max(charge)),
    }
}
