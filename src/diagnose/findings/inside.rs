//! What requests wait for inside the service: its CPU quota, its cores, or a pool.

use super::finding::{Finding, FindingKind, share};
use crate::base::text::{count, percent, three_digits, time};
use crate::diagnose::capacity::{CpuLoad, Estimate};
use crate::diagnose::dataset::{Dataset, Source};

const BUSY: f64 = 0.9;
/// From this share of its cores on, a service is out of CPU.
const CPU_FULL: f64 = 0.85;
const CPU_IDLE: f64 = 0.6;
/// A process that is kept to one core uses a little more, for its garbage collector and its I/O.
const ONE_CORE: std::ops::Range<f64> = CPU_FULL..1.3;
const THROTTLED: f64 = 0.05;
/// The advice is to add capacity until the service is only this busy.
const ADVISED_BUSY: f64 = 0.7;

/// The finding for the instance that is worst off.
pub fn find(dataset: &Dataset) -> Option<Finding> {
    let is_missed = dataset.routes.values().any(|route| route.objective.is_missed(&route.summary.judged()));
    let of_source = |source: &Source| {
        let full = source.estimate.as_ref().filter(|estimate| is_too_busy(estimate, is_missed));
        let of_pool = full.map(|estimate| hidden_queue(estimate, source.cpu, dataset));
        let of_cpu =
            source.cpu.filter(|_| is_missed || full.is_some()).and_then(|cpu| short_of_cpu(&cpu, dataset));
        let mut finding = match (of_cpu, of_pool) {
            (Some(cpu), Some(pool)) => Finding { harm: cpu.harm.max(pool.harm), impact: pool.impact, ..cpu },
            (cpu, pool) => cpu.or(pool)?,
        };
        if dataset.sources.len() > 1 {
            finding.claim += &format!(" at {}", source.name);
        }
        Some((full.map_or(0.0, |estimate| estimate.utilization_ratio.value), finding))
    };
    let worst = dataset.sources.iter().filter_map(of_source).max_by(|a, b| a.0.total_cmp(&b.0));
    worst.map(|(_, finding)| finding)
}

fn short_of_cpu(cpu: &CpuLoad, dataset: &Dataset) -> Option<Finding> {
    let is_full = cpu.used_cores >= CPU_FULL * cpu.cores;
    let (kind, cause, action) = if let Some(ratio) = cpu.throttled_ratio.filter(|ratio| *ratio >= THROTTLED) {
        (
            FindingKind::Throttled,
            format!("Its CPU quota stopped it for {} in each second.", time(ratio)),
            "Raise its CPU limit, or remove it.",
        )
    } else if is_full {
        (
            FindingKind::OutOfCpu,
            "All its cores are busy.".to_owned(),
            "Add cores or instances, or make the requests cheaper. More workers will not help.",
        )
    } else if ONE_CORE.contains(&cpu.busiest_process_cores) && cpu.used_cores < ONE_CORE.end {
        (
            FindingKind::OutOfCpu,
            "One process keeps one core busy, and an event loop or a global lock can use no more.".to_owned(),
            "Run one process for each core, or add instances.",
        )
    } else {
        let waiting = cpu.waiting_threads.filter(|threads| *threads >= cpu.used_cores.max(0.5))?;
        (
            FindingKind::OutOfCpu,
            format!(
                "Other processes have its cores: on average, {} of its threads wait for one.",
                three_digits(waiting)
            ),
            "Raise its CPU request, or move it to a machine with room.",
        )
    };
    let late = dataset.routes.values().map(|route| route.late()).fold(0, u64::saturating_add);
    let requests = dataset.total().honest.count();
    let state = if kind == FindingKind::Throttled { "throttled" } else { "out of CPU" };
    Some(Finding {
        kind,
        claim: format!("The service is {state}"),
        evidence: cpu.to_string(),
        cause,
        impact: format!("{} of {} requests missed the objective.", count(late), count(requests)),
        action: action.to_owned(),
        culprit: None,
        confidence: "high",
        harm: share(late, requests) + 0.01,
    })
}

fn is_too_busy(estimate: &Estimate, is_missed: bool) -> bool {
    let workers = estimate.model().map(|model| f64::from(model.workers));
    let waits_long =
        estimate.hidden_queue.zip(workers).is_some_and(|(queue, workers)| queue.value >= workers / 2.0);
    let is_busy = estimate.knee_rps.is_some_and(|knee| estimate.offered_rps > knee.value)
        || estimate.utilization_ratio.value >= BUSY;
    // Behind a limit that fits the service, the waiting is in the pool here.
    (is_busy || (is_missed && waits_long))
        && estimate.hidden_queue.map_or(!estimate.at_limit, |queue| queue.value >= 0.5)
}

fn hidden_queue(estimate: &Estimate, cpu: Option<CpuLoad>, dataset: &Dataset) -> Finding {
    let busy = estimate.utilization_ratio.value;
    let capacity = estimate.capacity_rps;
    let users_rate =
        estimate.offered_rps.min(capacity.value) * estimate.used_by.as_ref().map_or(1.0, |users| users.share);
    let wait = estimate.hidden_queue.map(|queue| (queue.value, queue.value / users_rate));
    let idle_cpu =
        cpu.filter(|cpu| cpu.used_cores < CPU_IDLE * cpu.cores && cpu.busiest_process_cores < CPU_IDLE);
    let cause = match idle_cpu {
        Some(cpu) => format!("A pool of workers, threads or database connections is full while the CPU idles. {cpu}"),
        None => "Its workers, threads or database connections are all busy. Its own metrics start after this wait."
            .to_owned(),
    };
    let is_protected = dataset.pools.values().any(|pool| pool.is_automatic);
    let meanwhile =
        if is_protected { "" } else { " Until then, max_concurrency = \"auto\" bounds the wait." };
    Finding {
        kind: FindingKind::HiddenQueue,
        claim: "Requests queue inside the service".to_owned(),
        evidence: estimate.to_string(),
        cause,
        impact: wait.map_or("No request finds a free worker.".to_owned(), |(queue, wait)| {
            format!("{} requests wait there on average, each for {}.", three_digits(queue), time(wait))
        }),
        action: format!(
            "Add {} more workers, connections or instances to bring it to {} busy.{meanwhile}",
            percent((busy / ADVISED_BUSY - 1.0).max(0.1)),
            percent(ADVISED_BUSY)
        ),
        culprit: None,
        confidence: if estimate.workers_configured || capacity.high <= 1.1 * capacity.value {
            "high"
        } else {
            "medium"
        },
        harm: wait.map_or(1.0, |(_, wait)| (wait / estimate.objective_seconds).min(1.0)),
    }
}
