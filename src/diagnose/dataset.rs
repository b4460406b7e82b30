//! All that the sources say, merged. Its size does not depend on how many samples they hold.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::callers::CallerFacts;
use super::capacity::{Ceilings, CpuLoad, Estimate};
use super::dependencies::{DependencySet, TimeSplit};
use super::endpoints::{EndpointSet, SlowRequests};
use super::incidents::{self, Context, Course, Incident, Instance, RouteShare, Setting};
use super::period::Coverage;
use super::verdict::{self, Charge, Facts, Objective, RouteFacts, Target, Timeline, Verdict};
use crate::base::time::Nanos;
use crate::measure::{MAX_KNOWN_ROUTES, Summary, Tally};

#[derive(Debug, Default)]
pub struct Source {
    pub name: String,
    pub summary: Summary,
    pub in_flight: u64,
    /// Its requests are in the dataset's routes too.
    pub has_routes: bool,
    pub estimate: Option<Estimate>,
    pub cpu: Option<CpuLoad>,
    pub ceilings: Ceilings,
    pub instance: Instance,
    /// Its service accepts no connections.
    pub is_down: bool,
}

impl Source {
    pub fn named(name: &str) -> Self {
        Source { name: name.to_owned(), ..Source::default() }
    }
}

#[derive(Debug, Default)]
pub struct Dataset {
    pub sources: Vec<Source>,
    /// The names of the sources that could not be read.
    pub unreachable: Vec<String>,
    /// Only truetail's own sources have routes, and only theirs have true phases.
    pub routes: BTreeMap<String, RouteFacts>,
    pub endpoints: EndpointSet,
    pub dependencies: DependencySet,
    pub slowest: SlowRequests,
    pub coverage: Option<Coverage>,
    pub has_automatic_limit: bool,
    pub has_fixed_limit: bool,
    pub timeline: Timeline,
    /// All sources' requests by their arrival.
    pub course: Course,
    /// Some source does not say when its requests came.
    pub lacks_times: bool,
    /// Some source may tell of failures that could not be read.
    pub lacks_statuses: bool,
    pub callers: Vec<CallerFacts>,
    /// Whether part of the timeline is a snapshot's, whose times are rounded.
    pub has_snapshots: bool,
    /// Whether a source holds only its slow and unserved requests.
    pub is_filtered: bool,
    /// The first source that has withheld its endpoints, and what it said.
    pub withheld: Option<String>,
    pub limitations: BTreeSet<String>,
    /// The least that any source charges for an unserved request, in seconds.
    pub lowest_charge: Option<f64>,
    /// For each snapshot: when its process started, which names that process, and the start and end of what it covers.
    pub covered: Vec<(f64, f64, f64)>,
}

impl Dataset {
    pub fn total(&self) -> Summary {
        self.sources.iter().map(|source| &source.summary).collect()
    }

    pub fn in_flight(&self) -> u64 {
        self.sources.iter().fold(0, |sum, source| source.in_flight.saturating_add(sum))
    }

    /// The incidents of all sources together. An objective that is `given` must be the one that they were read with.
    pub fn incidents(&self, given: Option<Objective>) -> Vec<Incident> {
        if self.is_filtered {
            return Vec::new();
        }
        let estimate = if let [only] = &self.sources[..] { only.estimate.as_ref() } else { None };
        let merged = self.incidents_in(&self.course, estimate, given);
        let instances: Vec<(&str, &Instance)> =
            self.sources.iter().map(|each| (each.name.as_str(), &each.instance)).collect();
        incidents::of_fleet(&instances, merged)
    }

    pub fn incidents_in(
        &self,
        course: &Course,
        estimate: Option<&Estimate>,
        given: Option<Objective>,
    ) -> Vec<Incident> {
        let share = |(name, route): (&String, &RouteFacts)| RouteShare {
            name: name.clone(),
            requests: route.summary.ended().saturating_add(route.in_flight) as f64,
            budget: given.unwrap_or(route.objective).budget(),
        };
        let routes: Vec<RouteShare> = self.routes.iter().map(share).collect();
        let budget = given.or(self.busiest_objective()).unwrap_or(Objective::USUAL).budget();
        incidents::find(course, &Context { routes: &routes, budget, estimate })
    }

