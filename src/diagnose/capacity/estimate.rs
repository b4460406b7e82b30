//! What a fitted pool means for the service: its capacity, its knee and how busy it is.

use serde::{Deserialize, Serialize};

use super::figure::Figure;
use super::pool::{Form, Inner, ServicePool};
use super::queueing::Model;
use crate::base::text::{percent, several, three_digits, time};
use crate::base::time::seconds;
use crate::measure::{Rules, Stretch};

/// The load and the hidden queue are means over this many seconds.
pub const RECENT_SECONDS: usize = 30;
/// So many of a pool's users are named in a sentence.
const USERS_NAMED: usize = 3;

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
    /// The time since there was last fresh evidence.
    #[serde(default)]
    pub age_seconds: f64,
    /// A limit is always reached, and the capacity is the rate served under it.
    #[serde(default)]
    pub at_limit: bool,
    /// This is set where requests hold the pool for only a part of their time, so that no workers can be counted.
    pub inner_pool: Option<Inner>,
    /// This is set where only some requests use the pool. The rates above are still the whole service's.
    pub used_by: Option<UsedBy>,
    /// The name of the dependency whose pool sets this capacity, or `cpu`, where one of them was measured to.
    pub bottleneck: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UsedBy {
    /// The endpoints or routes, the busiest first.
    pub names: Vec<String>,
    /// Their present share of the requests.
    pub share: f64,
}

impl Estimate {
    /// `share` is that of the pool's users now, and `users` has the seconds of `history` with their visits alone.
    pub(super) fn of(
        pool: &ServicePool,
        share: f64,
        history: &[Stretch],
        users: &[Stretch],
        rules: &Rules,
    ) -> Self {
        let objective_seconds = seconds(rules.objective);
        let objective_ratio = rules.objective_ratio;
        let recent: Stretch = history.iter().take(RECENT_SECONDS).collect();
        let capacity = pool.capacity.times(1.0 / share);
        let offered_rps = recent.gaps.count / recent.length();
        let utilization = |capacity: f64| offered_rps / capacity;
        let mut estimate = Estimate {
            workers: None,
            workers_configured: false,
            service_seconds: None,
            capacity_rps: capacity,
            knee_rps: None,
            utilization_ratio: Figure::spanning(
                utilization(capacity.value),
                [capacity.low, capacity.high].map(utilization),
            ),
            hidden_queue: hidden_queue(pool.form, &users.iter().take(RECENT_SECONDS).collect()),
            offered_rps,
            objective_seconds,
            objective_ratio,
            arrival_variability: pool.arrival_variability,
            service_variability: pool.service_variability,
            based_on_seconds: pool.seconds,
            based_on_requests: pool.requests,
            age_seconds: 0.0,
            at_limit: false,
            inner_pool: None,
            bottleneck: None,
            used_by: pool.users.as_ref().map(|_| UsedBy { names: Vec::new(), share }),
        };
        match pool.form {
            Form::Workers { count, is_configured, service_margin } => {
                estimate.workers = Some(count);
                estimate.workers_configured = is_configured;
                estimate.service_seconds =
                    Some(Figure::around(count.value / pool.capacity.value, service_margin));
            }
            Form::Inner(inner) => estimate.inner_pool = Some(inner),
            Form::Unknown => {}
        }
        estimate.knee_rps = estimate.model().and_then(|model| {
            let knee = |capacity: f64| Model { capacity, ..model }.knee(objective_seconds, objective_ratio);
            let ends = [capacity.low, capacity.high].map(|end| knee(end).unwrap_or(0.0));
            Some(Figure::spanning(knee(capacity.value)?, ends))
        });
        estimate
    }

    pub fn model(&self) -> Option<Model> {
        let counted = self.workers.map(|workers| workers.value as u32);
        Some(Model {
            workers: counted.or(self.inner_pool.map(|inner| inner.assumed_workers))?,
            share: self.used_by.as_ref().map_or(1.0, |users| users.share),
            unqueued: self.inner_pool.map(|inner| inner.unqueued),
            capacity: self.capacity_rps.value,
            arrival_variability: self.arrival_variability,
            service_variability: self.service_variability,
        })
    }
}

/// The mean number of requests that waited inside the service.
fn hidden_queue(form: Form, recent: &Stretch) -> Option<Figure> {
    let length = recent.length().max(1.0);
    let beyond = |working: f64| {
        recent.levels().map(|(level, bin)| (level - working).max(0.0) * bin.dwell).sum::<f64>() / length
    };
    match form {
        Form::Workers { count, .. } => {
            Some(Figure::spanning(beyond(count.value), [count.low, count.high].map(beyond)))
        }
        Form::Inner(inner) => {
            // By Little's Law, so many would be inside if none waited.
            let working = recent.departures as f64 / length * inner.unqueued.mean_seconds;
            let waiting = |share: f64| (beyond(0.0) - share * working).max(0.0);
            Some(Figure::spanning(waiting(1.0), [0.9, 1.05].map(waiting)))
        }
        Form::Unknown => None,
    }
}

impl std::fmt::Display for UsedBy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (named, rest) = self.names.split_at(self.names.len().min(USERS_NAMED));
        f.write_str(&if named.is_empty() { "some endpoints".to_owned() } else { named.join(", ") })?;
        if !rest.is_empty() {
            write!(f, " and {} more", rest.len())?;
        }
        write!(f, " ({} of the requests)", percent(self.share))
    }
}

impl std::fmt::Display for Estimate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [capacity, low, high] =
            [self.capacity_rps.value, self.capacity_rps.low, self.capacity_rps.high].map(three_digits);
        let users = self.used_by.as_ref().map_or(String::new(), |users| format!(", used only by {users}"));
        f.write_str("The service ")?;
        if let Some((workers, each)) = self.workers.zip(self.service_seconds) {
            let verb = if self.workers_configured { "has" } else { "acts like" };
            let plural = if workers.value == 1.0 { "" } else { "s" };
            write!(f, "{verb} {} worker{plural} of {}{users}. It ", workers.value, time(each.value))?;
        } else if (self.inner_pool.is_some() && self.bottleneck.is_none()) || self.used_by.is_some() {
            write!(
                f,
                "has a pool inside the request, such as cores or a database's connections{users}. It "
            )?;
        }
        write!(
            f,
            "tops out near {capacity} req/s ({low} to {high}), and is {} busy.",
            percent(self.utilization_ratio.value)
        )?;
        match self.knee_rps {
            Some(knee) => {
                write!(f, " It will miss its objective from about {} req/s.", three_digits(knee.value))?
            }
            None if self.model().is_some() => {
                f.write_str(" It is too slow for its objective at any load.")?
            }
            None => {}
        }
        if self.at_limit {
            f.write_str(" That is the rate served at its concurrency limit.")?;
        }
        if self.age_seconds >= 60.0 {
            let minutes = (self.age_seconds / 60.0) as u64;
            let age = if minutes < 120 { several(minutes, "minute") } else { several(minutes / 60, "hour") };
            write!(f, " The pool was last seen {age} ago.")?;
        }
        Ok(())
    }
}
