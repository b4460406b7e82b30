//! A pool's slots and its queue, under a fixed or an automatic limit. It is pure: time is an argument.

use super::auto::classes::{ClassId, Classes, SHARED};
use super::auto::{Answer, Controller, PoolState, WriteOff};
use super::change::Change;
use super::dry_run::DryRun;
use super::limits::{Applicant, Concurrency, Limits, Priority, QueueOrder};
use super::queue::{Place, Queue, Rank};
use super::shares::{ShareId, Shares};
use super::typical::Typical;
use crate::base::time::{Nanos, seconds};

/// A queue that has not been empty for this share of the objective is standing.
const STANDING: f64 = 0.4;
/// A request may always wait for this share of its objective, or a slot that frees would often find nobody.
const LEAST_WAIT: f64 = 0.2;
/// Shares are told apart by halves, down to this many.
const MOST_HALVINGS: f64 = 5.0;

/// On whose account a request holds its slot.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    class: ClassId,
    /// This is set for a request that came under an automatic limit.
    share: Option<ShareId>,
    objective: Nanos,
}

/// A slot in use. It must be given back to `release` or `lend`, once.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub claim: Claim,
    generation: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Reception {
    Granted(Slot),
    /// It goes on only because this is a dry run.
    WouldShed(Slot),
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

#[derive(Debug)]
struct Waiting {
    claim: Claim,
    /// After this, a slot is of no use to it.
    until: Nanos,
}

/// After any call that takes `now`, the caller must take all of `next_turn`.
#[derive(Debug, Default)]
pub struct Slots {
    limits: Limits,
    classes: Classes,
    shares: Shares,
    controller: Controller,
    dry_run: DryRun,
    /// When the present automatic limit was set, or would have been.
    limited_at: Option<Nanos>,
    spared: u64,
    typical: Typical,
    queue: Queue<Waiting>,
    displaced: Option<Place>,
    /// The sums over the classes that are limited.
    inside: usize,
    counted: usize,
    generation: u64,
}

impl Slots {
    /// Requests that are already inside keep their slots and places.
    pub fn set_limits(&mut self, limits: Limits) {
        let old = std::mem::replace(&mut self.limits, limits);
        if (old.max_concurrency, old.dry_run) != (limits.max_concurrency, limits.dry_run) {
            self.controller = Controller::default();
            self.dry_run = DryRun::default();
            self.end_limit();
        }
    }

    pub fn last_change(&self) -> Option<Change> {
        self.dry_run.last_change.or(self.controller.last_change())
    }

    fn is_automatic(&self) -> bool {
        self.limits.max_concurrency == Concurrency::Auto
    }

    /// Whether an automatic limit is in force.
    pub fn is_limiting(&self) -> bool {
        self.controller.limit().is_some()
    }

    pub fn limits(&self, endpoint: u64) -> bool {
        self.is_limiting() && self.classes.is_limited(endpoint)
    }

    /// How many requests the latest automatic limit has let by, because their endpoints are not under it.
    pub fn spared(&self) -> u64 {
        self.spared
    }

    fn has_room(&self) -> bool {
        let limit = self.limits.max_concurrency.fixed().or_else(|| self.controller.limit());
        self.limits.dry_run || limit.is_none_or(|limit| self.counted < limit)
    }

    fn serves_newest_first(&self, now: Nanos) -> bool {
        self.limits.queue_order == QueueOrder::Adaptive
            && self.queue.age(now) as f64 > STANDING * self.typical.objective() as f64
    }

    pub fn enter(&mut self, applicant: &Applicant, now: Nanos) -> Reception {
        self.typical.note_objective(applicant.objective);
        self.advance(now);
        let mut claim = Claim { class: SHARED, share: None, objective: applicant.objective };
        if self.is_automatic() {
            claim.class = self.classes.find(applicant.endpoint);
            let limited_at = self.limited_at.filter(|_| self.classes[claim.class].is_limited);
            claim.share = self.shares.note(applicant.caller, limited_at, now);
        }
        self.classes[claim.class].present.arrivals += 1.0;
        if self.classes[claim.class].is_limited {
            self.enter_limited(applicant, claim, now)
        } else {
            self.spared += u64::from(self.limited_at.is_some());
            Reception::Granted(self.take(claim, now))
        }
    }

    fn enter_limited(&mut self, applicant: &Applicant, claim: Claim, now: Nanos) -> Reception {
        self.controller.note_arrival();
        if self.limits.dry_run {
            let rank = self.rank(applicant, claim);
            let would_shed =
                self.dry_run.would_shed(&self.limits, applicant.objective, rank, self.inside, now);
            let slot = self.take(claim, now);
            return if would_shed { Reception::WouldShed(slot) } else { Reception::Granted(slot) };
        }
        // Slow requests would come to hold all slots, however few of them get one, and quick ones could not wait so long.
        let slow = self.classes.slow_beside_quick(claim.class, applicant.objective);
        let is_critical = applicant.priority == Priority::Critical;
        if slow.zip(self.controller.limit()).is_some_and(|(slow, limit)| 2 * slow >= limit && !is_critical) {
            self.controller.note_refusal();
            return Reception::Full;
        }
        if self.has_room() && self.queue.len() == 0 {
            return Reception::Granted(self.take(claim, now));
        }
        let rank = self.rank(applicant, claim);
        if self.queue.len() >= self.limits.max_queue {
            self.controller.note_refusal();
            let Some((place, waiting)) = self.queue.displace(rank, self.serves_newest_first(now)) else {
                return Reception::Full;
            };
            self.leave_queue(waiting.claim);
            self.displaced = Some(place);
        }
        self.push(claim, rank, applicant.arrival, applicant.arrival + self.longest_wait(applicant), now)
    }

    /// Whoever has asked for more than the others is served after them, and so is refused first.
    fn rank(&self, applicant: &Applicant, claim: Claim) -> Rank {
        let halvings = |part: f64| (-part.log2()).clamp(0.0, MOST_HALVINGS) as u8;
        let modesty = claim.share.map_or(0, |share| {
            let of_endpoint = self.classes.share_of(claim.class, seconds(self.typical.time()));
            halvings(self.shares.part_of(share)) + halvings(of_endpoint)
        });
        Rank { priority: applicant.priority, modesty }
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

    fn push(&mut self, claim: Claim, rank: Rank, arrival: Nanos, until: Nanos, now: Nanos) -> Reception {
        self.classes[claim.class].queued += 1;
        claim.share.inspect(|share| self.shares.add(*share));
        Reception::Queued { place: self.queue.push(rank, arrival, Waiting { claim, until }, now), until }
    }

    fn leave_queue(&mut self, claim: Claim) {
        self.classes[claim.class].queued -= 1;
        claim.share.inspect(|share| self.shares.remove(*share));
    }

    /// Takes a slot whether or not there is room.
    pub fn take(&mut self, claim: Claim, now: Nanos) -> Slot {
        let class = &mut self.classes[claim.class];
        class.inside += 1;
        class.counted[0] += 1;
        class.usual.note_admission(now);
        self.inside += usize::from(class.is_limited);
        self.counted += usize::from(class.is_limited);
        claim.share.inspect(|share| self.shares.add(*share));
        Slot { claim, generation: self.generation }
    }

    pub fn release(&mut self, slot: Slot, now: Nanos) {
        let class = &mut self.classes[slot.claim.class];
        class.inside -= 1;
        self.inside -= usize::from(class.is_limited);
        if let Some(count) = class.counted.get_mut((self.generation - slot.generation) as usize) {
            *count -= 1;
            self.counted -= usize::from(class.is_limited);
        }
        slot.claim.share.inspect(|share| self.shares.remove(*share));
        self.advance(now);
    }

    /// Gives back the slot of a request that waits for its client.
    pub fn lend(&mut self, slot: Slot, now: Nanos) {
        self.classes[slot.claim.class].usual.note_slow_client();
        self.release(slot, now);
    }

    /// Asks again for a slot that was lent, ahead of all new requests. A request that has begun is never refused: if its
    /// wait ends without a slot, the caller must `take` one. The service's workers may all be waiting for such bodies, so
    /// only an automatic limit, which would notice that, makes them wait.
    pub fn reclaim(&mut self, claim: Claim, now: Nanos) -> Reception {
        if self.has_room() || !self.is_automatic() || !self.classes[claim.class].is_limited {
            return Reception::Granted(self.take(claim, now));
        }
        let rank = Rank { priority: Priority::Critical, modesty: u8::MAX };
        self.push(claim, rank, now, now + claim.objective, now)
    }

    /// The service has finished a reply, and `client_time` was not its own. A slot that is released without this says
    /// nothing of the service's speed.
    pub fn note_answer(&mut self, claim: Claim, admitted: Nanos, client_time: Nanos, now: Nanos) {
        let time = now.saturating_sub(admitted + client_time);
        let class = &mut self.classes[claim.class];
        class.present.note_answer(time);
        class.usual.note_answer(time, claim.objective, now);
        if !class.is_limited {
            return;
        }
        let objective = class.usual.objective(claim.objective);
        if self.classes.slow_beside_quick(claim.class, claim.objective).is_none() {
            self.typical.note_time(time);
        }
        self.controller.note_answer(Answer { admitted, time, objective }, now);
        if self.limits.dry_run {
            self.dry_run.note_answer(&self.limits, time, now);
        }
    }

    /// Takes a request out of the queue, which `next_turn` has not named.
    pub fn withdraw(&mut self, place: Place) {
        if let Some(waiting) = self.queue.remove(place) {
            self.leave_queue(waiting.claim);
        }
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
        let (place, Waiting { claim, until }) = self.queue.pop(self.serves_newest_first(now))?;
        self.leave_queue(claim);
        if now > until {
            self.controller.note_refusal();
            return Some((place, Turn::Expired));
        }
        Some((place, Turn::Granted(self.take(claim, now))))
    }

    pub fn advance(&mut self, now: Nanos) {
        if !self.is_automatic() && !self.limits.dry_run {
            return;
        }
        let objective = self.typical.objective();
        if self.classes.end_period(objective, now) {
            self.review_classes(objective, now);
        }
        if self.limited_at.is_none() {
            return;
        }
        let write_off = self.controller.advance(PoolState { counted: self.counted, objective }, now);
        self.write_off(write_off);
        if self.controller.limit().is_none() && !self.dry_run.goes_on(&self.limits, self.inside, now) {
            self.end_limit();
        }
    }

    #[inline(never)]
    fn review_classes(&mut self, objective: Nanos, now: Nanos) {
        if self.limited_at.is_none()
            && let Some(overload) = self.classes.find_overload(objective, now)
        {
            if self.limits.dry_run {
                self.dry_run.begin(overload, &self.limits, objective, now);
            } else {
                let write_off = self.controller.begin(overload, objective, now);
                self.write_off(write_off);
            }
            self.spared = 0;
            self.limited_at = Some(now).filter(|_| self.limits.dry_run || self.controller.limit().is_some());
        }
        if let Some(limited_at) = self.limited_at {
            let newcomers = self.classes.limit_sufferers(self.controller.is_drained(), objective, now);
            // The first are those for whom the limit was made.
            if limited_at < now {
                self.controller.widen(&newcomers, now);
            }
        }
        self.recount();
    }

    fn end_limit(&mut self) {
        self.limited_at = None;
        self.classes.reset(!self.is_automatic());
        self.recount();
    }

    fn write_off(&mut self, which: WriteOff) {
        let generations = match which {
            WriteOff::None => return,
            WriteOff::Old => 1,
            WriteOff::All => 2,
        };
        for _ in 0..generations {
            self.generation += 1;
            self.classes.iter_mut().for_each(|class| class.counted = [0, class.counted[0]]);
        }
        self.recount();
    }

    fn recount(&mut self) {
        self.inside = self.classes.limited().map(|class| class.inside).sum();
        self.counted = self.classes.limited().flat_map(|class| class.counted).sum();
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.inside == 0 && self.counted == 0 && self.queue.len() == 0
    }
}
