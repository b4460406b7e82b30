//! The series of routes and pools.

use super::family::{Families, Labels, labels};
use crate::base::time::seconds;
use crate::measure::{
    Histogram, Outcome, Percentile, Percentiles, Phase, PoolStats, Reason, RouteSnapshot, Snapshot, Summary,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Series {
    Full,
    /// The detail by outcome, reason and window is only for all routes together.
    Lean,
}

/// The routes that share their detailed series, and the labels of those.
type RouteGroup<'a> = (Labels, Vec<&'a RouteSnapshot>);

pub fn add(families: &mut Families, snapshot: &Snapshot, series: Series) {
    let groups: Vec<RouteGroup<'_>> = match series {
        Series::Full => by_route(snapshot, |route| vec![route]).collect(),
        Series::Lean => vec![(Labels::new(), snapshot.timed_routes().collect())],
    };
    add_requests(families, snapshot, &groups);
    match series {
        Series::Full => add_reasons(families, "failures_total", &groups),
        Series::Lean => {
            add_failures_by_outcome(families, snapshot);
            add_reasons(families, "failure_reasons_total", &groups);
        }
    }
    add_open_requests(families, snapshot, &groups);
    add_stream_times(families, snapshot);
    add_objective(families, snapshot);
    add_windows(families, snapshot, &groups);
    add_pools(families, &snapshot.pools);
}

fn by_route<'a, T>(
    snapshot: &'a Snapshot,
    value: impl Fn(&'a RouteSnapshot) -> T,
) -> impl Iterator<Item = (Labels, T)> {
    snapshot.timed_routes().map(move |route| (labels([("route", &route.name)]), value(route)))
}

