//! Findings about where requests wait: in a pool here, or for the proxy itself.

use std::collections::BTreeMap;

use super::finding::{Finding, FindingKind, share};
use crate::base::text::{count, percent, several, time};
use crate::diagnose::dataset::{Dataset, LimitedPool};
use crate::diagnose::verdict::{RouteFacts, Timeline};
use crate::measure::{Phase, Tally};

/// From this share of a request's time on, a wait is the thing to explain.
const LARGE_SHARE: f64 = 0.25;
/// A mean wait below this share of the objective harms nobody.
const HARMLESS_SHARE: f64 = 0.05;
const FEWEST: u64 = 10;
/// A pool whose slots are taken for a smaller share of the time is not saturated, however long the waits.
const SATURATED: f64 = 0.7;
/// A proxy that runs never lets requests lie in the kernel this long on average, over one step of the timeline.
const STALL_SECONDS: f64 = 0.01;
/// A route crowds the others out if it has at least this share of the slots' time with at most this share of the
/// requests, and if its requests take so many times as long as theirs.
const CROWDING_SHARE: f64 = 0.5;
const CROWDING_SLOWNESS: f64 = 5.0;

type Named<'a> = (&'a String, &'a RouteFacts);

pub fn find(dataset: &Dataset) -> Vec<Finding> {
    let mut pools = BTreeMap::<&String, Vec<Named<'_>>>::new();
    dataset.routes.iter().for_each(|each| pools.entry(&each.1.pool).or_default().push(each));
    let inside = super::inside::find(dataset);
    let is_service_full = inside.is_some();
    let mut found = Vec::from_iter(inside);
    let everyone = sum(pools.values().flatten()).requests();
    for (pool, routes) in pools {
        let limited = dataset.pools.get(pool).copied();
        found.extend(
            slow_route(&routes, is_service_full).or_else(|| saturated_pool(pool, limited, &routes, everyone)),
        );
    }
    found.extend(stalled_proxy(&dataset.timeline));
    found
}

fn sum<'a>(routes: impl IntoIterator<Item = &'a Named<'a>>) -> Tally {
    let mut all = Tally::default();
    routes.into_iter().for_each(|(_, route)| all.merge(&route.summary.tally));
    all
}

