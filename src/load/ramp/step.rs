//! The figures of one step of a ramp.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::sidecar::Readings;
use crate::base::text::{percent, time};
use crate::base::time::{Nanos, from_seconds, seconds};
use crate::diagnose::capacity::Little;
use crate::diagnose::verdict::Objective;
use crate::load::Call;
use crate::measure::{Distribution, Outcome, Percentile, Percentiles, Reason, Summary, Tally, honest_time};
use crate::proxy::upstream::client::Ending;

/// This share of what was sent must be served within the step.
const MIN_ACHIEVED_SHARE: f64 = 0.95;
/// A generator that sends this late has added to the times.
const MAX_LAG_SECONDS: f64 = 0.01;
/// Fewer misses of an endpoint may be chance.
const FEWEST_MISSES: u64 = 5;

#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    pub offered: f64,
    /// Requests a second that were served within the step.
    pub achieved: f64,
    pub served: Percentiles,
    pub honest: Percentiles,
    pub count: u64,
    pub mean: Option<f64>,
    pub unserved_share: f64,
    /// The requests by status, or by the reason why there was none.
    pub endings: BTreeMap<String, u64>,
    /// The honest time at the objective's percentile.
    pub reached: Option<f64>,
    pub met: bool,
    /// This is false for a step that Ctrl-C cut short. Its requests in flight count at their age.
    pub complete: bool,
    pub littles_law: Little,
    pub generator_lag_p99: Option<f64>,
    pub generator_behind: bool,
    pub sidecar: Option<Readings>,
    /// Those of a mix, with the largest share of misses first.
    #[serde(default)]
    pub endpoints: Vec<EndpointStep>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EndpointStep {
    pub name: String,
    pub count: u64,
    pub misses: u64,
    pub served: Percentiles,
}

impl Step {
    /// A 401 is served, and quickly, but a baseline of 200s says nothing about it.
    pub fn success_share(&self) -> f64 {
        let successes = self.endings.iter().filter(|(ending, _)| ending.starts_with('2'));
        successes.map(|(_, count)| *count as f64).sum::<f64>() / self.count.max(1) as f64
    }

    /// The commonest of these endings, if together they are more than this share of the requests.
    fn commonest(&self, share: f64, is_meant: impl Fn(&str) -> bool) -> Option<(&str, f64)> {
        let meant = || self.endings.iter().filter(|(ending, _)| is_meant(ending));
        let together = meant().map(|(_, count)| *count as f64).sum::<f64>() / self.count.max(1) as f64;
        let (ending, _) = meant().max_by_key(|(_, count)| **count).filter(|_| together > share)?;
        Some((ending, together))
    }

    /// Why this step has not tested the service at all, if so.
    pub fn failure(&self) -> Option<String> {
        let is_unreached = |ending: &str| {
            [Reason::Refused, Reason::Dns, Reason::ServiceTls].map(Reason::label).contains(&ending)
        };
        let unreached = self.commonest(0.5, is_unreached).and_then(|(ending, _)| Reason::from_label(ending));
        let astray = self.commonest(0.5, |ending| ending.starts_with(['3', '4']) && ending != "304");
        let astray = astray.map(|(status, share)| {
            format!(
                "{} of the answers were redirects or refusals, most of them {status}. Check the URL, and what it needs to sign in",
                percent(share)
            )
        });
        unreached
            .map(|reason| format!("{}. Check the URL, and that the service runs", reason.description()))
            .or(astray)
    }

    /// The endpoint of a mix that misses the objective by most.
    pub fn weakest(&self, objective: Objective) -> Option<&EndpointStep> {
        let is_missed = |each: &&EndpointStep| each.misses as f64 > objective.budget() * each.count as f64;
        let mut missed = self.endpoints.iter().filter(is_missed);
        missed
            .clone()
            .find(|each| each.misses >= FEWEST_MISSES)
            .or_else(|| missed.next().filter(|_| !self.met))
    }

