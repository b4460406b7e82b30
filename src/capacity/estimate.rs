//! What a fitted pool means for the service: its capacity, its knee and how busy it is.

use serde::{Deserialize, Serialize};

use super::figure::Figure;
use super::fit::Fit;
use super::queueing::Model;
use crate::measure::{Snapshot, Stretch};
use crate::text::{percent, three_digits, time};
use crate::time::seconds;

/// The load and the hidden queue are means over this many seconds.
pub const RECENT_SECONDS: usize = 30;
/// Below this many arrivals in a second, their gaps say too little.
const MIN_GAPS: f64 = 5.0;

/// A service that never had a worker to spare shows its capacity, and nothing that needs the worker count.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Estimate {
    pub workers: Option<Figure>,
    pub workers_configured: bool,
    pub service_seconds: Option<Figure>,
    pub capacity_rps: Figure,
    /// `None` also where the objective is not predicted to hold at any load.
    pub knee_rps: Option<Figure>,
    pub utilization_ratio: Figure,
    pub hidden_queue: Option<Figure>,
    pub offered_rps: f64,
    /// The knee's objective: that of the busiest route.
    pub objective_seconds: f64,
    pub objective_ratio: f64,
    pub arrival_variability: f64,
    pub service_variability: f64,
    pub based_on_seconds: f64,
    pub based_on_requests: u64,
}

impl Estimate {
    /// `None` without evidence of a pool.
    pub fn of(snapshot: &Snapshot, service_workers: Option<u32>) -> Option<Self> {
        let timed = snapshot.routes.iter().filter(|route| !route.probe);
        let rules = &timed.max_by_key(|route| route.recent_requests())?.rules;
        let fit = Fit::best(&snapshot.traffic, service_workers)?;
        Some(Estimate::from_fit(&fit, &snapshot.traffic, seconds(rules.objective), rules.objective_ratio))
    }

    pub(super) fn from_fit(
        fit: &Fit,
        history: &[Stretch],
        objective_seconds: f64,
        objective_ratio: f64,
    ) -> Self {
        let recent: Stretch = history.iter().take(RECENT_SECONDS).collect();
        let capacity = fit.capacity;
        let offered_rps = recent.gaps.count / recent.length();
        let utilization = |capacity: f64| offered_rps / capacity;
        let waiting = |workers: f64| {
            recent.levels().map(|(level, bin)| (level - workers).max(0.0) * bin.dwell).sum::<f64>()
                / recent.length()
        };
        let by_workers = |of: &dyn Fn(f64) -> f64| {
            fit.workers
                .map(|workers| Figure::spanning(of(workers.value), [workers.low, workers.high].map(of)))
        };
        let mut estimate = Estimate {
            workers: fit.workers,
            workers_configured: fit.is_configured,
            service_seconds: fit
                .workers
                .map(|workers| Figure::around(workers.value / capacity.value, fit.service_margin)),
            capacity_rps: capacity,
            knee_rps: None,
            utilization_ratio: Figure::spanning(
                utilization(capacity.value),
                [capacity.low, capacity.high].map(utilization),
            ),
            hidden_queue: by_workers(&waiting),
            offered_rps,
            objective_seconds,
            objective_ratio,
            arrival_variability: arrival_variability(history),
            service_variability: fit.service_variability,
            based_on_seconds: fit.seconds,
            based_on_requests: fit.requests,
        };
        estimate.knee_rps = estimate.model().and_then(|model| {
            let knee = |capacity: f64| Model { capacity, ..model }.knee(objective_seconds, objective_ratio);
            let ends = [capacity.low, capacity.high].map(|end| knee(end).unwrap_or(0.0));
            Some(Figure::spanning(knee(capacity.value)?, ends))
        });
        estimate
    }

    pub fn model(&self) -> Option<Model> {
        Some(Model {
            workers: self.workers?.value as u32,
            capacity: self.capacity_rps.value,
            arrival_variability: self.arrival_variability,
            service_variability: self.service_variability,
        })
    }
}

impl std::fmt::Display for Estimate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [capacity, low, high] =
            [self.capacity_rps.value, self.capacity_rps.low, self.capacity_rps.high].map(three_digits);
        f.write_str("The service ")?;
        if let Some((workers, each)) = self.workers.zip(self.service_seconds) {
            let verb = if self.workers_configured { "has" } else { "acts like" };
            let plural = if workers.value == 1.0 { "" } else { "s" };
            write!(f, "{verb} {} worker{plural} of {}. It ", workers.value, time(each.value))?;
        }
        write!(
            f,
            "tops out near {capacity} req/s ({low} to {high}), and is {} busy.",
            percent(self.utilization_ratio.value)
        )?;
        match self.knee_rps {
            Some(knee) => {
                write!(f, " It will miss its objective from about {} req/s.", three_digits(knee.value))
            }
            None if self.workers.is_some() => f.write_str(" It is too slow for its objective at any load."),
            None => Ok(()),
        }
    }
}

/// This is worked out second by second, so that a change of load does not pass for burstiness.
fn arrival_variability(history: &[Stretch]) -> f64 {
    let gaps =
        history.iter().map(|second| second.gaps).filter(|gaps| gaps.count >= MIN_GAPS && gaps.sum > 0.0);
    let (sum, count) = gaps
        .fold((0.0, 0.0), |(sum, count), gaps| (sum + gaps.variability() * gaps.count, count + gaps.count));
    if count > 0.0 { sum / count } else { 1.0 }
}
