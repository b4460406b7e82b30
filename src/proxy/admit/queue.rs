//! The requests that wait for a slot, by rank and arrival.

use std::collections::BTreeMap;

use super::limits::Priority;
use crate::base::time::Nanos;

/// A higher rank is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub priority: Priority,
    /// The less its caller and its endpoint have asked for, the higher this is.
    pub modesty: u8,
}

/// Names one waiter for as long as it waits. The fields are in the order by which the queue is sorted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    rank: Rank,
    arrival: Nanos,
    /// This breaks ties.
    number: u64,
}

/// It has no bound of its own: the caller looks at `len` before it adds a waiter.
#[derive(Debug)]
pub struct Queue<T> {
    waiting: BTreeMap<Place, T>,
    queued_so_far: u64,
    /// When the queue last stopped being empty.
    began: Nanos,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Queue { waiting: BTreeMap::new(), queued_so_far: 0, began: 0 }
    }
}

impl<T> Queue<T> {
    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    /// For how long it has not been empty.
    pub fn age(&self, now: Nanos) -> Nanos {
        if self.waiting.is_empty() { 0 } else { now.saturating_sub(self.began) }
    }

    pub fn push(&mut self, rank: Rank, arrival: Nanos, waiter: T, now: Nanos) -> Place {
        if self.waiting.is_empty() {
            self.began = now;
        }
        self.queued_so_far += 1;
        let place = Place { rank, arrival, number: self.queued_so_far };
        self.waiting.insert(place, waiter);
        place
    }

    pub fn remove(&mut self, place: Place) -> Option<T> {
        self.waiting.remove(&place)
    }

    /// Takes a waiter of the highest rank.
    pub fn pop(&mut self, newest_first: bool) -> Option<(Place, T)> {
        let newest = *self.waiting.last_key_value()?.0;
        let start_of_rank = Place { arrival: 0, number: 0, ..newest };
        let place = if newest_first { newest } else { *self.waiting.range(start_of_rank..).next()?.0 };
        self.waiting.remove_entry(&place)
    }

    /// Takes the waiter who should make room in a full queue for a newcomer of this rank, if there is one.
    pub fn displace(&mut self, rank: Rank, newest_first: bool) -> Option<(Place, T)> {
        let oldest = *self.waiting.first_key_value()?.0;
        let end_of_rank = Place { arrival: Nanos::MAX, number: u64::MAX, ..oldest };
        let last_to_be_served = if newest_first && oldest.rank <= rank {
            oldest
        } else if oldest.rank < rank {
            *self.waiting.range(..=end_of_rank).next_back()?.0
        } else {
            return None;
        };
        self.waiting.remove_entry(&last_to_be_served)
    }
}
