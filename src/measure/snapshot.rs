//! A consistent copy of the ledger's numbers.

use std::collections::BTreeMap;

use super::histogram::{Buckets, Histogram};
use super::occupancy::Occupancy;
use super::route_stats::{RouteSnapshot, TIMELINE_STEP};
use super::sample::Phase;
use super::summary::Summary;
use super::traffic::Stretch;
use super::window::{PackedStep, step_of, summarise};
use crate::base::time::Nanos;

/// What all routes share.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub buckets: Buckets,
    /// Lengths, rising.
    pub windows: Vec<Nanos>,
    pub window_labels: Vec<String>,
}

impl Layout {
    /// The number of the longest window's present step.
    pub(super) fn longest_step(&self, now: Nanos) -> u64 {
        now / self.windows.last().map_or(1, |length| step_of(*length))
    }

    /// How far back each window reaches at `now`.
    pub fn covered(&self, now: Nanos) -> impl Iterator<Item = Nanos> {
        self.windows.iter().map(move |length| length + now % step_of(*length))
    }
}

#[derive(Clone, Debug, Default)]
pub struct PoolStats {
    pub name: String,
    pub limit: Option<usize>,
    pub active: Occupancy,
    pub queued: Occupancy,
    pub phases: [Histogram; Phase::ALL.len()],
    /// When the service last made progress with any of the pool's requests.
    pub(super) moved_at: Nanos,
}

#[derive(Debug)]
pub struct Snapshot {
    pub now: Nanos,
    pub answered_at: Option<Nanos>,
    pub layout: Layout,
    pub routes: Vec<RouteSnapshot>,
    pub pools: Vec<PoolStats>,
    /// One stretch a second, newest first.
    pub traffic: Vec<Stretch>,
}

impl Snapshot {
    /// All routes but the probes.
    pub fn timed_routes(&self) -> impl Iterator<Item = &RouteSnapshot> {
        self.routes.iter().filter(|route| !route.probe)
    }
}

/// The last five minutes, still packed, so that the ledger need not be held while they are read.
#[derive(Default)]
pub struct PackedTimeline(pub(super) BTreeMap<u64, Vec<PackedStep>>);

impl PackedTimeline {
    /// The steps that had traffic, by their start.
    pub fn steps(&self) -> impl Iterator<Item = (Nanos, Summary)> {
        self.0.iter().map(|(number, steps)| (number * TIMELINE_STEP, summarise(steps, [])))
    }
}
