//! What a verdict is made from.

use super::objective::{Objective, Target};
use super::timeline::Timeline;
use crate::measure::Summary;

/// A service may pause for this many seconds, however short its objective, before it counts as silent.
const SHORTEST_SILENCE: f64 = 1.0;

/// A route's requests that are overdue, and have had no progress from the service for as long as the objective.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stuck {
    pub count: u64,
    pub oldest_seconds: f64,
    /// For how long the route has answered nobody meanwhile, at the instance where that is longest.
    pub silent_seconds: f64,
}

impl Stuck {
    pub fn merge(&mut self, other: Stuck) {
        self.count = self.count.saturating_add(other.count);
        self.oldest_seconds = self.oldest_seconds.max(other.oldest_seconds);
        self.silent_seconds = self.silent_seconds.max(other.silent_seconds);
    }
}

/// One route's requests, from all sources together.
#[derive(Debug)]
pub struct RouteFacts {
    pub objective: Objective,
    pub summary: Summary,
    /// The shortest window, which shows how things stand now. Only snapshots have it.
    pub latest: Option<Summary>,
    pub in_flight: u64,
    pub stuck: Stuck,
}

impl RouteFacts {
    pub fn new(objective: Objective) -> Self {
        RouteFacts {
            objective,
            summary: Summary::default(),
            latest: None,
            in_flight: 0,
            stuck: Stuck::default(),
        }
    }

    /// Whether requests are stuck, and none is answered.
    pub fn is_silent(&self) -> bool {
        self.stuck.count > 0 && self.stuck.silent_seconds > self.objective.seconds.max(SHORTEST_SILENCE)
    }
}

pub struct Facts<'a> {
    /// The sources that could not be read.
    pub unreachable: &'a [String],
    /// The sources whose service accepts no connections, and how many sources were read.
    pub down: Vec<&'a str>,
    pub sources: usize,
    pub lacks_statuses: bool,
    pub routes: Vec<(&'a str, &'a RouteFacts)>,
    /// All requests together, also those of sources that have no routes.
    pub total: &'a Summary,
    pub targets: &'a [Target],
    pub timeline: &'a Timeline,
}
