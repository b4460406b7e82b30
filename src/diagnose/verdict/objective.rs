//! A latency objective, and whether some requests meet it.

use serde::{Deserialize, Serialize};

use crate::base::text;
use crate::base::time::{MILLISECOND, Nanos, from_seconds, seconds};
use crate::measure::{Distribution, Outcome, Summary, Tally};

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

/// What the honest view charges for an unserved request, in seconds, if there is any such request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charge(pub Option<f64>);

impl Charge {
    pub fn of(tally: &Tally, lowest: Option<f64>) -> Self {
        Charge(lowest.filter(|_| tally.requests() > tally.count(Outcome::Ok)))
    }

    /// Whether a percentile is the charge, to within the rounding of any histogram.
    pub fn is(self, seconds: f64) -> bool {
        self.0.is_some_and(|charge| (seconds / charge - 1.0).abs() < 0.02)
    }

    pub fn show(self, seconds: f64) -> String {
        if self.is(seconds) { "unserved".to_owned() } else { text::time(seconds) }
    }
}

/// How some requests stand against an objective.
#[derive(Clone, Debug, Serialize)]
pub struct Target {
    /// This is `None` for all requests together, or for those that have no route.
    pub route: Option<String>,
    #[serde(flatten)]
    pub objective: Objective,
    /// The time at the objective's percentile, in seconds and without the clients' own time.
    pub reached: Option<f64>,
    pub missed: bool,
    /// `reached` is the charge for an unserved request, and no time that anybody waited.
    #[serde(skip)]
    pub is_charge: bool,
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
        let reached = objective.reached(&judged).map(seconds);
        Target {
            is_charge: reached.is_some_and(|reached| Charge::of(&summary.tally, charge).is(reached)),
            route: route.map(str::to_owned),
            objective,
            reached,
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