fn with<const N: usize>(common: &Labels, more: [(&'static str, &str); N]) -> Labels {
    [common.clone(), labels(more)].concat()
}

/// `add` adds one route's value for an outcome to its group's.
fn by_outcome<T: Default>(
    groups: &[RouteGroup<'_>],
    add: fn(&mut T, &RouteSnapshot, usize),
) -> impl Iterator<Item = (Labels, T)> {
    groups.iter().flat_map(move |(common, routes)| {
        Outcome::ALL.map(|outcome| {
            let mut sum = T::default();
            routes.iter().for_each(|route| add(&mut sum, route, outcome as usize));
            (with(common, [("outcome", outcome.label())]), sum)
        })
    })
}

fn add_requests(families: &mut Families, snapshot: &Snapshot, groups: &[RouteGroup<'_>]) {
    families.histograms(
        "honest_duration_seconds",
        "What callers experienced: an unserved request is charged at least its route's timeout. Take percentiles here.",
        by_route(snapshot, |route| route.totals.honest()),
    );
    families.histograms(
        "request_duration_seconds",
        "Real time of every request, from the kernel's receipt of its first bytes to its last byte written.",
        by_outcome(groups, |sum: &mut Histogram, route, outcome| {
            sum.merge(&route.totals.by_outcome[outcome])
        }),
    );
    let phases = snapshot.timed_routes().flat_map(|route| {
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
}

fn add_reasons(families: &mut Families, name: &str, groups: &[RouteGroup<'_>]) {
    let failures = groups.iter().flat_map(|(common, routes)| {
        Reason::ALL.map(|reason| {
            let count: u64 = routes.iter().map(|route| route.totals.failures[reason as usize]).sum();
            (with(common, [("outcome", reason.outcome().label()), ("reason", reason.label())]), count as f64)
        })
    });
    families.numbers(name, "Requests that were not ok, by cause.", failures);
}

/// The alerts need each route's failures, also where the reasons are only for all routes together.
fn add_failures_by_outcome(families: &mut Families, snapshot: &Snapshot) {
    let failures = snapshot.timed_routes().flat_map(|route| {
        Outcome::ALL.into_iter().filter(|outcome| *outcome != Outcome::Ok).map(|outcome| {
            let reasons = Reason::ALL.into_iter().filter(|reason| reason.outcome() == outcome);
            let count: u64 = reasons.map(|reason| route.totals.failures[reason as usize]).sum();
            (labels([("route", &route.name), ("outcome", outcome.label())]), count as f64)
        })
    });
    families.numbers("failures_total", "Requests that were not ok.", failures);
}

fn add_open_requests(families: &mut Families, snapshot: &Snapshot, groups: &[RouteGroup<'_>]) {
    let mut add = |name: &str, help: &'static str, value: fn(&RouteSnapshot) -> f64| {
        families.numbers(name, help, by_route(snapshot, value));
    };
    add(
        "inflight_requests",
        "Requests that have begun and not ended: queued ones included, open streams not.",
        |route| route.in_flight.len() as f64,
    );
    add("inflight_oldest_seconds", "Age of the oldest request in flight, or 0.", |route| {
        seconds(route.oldest_in_flight())
    });
    add(
        "inflight_stuck_requests",
        "Overdue requests with no progress from the service for as long as the objective.",
        |route| route.stuck().count() as f64,
    );
    add("streams_open", "Open streams.", |route| route.totals.streams_open as f64);
    add("streams_broken_total", "Streams that the service broke off.", |route| {
        route.totals.streams_broken as f64
    });
    families.numbers(
        "streams_total",
        "Ended streams.",
        by_outcome(groups, |sum: &mut f64, route, outcome| *sum += route.totals.streams[outcome] as f64),
    );
}

/// A route has these only once a stream of its has ended, since most have none.
fn add_stream_times(families: &mut Families, snapshot: &Snapshot) {
    let mut add = |name: &str, help: &'static str, histogram: fn(&RouteSnapshot) -> &Histogram| {
        let used = by_route(snapshot, histogram).filter(|(_, histogram)| histogram.count() > 0);
        families.histograms(name, help, used.map(|(labels, histogram)| (labels, histogram.clone())));
    };
    add("stream_duration_seconds", "Whole length of each ended stream.", |route| {
        &route.totals.stream_lengths
    });
    add(
        "stream_longest_gap_seconds",
        "Each ended stream's longest wait for the service's next token or message.",
        |route| &route.totals.stream_gaps,
    );
}

fn add_objective(families: &mut Families, snapshot: &Snapshot) {
    let mut add = |name: &str, help: &'static str, value: fn(&RouteSnapshot) -> f64| {
        families.numbers(name, help, by_route(snapshot, value));
    };
    add(
        "objective_requests_total",
        "Requests of the honest view, each counted at its end or as soon as it is overdue.",
        |route| route.totals.objective_requests as f64,
    );
    add(
        "objective_misses_total",
        "Those of them that were unserved, or slower than the objective.",
        |route| route.totals.objective_misses as f64,
    );
    add("objective_long_replies_total", "Misses whose reply began in time and kept moving.", |route| {
        route.totals.objective_long_replies as f64
    });
    add(
        "objective_excused_total",
        "Requests that were slower than the objective only through their client.",
        |route| route.totals.objective_excused as f64,
    );
    add("objective_seconds", "The latency objective.", |route| seconds(route.rules.objective));
    add("objective_ratio", "The share of requests that should meet the objective.", |route| {
        route.rules.objective_ratio
    });
}

fn add_windows(families: &mut Families, snapshot: &Snapshot, groups: &[RouteGroup<'_>]) {
    let mut durations = Vec::new();
    let mut counts = Vec::new();
    for (group, routes) in groups {
        for (index, window) in snapshot.layout.window_labels.iter().enumerate() {
            let mut summary = Summary::default();
            routes.iter().for_each(|route| route.add_window(index, &mut summary));
            for (view, distribution) in [("served", &summary.served), ("honest", &summary.honest)] {
                let common = with(group, [("view", view), ("window", window)]);
                for (percentile, time) in Percentile::ALL.into_iter().zip(Percentiles::of(distribution).0) {
                    durations.push((
                        with(&common, [("percentile", &percentile.label())]),
                        time.unwrap_or(f64::NAN),
                    ));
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
    add("pool_active", "Requests that have been admitted, and are at the service.", |pool| {
        Some(pool.active.level() as f64)
    });
    add("pool_queued", "Requests that wait for a slot.", |pool| Some(pool.queued.level() as f64));
    add("pool_active_seconds_total", "Integral of pool_active: its rate is the exact mean.", |pool| {
        Some(pool.active.request_seconds())
    });
    add("pool_queued_seconds_total", "Integral of pool_queued: its rate is the exact mean.", |pool| {
        Some(pool.queued.request_seconds())
    });
}
