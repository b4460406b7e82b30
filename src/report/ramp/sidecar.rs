//! What the sidecar saw during a step, from its snapshots before and after.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Step;
use crate::capacity::Estimate;
use crate::export::document::{Document, System};
use crate::text::{percent, three_digits, time};

/// From how many times the first step's mean the latency has risen.
const RISE: f64 = 1.25;

/// Means over the step.
#[derive(Debug, Serialize, Deserialize)]
pub struct Readings {
    pub at_service: f64,
    pub queued_by_pool: BTreeMap<String, f64>,
    pub stalled_share: f64,
    pub throttled_share: Option<f64>,
    pub accept_drops: Option<u64>,
    pub estimates: Option<Estimate>,
    /// Over which the means were taken: the step, and the wait for its last answers.
    pub seconds: f64,
}

impl Readings {
    /// `None` if the sidecar was restarted in between.
    pub fn between(before: &Document, after: &Document) -> Option<Self> {
        let seconds = Some(after.time - before.time)
            .filter(|seconds| *seconds > 0.0 && before.started == after.started)?;
        let pools = || {
            after
                .pools
                .iter()
                .filter_map(|new| Some((before.pools.iter().find(|old| old.name == new.name)?, new)))
        };
        let grown =
            |figure: &dyn Fn(&System) -> Option<f64>| Some(figure(&after.system)? - figure(&before.system)?);
        let drops = |system: &System| {
            [system.proxy_accept_queue, system.upstream_accept_queue]
                .iter()
                .filter_map(|queue| queue.as_ref()?.drops)
                .reduce(u64::saturating_add)
        };
        Some(Readings {
            at_service: pools()
                .map(|(old, new)| new.active_seconds_total - old.active_seconds_total)
                .sum::<f64>()
                / seconds,
            queued_by_pool: pools()
                .map(|(old, new)| {
                    (new.name.clone(), (new.queued_seconds_total - old.queued_seconds_total) / seconds)
                })
                .collect(),
            stalled_share: grown(&|system| Some(system.stalled_seconds_total))? / seconds,
            throttled_share: grown(&|system| Some(system.cpu_throttling?.throttled_seconds))
                .map(|grown| grown / seconds),
            accept_drops: drops(&after.system)
                .zip(drops(&before.system))
                .map(|(new, old)| new.saturating_sub(old)),
            estimates: after.estimates.clone(),
            seconds,
        })
    }

    pub fn cells(&self, offered: f64) -> [String; 7] {
        let unknown = || "-".to_owned();
        [
            offered.to_string(),
            three_digits(self.at_service),
            three_digits(self.queued_by_pool.values().sum()),
            self.estimates.as_ref().map_or_else(unknown, |each| percent(offered / each.capacity_rps.value)),
            percent(self.stalled_share),
            self.throttled_share.map_or_else(unknown, percent),
            self.accept_drops.map_or_else(unknown, |drops| drops.to_string()),
        ]
    }
}

/// Names the figure that accounts for most of the rise in mean latency, from the first step to the last.
pub fn what_rose(steps: &[Step]) -> Option<String> {
    let (first, last) = (steps.first()?, steps.last()?);
    let (low, high) = (first.sidecar.as_ref()?, last.sidecar.as_ref()?);
    let rise = (last.mean? >= RISE * first.mean?).then_some(last.mean? - first.mean?)?;
    // By Little's Law, a mean number waiting is a mean wait for each request.
    let added = |before: f64, after: f64| {
        after * high.seconds / last.count as f64 - before * low.seconds / first.count as f64
    };
    let change = |before: f64, after: f64| {
        format!("from {} to {} requests", three_digits(before), three_digits(after))
    };
    let inside =
        if steps.iter().any(|step| step.sidecar.as_ref().is_some_and(|each| each.estimates.is_some())) {
            "the service's hidden queue"
        } else {
            "the time inside the service"
        };
    let mut causes = vec![(
        added(low.at_service, high.at_service),
        format!("{inside}, {} there", change(low.at_service, high.at_service)),
    )];
    causes.extend(high.queued_by_pool.iter().map(|(pool, queued)| {
        let before = low.queued_by_pool.get(pool).copied().unwrap_or(0.0);
        (added(before, *queued), format!("the queue of the pool \"{pool}\", {}", change(before, *queued)))
    }));
    let ahead = match () {
        () if high.stalled_share > low.stalled_share + 0.01 => {
            format!("the proxy's stalls, to {} of the time", percent(high.stalled_share))
        }
        () if high.accept_drops > low.accept_drops => "the connections dropped at an accept queue".to_owned(),
        () => {
            "the wait ahead of the sidecar's pools: in the generator, the network or a busy proxy".to_owned()
        }
    };
    causes.push((rise - causes.iter().map(|(added, _)| added).sum::<f64>(), ahead));
    let (added, cause) = causes.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!(
        "What rose with latency is {cause}. It accounts for {} of the {} that the mean rose.",
        time(added.min(rise)),
        time(rise)
    ))
}
