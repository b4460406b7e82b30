//! A latency objective, and whether some requests meet it.

use serde::{Deserialize, Serialize};

use crate::base::text;
use crate::base::time::{MILLISECOND, Nanos, from_seconds, seconds};
use crate::measure::{Distribution, Summary};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Objective {
    pub seconds: f64,
    pub ratio: f64,
}

impl Objective {
    pub const USUAL: Objective = Objective { seconds: 0.5, ratio: 0.99 };

    /// The share of requests that may miss it.
    pub fn budget(&self) -> f64 {
        1.0 - self.ratio
    }

    /// The time that the promised share of requests stayed within.
    pub fn reached(&self, honest: &Distribution) -> Option<Nanos> {
        honest.at_ranks([self.rank(honest.count())]).map(|[time]| time)
    }

    /// How many of so many requests must be on time.
    fn rank(&self, count: u64) -> u64 {
        ((u128::from(count) * (self.ratio * 1e9).round() as u128).div_ceil(1_000_000_000) as u64).max(1)
    }

    pub fn is_missed(&self, honest: &Distribution) -> bool {
        self.reached(honest).is_some_and(|time| Distribution::exceeds(time, from_seconds(self.seconds)))
    }

    /// The percentile's name, such as `p99`.
    pub fn percentile(&self) -> String {
        format!("p{}", (self.ratio * 1e8).round() / 1e6)
    }
}

impl std::fmt::Display for Objective {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let time = from_seconds(self.seconds);
        let time =
            if time.is_multiple_of(MILLISECOND) { text::setting(time) } else { text::time(self.seconds) };
        write!(f, "{} within {time}", self.percentile())
    }
}

/// How some requests stand against an objective.
#[derive(Clone, Debug, Serialize)]
pub struct Target {
    /// This is `None` for all requests together.
    pub route: Option<String>,
    #[serde(flatten)]
    pub objective: Objective,
    /// The time at the objective's percentile, in seconds and without the clients' own time.
    pub reached: Option<f64>,
    pub missed: bool,
}

impl Target {
    /// `charge` is the least that an unserved request was charged, in seconds.
    pub fn of(
        route: Option<&str>,
        objective: Objective,
        summary: &Summary,
        in_flight: u64,
        charge: Option<f64>,
    ) -> Self {
        let limit = from_seconds(objective.seconds);
        let judged = summary.judged();
        let mut misses = judged.count_above(limit);
        // A charge within the objective hides failures from the percentile. They are misses all the same.
        if charge.is_some_and(|charge| !Distribution::exceeds(from_seconds(charge), limit)) {
            let unserved = summary.unserved().saturating_sub(in_flight);
            misses = misses.max(unserved.saturating_add(summary.served_late(limit)));
        }
        Target {
            route: route.map(str::to_owned),
            objective,
            reached: objective.reached(&judged).map(seconds),
            missed: misses > judged.count().saturating_sub(objective.rank(judged.count())),
        }
    }

    /// Whether it is missed by failures which the percentile hides.
    pub fn hides_failures(&self) -> bool {
        let limit = from_seconds(self.objective.seconds);
        self.missed && self.reached.is_some_and(|time| !Distribution::exceeds(from_seconds(time), limit))
    }

    /// How many times its objective the time that was reached is.
    pub fn excess(&self) -> f64 {
        self.reached.unwrap_or(0.0) / self.objective.seconds
    }
}
