//! Makes the snapshot that /api/v1/snapshot serves and the live page is drawn from.

use std::time::UNIX_EPOCH;

use super::course;
use super::dependencies;
use super::limits::policy;
use super::observation::Observation;
use crate::base::time::{Nanos, seconds};
use crate::diagnose::callers;
use crate::diagnose::capacity::Little;
use crate::diagnose::incidents::Course;
use crate::diagnose::requests::{RequestName, SlowRequest};
use crate::formats::endpoint_json::Endpoint;
use crate::formats::snapshot::{Document, InFlight, Interval, Pool, Route, System, Window};
use crate::measure::{OpenDetail, PackedTimeline, RouteSnapshot, Summary, TIMELINE_STEP, Templates};
use crate::sys::clock;

const OLDEST_SHOWN: usize = 5;

pub fn document(observation: &Observation, timeline: &PackedTimeline) -> Document {
    let Observation { snapshot, host, proxy_stats, details, .. } = observation;
    let offset = wall_offset();
    let sorted = details.sort();
    let course = course::of(observation, &sorted, offset);
    let callers = callers::of(&sorted.arrivals);
    let (endpoints, templates) = sorted.endpoints.unzip();
    let templates = templates.as_ref();
    let route_name = |index: usize| snapshot.routes[index].name.clone();
    let endpoints = endpoints.into_iter().flatten().map(|endpoint| {
        let route = endpoint.route.map(route_name);
        Endpoint::of(endpoint, route)
    });
    let slowest = details.notable.iter().map(|request| {
        SlowRequest::of(request, since_1970(request.ended), route_name(request.route), templates)
    });
    let timed =
        snapshot.routes.iter().zip(oldest_by_route(observation, templates)).filter(|(route, _)| !route.probe);
    let windows = windows(observation);
    let dependencies = observation.dependencies.all.iter();
    Document {
        version: Document::VERSION,
        time: since_1970(snapshot.now),
        started: proxy_stats.started_at,
        upstream: proxy_stats.upstream.clone(),
        upstream_up: Some(proxy_stats.upstream_up),
        listen: proxy_stats.listen.clone(),
        histogram_unit: "microseconds".to_owned(),
        routes: timed.map(|(route, oldest)| route_of(route, oldest, &windows, observation)).collect(),
        endpoints: endpoints.collect(),
        slowest: slowest.collect(),
        pools: pools(observation, templates),
        dependencies: dependencies.map(|each| dependencies::for_snapshot(each, &windows, offset)).collect(),
        dependencies_unseen: observation.dependencies.unseen.clone(),
        ceilings: observation.ceilings.clone(),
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
        timeline: intervals_at(timeline, offset),
        course: Some(course),
        callers,
        withheld: None,
    }
}

/// The snapshot's course alone, which takes a fraction of the memory.
pub fn course(observation: &Observation) -> Course {
    course::of(observation, &observation.details.sort(), wall_offset())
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

/// Each window's label, and the seconds that it covers.
fn windows(Observation { snapshot, proxy_stats, .. }: &Observation) -> Vec<(String, f64)> {
    let covered = snapshot.layout.covered(snapshot.now);
    let covered = covered.map(|covered| seconds(covered.min(snapshot.now - proxy_stats.started)));
    snapshot.layout.window_labels.iter().cloned().zip(covered).collect()
}

fn route_of(
    route: &RouteSnapshot,
    oldest_in_flight: Vec<InFlight>,
    windows: &[(String, f64)],
    Observation { snapshot, proxy_stats, .. }: &Observation,
) -> Route {
    let windows = windows.iter().zip(route.windows()).map(|((label, covered), summary)| Window {
        window: label.clone(),
        seconds: *covered,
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

pub fn intervals(timeline: &PackedTimeline) -> Vec<Interval> {
    intervals_at(timeline, wall_offset())
}

/// What turns our clock's seconds into those since 1970. All steps share one, so that rounding cannot make two of them
/// meet or part.
fn wall_offset() -> i64 {
    let now = clock::now();
    (since_1970(now) - seconds(now)).round() as i64
}

fn intervals_at(timeline: &PackedTimeline, offset: i64) -> Vec<Interval> {
    let length = seconds(TIMELINE_STEP) as i64;
    let interval = |(start, summary): (Nanos, Summary)| Interval {
        start: seconds(start) as i64 + offset,
        seconds: length,
        summary: summary.pack(),
    };
    timeline.steps().map(interval).collect()
}

pub fn pools(observation: &Observation, templates: Option<&Templates>) -> Vec<Pool> {
    (0..observation.snapshot.pools.len()).map(|index| pool_of(index, observation, templates)).collect()
}

fn pool_of(
    index: usize,
    Observation { snapshot, gates, .. }: &Observation,
    templates: Option<&Templates>,
) -> Pool {
    let pool = &snapshot.pools[index];
    let routes = snapshot.routes.iter().filter(|route| route.pool == index);
    let would_shed = routes.map(|route| route.totals.would_shed).sum();
    let policy = gates.get(&pool.name).map(|gate| policy(gate, would_shed, templates, snapshot.now));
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

fn since_1970(at: Nanos) -> f64 {
    clock::to_wall(at).duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as f64 / 1e3
}
