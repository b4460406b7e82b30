//! One endpoint's usual time, and whether its requests now take far longer than that.

use super::onset::{NEARLY_LATE, Period};
use crate::base::time::{Nanos, SECOND, from_seconds, seconds};

/// A request is late once it has passed its objective, and has also taken this many usual times.
const LATE_FACTOR: f64 = 1.5;
/// The usual time is learnt from blocks of at least so many seconds and replies.
const BLOCK_SECONDS: f64 = 1.0;
const BLOCK_ANSWERS: f64 = 16.0;
/// It rises by at most this share in a block, so that it does not learn from an overload.
const MOST_RISE: f64 = 0.05;
const MOST_RISE_WHILE_LATE: f64 = 0.01;
/// This share of the objective is no delay worth the name.
const SLIGHT: f64 = 0.1;
/// An endpoint may start inside an overload. If its first reply was in time, it is held to its objective for this long,
/// counted from when it first has more requests inside than this.
const YOUTH: Nanos = 5 * SECOND;
const IDLE: f64 = 2.0;
/// Where some requests pass the bottleneck by, as cache hits do, so many of the last 32 must be late, and their mean
/// must be so many usual times.
const FEWEST_LATE: u32 = 3;
const MEAN_FACTOR: f64 = 2.0;
const RECENT_WEIGHT: f64 = 1.0 / 32.0;

/// The time of a block's requests, in seconds.
pub struct Block {
    mean: f64,
    /// The mean of its replies, plus what chance may have taken off that.
    at_most: f64,
}

#[derive(Debug, Default)]
pub struct Usual {
    /// In seconds. This is `None` before the first reply.
    time: Option<f64>,
    /// The endpoint has only been seen in an overload, so its time began at 0, and has not yet caught up.
    is_unknown: bool,
    is_settled: bool,
    young_until: Nanos,
    is_young: bool,
    late_after: Option<Nanos>,
    block: Period,
    /// The integral of the requests inside over the block.
    inside_seconds: f64,
    recent_time: f64,
    /// One bit for each of the latest replies.
    lates: u32,
    /// The requests that were admitted since the last reply in time, and when the first two were.
    unanswered: usize,
    unanswered_at: [Nanos; 2],
}

impl Usual {
    pub fn unknown() -> Self {
        Usual { time: Some(0.0), is_unknown: true, is_settled: true, ..Usual::default() }
    }

    pub fn time(&self) -> Option<f64> {
        self.time.filter(|_| !self.is_unknown && !self.is_young)
    }

    pub fn is_unanswered(&self) -> bool {
        self.time.is_none()
    }

    /// The objective that the endpoint can be held to.
    pub fn objective(&self, objective: Nanos) -> Nanos {
        let usual = self.time.unwrap_or(0.0);
        if usual < seconds(objective) { objective } else { from_seconds(usual * LATE_FACTOR / NEARLY_LATE) }
    }

    pub fn note_admission(&mut self, now: Nanos) {
        if let Some(at) = self.unanswered_at.get_mut(self.unanswered) {
            *at = now;
        }
        self.unanswered += 1;
    }

    /// What waits for its client says nothing of the service.
    pub fn note_slow_client(&mut self) {
        self.unanswered = self.unanswered.saturating_sub(1);
    }

    pub fn note_answer(&mut self, time: Nanos, objective: Nanos, now: Nanos) {
        if self.time.is_none() {
            self.time = Some(seconds(time));
            self.young_until = if time <= objective { now + YOUTH } else { 0 };
        }
        let is_late = self.late_after.is_some_and(|late_after| time > late_after);
        self.lates = self.lates << 1 | u32::from(is_late);
        self.recent_time += RECENT_WEIGHT * (seconds(time) - self.recent_time);
        if !is_late {
            self.unanswered = 0;
        }
    }

    /// Gives the block, if this period has filled it.
    pub fn end_period(&mut self, period: &Period, objective: Nanos, now: Nanos) -> Option<Block> {
        self.block = self.block.then(period);
        self.inside_seconds += period.inside * period.length;
        // The first replies of a long poll are its shortest. By Little's law, the open requests make up for that.
        let mean = self.block.mean_time().max(self.inside_seconds / self.block.answers.max(1.0));
        if !self.is_settled && self.block.answers > 0.0 {
            self.time = Some(mean);
        }
        if !self.is_settled && self.young_until > 0 && period.inside <= IDLE {
            self.young_until = now + YOUTH;
        }
        self.is_young = now < self.young_until;
        let usual = self.time.map(|usual| if self.is_young { 0.0 } else { usual });
        self.late_after = usual.map(|usual| objective.max(from_seconds(LATE_FACTOR * usual)));
        if self.block.length < BLOCK_SECONDS || self.block.answers < BLOCK_ANSWERS {
            return None;
        }
        self.is_settled = true;
        self.inside_seconds = 0.0;
        let replies = std::mem::take(&mut self.block);
        Some(Block { mean, at_most: replies.mean_time() + 2.0 * replies.standard_error() })
    }

    pub fn learn(&mut self, block: &Block, objective: Nanos) {
        let usual = self.time.unwrap_or(0.0);
        let rise = if self.lates.count_ones() >= FEWEST_LATE { MOST_RISE_WHILE_LATE } else { MOST_RISE };
        let most = rise * usual.max(SLIGHT * seconds(objective));
        self.time = Some(usual + ((block.mean - usual) / 2.0).min(most));
        self.is_unknown &= block.mean > MEAN_FACTOR * usual;
    }

    /// The endpoint comes under a limit. What it has learnt in its youth, it has learnt from the overload.
    pub fn begin_limit(&mut self) {
        if self.is_young || self.is_unanswered() {
            self.time = Some(0.0);
            self.is_unknown = true;
        }
        self.is_settled = true;
        self.block = Period::default();
        self.inside_seconds = 0.0;
    }

    /// Whether a quick endpoint has had no reply in time since a request that is late by now.
    pub fn has_left_one_waiting(&self, objective: Nanos, now: Nanos) -> bool {
        self.late_after == Some(objective) && self.unanswered > 0 && now > self.unanswered_at[0] + objective
    }

    pub fn suffers(&self, inside: usize, objective: Nanos, now: Nanos) -> bool {
        let (Some(usual), Some(late_after)) = (self.time, self.late_after) else { return false };
        // One request alone may be an outlier.
        let are_all_late = self.unanswered >= (inside / 2).max(2) && now > self.unanswered_at[1] + late_after;
        // Slow endpoints vary too much for this.
        let are_some_late = usual < seconds(objective)
            && self.lates.count_ones() >= FEWEST_LATE
            && self.recent_time >= MEAN_FACTOR * usual;
        are_all_late || are_some_late
    }

    /// Whether its latest requests have clearly waited for something.
    pub fn is_delayed(&self, objective: Nanos) -> bool {
        self.recent_time >= self.time.unwrap_or(0.0) + 2.0 * SLIGHT * seconds(objective)
    }

    /// Whether this block's requests have surely not. A slow endpoint varies by more than a limit lets it wait.
    pub fn is_as_usual(&self, block: &Block, objective: Nanos) -> bool {
        let usual = self.time.unwrap_or(0.0);
        usual < seconds(objective) && block.at_most <= usual + SLIGHT * seconds(objective)
    }
}
