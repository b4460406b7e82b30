//! The dependencies, as series and for the snapshot.

use std::collections::BTreeMap;

use super::family::{Families, labels};
use crate::base::time::{Nanos, seconds};
use crate::diagnose::capacity::Ceilings;
use crate::diagnose::dependencies::DependencyFacts;
use crate::formats::dependency_json::{self, Step, Window};
use crate::measure::dependencies::{Dependency, DependencySnapshot, PoolSize, Sum};

/// Each with whether it needs connections that carry one call at a time.
#[rustfmt::skip]
const COUNTERS: [(&str, Sum, bool, &str); 6] = [
    ("waiting_seconds", Sum::WaitingSeconds, true, "Time for which the service's connections waited for its answers."),
    ("calls", Sum::Calls, true, "Calls that the service made to it while it had requests."),
    ("full_seconds", Sum::FullSeconds, true, "Time in which all connections to one of its addresses waited."),
    ("unread_seconds", Sum::UnreadSeconds, false, "Time for which its replies lay unread in the service's sockets."),
    ("failed_opens", Sum::FailedOpens, false, "Connections to it that failed to open."),
    ("retransmissions", Sum::Retransmissions, false, "Segments that had to be sent to it again."),
];

pub fn add(families: &mut Families, dependencies: &DependencySnapshot, ceilings: &Ceilings) {
    let totals = &dependencies.totals;
    let of = |name: &str| labels([("dependency", name)]);
    families.numbers(
        "dependency_connections",
        "Connections that the service has open to a dependency.",
        totals.iter().map(|(name, totals)| (of(name), totals.connections.into())),
    );
    for (name, sum, needs_fit, help) in COUNTERS {
        let known = totals.iter().filter(|(_, totals)| !(needs_fit && totals.is_misfit));
        let series = known.map(|(name, totals)| (of(name), totals.usage[sum]));
        families.numbers(&format!("dependency_{name}_total"), help, series);
    }
    let mut lowest = BTreeMap::<&str, f64>::new();
    for (name, capacity) in ceilings.of_dependencies().filter(|(name, _)| totals.contains_key(*name)) {
        lowest.entry(name).or_insert(capacity);
    }
    families.numbers(
        "estimated_dependency_capacity_rps",
        "The size of the pool of connections to a dependency, over the time that a request waits for it.",
        lowest.into_iter().map(|(name, capacity)| (of(name), capacity)),
    );
}

/// `windows` has each window's label and what it covers. `offset` turns our clock's seconds into those since 1970.
pub fn for_snapshot(
    dependency: &Dependency,
    windows: &[(String, f64)],
    offset: i64,
) -> dependency_json::Dependency {
    let windows: Vec<Window> = windows
        .iter()
        .zip(&dependency.windows)
        .map(|((label, seconds), sums)| Window { window: label.clone(), seconds: *seconds, sums: *sums })
        .collect();
    let facts = DependencyFacts {
        address: dependency.address.map(|address| address.to_string()),
        name: dependency.name.clone(),
        connections: dependency.connections,
        pool_size: if let PoolSize::Known(size) = dependency.pool { Some(size) } else { None },
        pool_grows: dependency.pool == PoolSize::Growing,
        usage: windows.last().map(|longest| longest.sums).unwrap_or_default(),
        seconds: windows.last().map_or(0.0, |longest| longest.seconds),
        instances: 1.0,
    };
    let start = |at: Nanos| seconds(at) as i64 + offset;
    let timeline = dependency.timeline.iter().map(|(at, sums)| Step { start: start(*at), sums: *sums });
    dependency_json::Dependency { figures: facts.figures(), windows, timeline: timeline.collect() }
}
