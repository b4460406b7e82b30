//! Finds the limit at which most replies are in time.
//!
//! While hardly a reply comes near the objective, more concurrency can do no harm, and the limit rises. Otherwise
//! the question is whether more concurrency buys more throughput. So each trial runs a little above the limit and
//! then a little below it, and adds the two rates to a curve. No latency is compared with an earlier one.

use super::curve::Curve;
use crate::base::time::{Nanos, from_seconds, seconds};
use crate::proxy::admit::change::Why;

const MAX_LIMIT: f64 = 1_000_000.0;
/// A trial's limits lie this far to either side, as a logarithm. They lie further apart when replies are late anyway.
const SPREAD: f64 = 0.1;
/// A reply that takes more than this share of its objective is at risk.
const AT_RISK: f64 = 0.75;
/// With this share of the replies at risk, only throughput justifies the limit.
const CROWDED: f64 = 0.08;
/// Steady times give no warning before all are late. So room also runs out as their mean crosses these shares.
const ROOMY: std::ops::Range<f64> = 0.45..0.7;
/// Concurrency is worth its latency where 1% more of it brings this many percent more replies.
const WORTHWHILE: f64 = 0.35;
/// A service whose rate falls to this share, with most replies late, has lost workers.
const SHRUNK: f64 = 0.65;
/// The usual largest step, as a logarithm.
const STEP: f64 = 0.1;
/// A side is measured for this many of the service's times, and for this many replies.
const TIMES_A_SIDE: f64 = 3.0;
const ANSWERS_A_SIDE: f64 = 16.0;

/// The replies of one trial.
#[derive(Clone, Copy, Debug, Default)]
struct Replies {
    count: f64,
    time: f64,
    at_risk: f64,
    late: f64,
    /// The sum of their times, each as a share of its objective.
    share: f64,
}

/// One side of a trial.
#[derive(Clone, Copy, Debug)]
struct Side {
    limit: usize,
    /// How many times the shortest length it lasts.
    weight: f64,
    /// Replies before this belong to the limit before.
    measured_from: Nanos,
    answers: f64,
}

#[derive(Debug)]
pub struct Search {
    limit: f64,
    /// The mean time of a reply, in seconds.
    time: f64,
    /// The share of the last trial's replies that were late.
    late_share: f64,
    side: Side,
    is_upper: bool,
    curve: Curve,
    replies: Replies,
    has_refused: bool,
    /// How many trials in a row have clearly asked for more.
    rises: i32,
}

impl Search {
    pub fn new(limit: f64, time: f64, now: Nanos) -> Self {
        let side = Side { limit: 1, weight: 1.0, measured_from: now, answers: 0.0 };
        let mut search = Search {
            limit: limit.clamp(1.0, MAX_LIMIT),
            time,
            late_share: 0.0,
            side,
            is_upper: true,
            curve: Curve::default(),
            replies: Replies::default(),
            has_refused: false,
            rises: 0,
        };
        search.restart(now);
        search
    }

    /// The limit around which the trials vary.
    pub fn limit(&self) -> usize {
        self.limit.round() as usize
    }

    /// The limit of this moment, which is at least 1.
    pub fn trial_limit(&self) -> usize {
        self.side.limit
    }

    pub fn time(&self) -> Nanos {
        from_seconds(self.time)
    }

    /// Forgets the running trial, and begins another.
    pub fn restart(&mut self, now: Nanos) {
        self.is_upper = true;
        self.replies = Replies::default();
        self.has_refused = false;
        self.begin_side(now);
    }

    pub fn scale(&mut self, factor: f64, now: Nanos) {
        self.limit = (self.limit * factor).clamp(1.0, MAX_LIMIT);
        self.time *= factor;
        self.curve = Curve::default();
        self.restart(now);
    }

    /// The factor by which trials and steps grow. Where replies are late anyway, a large one has little to lose.
    fn boldness(&self) -> f64 {
        1.0 + 3.0 * self.late_share
    }

    fn begin_side(&mut self, now: Nanos) {
        let spread = (SPREAD * self.boldness()).exp();
        let mut lower = (self.limit / spread).round().max(1.0);
        let mut upper = (self.limit * spread).round();
        if lower == upper {
            lower = self.limit.floor();
            upper = lower + 1.0;
        }
        // Whole slots are coarse where there are few, so the time is shared out to give the limit on average.
        let odds = ((self.limit - lower) / (upper - self.limit).max(0.01)).clamp(1.0 / 8.0, 8.0);
        let (limit, weight) = if self.is_upper { (upper, odds) } else { (lower, 1.0 / odds) };
        self.side = Side {
            limit: limit as usize,
            weight: weight.max(1.0),
            measured_from: now + self.time(),
            answers: 0.0,
        };
    }

    pub fn note_refusal(&mut self) {
        self.has_refused = true;
    }

    pub fn note_answer(&mut self, time: Nanos, objective: Nanos, now: Nanos) {
        let share = time as f64 / objective as f64;
        self.replies.count += 1.0;
        self.replies.share += share;
        self.replies.time += seconds(time);
        self.replies.at_risk += f64::from(share > AT_RISK);
        self.replies.late += f64::from(share > 1.0);
        self.side.answers += f64::from(now > self.side.measured_from);
    }

    /// At the end of a trial, moves the limit and gives the reason.
    pub fn advance(&mut self, now: Nanos) -> Option<Why> {
        let Side { limit, weight, measured_from, answers } = self.side;
        let measured = seconds(now.saturating_sub(measured_from));
        let wanted = ANSWERS_A_SIDE.min(4.0 * self.limit);
        if answers < weight * wanted || measured < weight * TIMES_A_SIDE * self.time {
            return None;
        }
        self.time = self.replies.time / self.replies.count;
        let rate = answers / measured;
        // Waiting for a whole trial would take long, now that every reply is slow.
        let kept = rate / self.curve.rate();
        if self.is_upper && self.has_refused && self.replies.late > 0.5 * self.replies.count && kept < SHRUNK
        {
            self.scale(kept.max(0.2), now);
            return Some(Why::Shrunk);
        }
        self.curve.add(limit as f64, rate, answers);
        self.is_upper = !self.is_upper;
        if !self.is_upper {
            self.begin_side(now);
            return None;
        }
        let why = self.step(self.curve.elasticity());
        self.curve.fade();
        self.restart(now);
        Some(why)
    }

    fn step(&mut self, elasticity: f64) -> Why {
        let Replies { count, at_risk, late, share, .. } = self.replies;
        self.late_share = late / count;
        let slowness = (share / count - ROOMY.start) / (ROOMY.end - ROOMY.start);
        let crowding = (at_risk / count / CROWDED).max(slowness).min(1.0);
        let gain = ((elasticity - WORTHWHILE) / WORTHWHILE).clamp(-1.5, 1.0);
        let direction = (1.0 - crowding) + crowding * gain;

        self.rises = if direction > 0.9 && elasticity > 0.7 { (self.rises + 1).min(4) } else { 0 };
        if self.rises >= 2 && self.late_share > 0.3 {
            return Why::NoPool;
        }
        let size = STEP * self.boldness() * 1.6_f64.powi((self.rises - 1).max(0));
        // A limit that turned nobody away has not been tried, and could drift anywhere.
        if self.has_refused {
            self.limit = (self.limit * (direction * size).min(0.7).exp()).clamp(1.0, MAX_LIMIT);
        }
        match direction {
            ..0.0 => Why::OnlyLatency,
            _ if crowding < 0.5 => Why::RoomToSpare,
            _ => Why::MoreThroughput,
        }
    }
}
