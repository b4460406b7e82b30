//! Logs who and what the pools refuse. Only a snapshot knows by which names endpoints may be shown.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::sleep;
use tracing::warn;

use crate::admin::export::{Observation, snapshot};
use crate::base::time::{Nanos, SECOND};
use crate::formats::policy::Sufferer;
use crate::formats::snapshot::Pool;
use crate::proxy::admit::GateStatus;
use crate::sys::runtime::tick;
use crate::sys::spare_time::SpareTime;

const LOOKS: Nanos = 2 * SECOND;
const AFTER_A_LINE: Duration = Duration::from_secs(8);

pub async fn run(gates: impl Fn() -> HashMap<String, GateStatus>, observe: impl Fn() -> Observation) {
    let spare_time = SpareTime::new();
    // The last refusal of each pool that has been logged.
    let mut logged = HashMap::<String, Nanos>::new();
    loop {
        tick(LOOKS).await;
        let mut news = gates();
        news.retain(|pool, gate| {
            gate.refusals.requests > 0
                && logged.insert(pool.clone(), gate.refusals.last) != Some(gate.refusals.last)
        });
        if news.is_empty() {
            continue;
        }
        let observation = observe();
        let pools = move |_| snapshot::pools(&observation, observation.details.templates().as_ref());
        match spare_time.run(pools).await {
            Ok(pools) => pools.iter().filter(|pool| news.contains_key(&pool.name)).for_each(log),
            Err(error) => warn!(%error, "cannot say who is being refused"),
        }
        sleep(AFTER_A_LINE).await;
    }
}

fn log(pool: &Pool) {
    let Some(refused) = &pool.policy.refused else { return };
    let event = match pool.policy.dry_run {
        true => "without dry_run, requests would have been shed",
        false => "a pool is refusing requests",
    };
    warn!(
        pool = pool.name,
        requests = refused.requests,
        seconds = refused.first_age_seconds.round(),
        endpoints = Sufferer::list(&refused.endpoints),
        callers = Sufferer::list(&refused.callers),
        spared = refused.spared,
        why = pool.policy.why(),
        "{event}"
    );
}
