//! All that the sources say, merged. Its size does not depend on how many samples they hold.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};

use super::capacity::{CpuLoad, Estimate};
use super::endpoints::{EndpointSet, SlowRequests};
use super::period::{Coverage, Period};
use super::verdict::{self, Facts, Objective, RouteFacts, Stuck, Target, Timeline, Verdict};
use crate::base::text;
use crate::base::time::{Nanos, from_duration, seconds};
use crate::formats::snapshot::{self, Document};
use crate::measure::{MAX_KNOWN_ROUTES, Summary, Tally};

#[derive(Debug, Default)]
pub struct Source {
    pub name: String,
    pub summary: Summary,
    pub in_flight: u64,
    pub estimate: Option<Estimate>,
    pub cpu: Option<CpuLoad>,
    /// Its service accepts no connections.
    pub is_down: bool,
}

impl Source {
    pub fn named(name: &str) -> Self {
        Source { name: name.to_owned(), ..Source::default() }
    }
}

/// What snapshots say of a pool that has a limit.
#[derive(Clone, Copy, Debug)]
pub struct LimitedPool {
    pub limit: usize,
    pub is_automatic: bool,
    /// The share of its slots that were taken while there was traffic, at the instance where that is highest.
    pub busy: f64,
}

#[derive(Debug, Default)]
pub struct Dataset {
    pub sources: Vec<Source>,
    /// The names of the sources that could not be read.
    pub unreachable: Vec<String>,
    /// Only truetail's own sources have routes, and only theirs have true phases.
    pub routes: BTreeMap<String, RouteFacts>,
    pub endpoints: EndpointSet,
    pub slowest: SlowRequests,
    pub coverage: Option<Coverage>,
    pub pools: BTreeMap<String, LimitedPool>,
    pub timeline: Timeline,
    /// Whether part of the timeline is a snapshot's, whose times are rounded.
    pub has_snapshots: bool,
    /// Whether a source holds only its slow and unserved requests.
    pub is_filtered: bool,
    pub limitations: BTreeSet<String>,
    /// The least that any source charges for an unserved request, in seconds.
    pub lowest_charge: Option<f64>,
    /// Each snapshot's process, and the time that it covers.
    covered: Vec<(f64, f64, f64)>,
}

impl Dataset {
    pub fn total(&self) -> Summary {
        self.sources.iter().map(|source| &source.summary).collect()
    }

    pub fn in_flight(&self) -> u64 {
        self.sources.iter().fold(0, |sum, source| source.in_flight.saturating_add(sum))
    }

    pub fn busiest_objective(&self) -> Option<Objective> {
        self.routes.values().max_by_key(|route| route.summary.tally.requests()).map(|route| route.objective)
    }

    /// Whether every request of `total` belongs to a route.
    pub fn is_all_routed(&self, total: &Summary) -> bool {
        let routed = self.routes.values().fold(0, |sum, route| route.summary.ended().saturating_add(sum));
        !self.routes.is_empty() && routed == total.ended()
    }

    /// Each route's own objective, unless one is given for all.
    pub fn targets(&self, total: &Summary, given: Option<Objective>) -> Vec<Target> {
        if given.is_some() || !self.is_all_routed(total) || total.honest.count() == 0 {
            let objective = given.unwrap_or(Objective::USUAL);
            return vec![Target::of(None, objective, total, self.in_flight(), self.lowest_charge)];
        }
        let busy = self.routes.iter().filter(|(_, route)| route.summary.honest.count() > 0);
        busy.map(|(name, route)| {
            Target::of(Some(name), route.objective, &route.summary, route.in_flight, self.lowest_charge)
        })
        .collect()
    }