    pub fn setting(&self) -> Setting {
        Setting {
            now: self.course.until.map(|now| now as i64),
            has_times: !self.lacks_times && self.timeline.has_one_clock(),
            has_automatic_limit: self.has_automatic_limit,
            has_fixed_limit: self.has_fixed_limit,
        }
    }

    pub fn charge(&self, summary: &Summary) -> Charge {
        Charge::of(&summary.tally, self.lowest_charge)
    }

    pub fn time_split(&self) -> Option<TimeSplit> {
        let mut tally = Tally::default();
        self.sources.iter().for_each(|source| tally.merge(&source.summary.tally));
        let cpu_of =
            |source: &Source| Some((source.cpu?.seconds_per_request?, source.summary.ended() as f64));
        let (seconds, requests) =
            self.sources.iter().filter_map(cpu_of).fold((0.0, 0.0), |(seconds, requests), (each, more)| {
                (seconds + each * more, requests + more)
            });
        TimeSplit::of(&tally, (requests > 0.0).then(|| seconds / requests), &self.dependencies.all())
    }

    pub fn busiest_objective(&self) -> Option<Objective> {
        self.routes.values().max_by_key(|route| route.summary.tally.requests()).map(|route| route.objective)
    }

    /// The requests that belong to no route.
    pub fn unrouted(&self) -> Summary {
        self.sources.iter().filter(|source| !source.has_routes).map(|source| &source.summary).collect()
    }

    /// Each route's own objective and the usual one for other requests, unless one is given for all.
    pub fn targets(&self, total: &Summary, given: Option<Objective>) -> Vec<Target> {
        if given.is_some() || total.honest.count() == 0 {
            let objective = given.unwrap_or(Objective::USUAL);
            return vec![Target::of(None, objective, total, self.in_flight(), self.lowest_charge)];
        }
        let busy = self.routes.iter().filter(|(_, route)| route.summary.honest.count() > 0);
        let of_routes = busy.map(|(name, route)| {
            Target::of(Some(name), route.objective, &route.summary, route.in_flight, self.lowest_charge)
        });
        let others = Some(self.unrouted()).filter(|others| others.honest.count() > 0);
        let of_others =
            others.map(|others| Target::of(None, Objective::USUAL, &others, 0, self.lowest_charge));
        of_routes.chain(of_others).collect()
    }

    pub fn verdict(&self, total: &Summary, targets: &[Target]) -> Verdict {
        verdict::decide(&Facts {
            unreachable: &self.unreachable,
            down: self.down().collect(),
            sources: self.sources.len(),
            lacks_statuses: self.lacks_statuses,
            routes: self.routes.iter().map(|(name, route)| (name.as_str(), route)).collect(),
            total,
            targets,
            timeline: &self.timeline,
        })
    }

    /// The names of the sources whose service is down.
    pub fn down(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().filter(|source| source.is_down).map(|source| source.name.as_str())
    }

    pub fn note_charge(&mut self, seconds: f64) {
        self.lowest_charge = Some(self.lowest_charge.map_or(seconds, |lowest| lowest.min(seconds)));
    }

    /// One request, at a second if its source says when.
    pub fn record(&mut self, source: &mut Source, second: Option<i64>, tally: &Tally, honest: Option<Nanos>) {
        source.summary.record(tally, honest);
        if let Some(second) = second {
            self.timeline.at(second).record(tally, honest);
            Coverage::extend(&mut self.coverage, second, second);
        }
    }

    pub fn route(&mut self, name: &str, objective: Objective) -> Result<&mut RouteFacts> {
        ensure!(
            self.routes.len() < MAX_KNOWN_ROUTES || self.routes.contains_key(name),
            "there are more than {MAX_KNOWN_ROUTES} routes"
        );
        let route = self.routes.entry(name.to_owned()).or_insert_with(|| RouteFacts::new(objective));
        if route.objective != objective {
            route.objective.seconds = route.objective.seconds.min(objective.seconds);
            route.objective.ratio = route.objective.ratio.max(objective.ratio);
            self.limitations
                .insert("A route has had several objectives, and is judged by the strictest.".to_owned());
        }
        Ok(route)
    }
}
