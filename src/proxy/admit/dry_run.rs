//! Estimates which requests a limit would have shed, while all of them go through. It is pure.
//!
//! The service gets requests that the limit would have kept from it, so in an overload its times say nothing of what
//! they would have been. Its rate still does: each reply would have made room for one request. Outside an overload,
//! each slot would have served one request in the service's usual time.

use super::auto::onset::{Overload, first_time};
use super::change::{Change, Why};
use super::limits::{Concurrency, Limits, Priority, QueueOrder};
use super::queue::Rank;
use super::typical::Typical;
use crate::base::time::{Nanos, seconds};

#[derive(Debug, Default)]
pub struct DryRun {
    /// With the first limit that it would have brought.
    overload: Option<(Overload, f64)>,
    typical: Typical,
    /// The times of the requests that found a slot free. They would have taken just as long behind a fixed limit.
    unhindered: Typical,
    slot_free_at: Nanos,
    /// How many requests would hold a slot or wait for one.
    level: f64,
    settled_at: Nanos,
    /// When the service last answered, or had nothing to answer.
    heard_at: Nanos,
    /// What an automatic limit would last have done.
    pub last_change: Option<Change>,
}

impl DryRun {
    /// `inside` is how many other requests the service has.
    pub fn would_shed(
        &mut self,
        limits: &Limits,
        objective: Nanos,
        rank: Rank,
        inside: usize,
        now: Nanos,
    ) -> bool {
        self.advance(limits, inside, now);
        let Some(limit) = self.limit(limits) else { return false };
        if (inside as f64) < limit {
            self.slot_free_at = now;
        }
        let rate =
            self.overload.map_or_else(|| self.rate_of_slots(limit, now), |(overload, _)| overload.rate);
        let wait = match limits.queue_order {
            QueueOrder::Fifo => limits.queue_timeout,
            QueueOrder::Adaptive => limits.queue_timeout.min(objective / 2),
        };
        let queue = (rate * seconds(wait)).min(limits.max_queue as f64);
        let room = match rank.priority {
            Priority::Low => limit + queue / 2.0,
            Priority::Normal => limit + queue,
            // It would have taken the place of another, which is now counted in its stead.
            Priority::Critical => limit + 2.0 * queue,
        };
        let is_shed = self.level + 1.0 > room.max(1.0) + f64::from(rank.modesty) * queue / 2.0;
        self.level += f64::from(!is_shed);
        is_shed
    }

    pub fn note_answer(&mut self, limits: &Limits, time: Nanos, now: Nanos) {
        self.typical.note_time(time);
        self.heard_at = now;
        if now.saturating_sub(time) <= self.slot_free_at {
            self.unhindered.note_time(time);
        }
        if let Some((overload, _)) = self.overload {
            // A fixed limit may be too low to keep the service busy.
            let needed = overload.rate * seconds(self.unhindered.time());
            let busy = limits.max_concurrency.fixed().map_or(1.0, |limit| (limit as f64 / needed).min(1.0));
            self.level = (self.level - busy).max(0.0);
        }
    }

    fn limit(&self, limits: &Limits) -> Option<f64> {
        limits.max_concurrency.fixed().map(|limit| limit as f64).or(self.overload.map(|(_, limit)| limit))
    }

    pub fn begin(&mut self, overload: Overload, limits: &Limits, objective: Nanos, now: Nanos) {
        let limit = (overload.rate * first_time(overload.earlier_time, objective)).max(1.0);
        self.overload = Some((overload, limit));
        self.note(limits, Some(limit.round() as usize), Why::Overload, now);
    }

    /// Whether there is still an overload, now that the service has this many requests.
    pub fn goes_on(&mut self, limits: &Limits, inside: usize, now: Nanos) -> bool {
        if self.overload.take_if(|(_, limit)| inside as f64 <= *limit).is_some() {
            self.note(limits, None, Why::Over, now);
        }
        self.overload.is_some()
    }

    fn rate_of_slots(&self, limit: f64, now: Nanos) -> f64 {
        limit / seconds(self.typical.time().max(now.saturating_sub(self.heard_at)).max(1))
    }

    fn advance(&mut self, limits: &Limits, inside: usize, now: Nanos) {
        if inside == 0 {
            self.heard_at = now;
        }
        let elapsed = seconds(now.saturating_sub(self.settled_at));
        self.settled_at = self.settled_at.max(now);
        if self.overload.is_none() {
            let limit = self.limit(limits).unwrap_or(0.0);
            if self.typical.time() > 0 {
                self.level = (self.level - self.rate_of_slots(limit, now) * elapsed).max(0.0);
            }
            // While nobody would wait, the requests would be just those that are really there.
            if self.level <= limit {
                self.level = limit.min(inside as f64);
            }
        }
    }

    fn note(&mut self, limits: &Limits, limit: Option<usize>, why: Why, now: Nanos) {
        if limits.max_concurrency == Concurrency::Auto {
            self.level = limit.unwrap_or(0) as f64;
            self.last_change = Some(Change { at: now, limit, why });
        }
    }
}