fn late(routes: &[Named<'_>]) -> u64 {
    routes.iter().map(|(_, route)| route.late()).fold(0, u64::saturating_add)
}

fn waits_in_queue((_, route): &Named<'_>) -> bool {
    let tally = &route.summary.tally;
    let least = (LARGE_SHARE * tally.seconds())
        .max(HARMLESS_SHARE * route.objective.seconds * tally.requests() as f64);
    tally.spent(Phase::Queue) > least
}

fn saturated_pool(
    pool: &str,
    limited: Option<LimitedPool>,
    routes: &[Named<'_>],
    everyone: u64,
) -> Option<Finding> {
    let waiting: Vec<Named<'_>> = routes.iter().copied().filter(waits_in_queue).collect();
    let tally = sum(routes);
    let waits = sum(&waiting);
    let queued = waits.spent(Phase::Queue);
    let requests = tally.requests();
    let whose = match &waiting[..] {
        _ if waits.requests() < FEWEST => return None,
        _ if waits.requests() == requests => "Its requests".to_owned(),
        [(name, _)] => format!("The requests to its route \"{name}\""),
        all => format!("The requests to {} of its routes", all.len()),
    };
    let slots =
        limited.map_or("its slots".to_owned(), |pool| format!("its {}", several(pool.limit as u64, "slot")));
    let finding = Finding {
        kind: FindingKind::SaturatedPool,
        claim: format!("The pool \"{pool}\" is saturated"),
        evidence: format!(
            "{whose} waited {} for a slot on average, which is {} of their time.",
            time(queued / waits.requests() as f64),
            percent(queued / waits.seconds())
        ),
        cause: format!(
            "More requests arrive than {slots} can carry while each holds one for {}.",
            time(tally.slot_seconds() / requests as f64)
        ),
        impact: format!("{} of its {} requests missed the objective.", count(late(routes)), count(requests)),
        action: match limited {
            Some(LimitedPool { is_automatic: true, .. }) => "Add instances, or make the requests quicker.",
            _ => "Add instances, or make the requests quicker. If the service has room, raise max_concurrency, or \
                  set max_concurrency = \"auto\".",
        }
        .to_owned(),
        culprit: None,
        confidence: "high",
        harm: share(late(routes), everyone) + 0.01,
    };
    let Some(LimitedPool { busy, .. }) = limited.filter(|pool| pool.busy < SATURATED && !pool.is_automatic)
    else {
        return Some(finding);
    };
    Some(Finding {
        kind: FindingKind::Bursts,
        claim: format!("Bursts queue for the pool \"{pool}\""),
        cause: format!(
            "Its slots are taken only {} of the time, but many requests arrive at once.",
            percent(busy)
        ),
        action: "Spread the callers out, or raise max_concurrency if the service can take a burst. Steady \
                 load is not the problem."
            .to_owned(),
        ..finding
    })
}

fn slow_route(routes: &[Named<'_>], has_hidden_queue: bool) -> Option<Finding> {
    let (name, route) = routes
        .iter()
        .max_by(|a, b| a.1.summary.tally.slot_seconds().total_cmp(&b.1.summary.tally.slot_seconds()))?;
    let others: Vec<Named<'_>> = routes.iter().filter(|each| each.0 != *name).copied().collect();
    let slow = &route.summary.tally;
    let rest = sum(&others);
    let slow_mean = slow.slot_seconds() / slow.requests() as f64;
    let rest_mean = rest.slot_seconds() / rest.requests() as f64;
    let slots = slow.slot_seconds() / (slow.slot_seconds() + rest.slot_seconds());
    let requests = share(slow.requests(), sum(routes).requests());
    let wait_here = others.iter().any(waits_in_queue);
    let crowds_out =
        slots >= CROWDING_SHARE && requests <= CROWDING_SHARE && slow_mean >= CROWDING_SLOWNESS * rest_mean;
    (crowds_out && (wait_here || has_hidden_queue)).then(|| Finding {
        kind: FindingKind::SlowRoute,
        claim: format!("The route \"{name}\" should have a pool of its own"),
        evidence: format!(
            "It has {} of the requests and {} of the time at the service: {} each, against {} for the others.",
            percent(requests), percent(slots), time(slow_mean), time(rest_mean)
        ),
        cause: "It shares their slots, so quick requests wait behind slow ones.".to_owned(),
        impact: format!("{} of the other routes' {} requests missed their objective.", count(late(&others)), count(rest.requests())),
        action: "Give it a [[pool]] whose max_concurrency leaves workers free for the others, with \
                 queue_order = \"adaptive\".".to_owned(),
        culprit: None,
        confidence: if wait_here { "high" } else { "medium" },
        harm: share(late(&others), rest.requests()) + 0.01,
    })
}

fn stalled_proxy(timeline: &Timeline) -> Option<Finding> {
    let tallies = || timeline.intervals.iter().map(|(start, summary)| (*start, &summary.tally));
    let mean_wait = |tally: &Tally| tally.spent(Phase::Kernel) / tally.requests() as f64;
    let is_stall = |tally: &Tally| {
        mean_wait(tally) >= STALL_SECONDS && tally.spent(Phase::Kernel) >= LARGE_SHARE * tally.seconds()
    };
    let stalls = || tallies().filter(|(_, tally)| is_stall(tally));
    let (start, worst) = stalls().max_by(|a, b| mean_wait(a.1).total_cmp(&mean_wait(b.1)))?;
    let requests = |some: &mut dyn Iterator<Item = (i64, &Tally)>| {
        some.fold(0, |sum: u64, (_, tally)| sum.saturating_add(tally.requests()))
    };
    let touched = share(requests(&mut stalls()), requests(&mut tallies()));
    Some(Finding {
        kind: FindingKind::StalledProxy,
        claim: "The proxy itself stalled".to_owned(),
        evidence: format!(
            "At {}, requests lay unread in the kernel for {} on average.",
            Timeline::label(start),
            time(mean_wait(worst))
        ),
        cause:
            "truetail could not run, or had no CPU left: a quota, a full node, swapping or a paused machine."
                .to_owned(),
        impact: format!("{} of the requests fell into a period with a stall.", percent(touched)),
        action: "Remove its CPU limit, or raise its request. If it is simply busy, raise its own workers."
            .to_owned(),
        culprit: None,
        confidence: "high",
        harm: touched / 2.0,
    })
}
