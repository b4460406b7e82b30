//! A pool's slots behind the lock that all workers share, and the handles that cannot leak one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use super::change::{Change, Why};
use super::limits::{Applicant, Concurrency, Limits};
use super::log::LimitLog;
use super::queue::Place;
use super::refusals::Refusals;
use super::slots::{Claim, Reception, Slot, Slots, Turn};
use crate::base::time::Nanos;
use crate::measure::Identity;
use crate::sys::clock;

#[derive(Debug)]
pub struct Gate {
    /// Lets requests pass without the lock while the pool has no `max_concurrency`.
    is_limited: AtomicBool,
    is_automatic: AtomicBool,
    /// An automatic limit is in force.
    is_limiting: AtomicBool,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    status: GateStatus,
    slots: Slots,
    /// There is one for each live [`Waiter`].
    waits: BTreeMap<Place, Wait>,
    log: LimitLog,
}

#[derive(Debug)]
enum Wait {
    Running(Waker),
    Ended(Turn),
}

#[derive(Clone, Debug, Default)]
pub struct GateStatus {
    pub limits: Limits,
    pub last_change: Option<Change>,
    /// How often the automatic limit has changed, in the order of `Why::ALL`.
    pub changes: [u64; Why::ALL.len()],
    pub refusals: Refusals,
    /// The requests that the latest automatic limit has let by, because their endpoints kept their usual time.
    pub spared: u64,
}

impl GateStatus {
    /// The limit that is in force.
    pub fn limit(&self) -> Option<usize> {
        let limit = self.limits.max_concurrency.fixed().or_else(|| self.last_change?.limit);
        limit.filter(|_| !self.limits.dry_run)
    }
}

pub enum Admission {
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
        let [is_limited, is_automatic, is_limiting] = Default::default();
        Gate { is_limited, is_automatic, is_limiting, state: Mutex::new(state) }
    }

    /// Requests that are already inside keep their slots and places.
    pub fn set_limits(&self, limits: Limits, now: Nanos) {
        let mut state = self.state.lock();
        state.status.limits = limits;
        state.slots.set_limits(limits);
        self.is_limited.store(limits.max_concurrency != Concurrency::Unlimited, Ordering::Relaxed);
        self.is_automatic.store(limits.max_concurrency == Concurrency::Auto, Ordering::Relaxed);
        self.settle(&mut state, now);
    }

    pub fn is_limited(&self) -> bool {
        self.is_limited.load(Ordering::Relaxed)
    }

    /// Only then does it look at an applicant's endpoint.
    pub fn is_automatic(&self) -> bool {
        self.is_automatic.load(Ordering::Relaxed)
    }

    pub fn is_limiting(&self) -> bool {
        self.is_limiting.load(Ordering::Relaxed)
    }

    /// Whether this endpoint is under an automatic limit.
    pub fn limits(&self, endpoint: u64) -> bool {
        self.is_limiting() && self.state.lock().slots.limits(endpoint)
    }

    pub fn status(&self, now: Nanos) -> GateStatus {
        let mut state = self.state.lock();
        state.slots.advance(now);
        self.settle(&mut state, now);
        GateStatus { spared: state.slots.spared(), ..state.status.clone() }
    }

    pub fn enter(self: &Arc<Self>, applicant: &Applicant, now: Nanos) -> Admission {
        let mut state = self.state.lock();
        let admission = match state.slots.enter(applicant, now) {
            Reception::Granted(slot) => Admission::Granted(Permit::new(self, slot, now)),
            Reception::WouldShed(slot) => Admission::WouldShed(Permit::new(self, slot, now)),
            Reception::Queued { place, until } => {
                Admission::Queued(Waiter::new(self, &mut state, place, until))
            }
            Reception::Full => Admission::Full,
        };
        self.settle(&mut state, now);
        admission
    }

    /// Notes a request that was refused, or would have been in a dry run.
    pub fn note_refusal(&self, endpoint: u64, request: Identity, now: Nanos) {
        self.state.lock().status.refusals.add(endpoint, request, now);
    }

    /// A waiter gets its slot here and not when it wakes, so that no newcomer can slip in between.
    fn settle(&self, state: &mut State, now: Nanos) {
        while let Some((place, turn)) = state.slots.next_turn(now) {
            if let Some(Wait::Running(waker)) = state.waits.insert(place, Wait::Ended(turn)) {
                waker.wake();
            }
        }
        let change = state.slots.last_change();
        if state.status.last_change == change {
            return;
        }
        state.status.last_change = change;
        self.is_limiting.store(state.slots.is_limiting(), Ordering::Relaxed);
        if let Some(change) = change {
            state.status.changes[change.why as usize] += 1;
            state.log.note_change(change, state.status.limits.dry_run);
        }
    }

    fn release(&self, state: &mut State, slot: Slot, now: Nanos) {
        state.slots.release(slot, now);
        self.settle(state, now);
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        let state = self.state.lock();
        state.slots.is_empty() && state.waits.is_empty()
    }
}

