//! The latest visits to the service, one by one. A pool inside the request shows only in their exact order.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::traffic::{MEMORY_SECONDS, OpenVisit, Stretch, Traffic};
use crate::base::time::{Nanos, SECOND};

/// These take 512 KiB, and last for two minutes at 270 requests a second.
const MAX_VISITS: usize = 1 << 15;

/// The number of an endpoint, or of a route where endpoints are switched off.
pub type Group = u16;

#[derive(Clone, Copy, Debug)]
pub struct PastVisit {
    pub began: Nanos,
    pub micros: u32,
    pub group: Group,
    pub is_served: bool,
}

impl PastVisit {
    pub fn length(&self) -> Nanos {
        Nanos::from(self.micros) * 1000
    }

    pub fn ended(&self) -> Nanos {
        self.began + self.length()
    }
}

#[derive(Debug, Default)]
pub struct VisitLog {
    visits: VecDeque<PastVisit>,
    /// How many were served since the start.
    pub served: u64,
    /// How many have ended since `take_latest`, and the time that those of them cover which were not served.
    latest: (u64, Option<Range<Nanos>>),
}

impl VisitLog {
    pub fn push(&mut self, visit: PastVisit) {
        if self.visits.len() == MAX_VISITS {
            self.visits.pop_front();
        }
        // Growing by steps would leave each smaller buffer behind. Pages that are never used cost nothing.
        self.visits.reserve_exact(MAX_VISITS - self.visits.len());
        self.visits.push_back(visit);
        self.served += u64::from(visit.is_served);
        let (ended, failed) = &mut self.latest;
        *ended += 1;
        if !visit.is_served {
            let began = failed.as_ref().map_or(visit.began, |span| span.start.min(visit.began));
            *failed = Some(began..visit.ended());
        }
    }

    pub fn take_latest(&mut self) -> (u64, Option<Range<Nanos>>) {
        std::mem::take(&mut self.latest)
    }

    /// Those of the last five minutes, in order of arrival.
    pub fn recent(&mut self, now: Nanos) -> Vec<PastVisit> {
        while self.visits.pop_front_if(|visit| visit.ended() + MEMORY_SECONDS * SECOND < now).is_some() {}
        let mut recent: Vec<PastVisit> = self.visits.iter().copied().collect();
        recent.sort_unstable_by_key(|visit| (visit.began, visit.micros));
        recent
    }
}

/// The seconds up to `now`, newest first, as they would be if the service had had only these visits. They are in order
/// of arrival.
pub fn history_of(visits: &[PastVisit], now: Nanos) -> Vec<Stretch> {
    let mut traffic = Traffic::default();
    // The open visits, by their end and their index.
    let mut open = BTreeMap::<(Nanos, usize), OpenVisit>::new();
    for (index, next) in visits.iter().map(Some).chain([None]).enumerate() {
        let until = next.map_or(Nanos::MAX, |next| next.began);
        while let Some(first) = open.first_entry().filter(|first| first.key().0 <= until) {
            let ((at, index), mut visit) = first.remove_entry();
            traffic.end_visit(at, &mut visit, visits[index].is_served);
            traffic.end(at, visits[index].length(), false);
        }
        if let Some(next) = next {
            traffic.arrive(next.began, 0);
            open.insert((next.ended(), index), traffic.begin_visit(next.began));
        }
    }
    traffic.history(now)
}
