//! Chooses whom to close when the budget is near: those who hold most without progress.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::rc::Rc;

use slab::Slab;

use super::account::Account;
use crate::base::time::{MILLISECOND, Nanos, SECOND};
use crate::sys::memory::{self, Held, Pressure, Shortage};

/// So many accounts are weighed in one round, at about a microsecond each.
const WEIGHED_AT_ONCE: usize = 512;
const WEIGHED_AT_ONCE_WHEN_TIGHT: usize = 4096;
/// A client that has kept us waiting for this long without progress makes way for new requests.
const STALLED_AFTER: Nanos = 2 * SECOND;
/// Buffers fill sooner than this, so a request that has moved for this long has a client who takes part.
const UNDER_WAY_AFTER: Nanos = 500 * MILLISECOND;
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
    held: Held,
    still_for: Nanos,
    /// How long its request made progress before that.
    moved_for: Nanos,
    awaits_client: bool,
}

impl Candidate {
    fn is_stalled(&self) -> bool {
        self.awaits_client && self.still_for >= STALLED_AFTER
    }

    /// A slow download moves in bursts, so a short pause does not end this.
    fn is_under_way(&self) -> bool {
        self.moved_for >= UNDER_WAY_AFTER && self.still_for < STALLED_AFTER
    }

    /// While new requests are shed, only stalled clients make way for them. Once the budget itself is at stake, so does
    /// whoever holds much.
    fn may_go(&self, shortage: Shortage) -> bool {
        let is_at_stake = match self.is_under_way() {
            true => shortage.is_last_resort,
            false => shortage.pressure == Pressure::Exhausted,
        };
        self.is_stalled() || (is_at_stake && self.held.total() > ORDINARY)
    }

    /// The lowest goes first. Of the transfers that are under way, that is the one with least to lose.
    fn rank(&self) -> impl Ord + use<> {
        let to_lose = if self.is_under_way() { self.moved_for } else { 0 };
        (!self.is_stalled(), to_lose, Reverse(self.held.total()))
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

    /// Evicts enough to end the shortage, if that can be done. Gives whether it has evicted anyone.
    pub fn relieve(&self, shortage: Shortage) -> bool {
        let all = self.all.borrow();
        let candidates = all.iter().filter(|(_, account)| !account.is_evicted()).map(|(key, account)| {
            let weight = account.weight();
            Candidate {
                key,
                held: weight.held,
                still_for: weight.at - weight.moved_at,
                moved_for: weight.moved_at.saturating_sub(weight.began_at),
                awaits_client: account.awaits_client(),
            }
        });
        let chosen = choose(candidates.collect(), shortage);
        chosen.iter().for_each(|key| all[*key].evict());
        !chosen.is_empty()
    }
}

/// Nobody is chosen if all together would not be enough, because the memory is then elsewhere.
fn choose(mut candidates: Vec<Candidate>, shortage: Shortage) -> Vec<usize> {
    candidates.retain(|each| each.may_go(shortage));
    candidates.sort_unstable_by_key(Candidate::rank);
    let mut freed = Held::default();
    let mut chosen = Vec::new();
    for candidate in candidates {
        freed = freed + candidate.held;
        chosen.push(candidate.key);
        if freed.resident + freed.in_sockets.min(shortage.in_sockets) >= shortage.bytes {
            return chosen;
        }
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shortage(pressure: Pressure, kib: usize) -> Shortage {
        Shortage { pressure, bytes: kib << 10, in_sockets: 0, is_last_resort: false }
    }

    #[test]
    fn the_stalled_go_first_and_the_moving_last_and_nobody_goes_in_vain() {
        let accounts =
            [(900, 0, true), (100, 9, true), (300, 9, true), (500, 9, false), (20, 9, false), (200, 1, true)];
        let chosen = |shortage| {
            let candidates = (0..).zip(accounts).map(|(key, (kib, seconds, awaits_client))| Candidate {
                key,
                held: Held::resident(kib << 10),
                still_for: seconds * SECOND,
                moved_for: 5 * SECOND,
                awaits_client,
            });
            choose(candidates.collect(), shortage)
        };
        assert_eq!(chosen(shortage(Pressure::Full, 250)), [2]);
        assert_eq!(chosen(shortage(Pressure::Full, 400)), [2, 1]);
        assert_eq!(chosen(shortage(Pressure::Full, 401)), [0; 0]);
        assert_eq!(chosen(shortage(Pressure::Exhausted, 900)), [2, 1, 3]);
        assert_eq!(chosen(shortage(Pressure::Exhausted, 901)), [0; 0]);
        let last_resort = |kib| Shortage { is_last_resort: true, ..shortage(Pressure::Exhausted, kib) };
        assert_eq!(chosen(last_resort(2000)), [2, 1, 3, 0, 5]);
        assert_eq!(chosen(last_resort(2001)), [0; 0]);
    }

    #[test]
    fn nobody_goes_for_socket_bytes_that_do_not_count() {
        let held = Held { resident: 10 << 10, in_sockets: 500 << 10 };
        let stalled = Candidate { key: 7, held, still_for: 9 * SECOND, moved_for: 0, awaits_client: true };
        let short = shortage(Pressure::Full, 100);
        assert_eq!(choose(vec![stalled], short), [0; 0]);
        assert_eq!(choose(vec![stalled], Shortage { in_sockets: 90 << 10, ..short }), [7]);
    }
}
