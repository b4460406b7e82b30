//! The latest requests that missed their objective, at a bounded rate, until they are taken to become spans.

use super::identity::Identity;
use super::sample::Sample;
use crate::base::time::{MILLISECOND, Nanos};

/// One miss is kept for each such time, and so many at once after a calm.
const SPACING: Nanos = 100 * MILLISECOND;
const BURST: u64 = 100;
const MAX_KEPT: usize = 500;

#[derive(Debug)]
pub struct Miss {
    pub ended: Nanos,
    pub route: usize,
    pub identity: Identity,
    pub sample: Sample,
}

#[derive(Debug, Default)]
pub struct Misses {
    pub kept: Vec<Miss>,
    pub left_out: u64,
}

#[derive(Debug, Default)]
pub struct MissLog {
    misses: Misses,
    /// The moment up to which the allowance has been spent.
    spent_until: Nanos,
}

impl MissLog {
    /// Half of a burst is kept for requests of a sampled trace, since only there a span has others beside it.
    #[cold]
    pub fn offer(&mut self, ended: Nanos, route: usize, identity: &Identity, sample: &Sample) {
        let burst = if sample.trace.is_some() { BURST } else { BURST / 2 };
        let spent_until = self.spent_until.max(ended) + SPACING;
        if spent_until > ended + burst * SPACING || self.misses.kept.len() >= MAX_KEPT {
            self.misses.left_out += 1;
            return;
        }
        self.spent_until = spent_until;
        self.misses.kept.push(Miss { ended, route, identity: identity.clone(), sample: *sample });
    }

    pub fn take(&mut self) -> Misses {
        std::mem::take(&mut self.misses)
    }
}
