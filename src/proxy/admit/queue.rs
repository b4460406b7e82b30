//! The requests that wait for a slot, by priority and arrival.

use std::collections::BTreeMap;

use super::limits::{Applicant, Priority};
use crate::base::time::Nanos;

/// Names one waiter for as long as it waits. The fields are in the order by which the queue is sorted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    priority: Priority,
    arrival: Nanos,
    /// This breaks ties.
    number: u64,
}

/// It has no bound of its own: the caller looks at `len` before it adds a waiter.
#[derive(Debug, Default)]
pub struct Queue {
    /// Each waiter has the time after which a slot is of no use to it.
    waiting: BTreeMap<Place, Nanos>,
    queued_so_far: u64,
    /// When the queue last stopped being empty.
    began: Nanos,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    /// For how long it has not been empty.
    pub fn age(&self, now: Nanos) -> Nanos {
        if self.waiting.is_empty() { 0 } else { now.saturating_sub(self.began) }
    }

    pub fn push(&mut self, applicant: &Applicant, until: Nanos, now: Nanos) -> Place {
        if self.waiting.is_empty() {
            self.began = now;
        }
        self.queued_so_far += 1;
        let place =
            Place { priority: applicant.priority, arrival: applicant.arrival, number: self.queued_so_far };
        self.waiting.insert(place, until);
        place
    }

    pub fn remove(&mut self, place: Place) {
        self.waiting.remove(&place);
    }

    /// Takes a waiter of the highest priority, and gives it with the end of its wait.
    pub fn pop(&mut self, newest_first: bool) -> Option<(Place, Nanos)> {
        let newest = *self.waiting.last_key_value()?.0;
        let start_of_priority = Place { arrival: 0, number: 0, ..newest };
        let place = if newest_first { newest } else { *self.waiting.range(start_of_priority..).next()?.0 };
        self.waiting.remove_entry(&place)
    }

    /// Takes the waiter who should make room in a full queue for a newcomer of this priority, if there is one.
    pub fn displace(&mut self, priority: Priority, newest_first: bool) -> Option<Place> {
        let oldest = *self.waiting.first_key_value()?.0;
        let end_of_priority = Place { arrival: Nanos::MAX, number: u64::MAX, ..oldest };
        let last_to_be_served = if newest_first && oldest.priority <= priority {
            oldest
        } else if oldest.priority < priority {
            *self.waiting.range(..=end_of_priority).next_back()?.0
        } else {
            return None;
        };
        self.waiting.remove(&last_to_be_served);
        Some(last_to_be_served)
    }
}
