//! What an automatic limit has done, and what a dry run would have: as series, and for the snapshot.

use std::collections::HashMap;

use super::family::{Families, labels};
use crate::base::time::{Nanos, seconds};
use crate::diagnose::requests::RequestName;
use crate::formats::policy::{LimitChange, Policy, Refused, Sufferer};
use crate::measure::{OTHER, Snapshot, TIMELINE_LENGTH, Templates};
use crate::proxy::admit::{Concurrency, GateStatus, Why};

/// Whoever has a smaller share of the refusals is not named.
const NOTABLE: f64 = 0.02;

pub fn policy(gate: &GateStatus, would_shed_total: u64, templates: Option<&Templates>, now: Nanos) -> Policy {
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
        refused: refused(gate, templates, now),
    }
}

fn refused(gate: &GateStatus, templates: Option<&Templates>, now: Nanos) -> Option<Refused> {
    let refusals =
        Some(&gate.refusals).filter(|each| each.requests > 0 && now < each.last + TIMELINE_LENGTH)?;
    let endpoints = refusals.endpoints.iter().map(|each| {
        let name = RequestName::of(&each.example, templates).endpoint();
        (name.unwrap_or_else(|| OTHER.to_owned()), each.requests)
    });
    let callers = refusals.callers.iter().map(|each| (each.caller.to_string(), each.requests.into()));
    Some(Refused {
        first_age_seconds: seconds(now.saturating_sub(refusals.began)),
        last_age_seconds: seconds(now.saturating_sub(refusals.last)),
        requests: refusals.requests,
        endpoints: worst_hit(endpoints, refusals.requests),
        callers: worst_hit(callers, refusals.requests),
        spared: gate.spared,
    })
}

fn worst_hit(counts: impl Iterator<Item = (String, u64)>, of: u64) -> Vec<Sufferer> {
    let mut by_name = HashMap::<String, u64>::new();
    counts.for_each(|(name, requests)| *by_name.entry(name).or_default() += requests);
    let notable = by_name.into_iter().filter(|(_, requests)| *requests as f64 >= NOTABLE * of as f64);
    let mut all: Vec<Sufferer> = notable.map(|(name, requests)| Sufferer { name, requests }).collect();
    all.sort_by(|a, b| b.requests.cmp(&a.requests).then(a.name.cmp(&b.name)));
    all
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
