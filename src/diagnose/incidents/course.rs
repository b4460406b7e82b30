//! What happened step by step, in the form that any source can give and that merges over a fleet.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::base::time::{SECOND, from_seconds};
use crate::diagnose::requests::name_of;
use crate::measure::arrivals::{Arrivals, MAX_STEPS, Quantities, Quantity, SHORTEST_STEP, Trait};
use crate::measure::dependencies::Usage;
use crate::measure::{Endpoint, Group, Mark, Outcome, Phase, Summary};

/// A step keeps at most this many names of each sort.
const MAX_NAMES: usize = 200;
/// A caller with a smaller share of a step's requests cannot explain anything.
const LEAST_CALLER_SHARE: f64 = 0.05;
/// Seconds beyond this are no real time, and must not overflow.
const FURTHEST: i64 = 1 << 40;

/// A lull is a time with no request inside: at least so many seconds, in which so many requests would be usual.
const SHORTEST_LULL: i64 = 10;
const REQUESTS_OF_A_LULL: f64 = 20.0;

pub type Counts = BTreeMap<String, f64>;

/// The requests that arrived in some time, and what the service did meanwhile.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub sums: Quantities,
    /// These four count the misses.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub routes: Counts,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub endpoints: Counts,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reasons: Counts,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub codes: Counts,
    /// These two count all requests: of the first routes, and of the busiest callers.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub route_requests: Counts,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub callers: Counts,
    /// These are by name and address.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub dependencies: BTreeMap<String, Usage>,
}

/// Some steps together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Period {
    pub seconds: f64,
    #[serde(flatten)]
    pub all: Step,
}

/// The calm time before an incident that may outlast the steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub began: i64,
    pub calm: Period,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Course {
    pub step_seconds: i64,
    /// By their start in seconds. A step in which nothing happened is left out.
    pub steps: BTreeMap<i64, Step>,
    pub baseline: Option<Baseline>,
    /// The last step is cut off here.
    pub until: Option<f64>,
}

/// What the numbers of [`Arrivals`] stand for.
pub struct Names<'a> {
    pub routes: &'a [String],
    pub endpoints: &'a [Endpoint],
}

fn add(counts: &mut Counts, name: &str, count: f64) {
    // A file may say anything.
    let count = count.clamp(0.0, FURTHEST as f64);
    let has_room = counts.len() < MAX_NAMES;
    match counts.get_mut(name) {
        Some(ours) => *ours += count,
        None if has_room => _ = counts.insert(name.to_owned(), count),
        None => {}
    }
}

impl Step {
    pub fn merge(&mut self, other: &Step) {
        self.sums += &other.sums;
        for (ours, theirs) in [
            (&mut self.routes, &other.routes),
            (&mut self.endpoints, &other.endpoints),
            (&mut self.reasons, &other.reasons),
            (&mut self.codes, &other.codes),
            (&mut self.route_requests, &other.route_requests),
            (&mut self.callers, &other.callers),
        ] {
            theirs.iter().for_each(|(name, count)| add(ours, name, *count));
        }
        for (name, usage) in &other.dependencies {
            if self.dependencies.len() < MAX_NAMES || self.dependencies.contains_key(name) {
                *self.dependencies.entry(name.clone()).or_default() += usage;
            }
        }
    }

