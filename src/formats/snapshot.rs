//! The snapshot as JSON: /api/v1/snapshot writes it, and `report` reads it. Fields may be added, never changed.

use serde::{Deserialize, Serialize};

use super::dependency_json::Dependency;
use super::endpoint_json::Endpoint;
use super::policy::Policy;
use crate::diagnose::callers::CallerFacts;
use crate::diagnose::capacity::{Ceilings, CpuLoad, Estimate, Little};
use crate::diagnose::incidents::Course;
use crate::diagnose::requests::{RequestName, SlowRequest};
use crate::measure::host::{AcceptQueue, Throttling};
use crate::measure::{Packed, Summary};

#[derive(Debug, Serialize, Deserialize)]
pub struct Document {
    pub version: u32,
    /// This and the other moments are in seconds since 1970.
    pub time: f64,
    pub started: f64,
    pub upstream: String,
    /// The first release's snapshots lack this, and the other fields that are optional or have a default.
    pub upstream_up: Option<bool>,
    pub listen: Option<String>,
    pub histogram_unit: String,
    pub routes: Vec<Route>,
    /// These cover the longest window. Those with the most misses come first.
    #[serde(default)]
    pub endpoints: Vec<Endpoint>,
    /// The last hour's slowest requests and latest failures, slowest first.
    #[serde(default)]
    pub slowest: Vec<SlowRequest>,
    pub pools: Vec<Pool>,
    #[serde(default)]
    pub dependencies: Vec<Dependency>,
    /// Why the service's dependencies cannot be seen, if so.
    pub dependencies_unseen: Option<String>,
    pub estimates: Option<Estimate>,
    #[serde(default)]
    pub ceilings: Ceilings,
    /// This covers about the last 30 s.
    pub service_cpu: Option<CpuLoad>,
    pub littles_law: Option<Little>,
    pub system: System,
    /// All routes together, oldest first. Its times are rounded up by at most an eighth.
    pub timeline: Vec<Interval>,
    /// The last five minutes by the requests' arrival, which is what incidents are found in.
    pub course: Option<Course>,
    /// The busiest of those five minutes.
    #[serde(default)]
    pub callers: Vec<CallerFacts>,
    /// Says what this reader was not allowed to see, if anything.
    pub withheld: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Route {
    pub name: String,
    pub pool: String,
    pub objective_seconds: f64,
    pub objective_ratio: f64,
    pub timeout_seconds: f64,
    pub in_flight: u64,
    #[serde(default)]
    pub stuck: u64,
    #[serde(default)]
    pub oldest_stuck_seconds: f64,
    /// Since the service last ended or moved one of the route's replies, or else since the start.
    pub seconds_since_answer: Option<f64>,
    pub oldest_in_flight: Vec<InFlight>,
    pub windows: Vec<Window>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InFlight {
    pub age_seconds: f64,
    pub phase: String,
    #[serde(flatten)]
    pub name: RequestName,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Window {
    pub window: String,
    /// What it covers at this moment.
    pub seconds: f64,
    #[serde(flatten)]
    pub summary: Summary<Packed>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interval {
    pub start: i64,
    pub seconds: i64,
    #[serde(flatten)]
    pub summary: Summary<Packed>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Pool {
    pub name: String,
    pub limit: Option<usize>,
    #[serde(flatten)]
    pub policy: Policy,
    pub active: u64,
    pub queued: u64,
    pub active_seconds_total: f64,
    pub queued_seconds_total: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct System {
    pub stalled_seconds_total: f64,
    pub receive_timestamps: Option<bool>,
    pub cpu_throttling: Option<Throttling>,
    pub proxy_accept_queue: Option<AcceptQueue>,
    pub upstream_accept_queue: Option<AcceptQueue>,
}

impl Document {
    pub const VERSION: u32 = 1;

    /// Removes all that clients have written, which is templates, operations and ids, and the callers' and dependencies' addresses.
    /// The figures of routes, dependencies and single requests stay.
    pub fn withhold_details(&mut self, sentence: &str) {
        self.withheld = Some(sentence.to_owned());
        self.endpoints.clear();
        self.callers.clear();
        for refused in self.pools.iter_mut().filter_map(|pool| pool.policy.refused.as_mut()) {
            refused.endpoints.clear();
            refused.callers.clear();
        }
        self.course.iter_mut().for_each(Course::withhold_details);
        self.dependencies.iter_mut().for_each(|each| each.figures.address = None);
        let in_flight = self.routes.iter_mut().flat_map(|route| &mut route.oldest_in_flight);
        let slowest = self.slowest.iter_mut().map(|request| &mut request.name);
        for name in in_flight.map(|request| &mut request.name).chain(slowest) {
            *name = RequestName { method: name.method.take(), ..RequestName::default() };
        }
        if let Some(users) = self.estimates.as_mut().and_then(|estimate| estimate.used_by.as_mut()) {
            users.names.clear();
        }
    }

    pub fn longest_window_seconds(&self) -> f64 {
        let longest = self.routes.iter().filter_map(|route| route.windows.last());
        longest.map(|window| window.seconds).fold(0.0, f64::max)
    }
}

impl Pool {
    /// A limit in a dry run protects nothing.
    pub fn has_automatic_limit(&self) -> bool {
        !self.policy.dry_run && self.policy.automatic
    }

    pub fn has_fixed_limit(&self) -> bool {
        !self.policy.dry_run && !self.policy.automatic && self.limit.is_some()
    }
}
