//! A pool's slots and its queue, under a fixed or an automatic limit. It is pure: time is an argument.

use super::auto::{Answer, Controller, PoolState, WriteOff};
use super::change::Change;
use super::limits::{Applicant, Concurrency, Limits, Priority, QueueOrder};
use super::queue::{Place, Queue};
use super::typical::Typical;
use crate::base::time::Nanos;

/// A queue that has not been empty for this share of the objective is standing.
const STANDING: f64 = 0.4;
/// A request may always wait for this share of its objective, or a slot that frees would often find nobody.
const LEAST_WAIT: f64 = 0.2;

/// A slot in use. It must be given back to `release`, once.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    generation: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Reception {
    Granted(Slot),
    /// The caller must `withdraw` the request at `until`, unless `next_turn` has named it by then.
    Queued {
        place: Place,
        until: Nanos,
    },
    Full,
}

/// How a wait has ended.
#[derive(Clone, Copy, Debug)]
pub enum Turn {
    Granted(Slot),
    Expired,
    /// The queue was full, and its place went to a request that comes before it.
    Displaced,
}

/// After any call that takes `now`, the caller must take all of `next_turn`.
#[derive(Debug, Default)]
pub struct Slots {
    limits: Limits,
    controller: Controller,
    typical: Typical,
    queue: Queue,
    displaced: Option<Place>,
    inside: usize,
    /// The slots taken in this generation and in the one before. Older ones have been written off.
    counted: [usize; 2],
    generation: u64,
}

impl Slots {
    /// Requests that are already inside keep their slots and places.
    pub fn set_limits(&mut self, limits: Limits) {
        if limits.max_concurrency != Concurrency::Auto || limits.dry_run {
            self.controller = Controller::default();
        }
        self.limits = limits;
    }

    pub fn last_change(&self) -> Option<Change> {
        self.controller.last_change()
    }

    /// How many requests the service has, counted or not.
    pub fn inside(&self) -> usize {
        self.inside
    }

    fn has_room(&self) -> bool {
        let limit = self.limits.max_concurrency.fixed().or_else(|| self.controller.limit());
        self.limits.dry_run || limit.is_none_or(|limit| self.counted[0] + self.counted[1] < limit)
    }

    fn serves_newest_first(&self, now: Nanos) -> bool {
        self.limits.queue_order == QueueOrder::Adaptive
            && self.queue.age(now) as f64 > STANDING * self.typical.objective() as f64
    }

    pub fn enter(&mut self, applicant: &Applicant, now: Nanos) -> Reception {
        self.typical.note_objective(applicant.objective);
        self.controller.note_arrival();
        self.advance(now);
        if self.has_room() && self.queue.len() == 0 {
            return Reception::Granted(self.take());
        }
        if self.queue.len() >= self.limits.max_queue {
            self.controller.note_refusal();
            self.displaced = self.queue.displace(applicant.priority, self.serves_newest_first(now));
            if self.displaced.is_none() {
                return Reception::Full;
            }
        }
        let until = applicant.arrival + self.longest_wait(applicant);
        Reception::Queued { place: self.queue.push(applicant, until, now), until }
    }

    fn longest_wait(&self, applicant: &Applicant) -> Nanos {
        let least = (LEAST_WAIT * applicant.objective as f64) as Nanos;
        let in_time = match (self.limits.queue_order, applicant.priority) {
            (QueueOrder::Fifo, _) => Nanos::MAX,
            // It keeps its place for as long as the quickest reply would be in time.
            (QueueOrder::Adaptive, Priority::Critical) => applicant.objective,
            (QueueOrder::Adaptive, _) => {
                applicant.objective.saturating_sub(self.typical.long_time()).max(least)
            }
        };
        in_time.min(self.limits.queue_timeout)
    }

    /// Takes a slot whether or not there is room.
    pub fn take(&mut self) -> Slot {
        self.inside += 1;
        self.counted[0] += 1;
        Slot { generation: self.generation }
    }

    pub fn release(&mut self, slot: Slot, now: Nanos) {
        self.inside -= 1;
        if let Some(count) = self.counted.get_mut((self.generation - slot.generation) as usize) {
            *count -= 1;
        }
        self.advance(now);
    }

    /// The service has finished a reply. A slot that is released without this says nothing of the service's speed.
    pub fn note_answer(&mut self, answer: Answer, now: Nanos) {
        self.typical.note_time(answer.time);
        self.controller.note_answer(answer, now);
    }

    /// Takes a request out of the queue, which `next_turn` has not named.
    pub fn withdraw(&mut self, place: Place) {
        self.queue.remove(place);
        self.controller.note_refusal();
    }

    /// The next request whose wait is over.
    pub fn next_turn(&mut self, now: Nanos) -> Option<(Place, Turn)> {
        if let Some(place) = self.displaced.take() {
            return Some((place, Turn::Displaced));
        }
        if self.queue.len() == 0 || !self.has_room() {
            return None;
        }
        let (place, until) = self.queue.pop(self.serves_newest_first(now))?;
        if now > until {
            self.controller.note_refusal();
            return Some((place, Turn::Expired));
        }
        Some((place, Turn::Granted(self.take())))
    }

    pub fn advance(&mut self, now: Nanos) {
        if self.limits.max_concurrency != Concurrency::Auto || self.limits.dry_run {
            return;
        }
        let [newer, older] = self.counted;
        let pool =
            PoolState { inside: self.inside, counted: newer + older, objective: self.typical.objective() };
        match self.controller.advance(pool, now) {
            WriteOff::None => {}
            WriteOff::Old => {
                self.generation += 1;
                self.counted = [0, newer];
            }
            WriteOff::All => {
                self.generation += 2;
                self.counted = [0, 0];
            }
        }
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.inside == 0 && self.counted == [0, 0] && self.queue.len() == 0
    }
}