    /// For a source that has only the requests that ended in some time. Without an `objective`, its marks decide.
    pub fn of_summary(summary: &Summary, objective: Option<f64>) -> Self {
        let mut step = Step::default();
        let (tally, marks) = (&summary.tally, &summary.remarks.marks);
        let misses = objective.map_or(marks.get(Mark::Missed), |limit| {
            summary.unserved().saturating_add(summary.served_late(from_seconds(limit)))
        });
        let counts = [
            (Quantity::Requests, tally.requests().max(summary.honest.count())),
            (Quantity::Served, tally.count(Outcome::Ok)),
            (Quantity::Shed, tally.count(Outcome::Shed)),
            (Quantity::Misses, misses.saturating_sub(marks.get(Mark::LongReply))),
            (Quantity::BrokenStreams, marks.get(Mark::BrokenStream)),
            (
                Quantity::QuickErrors,
                tally.count(Outcome::Error).saturating_sub(marks.get(Mark::BrokenStream)),
            ),
        ];
        counts.into_iter().for_each(|(quantity, count)| step.sums[quantity] = count as f64);
        step.sums[Quantity::Seconds] = tally.seconds();
        step.sums[Quantity::KernelSeconds] = tally.spent(Phase::Kernel);
        step.sums[Quantity::QueueSeconds] = tally.spent(Phase::Queue);
        let reasons =
            summary.remarks.reasons.iter().filter(|(reason, _)| reason.outcome() != Outcome::Rejected);
        step.reasons = reasons.map(|(reason, count)| (reason.label().to_owned(), count as f64)).collect();
        step
    }

    /// Removes what clients have written, and all addresses.
    fn withhold_details(&mut self) {
        self.endpoints.clear();
        self.callers.clear();
        for (title, usage) in std::mem::take(&mut self.dependencies) {
            let name = title.rsplit_once(" (").map_or(title.as_str(), |(name, _)| name);
            *self.dependencies.entry(name.to_owned()).or_default() += &usage;
        }
    }
}

impl Period {
    pub fn rate(&self, quantity: Quantity) -> f64 {
        self.all.sums[quantity] / self.seconds.max(1e-3)
    }

    /// This part of the requests.
    pub fn share(&self, quantity: Quantity) -> f64 {
        self.all.sums[quantity] / self.all.sums[Quantity::Requests].max(1.0)
    }
}

impl FromIterator<Period> for Period {
    fn from_iter<I: IntoIterator<Item = Period>>(parts: I) -> Self {
        let mut whole = Period::default();
        for part in parts {
            whole.seconds += part.seconds;
            whole.all.merge(&part.all);
        }
        whole
    }
}

impl Default for Course {
    fn default() -> Self {
        Course {
            step_seconds: (SHORTEST_STEP / SECOND) as i64,
            steps: BTreeMap::new(),
            baseline: None,
            until: None,
        }
    }
}

impl Course {
    /// `offset` turns the seconds of the arrivals' clock into the course's.
    pub fn of(arrivals: &Arrivals, names: &Names<'_>, offset: i64) -> Self {
        let named = |endpoint: &Endpoint| Some((endpoint.group?, name_of(endpoint)));
        let endpoints: BTreeMap<Group, String> = names.endpoints.iter().filter_map(named).collect();
        let mut course = Course { step_seconds: (arrivals.step / SECOND) as i64, ..Course::default() };
        for (start, arrived) in arrivals.steps() {
            let mut step = Step { sums: arrived.sums, ..Step::default() };
            for (shared, count) in &arrived.misses {
                let (counts, name) = match shared {
                    Trait::Route(index) => (&mut step.routes, names.routes.get(*index).cloned()),
                    Trait::Endpoint(group) => (&mut step.endpoints, endpoints.get(group).cloned()),
                    Trait::Reason(reason) => (&mut step.reasons, Some(reason.label().to_owned())),
                    Trait::Code(code) => (&mut step.codes, Some(code.to_string())),
                };
                name.inspect(|name| add(counts, name, (*count).into()));
            }
            let routes = names.routes.iter().zip(&arrived.route_requests).filter(|(_, count)| **count > 0);
            step.route_requests = routes.map(|(name, count)| (name.clone(), f64::from(*count))).collect();
            let least = LEAST_CALLER_SHARE * arrived.sums[Quantity::Requests];
            let busy =
                arrived.callers.iter().filter(|each| each.requests > 1 && f64::from(each.requests) >= least);
            busy.for_each(|each| add(&mut step.callers, &each.caller.to_string(), each.requests.into()));
            course.steps.insert((start / SECOND) as i64 + offset, step);
        }
        course
    }

