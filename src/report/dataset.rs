//! All that the sources say, merged. Its size does not depend on how many samples they hold.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::capacity::Estimate;
use crate::export::document::{self, Document};
use crate::measure::{Distribution, Packed, Summary, Tally};
use crate::route::MAX_KNOWN_ROUTES;
use crate::text;
use crate::time::{MILLISECOND, Nanos, from_duration, from_seconds, seconds};

const MAX_INTERVALS: usize = 400;
/// The lengths of a timeline's steps, in seconds. Each divides the next, and from a day on they double.
const STEPS: [i64; 12] = [1, 2, 10, 30, 60, 300, 600, 1800, 3600, 7200, 21_600, 86_400];
/// Seconds since 1970 are above this, and seconds since a start below.
pub const WALL_CLOCK_FROM: i64 = 100_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Objective {
    pub seconds: f64,
    pub ratio: f64,
}

impl Objective {
    pub const USUAL: Objective = Objective { seconds: 0.5, ratio: 0.99 };

    pub fn of(route: &document::Route) -> Self {
        Objective { seconds: route.objective_seconds, ratio: route.objective_ratio }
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

#[derive(Debug)]
pub struct Route {
    pub summary: Summary,
    pub objective: Objective,
    pub pool: String,
    pub in_flight: u64,
    pub oldest_seconds: f64,
}

#[derive(Debug, Default)]
pub struct Source {
    pub name: String,
    pub summary: Summary,
    pub in_flight: u64,
    pub estimate: Option<Estimate>,
}

/// Summaries by their start in seconds. The step grows as needed to keep their number bounded.
#[derive(Debug)]
pub struct Timeline {
    pub step: i64,
    pub intervals: BTreeMap<i64, Summary>,
}

impl Default for Timeline {
    fn default() -> Self {
        Timeline { step: 1, intervals: BTreeMap::new() }
    }
}

impl Timeline {
    pub fn at(&mut self, second: i64) -> &mut Summary {
        while self.intervals.len() > MAX_INTERVALS {
            *self = self.in_steps_of(self.step + 1);
        }
        let second = second.clamp(-(1 << 40), 1 << 40);
        self.intervals.entry(second - second.rem_euclid(self.step)).or_default()
    }

    /// A copy whose step is at least this long.
    pub fn in_steps_of(&self, least: i64) -> Timeline {
        let step = STEPS.into_iter().find(|step| *step >= least).unwrap_or(2 * self.step).max(self.step);
        let mut intervals = BTreeMap::<i64, Summary>::new();
        for (start, summary) in &self.intervals {
            intervals.entry(start - start.rem_euclid(step)).or_default().merge(&summary.pack());
        }
        Timeline { step, intervals }
    }

    pub fn add(&mut self, start: i64, length: i64, summary: &Summary<Packed>) {
        if length.min(3600) > self.step {
            *self = self.in_steps_of(length.min(3600));
        }
        self.at(start).merge(summary);
    }

    /// This is false where some sources count from their own start, and others from 1970.
    pub fn has_one_clock(&self) -> bool {
        let is_wall = |start: Option<&i64>| start.map(|start| *start >= WALL_CLOCK_FROM);
        is_wall(self.intervals.keys().next()) == is_wall(self.intervals.keys().next_back())
    }

    /// A time of day in UTC, or the time since the start.
    pub fn label(start: i64) -> String {
        match jiff::Timestamp::from_second(start) {
            Ok(time) if start >= WALL_CLOCK_FROM => time.strftime("%Y-%m-%d %H:%M:%S").to_string(),
            _ => format!("{}:{:02}", start.div_euclid(60), start.rem_euclid(60)),
        }
    }
}

#[derive(Debug, Default)]
pub struct Dataset {
    pub sources: Vec<Source>,
    /// Only truetail's own sources have routes, and only theirs have true phases.
    pub routes: BTreeMap<String, Route>,
    pub pool_limits: BTreeMap<String, Option<usize>>,
    pub timeline: Timeline,
    /// Whether part of the timeline is a snapshot's, whose times are rounded.
    pub has_snapshots: bool,
    pub limitations: BTreeSet<String>,
    /// The least that any source charges for an unserved request, in seconds.
    lowest_charge: Option<f64>,
    /// Each snapshot's process, and the time that it covers.
    covered: Vec<(f64, f64, f64)>,
}

impl Dataset {
    pub fn total(&self) -> Summary {
        self.sources.iter().map(|source| &source.summary).collect()
    }

    pub fn busiest_objective(&self) -> Option<Objective> {
        self.routes.values().max_by_key(|route| route.summary.tally.requests()).map(|route| route.objective)
    }

    pub fn note_charge(&mut self, seconds: f64) {
        self.lowest_charge = Some(self.lowest_charge.map_or(seconds, |lowest| lowest.min(seconds)));
    }

    /// Whether it is missed by failures which the percentile hides, because their charge is within the objective.
    pub fn hides_failures(&self, objective: Objective, summary: &Summary, in_flight: u64) -> bool {
        let Summary { served, honest, .. } = summary;
        let on_time = served.count().saturating_sub(served.count_above(from_seconds(objective.seconds)));
        self.lowest_charge.is_some_and(|charge| {
            !Distribution::exceeds(from_seconds(charge), from_seconds(objective.seconds))
        }) && !objective.is_missed(honest)
            && on_time.saturating_add(in_flight) < objective.rank(honest.count()).min(honest.count())
    }

    /// One request, at a second if its source says when.
    pub fn record(&mut self, source: &mut Source, second: Option<i64>, tally: &Tally, honest: Option<Nanos>) {
        source.summary.record(tally, honest);
        if let Some(second) = second {
            self.timeline.at(second).record(tally, honest);
        }
    }

    pub fn route(&mut self, name: &str, pool: &str, objective: Objective) -> Result<&mut Route> {
        ensure!(
            self.routes.len() < MAX_KNOWN_ROUTES || self.routes.contains_key(name),
            "there are more than {MAX_KNOWN_ROUTES} routes"
        );
        let new = || Route {
            summary: Summary::default(),
            objective,
            pool: pool.to_owned(),
            in_flight: 0,
            oldest_seconds: 0.0,
        };
        Ok(self.routes.entry(name.to_owned()).or_insert_with(new))
    }

    /// Takes the window of this length from a snapshot, or else its longest.
    pub fn add_snapshot(
        &mut self,
        source: &mut Source,
        document: &Document,
        length: Option<Nanos>,
    ) -> Result<()> {
        let mut reach: f64 = 0.0;
        for route in &document.routes {
            let is_chosen = |label: &str| {
                length.is_none() || humantime::parse_duration(label).ok().map(from_duration) == length
            };
            let Some(window) = route.windows.iter().rfind(|each| is_chosen(&each.window)) else {
                let labels: Vec<&str> = route.windows.iter().map(|each| each.window.as_str()).collect();
                anyhow::bail!("it has no such window; give --window one of {}", labels.join(", "));
            };
            self.note_charge(route.timeout_seconds);
            let ours = self.route(&route.name, &route.pool, Objective::of(route))?;
            ours.summary.merge(&window.summary);
            ours.in_flight = ours.in_flight.saturating_add(route.in_flight);
            ours.oldest_seconds = route
                .oldest_in_flight
                .iter()
                .map(|each| each.age_seconds)
                .fold(ours.oldest_seconds, f64::max);
            source.summary.merge(&window.summary);
            source.in_flight = source.in_flight.saturating_add(route.in_flight);
            reach = reach.max(window.seconds);
        }
        let from = document.time - reach;
        let to = document.time;
        for interval in
            document.timeline.iter().filter(|each| each.start.saturating_add(each.seconds) as f64 >= from)
        {
            self.timeline.add(interval.start, interval.seconds, &interval.summary);
        }
        let is_repeat = |each: &(f64, f64, f64)| each.0 == document.started && from < each.2 && each.1 < to;
        if self.covered.iter().any(is_repeat) {
            self.limitations.insert(format!(
                "{} overlaps another snapshot of the same instance, so some requests count twice.",
                source.name
            ));
        }
        self.covered.push((document.started, from, to));
        self.pool_limits.extend(document.pools.iter().map(|pool| (pool.name.clone(), pool.limit)));
        source.estimate = document.estimates.clone();
        self.has_snapshots = true;
        Ok(())
    }
}

pub fn shown(time: Option<Nanos>) -> String {
    time.map_or_else(|| "-".to_owned(), |time| text::time(seconds(time)))
}