    pub fn verdict(&self, total: &Summary, targets: &[Target]) -> Verdict {
        verdict::decide(&Facts {
            unreachable: &self.unreachable,
            down: self.down().collect(),
            sources: self.sources.len(),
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

    pub fn route(&mut self, name: &str, pool: &str, objective: Objective) -> Result<&mut RouteFacts> {
        ensure!(
            self.routes.len() < MAX_KNOWN_ROUTES || self.routes.contains_key(name),
            "there are more than {MAX_KNOWN_ROUTES} routes"
        );
        Ok(self.routes.entry(name.to_owned()).or_insert_with(|| RouteFacts::new(objective, pool)))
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
            let window = choose_window(route, length)?;
            self.add_route(route, window)?;
            source.summary.merge(&window.summary);
            source.in_flight = source.in_flight.saturating_add(route.in_flight);
            reach = reach.max(window.seconds);
        }
        let from = document.time - reach;
        let to = document.time;
        Coverage::extend(&mut self.coverage, from as i64, to as i64);
        if document.longest_window_seconds() <= reach {
            self.endpoints.add_snapshot(document)?;
        } else if !document.endpoints.is_empty() {
            self.limitations
                .insert(format!("{} has its endpoints only for its longest window.", source.name));
        }
        document.slowest.iter().for_each(|request| self.slowest.add(request.clone()));
        let mut active_seconds = 0.0;
        for interval in
            document.timeline.iter().filter(|each| each.start.saturating_add(each.seconds) as f64 >= from)
        {
            self.timeline.add(interval.start, interval.seconds, &interval.summary);
            active_seconds += interval.seconds as f64;
        }
        let is_repeat = |each: &(f64, f64, f64)| each.0 == document.started && from < each.2 && each.1 < to;
        if self.covered.iter().any(is_repeat) {
            self.limitations.insert(format!(
                "{} overlaps another snapshot of the same instance, so some requests count twice.",
                source.name
            ));
        }
        if document.system.receive_timestamps == Some(false) {
            self.limitations.insert(format!(
                "{} runs on a system without receive timestamps, so its times lack the proxy's own stalls.",
                source.name
            ));
        }
        self.covered.push((document.started, from, to));
        self.add_pools(document, length, active_seconds)?;
        source.estimate = document.estimates.clone();
        source.cpu = document.service_cpu;
        source.is_down = document.upstream_up == Some(false);
        self.has_snapshots = true;
        Ok(())
    }

    /// Takes a part of a snapshot's last five minutes. Its timeline has all routes together.
    pub fn add_part_of_snapshot(
        &mut self,
        source: &mut Source,
        document: &Document,
        period: &Period,
    ) -> Result<()> {
        for interval in &document.timeline {
            if !period.contains(Some(interval.start))? {
                continue;
            }
            self.timeline.add(interval.start, interval.seconds, &interval.summary);
            source.summary.merge(&interval.summary);
            Coverage::extend(
                &mut self.coverage,
                interval.start,
                interval.start.saturating_add(interval.seconds),
            );
            if let [only] = &document.routes[..] {
                self.route_like(only)?.summary.merge(&interval.summary);
            }
        }
        for request in &document.slowest {
            if period.contains(Some(request.time as i64))? {
                self.slowest.add(request.clone());
            }
        }
        self.limitations.insert(format!(
            "{}: a part of a snapshot comes from its timeline of five minutes, which tells neither routes nor endpoints \
             apart, and rounds times up by at most an eighth.",
            source.name
        ));
        Ok(())
    }

    fn route_like(&mut self, route: &snapshot::Route) -> Result<&mut RouteFacts> {
        self.note_charge(route.timeout_seconds);
        let objective = Objective { seconds: route.objective_seconds, ratio: route.objective_ratio };
        self.route(&route.name, &route.pool, objective)
    }

    fn add_route(&mut self, route: &snapshot::Route, window: &snapshot::Window) -> Result<()> {
        let ours = self.route_like(route)?;
        ours.summary.merge(&window.summary);
        ours.latest.get_or_insert_default().merge(&route.windows.first().unwrap_or(window).summary);
        ours.in_flight = ours.in_flight.saturating_add(route.in_flight);
        ours.stuck.merge(stuck(route));
        Ok(())
    }

    /// `active_seconds` is the part of the chosen window in which requests ended.
    fn add_pools(&mut self, document: &Document, length: Option<Nanos>, active_seconds: f64) -> Result<()> {
        // For each pool, the mean number of slots taken in the chosen window and in the shortest.
        let mut taken = BTreeMap::<&str, [f64; 2]>::new();
        for route in &document.routes {
            let chosen = choose_window(route, length)?;
            let windows = [chosen, route.windows.first().unwrap_or(chosen)];
            for (sum, window) in taken.entry(&route.pool).or_default().iter_mut().zip(windows) {
                *sum += window.summary.tally.slot_seconds() / window.seconds.min(active_seconds).max(1e-3);
            }
        }
        for pool in &document.pools {
            let Some(limit) = pool.limit else { continue };
            let [chosen, shortest] = taken.get(pool.name.as_str()).copied().unwrap_or_default();
            let ours = self.pools.entry(pool.name.clone()).or_insert(LimitedPool {
                limit,
                is_automatic: pool.policy.automatic,
                busy: 0.0,
            });
            ours.busy = ours.busy.max(chosen.max(shortest) / limit as f64);
        }
        Ok(())
    }
}

fn choose_window(route: &snapshot::Route, length: Option<Nanos>) -> Result<&snapshot::Window> {
    let is_chosen =
        |label: &str| length.is_none() || humantime::parse_duration(label).ok().map(from_duration) == length;
    route.windows.iter().rfind(|each| is_chosen(&each.window)).with_context(|| {
        let labels: Vec<&str> = route.windows.iter().map(|each| each.window.as_str()).collect();
        format!("it has no such window; give --window one of {}", labels.join(", "))
    })
}

fn stuck(route: &snapshot::Route) -> Stuck {
    match route.seconds_since_answer {
        Some(silent) => Stuck {
            count: route.stuck,
            oldest_seconds: route.oldest_stuck_seconds,
            silent_seconds: silent.min(route.oldest_stuck_seconds),
        },
        // The first release's snapshots say only how old the oldest are, and which of them are overdue must do.
        None => {
            let overdue = route
                .oldest_in_flight
                .iter()
                .map(|each| each.age_seconds)
                .filter(|age| *age > route.objective_seconds);
            Stuck {
                count: overdue.clone().count() as u64,
                oldest_seconds: overdue.fold(0.0, f64::max),
                silent_seconds: 0.0,
            }
        }
    }
}

pub fn shown(time: Option<Nanos>) -> String {
    time.map_or_else(|| "-".to_owned(), |time| text::time(seconds(time)))
}
