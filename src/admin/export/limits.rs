//! What an automatic limit has done, and what a dry run would have: as series, and for the snapshot.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::family::{Families, labels};
use crate::base::text::time;
use crate::base::time::{Nanos, seconds};
use crate::measure::Snapshot;
use crate::proxy::admit::{Concurrency, GateStatus, Why};

/// The latest change of an automatic limit. In a dry run it is the change that there would have been.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LimitChange {
    pub age_seconds: f64,
    pub limit: Option<usize>,
    pub reason: String,
    pub description: String,
}

/// These fields are part of a pool in the snapshot.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub automatic: bool,
    pub dry_run: bool,
    pub limit_change: Option<LimitChange>,
    pub would_shed_total: u64,
}

impl Policy {
    pub fn of(gate: &GateStatus, would_shed_total: u64, now: Nanos) -> Self {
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

    /// A sentence or two on a pool that has this limit, unless it has nothing to do with limits.
    pub fn describe(&self, pool: &str, limit: Option<usize>) -> Option<String> {
        let state = match limit {
            _ if self.dry_run => {
                format!("is in a dry run, and would have shed {} so far", self.would_shed_total)
            }
            Some(limit) => format!("lets {limit} through at once"),
            None if self.automatic => "has no limit now, and gets one in an overload".to_owned(),
            None => return None,
        };
        let verb = if self.dry_run { "would have been" } else { "was" };
        let change = self.limit_change.as_ref().map_or(String::new(), |change| {
            format!(" {} ago its limit {verb} {}.", time(change.age_seconds), change.description)
        });
        Some(format!("The pool \"{pool}\" {state}.{change}"))
    }
}

fn is_dry_run(gate: &GateStatus) -> bool {
    gate.limits.dry_run && gate.limits.max_concurrency != Concurrency::Unlimited
}

pub(super) fn add(families: &mut Families, snapshot: &Snapshot, gates: &HashMap<String, GateStatus>) {
    let in_dry_run = snapshot
        .routes
        .iter()
        .filter(|route| !route.probe && gates.get(&snapshot.pools[route.pool].name).is_some_and(is_dry_run));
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
