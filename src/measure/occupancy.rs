//! How many requests are in some state, and the integral of that over time.

use crate::base::time::Nanos;

#[derive(Clone, Copy, Debug, Default)]
pub struct Occupancy {
    level: u64,
    since: Nanos,
    area: u128,
}

impl Occupancy {
    pub fn enter(&mut self, now: Nanos) {
        self.advance(now);
        self.level += 1;
    }

    pub fn leave(&mut self, now: Nanos) {
        self.advance(now);
        self.level = self.level.saturating_sub(1);
    }

    /// Brings the integral up to `now`, which never goes back.
    pub fn advance(&mut self, now: Nanos) {
        self.area += u128::from(self.level) * u128::from(now.saturating_sub(self.since));
        self.since = now;
    }

    pub fn level(&self) -> u64 {
        self.level
    }

    pub fn request_seconds(&self) -> f64 {
        self.area as f64 / 1e9
    }
}
