//! The snapshot as JSON: /api/v1/snapshot writes it, and `report` reads it. Fields may be added, never changed.

use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use super::details_json::{Endpoint, RequestName, SlowRequest};
use crate::admin::export::Observation;
use crate::admin::export::limits::Policy;
use crate::base::time::{Nanos, seconds};
use crate::diagnose::capacity::{CpuLoad, Estimate, Little};
use crate::measure::host::{AcceptQueue, Throttling};
use crate::measure::{OpenDetail, Packed, RouteSnapshot, Summary, TIMELINE_STEP, Templates, Timeline};
use crate::sys::clock;

const OLDEST_SHOWN: usize = 5;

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
    pub estimates: Option<Estimate>,
    /// This covers about the last 30 s.
    pub service_cpu: Option<CpuLoad>,
    pub littles_law: Option<Little>,
    pub system: System,
    /// All routes together, oldest first. Its times are rounded up by at most an eighth.
    pub timeline: Vec<Interval>,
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

    pub fn longest_window_seconds(&self) -> f64 {
        let longest = self.routes.iter().filter_map(|route| route.windows.last());
        longest.map(|window| window.seconds).fold(0.0, f64::max)
    }

    pub fn of(observation: &Observation, timeline: &Timeline) -> Self {
        let Observation { snapshot, host, proxy_stats, details, .. } = observation;
        let (endpoints, templates) = details.endpoints().unzip();
        let templates = templates.as_ref();
        let route_name = |index: usize| snapshot.routes[index].name.clone();
        let endpoints = endpoints.into_iter().flatten().map(|endpoint| {
            let route = endpoint.route.map(route_name);
            Endpoint::of(endpoint, route)
        });
        let slowest = details.notable.iter().map(|request| {
            SlowRequest::of(request, since_1970(request.ended), route_name(request.route), templates)
        });
        let timed = snapshot
            .routes
            .iter()
            .zip(oldest_by_route(observation, templates))
            .filter(|(route, _)| !route.probe);
        Document {
            version: Self::VERSION,
            time: since_1970(snapshot.now),
            started: proxy_stats.started_at,
            upstream: proxy_stats.upstream.clone(),
            upstream_up: Some(proxy_stats.upstream_up),
            listen: proxy_stats.listen.clone(),
            histogram_unit: "microseconds".to_owned(),
            routes: timed.map(|(route, oldest)| Route::of(route, oldest, observation)).collect(),
            endpoints: endpoints.collect(),
            slowest: slowest.collect(),
            pools: (0..snapshot.pools.len()).map(|index| Pool::of(index, observation)).collect(),
            estimates: observation.estimate.clone(),
            service_cpu: observation.cpu_load,
            littles_law: Little::of(&snapshot.traffic),
            system: System {
                stalled_seconds_total: proxy_stats.stalled_seconds,
                receive_timestamps: Some(proxy_stats.has_receive_stamps),
                cpu_throttling: host.throttling,
                proxy_accept_queue: host.proxy_queue,
                upstream_accept_queue: host.service_queue,
            },
            timeline: Interval::all(timeline),
        }
    }
}

fn oldest_by_route(observation: &Observation, templates: Option<&Templates>) -> Vec<Vec<InFlight>> {
    let mut open: Vec<&OpenDetail> = observation.details.in_flight.iter().collect();
    open.sort_unstable_by_key(|each| std::cmp::Reverse(each.request.age));
    let mut by_route: Vec<Vec<InFlight>> = observation.snapshot.routes.iter().map(|_| Vec::new()).collect();
    for OpenDetail { route, identity, request } in open {
        if by_route[*route].len() < OLDEST_SHOWN {
            by_route[*route].push(InFlight {
                age_seconds: seconds(request.age),
                phase: request.phase.label().to_owned(),
                name: identity
                    .as_ref()
                    .map(|identity| RequestName::of(identity, templates))
                    .unwrap_or_default(),
            });
        }
    }
    by_route
}

impl Route {
    fn of(
        route: &RouteSnapshot,
        oldest_in_flight: Vec<InFlight>,
        Observation { snapshot, proxy_stats, .. }: &Observation,
    ) -> Self {
        let windows = snapshot.layout.window_labels.iter().zip(snapshot.layout.covered(snapshot.now));
        let windows = windows.zip(route.windows()).map(|((label, covered), summary)| Window {
            window: label.clone(),
            seconds: seconds(covered.min(snapshot.now - proxy_stats.started)),
            summary: summary.pack(),
        });

        Route {
            name: route.name.clone(),
            pool: snapshot.pools[route.pool].name.clone(),
            objective_seconds: seconds(route.rules.objective),
            objective_ratio: route.rules.objective_ratio,
            timeout_seconds: seconds(route.rules.timeout),
            in_flight: route.in_flight.len() as u64,
            stuck: route.stuck().count() as u64,
            oldest_stuck_seconds: seconds(route.stuck().map(|each| each.age).max().unwrap_or(0)),
            seconds_since_answer: Some(seconds(
                snapshot.now.saturating_sub(route.answered_at.unwrap_or(proxy_stats.started)),
            )),
            oldest_in_flight,
            windows: windows.collect(),
        }
    }
}

impl Interval {
    pub fn all(timeline: &Timeline) -> Vec<Self> {
        // One offset for all, so that rounding cannot make two intervals meet or part.
        let now = clock::now();
        let length = seconds(TIMELINE_STEP) as i64;
        let offset = (since_1970(now) - seconds(now)).round() as i64;
        let interval = |(start, summary): (Nanos, Summary)| Interval {
            start: seconds(start) as i64 + offset,
            seconds: length,
            summary: summary.pack(),
        };
        timeline.steps().map(interval).collect()
    }
}

impl Pool {
    fn of(index: usize, Observation { snapshot, gates, .. }: &Observation) -> Self {
        let pool = &snapshot.pools[index];
        let routes = snapshot.routes.iter().filter(|route| route.pool == index);
        let would_shed = routes.map(|route| route.totals.would_shed).sum();
        let policy = gates.get(&pool.name).map(|gate| Policy::of(gate, would_shed, snapshot.now));
        Pool {
            name: pool.name.clone(),
            limit: pool.limit,
            policy: policy.unwrap_or_default(),
            active: pool.active.level(),
            queued: pool.queued.level(),
            active_seconds_total: pool.active.request_seconds(),
            queued_seconds_total: pool.queued.request_seconds(),
        }
    }
}

fn since_1970(at: Nanos) -> f64 {
    clock::to_wall(at).duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as f64 / 1e3
}
