//! The series of routes and pools.

use super::family::{Families, Labels, labels};
use crate::measure::{Outcome, Percentile, Percentiles, Phase, PoolStats, Reason, RouteSnapshot, Snapshot};
use crate::time::seconds;

pub fn add(families: &mut Families, snapshot: &Snapshot) {
    add_requests(families, snapshot);
    add_objective(families, snapshot);
    add_windows(families, snapshot);
    add_pools(families, &snapshot.pools);
}

/// All routes but the probes.
fn timed(snapshot: &Snapshot) -> impl Iterator<Item = &RouteSnapshot> {
    snapshot.routes.iter().filter(|route| !route.probe)
}

fn by_route<T>(
    snapshot: &Snapshot,
    value: impl Fn(&RouteSnapshot) -> T,
) -> impl Iterator<Item = (Labels, T)> {
    timed(snapshot).map(move |route| (labels([("route", &route.name)]), value(route)))
}

fn by_outcome<T>(
    snapshot: &Snapshot,
    value: fn(&RouteSnapshot, usize) -> T,
) -> impl Iterator<Item = (Labels, T)> {
    timed(snapshot).flat_map(move |route| {
        Outcome::ALL.map(|each| {
            (labels([("route", &route.name), ("outcome", each.label())]), value(route, each as usize))
        })
    })
}

fn add_requests(families: &mut Families, snapshot: &Snapshot) {
    families.histograms(
        "honest_duration_seconds",
        "What callers experienced: an unserved request is charged at least its route's timeout. Take percentiles here.",
        by_route(snapshot, |route| route.totals.honest()),
    );
    families.histograms(
        "request_duration_seconds",
        "Real time of every request, from the kernel's receipt of its first bytes to its last byte written.",
        by_outcome(snapshot, |route, outcome| route.totals.by_outcome[outcome].clone()),
    );
    let phases = timed(snapshot).flat_map(|route| {
        let spent = |phase: Phase| route.totals.phase_nanos[phase as usize] as f64 / 1e9;
        Phase::ALL.map(|phase| (labels([("route", &route.name), ("phase", phase.label())]), spent(phase)))
    });
    families.numbers("phase_seconds_total", "Time that ended requests spent in each phase.", phases);
    let requests = snapshot.routes.iter().flat_map(|route| {
        route.totals.requests.iter().map(|((method, code), count)| {
            (
                labels([("route", &route.name), ("method", method.label()), ("code", &code.to_string())]),
                *count as f64,
            )
        })
    });
    families.numbers("requests_total", "Ended requests, probes included.", requests);
    let failures = timed(snapshot).flat_map(|route| {
        Reason::ALL.map(|reason| {
            let labels = labels([
                ("route", &route.name),
                ("outcome", reason.outcome().label()),
                ("reason", reason.label()),
            ]);
            (labels, route.totals.failures[reason as usize] as f64)
        })
    });
    families.numbers("failures_total", "Requests that were not ok, by cause.", failures);
    families.numbers(
        "inflight_requests",
        "Requests that have begun and not ended: queued ones included, open streams not.",
        by_route(snapshot, |route| route.in_flight.len() as f64),
    );
    families.numbers(
        "inflight_oldest_seconds",
        "Age of the oldest request in flight, or 0.",
        by_route(snapshot, |route| seconds(route.oldest_in_flight())),
    );
    families.numbers(
        "inflight_stuck_requests",
        "Overdue requests with no progress from the service for as long as the objective.",
        by_route(snapshot, |route| route.stuck().count() as f64),
    );
    families.numbers(
        "streams_open",
        "Open streams.",
        by_route(snapshot, |route| route.totals.streams_open as f64),
    );
    families.numbers(
        "streams_total",
        "Ended streams.",
        by_outcome(snapshot, |route, outcome| route.totals.streams[outcome] as f64),
    );
}

fn add_objective(families: &mut Families, snapshot: &Snapshot) {
    families.numbers(
        "objective_requests_total",
        "Requests of the honest view, each counted at its end or as soon as it is overdue.",
        by_route(snapshot, |route| route.totals.objective_requests as f64),
    );
    families.numbers(
        "objective_misses_total",
        "Those of them that were unserved, or slower than the objective.",
        by_route(snapshot, |route| route.totals.objective_misses as f64),
    );
    families.numbers(
        "objective_long_replies_total",
        "Misses whose reply began in time and kept moving.",
        by_route(snapshot, |route| route.totals.objective_long_replies as f64),
    );
    families.numbers(
        "objective_excused_total",
        "Requests that were slower than the objective only through their client.",
        by_route(snapshot, |route| route.totals.objective_excused as f64),
    );
    families.numbers(
        "objective_seconds",
        "The latency objective.",
        by_route(snapshot, |route| seconds(route.rules.objective)),
    );
    families.numbers(
        "objective_ratio",
        "The share of requests that should meet the objective.",
        by_route(snapshot, |route| route.rules.objective_ratio),
    );
}

fn add_windows(families: &mut Families, snapshot: &Snapshot) {
    let mut durations = Vec::new();
    let mut counts = Vec::new();
    for route in timed(snapshot) {
        for (window, summary) in snapshot.layout.window_labels.iter().zip(route.windows()) {
            for (view, distribution) in [("served", &summary.served), ("honest", &summary.honest)] {
                let common = labels([("route", &route.name), ("view", view), ("window", window)]);
                for (percentile, time) in Percentile::ALL.into_iter().zip(Percentiles::of(distribution).0) {
                    let labels = [common.clone(), labels([("percentile", &percentile.label())])].concat();
                    durations.push((labels, time.unwrap_or(f64::NAN)));
                }
                counts.push((common, distribution.count() as f64));
            }
        }
    }
    families.numbers(
        "window_duration_seconds",
        "Percentile over a sliding window on this one instance; NaN when empty. Never average it: merge the histograms instead.",
        durations,
    );
    families.numbers("window_requests", "How many samples stand behind a window's percentiles.", counts);
}

fn add_pools(families: &mut Families, pools: &[PoolStats]) {
    let phases = pools.iter().flat_map(|pool| {
        Phase::ALL.map(|phase| {
            (labels([("pool", &pool.name), ("phase", phase.label())]), pool.phases[phase as usize].clone())
        })
    });
    families.histograms("phase_duration_seconds", "Time that each request spent in each phase.", phases);
    let mut add = |name: &str, help: &'static str, value: fn(&PoolStats) -> Option<f64>| {
        families.numbers(
            name,
            help,
            pools.iter().filter_map(|pool| Some((labels([("pool", &pool.name)]), value(pool)?))),
        );
    };
    add("pool_limit", "Most requests that the pool lets through at once.", |pool| {
        pool.limit.map(|limit| limit as f64)
    });
    add("pool_active", "Requests that hold a slot.", |pool| Some(pool.active.level() as f64));
    add("pool_queued", "Requests that wait for a slot.", |pool| Some(pool.queued.level() as f64));
    add("pool_active_seconds_total", "Integral of pool_active: its rate is the exact mean.", |pool| {
        Some(pool.active.request_seconds())
    });
    add("pool_queued_seconds_total", "Integral of pool_queued: its rate is the exact mean.", |pool| {
        Some(pool.queued.request_seconds())
    });
}
