//! Chooses whom to close when the budget is near: those who hold most without progress.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::rc::Rc;

use slab::Slab;

use super::account::Account;
use crate::base::time::{Nanos, SECOND};
use crate::sys::memory::{self, Pressure};

/// So many accounts are weighed in one round, at about a microsecond each.
const WEIGHED_AT_ONCE: usize = 512;
const WEIGHED_AT_ONCE_WHEN_TIGHT: usize = 4096;
/// A client that has kept us waiting for this long without progress makes way for new requests.
const STALLED_AFTER: Nanos = 2 * SECOND;
/// A request that holds less than this, and waits for the service, is an ordinary one. It is never closed.
const ORDINARY: usize = 48 << 10;

/// The accounts of one worker's tasks.
#[derive(Default)]
pub struct Accounts {
    all: RefCell<Slab<Rc<Account>>>,
    next_weighed: Cell<usize>,
}

#[derive(Clone, Copy)]
struct Candidate {
    key: usize,
    bytes: usize,
    still_for: Nanos,
    /// How long its request made progress before that.
    moved_for: Nanos,
    awaits_client: bool,
}

impl Candidate {
    /// Its bytes, by the share of its recent time without progress. A slow download moves in bursts, so a short pause
    /// says less of one that has been moving than of one that has never moved.
    fn idle_bytes(&self) -> u128 {
        let (still_for, moved_for) = (self.still_for.max(1), self.moved_for.min(STALLED_AFTER));
        self.bytes as u128 * u128::from(still_for) / u128::from(still_for + moved_for)
    }
}

impl Accounts {
    pub fn insert(&self, account: Rc<Account>) -> usize {
        self.all.borrow_mut().insert(account)
    }

    pub fn remove(&self, key: usize) {
        self.all.borrow_mut().try_remove(key);
    }

    pub fn wake_all(&self) {
        self.all.borrow().iter().for_each(|(_, account)| account.waker.wake_by_ref());
    }

    /// Weighs the next few accounts, and goes on from there in the next round.
    pub fn weigh_some(&self, now: Nanos) {
        let all = self.all.borrow();
        let is_tight = memory::pressure() >= Pressure::Tight;
        let most = if is_tight { WEIGHED_AT_ONCE_WHEN_TIGHT } else { WEIGHED_AT_ONCE };
        let first = self.next_weighed.take();
        let mut due = all.iter().filter(|(key, account)| *key >= first && account.may_have_changed());
        due.by_ref().take(most).for_each(|(_, account)| account.weigh(now));
        self.next_weighed.set(due.next().map_or(0, |(key, _)| key));
    }

    /// Evicts enough to free `excess` bytes, if that can be done. Gives whether it has evicted anyone.
    pub fn relieve(&self, excess: usize) -> bool {
        let all = self.all.borrow();
        let candidates = all.iter().filter(|(_, account)| !account.is_evicted()).map(|(key, account)| {
            let weight = account.weight();
            Candidate {
                key,
                bytes: weight.held.total(),
                still_for: weight.at - weight.moved_at,
                moved_for: weight.moved_at.saturating_sub(weight.began_at),
                awaits_client: account.awaits_client(),
            }
        });
        let chosen = choose(candidates.collect(), memory::pressure(), excess);
        chosen.iter().for_each(|key| all[*key].evict());
        !chosen.is_empty()
    }
}

/// While new requests are shed, only stalled clients make way for them. Once the budget itself is at stake, so does
/// whoever holds much, and those who make progress come last. Nobody is chosen if all together would not be enough,
/// because the memory is then elsewhere.
fn choose(mut candidates: Vec<Candidate>, pressure: Pressure, excess: usize) -> Vec<usize> {
    let is_stalled = |each: &Candidate| each.awaits_client && each.still_for >= STALLED_AFTER;
    let is_at_stake = pressure == Pressure::Exhausted;
    candidates.retain(|each| is_stalled(each) || (is_at_stake && each.bytes > ORDINARY));
    candidates.sort_unstable_by_key(|each| Reverse((is_stalled(each), each.idle_bytes(), each.bytes)));
    let mut freed = 0;
    let mut chosen = Vec::new();
    for candidate in candidates {
        freed += candidate.bytes;
        chosen.push(candidate.key);
        if freed >= excess {
            return chosen;
        }
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stalled_go_first_and_the_moving_last_and_nobody_goes_in_vain() {
        let accounts =
            [(900, 0, true), (100, 9, true), (300, 9, true), (500, 9, false), (20, 9, false), (200, 1, true)];
        let chosen = |pressure, kib: usize| {
            let candidates = (0..).zip(accounts).map(|(key, (kib, seconds, awaits_client))| Candidate {
                key,
                bytes: kib << 10,
                still_for: seconds * SECOND,
                moved_for: 5 * SECOND,
                awaits_client,
            });
            choose(candidates.collect(), pressure, kib << 10)
        };
        assert_eq!(chosen(Pressure::Full, 250), [2]);
        assert_eq!(chosen(Pressure::Full, 400), [2, 1]);
        assert_eq!(chosen(Pressure::Full, 401), [0; 0]);
        assert_eq!(chosen(Pressure::Exhausted, 2000), [2, 1, 3, 5, 0]);
        assert_eq!(chosen(Pressure::Exhausted, 2001), [0; 0]);
    }
}
