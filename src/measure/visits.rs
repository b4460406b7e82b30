//! The latest visits to the service, one by one. A pool inside the request shows only in their exact order.

use std::collections::VecDeque;

use super::traffic::{MEMORY_SECONDS, Stretch, Traffic};
use crate::time::{Nanos, SECOND};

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
}

impl VisitLog {
    pub fn push(&mut self, visit: PastVisit) {
        if self.visits.len() == MAX_VISITS {
            self.visits.pop_front();
        }
        self.visits.push_back(visit);
        self.served += u64::from(visit.is_served);
    }

    /// Those of the last five minutes, in order of arrival.
    pub fn recent(&mut self, now: Nanos) -> Vec<PastVisit> {
        while self.visits.pop_front_if(|visit| visit.ended() + MEMORY_SECONDS * SECOND < now).is_some() {}
        let mut recent: Vec<PastVisit> = self.visits.iter().copied().collect();
        recent.sort_unstable_by_key(|visit| (visit.began, visit.micros));
        recent
    }
}

/// The seconds up to `now`, newest first, as they would be if the service had had only these visits.
pub fn history_of(visits: &[PastVisit], now: Nanos) -> Vec<Stretch> {
    let begins = visits.iter().enumerate().map(|(index, visit)| (visit.began, index));
    let ends = visits.iter().enumerate().map(|(index, visit)| (visit.ended(), index));
    let mut moments: Vec<(Nanos, usize)> = begins.chain(ends).collect();
    moments.sort_unstable();
    let mut traffic = Traffic::default();
    let mut open = vec![None; visits.len()];
    for (at, index) in moments {
        if let Some(visit) = &mut open[index] {
            traffic.end_visit(at, visit, visits[index].is_served);
            traffic.end(at, visits[index].length(), false);
        } else {
            traffic.arrive(at, 0);
            open[index] = Some(traffic.begin_visit(at));
        }
    }
    traffic.history(now)
}
