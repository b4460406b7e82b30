//! What the sidecar saw during a step, from its snapshots before and after.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::text::{percent, three_digits};
use crate::diagnose::capacity::Estimate;
use crate::formats::snapshot::{Document, Pool, System};

/// Means over the step.
#[derive(Debug, Serialize, Deserialize)]
pub struct Readings {
    pub at_service: f64,
    pub queued_by_pool: BTreeMap<String, f64>,
    pub stalled_share: f64,
    pub throttled_share: Option<f64>,
    pub accept_drops: Option<u64>,
    pub estimates: Option<Estimate>,
    /// The time over which the means were taken: the step, and the wait for its last answers.
    pub seconds: f64,
}

impl Readings {
    /// `None` if the sidecar was restarted in between.
    pub fn between(before: &Document, after: &Document) -> Option<Self> {
        let seconds = Some(after.time - before.time)
            .filter(|seconds| *seconds > 0.0 && before.started == after.started)?;
        let earlier = |new: &Pool| before.pools.iter().find(|old| old.name == new.name);
        let pools = || after.pools.iter().filter_map(|new| Some((earlier(new)?, new)));
        let active = pools().map(|(old, new)| new.active_seconds_total - old.active_seconds_total);
        let grown =
            |figure: &dyn Fn(&System) -> Option<f64>| Some(figure(&after.system)? - figure(&before.system)?);
        let drops = |system: &System| {
            [system.proxy_accept_queue, system.upstream_accept_queue]
                .iter()
                .filter_map(|queue| queue.as_ref()?.drops)
                .reduce(u64::saturating_add)
        };
        Some(Readings {
            at_service: active.sum::<f64>() / seconds,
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