/// A place in the queue. Its holder must drop it at `until`, which gives back the place, or the slot that it has won.
pub struct Waiter {
    gate: Arc<Gate>,
    place: Place,
    pub until: Nanos,
}

impl Waiter {
    fn new(gate: &Arc<Gate>, state: &mut State, place: Place, until: Nanos) -> Self {
        state.waits.insert(place, Wait::Running(Waker::noop().clone()));
        Waiter { gate: gate.clone(), place, until }
    }

    /// The caller must not poll again once this has been ready.
    pub fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<Result<Permit, Refusal>> {
        let mut state = self.gate.state.lock();
        if let Some(Wait::Running(waker)) = state.waits.get_mut(&self.place) {
            waker.clone_from(cx.waker());
            return Poll::Pending;
        }
        Poll::Ready(match state.waits.remove(&self.place) {
            Some(Wait::Ended(Turn::Granted(slot))) => Ok(Permit::new(&self.gate, slot, clock::now())),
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
            Some(Wait::Ended(Turn::Granted(slot))) => self.gate.release(&mut state, slot, clock::now()),
            _ => {}
        }
    }
}

/// A request's slot. Dropping it gives the slot back.
pub struct Permit {
    gate: Arc<Gate>,
    /// This is `None` while the slot is lent.
    slot: Option<Slot>,
    claim: Claim,
    pub admitted: Nanos,
}

impl Permit {
    fn new(gate: &Arc<Gate>, slot: Slot, now: Nanos) -> Self {
        Permit { gate: gate.clone(), slot: Some(slot), claim: slot.claim, admitted: now }
    }

    /// Gives the slot back, and tells the pool how long the service took. `client_time` was not the service's.
    pub fn answered(mut self, client_time: Nanos, now: Nanos) {
        let state = &mut *self.gate.state.lock();
        state.slots.note_answer(self.claim, self.admitted, client_time, now);
        if let Some(slot) = self.slot.take() {
            self.gate.release(state, slot, now);
        }
    }

    /// Lets another request have the slot, because the service has nothing to do for this one.
    pub fn lend(&mut self, now: Nanos) {
        if let Some(slot) = self.slot.take() {
            let state = &mut *self.gate.state.lock();
            state.slots.lend(slot, now);
            self.gate.settle(state, now);
        }
    }

    /// Takes a slot again if there is room, or else gives a place in the queue. That wait must end with `reclaim`.
    pub fn ask_back(&mut self, now: Nanos) -> Option<Waiter> {
        if self.slot.is_some() {
            return None;
        }
        let state = &mut *self.gate.state.lock();
        match state.slots.reclaim(self.claim, now) {
            Reception::Queued { place, until } => return Some(Waiter::new(&self.gate, state, place, until)),
            Reception::Granted(slot) | Reception::WouldShed(slot) => self.slot = Some(slot),
            Reception::Full => {}
        }
        None
    }

    /// Takes the slot that a wait has `won`, or else one above the limit.
    pub fn reclaim(&mut self, won: Option<Permit>, now: Nanos) {
        if self.slot.is_none() {
            let won = won.and_then(|mut won| won.slot.take());
            self.slot = Some(won.unwrap_or_else(|| self.gate.state.lock().slots.take(self.claim, now)));
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(slot) = self.slot.take() {
            self.gate.release(&mut self.gate.state.lock(), slot, clock::now());
        }
    }
}
