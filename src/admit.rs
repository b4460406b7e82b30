//! A pool's gate: a limit on concurrency, and a bounded queue that serves the earliest arrival first.
//!
//! All workers share it. It knows no HTTP and no deadlines: a waiter that gives up drops its [`Permit`].

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};

use parking_lot::{Mutex, MutexGuard};

use crate::time::Nanos;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    pub max_concurrency: Option<usize>,
    pub max_queue: usize,
}

#[derive(Debug, Default)]
pub struct Gate {
    /// Lets requests pass without the lock while there is no limit.
    limited: AtomicBool,
    state: Mutex<State>,
}

/// Arrival time, and a number that breaks ties.
type Place = (Nanos, u64);

#[derive(Debug, Default)]
struct State {
    limits: Limits,
    active: usize,
    waiting: BTreeMap<Place, Waker>,
    queued_so_far: u64,
}

impl State {
    fn has_room(&self) -> bool {
        self.limits.max_concurrency.is_none_or(|limit| self.active < limit)
    }
}

pub enum Admission {
    Unlimited,
    Granted(Permit),
    Queued(Permit),
    Full,
}

/// A slot, or a place in the queue that turns into one. Dropping it gives back whichever it is.
pub struct Permit {
    gate: Arc<Gate>,
    place: Option<Place>,
}

impl Gate {
    /// Requests that are already inside keep their slots and places.
    pub fn set_limits(&self, limits: Limits) {
        let mut state = self.state.lock();
        state.limits = limits;
        self.limited.store(limits.max_concurrency.is_some(), Ordering::Relaxed);
        grant(state);
    }

    pub fn enter(self: &Arc<Self>, arrival: Nanos) -> Admission {
        if !self.limited.load(Ordering::Relaxed) {
            return Admission::Unlimited;
        }
        let mut state = self.state.lock();
        if state.has_room() {
            state.active += 1;
            return Admission::Granted(Permit { gate: self.clone(), place: None });
        }
        if state.waiting.len() >= state.limits.max_queue {
            return Admission::Full;
        }
        state.queued_so_far += 1;
        let place = (arrival, state.queued_so_far);
        state.waiting.insert(place, Waker::noop().clone());
        Admission::Queued(Permit { gate: self.clone(), place: Some(place) })
    }
}

/// A waiter is granted its slot by being taken out of the queue, so no newcomer can slip in before it wakes.
fn grant(mut state: MutexGuard<'_, State>) {
    while state.has_room()
        && let Some((_, waker)) = state.waiting.pop_first()
    {
        state.active += 1;
        waker.wake();
    }
}

impl Permit {
    pub fn poll_granted(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(place) = &self.place
            && let Some(waker) = self.gate.state.lock().waiting.get_mut(place)
        {
            waker.clone_from(cx.waker());
            return Poll::Pending;
        }
        self.place = None;
        Poll::Ready(())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.gate.state.lock();
        if self.place.and_then(|place| state.waiting.remove(&place)).is_none() {
            state.active -= 1;
            grant(state);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn is_granted(permit: &mut Permit) -> bool {
        permit.poll_granted(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    fn gate(limit: usize, max_queue: usize) -> Arc<Gate> {
        let gate = Arc::new(Gate::default());
        gate.set_limits(Limits { max_concurrency: Some(limit), max_queue });
        gate
    }

    fn permit(gate: &Arc<Gate>, arrival: Nanos) -> Option<Permit> {
        match gate.enter(arrival) {
            Admission::Granted(permit) | Admission::Queued(permit) => Some(permit),
            Admission::Full | Admission::Unlimited => None,
        }
    }

    #[test]
    fn the_earliest_arrival_goes_first_and_a_raised_limit_admits_the_rest() {
        let gate = gate(1, 2);
        let [holder, mut late, mut early] = [1, 9, 5].map(|arrival| permit(&gate, arrival).unwrap());
        drop(holder);
        assert!(is_granted(&mut early) && !is_granted(&mut late));
        gate.set_limits(Limits::default());
        assert!(is_granted(&mut late));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn it_is_fair_and_leaks_nothing_under_random_cancellation(
            limit in 1..5usize,
            max_queue in 0..6usize,
            steps in prop::collection::vec((any::<bool>(), any::<bool>(), any::<prop::sample::Index>()), 0..200),
        ) {
            let gate = gate(limit, max_queue);
            let mut permits = Vec::new();
            for (now, (enter, look, which)) in (0..).zip(steps) {
                if enter || permits.is_empty() {
                    let new = permit(&gate, now);
                    prop_assert_eq!(new.is_some(), permits.len() < limit + max_queue);
                    permits.extend(new);
                } else {
                    permits.remove(which.index(permits.len()));
                }
                // Only some are polled, so that some permits are dropped after their grant and before they learn of it.
                for (index, permit) in permits.iter_mut().enumerate().filter(|_| look) {
                    prop_assert_eq!(is_granted(permit), index < limit);
                }
            }
            drop(permits);
            let state = gate.state.lock();
            prop_assert_eq!((state.active, state.waiting.len()), (0, 0));
        }
    }
}
