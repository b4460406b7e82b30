//! What an automatic limit has done, and what a dry run would have: as series, and for the snapshot.

use std::collections::HashMap;

use super::family::{Families, labels};
use crate::base::time::{Nanos, seconds};
use crate::formats::snapshot::{LimitChange, Policy};
use crate::measure::Snapshot;
use crate::proxy::admit::{Concurrency, GateStatus, Why};

pub fn policy(gate: &GateStatus, would_shed_total: u64, now: Nanos) -> Policy {
    Policy {
        automatic: gate.limits.max_concurrency == Concurrency::Auto,
        dry_run: is_dry_run(gate),
        limit_change: gate.last_change.map(|change| LimitChange {
            age_seconds: seconds(now.saturating_sub(change.at)),
            limit: change.limit,
            reason: change.why.label().to_owned(),
            description: change.why.description().to_owned(),
        }),
        would_shed_total,
    }
}

fn is_dry_run(gate: &GateStatus) -> bool {
    gate.limits.dry_run && gate.limits.max_concurrency != Concurrency::Unlimited
}

pub(super) fn add(families: &mut Families, snapshot: &Snapshot, gates: &HashMap<String, GateStatus>) {
    let in_dry_run = snapshot
        .timed_routes()
        .filter(|route| gates.get(&snapshot.pools[route.pool].name).is_some_and(is_dry_run));
    families.numbers(
        "would_shed_total",
        "Requests that max_concurrency would have shed, if this were no dry run.",
        in_dry_run.map(|route| (labels([("route", &route.name)]), route.totals.would_shed as f64)),
    );
    let automatic = snapshot.pools.iter().filter_map(|pool| {
        let gate =
            gates.get(pool.name.as_str()).filter(|gate| gate.limits.max_concurrency == Concurrency::Auto)?;
        Some(Why::ALL.map(|why| {
            (labels([("pool", &pool.name), ("reason", why.label())]), gate.changes[why as usize] as f64)
        }))
    });
    families.numbers(
        "pool_limit_changes_total",
        "Changes of an automatic limit, by their reason.",
        automatic.flatten(),
    );
}
