//! A pool's slots behind the lock that all workers share, and the handles that cannot leak one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use super::auto::Answer;
use super::change::{Change, Why};
use super::dry_run::DryRun;
use super::limits::{Applicant, Concurrency, Limits};
use super::log::LimitLog;
use super::queue::Place;
use super::slots::{Reception, Slot, Slots, Turn};
use crate::base::time::Nanos;
use crate::sys::clock;

#[derive(Debug)]
pub struct Gate {
    /// Lets requests pass without the lock while the pool has no `max_concurrency`.
    is_limited: AtomicBool,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    status: GateStatus,
    slots: Slots,
    /// There is one for each live [`Waiter`].
    waits: BTreeMap<Place, Wait>,
    dry_run: DryRun,
    log: LimitLog,
}

#[derive(Debug)]
enum Wait {
    Running(Waker),
    Ended(Turn),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct GateStatus {
    pub limits: Limits,
    pub last_change: Option<Change>,
    /// How often the automatic limit has changed, in the order of `Why::ALL`.
    pub changes: [u64; Why::ALL.len()],
}

impl GateStatus {
    /// The limit that is in force.
    pub fn limit(&self) -> Option<usize> {
        let limit = self.limits.max_concurrency.fixed().or_else(|| self.last_change?.limit);
        limit.filter(|_| !self.limits.dry_run)
    }
}

pub enum Admission {
    Unlimited,
    Granted(Permit),
    /// It goes on only because this is a dry run.
    WouldShed(Permit),
    Queued(Waiter),
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    QueueFull,
    TooLate,
}

impl Gate {
    pub fn new(pool: &str) -> Self {
        let state = State { log: LimitLog::new(pool), ..State::default() };
        Gate { is_limited: AtomicBool::new(false), state: Mutex::new(state) }
    }

    /// Requests that are already inside keep their slots and places.
    pub fn set_limits(&self, limits: Limits, now: Nanos) {
        let mut state = self.state.lock();
        let old = std::mem::replace(&mut state.status.limits, limits);
        if (old.max_concurrency, old.dry_run) != (limits.max_concurrency, limits.dry_run) {
            state.dry_run = DryRun::default();
        }
        state.slots.set_limits(limits);
        self.is_limited.store(limits.max_concurrency != Concurrency::Unlimited, Ordering::Relaxed);
        state.settle(now);
    }

    pub fn status(&self, now: Nanos) -> GateStatus {
        let mut state = self.state.lock();
        state.slots.advance(now);
        state.settle(now);
        state.status
    }

    pub fn enter(self: &Arc<Self>, applicant: &Applicant, now: Nanos) -> Admission {
        if !self.is_limited.load(Ordering::Relaxed) {
            return Admission::Unlimited;
        }
        let mut state = self.state.lock();
        let would_shed = state.status.limits.dry_run && state.would_shed(applicant, now);
        let objective = applicant.objective;
        let admission = match state.slots.enter(applicant, now) {
            Reception::Granted(slot) if would_shed => {
                Admission::WouldShed(Permit::new(self, slot, objective, now))
            }
            Reception::Granted(slot) => Admission::Granted(Permit::new(self, slot, objective, now)),
            Reception::Queued { place, until } => {
                state.waits.insert(place, Wait::Running(Waker::noop().clone()));
                Admission::Queued(Waiter { gate: self.clone(), place, objective, until })
            }
            Reception::Full => Admission::Full,
        };
        state.settle(now);
        admission
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        let state = self.state.lock();
        state.slots.is_empty() && state.waits.is_empty()
    }
}

impl State {
    fn would_shed(&mut self, applicant: &Applicant, now: Nanos) -> bool {
        let would_shed = self.dry_run.would_shed(&self.status.limits, applicant, self.slots.inside(), now);
        self.log.note_dry_run(would_shed, now);
        would_shed
    }

    /// A waiter gets its slot here and not when it wakes, so that no newcomer can slip in between.
    fn settle(&mut self, now: Nanos) {
        while let Some((place, turn)) = self.slots.next_turn(now) {
            if let Some(Wait::Running(waker)) = self.waits.insert(place, Wait::Ended(turn)) {
                waker.wake();
            }
        }
        let change = self.dry_run.last_change.or(self.slots.last_change());
        if std::mem::replace(&mut self.status.last_change, change) != change
            && let Some(change) = change
        {
            self.status.changes[change.why as usize] += 1;
            self.log.note_change(change, self.status.limits.dry_run);
        }
    }

    fn release(&mut self, slot: Slot, now: Nanos) {
        self.slots.release(slot, now);
        self.settle(now);
    }
}

/// A place in the queue. Its holder must drop it at `until`, which gives back the place, or the slot that it has won.
pub struct Waiter {
    gate: Arc<Gate>,
    place: Place,
    objective: Nanos,
    pub until: Nanos,
}

impl Waiter {
    /// The caller must not poll again once this has been ready.
    pub fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<Result<Permit, Refusal>> {
        let mut state = self.gate.state.lock();
        if let Some(Wait::Running(waker)) = state.waits.get_mut(&self.place) {
            waker.clone_from(cx.waker());
            return Poll::Pending;
        }
        Poll::Ready(match state.waits.remove(&self.place) {
            Some(Wait::Ended(Turn::Granted(slot))) => {
                Ok(Permit::new(&self.gate, slot, self.objective, clock::now()))
            }
            Some(Wait::Ended(Turn::Displaced)) => Err(Refusal::QueueFull),
            _ => Err(Refusal::TooLate),
        })
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let mut state = self.gate.state.lock();
        match state.waits.remove(&self.place) {
            Some(Wait::Running(_)) => state.slots.withdraw(self.place),
            Some(Wait::Ended(Turn::Granted(slot))) => state.release(slot, clock::now()),
            _ => {}
        }
    }
}

/// A request's slot. Dropping it gives the slot back.
pub struct Permit {
    gate: Arc<Gate>,
    /// This is `None` while the slot is lent.
    slot: Option<Slot>,
    objective: Nanos,
    pub admitted: Nanos,
}

impl Permit {
    fn new(gate: &Arc<Gate>, slot: Slot, objective: Nanos, now: Nanos) -> Self {
        Permit { gate: gate.clone(), slot: Some(slot), objective, admitted: now }
    }

    /// Gives the slot back, and tells the pool how long the service took. `client_time` was not the service's.
    pub fn answered(mut self, client_time: Nanos, now: Nanos) {
        let time = now.saturating_sub(self.admitted + client_time);
        let state = &mut *self.gate.state.lock();
        if state.status.limits.dry_run {
            state.dry_run.note_answer(&state.status.limits, time, now);
        }
        state.slots.note_answer(Answer { admitted: self.admitted, time, objective: self.objective }, now);
        if let Some(slot) = self.slot.take() {
            state.release(slot, now);
        }
    }

    /// Lets another request have the slot, because the service has nothing to do for this one.
    pub fn lend(&mut self, now: Nanos) {
        if let Some(slot) = self.slot.take() {
            self.gate.state.lock().release(slot, now);
        }
    }

    /// Takes a slot again, above the limit if need be, because a request that has begun must not wait for one.
    pub fn reclaim(&mut self) {
        self.slot.get_or_insert_with(|| self.gate.state.lock().slots.take());
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.slot.is_some() {
            self.lend(clock::now());
        }
    }
}