    /// Adds a step that begins at this second. An instance's steps keep their own rhythm, and others join that.
    pub fn add(&mut self, second: i64, step: &Step) {
        if self.steps.len() > MAX_STEPS {
            self.lengthen_steps(2 * self.step_seconds);
        }
        let second = second.clamp(-FURTHEST, FURTHEST);
        let first = self.steps.keys().next().copied().unwrap_or(second);
        self.steps.entry(second - (second - first).rem_euclid(self.step_seconds)).or_default().merge(step);
    }

    fn lengthen_steps(&mut self, seconds: i64) {
        self.step_seconds = seconds.min(FURTHEST);
        std::mem::take(&mut self.steps).iter().for_each(|(start, step)| self.add(*start, step));
    }

    pub fn merge(&mut self, other: &Course) {
        if other.step_seconds > self.step_seconds {
            self.lengthen_steps(other.step_seconds);
        }
        other.steps.iter().for_each(|(start, step)| self.add(*start, step));
        self.until = self.until.into_iter().chain(other.until).reduce(f64::max);
        if let Some(theirs) = &other.baseline {
            let began = theirs.began.clamp(-FURTHEST, FURTHEST);
            let ours = self.baseline.get_or_insert(Baseline {
                began,
                calm: Period { seconds: theirs.calm.seconds, ..Period::default() },
            });
            ours.began = ours.began.min(began);
            // Instances' calm times differ in length, so their rates are added up.
            let (our_seconds, their_seconds) = (ours.calm.seconds, theirs.calm.seconds);
            let rate = ours.calm.rate(Quantity::Requests) + theirs.calm.rate(Quantity::Requests);
            ours.calm.all.merge(&theirs.calm.all);
            ours.calm.seconds = if rate > 0.0 {
                ours.calm.all.sums[Quantity::Requests] / rate
            } else {
                our_seconds.max(their_seconds)
            };
        }
    }

    /// When the last step ends.
    pub fn end(&self) -> i64 {
        self.steps.keys().next_back().map_or(0, |last| last + self.step_seconds)
    }

    pub fn period(&self, span: Range<i64>) -> Period {
        let mut period = Period::default();
        if !span.is_empty() {
            self.steps.range(span.clone()).for_each(|(_, step)| period.all.merge(step));
            period.seconds =
                (self.until.unwrap_or(f64::MAX).min(span.end as f64) - span.start as f64).max(1.0);
        }
        period
    }

    /// The same without its lulls, which would thin out each rate and each share of the time.
    pub fn period_without_lulls(&self, span: Range<i64>) -> Period {
        let whole = self.period(span.clone());
        let is_lull = |seconds: i64| {
            seconds >= SHORTEST_LULL && seconds as f64 * whole.rate(Quantity::Requests) >= REQUESTS_OF_A_LULL
        };
        let mut busy: Vec<Range<i64>> = Vec::new();
        let steps = self.steps.range(span.start..span.end.max(span.start));
        for (start, Step { sums, .. }) in steps.filter(|(_, step)| step.sums[Quantity::Requests] > 0.0) {
            // Few requests wait for twice the mean of the misses.
            let wait = 2.0 * sums[Quantity::MissSeconds] / sums[Quantity::Misses].max(1.0);
            let answered = (start + self.step_seconds).saturating_add(wait as i64).min(span.end);
            match busy.last_mut() {
                Some(last) if !is_lull(start.saturating_sub(last.end)) => last.end = last.end.max(answered),
                _ => busy.push(*start..answered),
            }
        }
        if busy.len() < 2 {
            return whole;
        }
        busy.into_iter().map(|part| self.period(part)).collect()
    }

    pub fn withhold_details(&mut self) {
        let calm = self.baseline.as_mut().map(|baseline| &mut baseline.calm.all);
        self.steps.values_mut().chain(calm).for_each(Step::withhold_details);
    }
}