    /// Why it was not met.
    pub fn shortfall(&self, objective: Objective) -> String {
        if let Some(failure) = self.failure() {
            return failure;
        }
        let is_failure = |ending: &str| !ending.starts_with(['1', '2', '3', '4']);
        if let Some((ending, share)) = self.commonest(objective.budget(), is_failure) {
            return format!("{} of the requests failed, most of them with {ending}", percent(share));
        }
        match self.reached {
            Some(reached) if reached > objective.seconds => {
                format!("the {} is {}", objective.percentile(), time(reached))
            }
            _ => format!(
                "only {} of the requests were served within the step",
                percent(self.achieved / self.offered)
            ),
        }
    }
}

/// Gathers a step's calls.
#[derive(Default)]
pub struct StepRecorder {
    hold: Nanos,
    timeout: Nanos,
    summary: Summary,
    lags: Distribution,
    endings: BTreeMap<String, u64>,
    served_within: u64,
    request_seconds_within: f64,
    /// By their numbers in the plan.
    endpoints: BTreeMap<usize, Summary>,
}

impl StepRecorder {
    pub fn new(hold: Nanos, timeout: Nanos) -> Self {
        StepRecorder { hold, timeout, ..StepRecorder::default() }
    }

    pub fn add(&mut self, call: Call) {
        let outcome = call.ending.outcome();
        let ended = call.due + call.time;
        let honest = if call.ending == Ending::Interrupted {
            Some(call.time)
        } else {
            honest_time(outcome, call.time, self.timeout)
        };
        let tally = Tally::of_time(outcome, call.time);
        self.summary.record(&tally, honest);
        self.endpoints.entry(call.endpoint).or_default().record(&tally, honest);
        self.lags.record(call.lag);
        *self.endings.entry(call.ending.to_string()).or_default() += 1;
        self.served_within += u64::from(outcome == Outcome::Ok && ended <= self.hold);
        self.request_seconds_within += seconds(ended.min(self.hold).saturating_sub(call.due));
    }

    /// `elapsed` is less than the hold if the step was cut short. `names` are those of the plan's endpoints.
    pub fn step(&self, offered: f64, elapsed: Nanos, objective: Objective, names: &[String]) -> Step {
        let Summary { served, honest, tally, .. } = &self.summary;
        let length = seconds(elapsed.clamp(1, self.hold));
        let count = tally.requests();
        let lag = self.lags.percentile(Percentile::P99).map(seconds);
        let among = |ending: Ending| self.endings.get(&ending.to_string()).copied().unwrap_or(0);
        let kept_up = self.served_within as f64 >= MIN_ACHIEVED_SHARE * count as f64;
        let endpoint = |(number, summary): (&usize, &Summary)| {
            Some(EndpointStep {
                name: names.get(*number)?.clone(),
                count: summary.tally.requests(),
                misses: summary.honest.count_above(from_seconds(objective.seconds)),
                served: Percentiles::of(&summary.served),
            })
        };
        let mut endpoints: Vec<EndpointStep> = self.endpoints.iter().filter_map(endpoint).collect();
        let badness = |each: &EndpointStep| {
            (each.misses as f64 / (each.count + 1) as f64, each.served.get(Percentile::P99))
        };
        endpoints.sort_by(|a, b| badness(b).partial_cmp(&badness(a)).unwrap_or(std::cmp::Ordering::Equal));
        let step = Step {
            endpoints,
            offered,
            achieved: self.served_within as f64 / length,
            served: Percentiles::of(served),
            honest: Percentiles::of(honest),
            count,
            mean: tally.mean(),
            unserved_share: (count - served.count() - among(Ending::Interrupted)) as f64
                / count.max(1) as f64,
            endings: self.endings.clone(),
            reached: objective.reached(honest).map(seconds),
            met: count > 0 && kept_up && !objective.is_missed(honest),
            complete: elapsed >= self.hold && among(Ending::Interrupted) == 0,
            littles_law: Little::new(
                self.request_seconds_within / length,
                count as f64 / length,
                tally.mean().unwrap_or(0.0),
            ),
            generator_lag_p99: lag,
            generator_behind: lag.is_some_and(|lag| lag > MAX_LAG_SECONDS) || among(Ending::Unsent) > 0,
            sidecar: None,
        };
        Step { met: step.met && step.failure().is_none(), ..step }
    }
}
