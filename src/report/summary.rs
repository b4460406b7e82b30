//! The result of `truetail report`: its figures, which are also its JSON, and its page.

use serde::Serialize;

use super::charts::{self, Chart};
use super::dataset::{Dataset, Objective, Timeline};
use super::findings::{self, Finding};
use super::page::{Block, Page, Tone};
use super::statistics::{self, Doubt};
use crate::capacity::Estimate;
use crate::measure::{Distribution, Nanos, Outcome, Percentile, Percentiles, Phase, Summary, Tally, seconds};
use crate::text::{count, percent, time};

const VERSION: u32 = 1;
pub(super) const SHOWN: [Percentile; 5] =
    [Percentile::P50, Percentile::P95, Percentile::P99, Percentile::P99_9, Percentile::MAX];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    Source,
    Minute,
    Route,
}

pub struct Wishes {
    pub by: Option<Grouping>,
    pub objective: Option<Objective>,
    pub calls: u32,
    pub expected_interval: Option<Nanos>,
}

#[derive(Serialize)]
pub(super) struct Figures {
    name: String,
    /// Requests of every outcome, and those still in flight.
    count: u64,
    /// Of the real times of those that ended.
    mean: Option<f64>,
    served_mean: Option<f64>,
    served: Percentiles,
    honest_mean: Option<f64>,
    honest: Percentiles,
    served_count: u64,
    honest_count: u64,
    outcomes: serde_json::Map<String, serde_json::Value>,
    /// Of the honest view.
    doubtful: Vec<Doubt>,
}

impl Figures {
    pub(super) fn of(name: &str, summary: &Summary, in_flight: u64) -> Self {
        Figures {
            name: name.to_owned(),
            count: summary.tally.requests().saturating_add(in_flight),
            mean: summary.tally.mean(),
            served_mean: summary.served.mean().map(seconds),
            served: Percentiles::of(&summary.served),
            honest_mean: summary.honest.mean().map(seconds),
            honest: Percentiles::of(&summary.honest),
            served_count: summary.served.count(),
            honest_count: summary.honest.count(),
            outcomes: summary.tally.by_outcome(),
            doubtful: SHOWN.iter().filter_map(|each| statistics::doubt(&summary.honest, *each)).collect(),
        }
    }

    fn row(&self) -> Vec<String> {
        let mean = self.mean.map_or("-".to_owned(), time);
        [self.name.clone(), count(self.count), mean]
            .into_iter()
            .chain(cells(&self.honest, self.honest_count))
            .collect()
    }
}

/// Each marked where it rests on few samples.
pub(super) fn cells(times: &Percentiles, samples: u64) -> [String; SHOWN.len()] {
    SHOWN.map(|each| {
        let mark = if statistics::is_thin(samples, each) { "~" } else { "" };
        times.get(each).map_or("-".to_owned(), |seconds| format!("{mark}{}", time(seconds)))
    })
}

#[derive(Serialize)]
struct Target {
    route: Option<String>,
    #[serde(flatten)]
    objective: Objective,
    reached: Option<f64>,
    missed: bool,
}

#[derive(Serialize)]
struct Corrected {
    expected_interval: f64,
    count: u64,
    mean: Option<f64>,
    percentiles: Percentiles,
}

#[derive(Serialize)]
struct PageOfCalls {
    calls: u32,
    chance_above_p99: f64,
}

#[derive(Serialize)]
struct Capacity {
    source: String,
    #[serde(flatten)]
    estimate: Estimate,
}

#[derive(Serialize)]
pub struct Report {
    version: u32,
    #[serde(flatten)]
    whole: Figures,
    parts_by: Grouping,
    parts: Vec<Figures>,
    average_of_p99s: Option<f64>,
    page_of_calls: PageOfCalls,
    corrected: Option<Corrected>,
    targets: Vec<Target>,
    findings: Vec<Finding>,
    capacity: Vec<Capacity>,
    limitations: Vec<String>,
    #[serde(skip)]
    details: Vec<Block>,
}

impl Report {
    pub fn of(dataset: &Dataset, wishes: &Wishes) -> Self {
        let (total, mut limitations): (Summary, Vec<String>) =
            (dataset.total(), dataset.limitations.iter().cloned().collect());
        let parts_by = wishes.by.unwrap_or(match dataset.sources.len() {
            1 if !dataset.has_snapshots && !dataset.timeline.intervals.is_empty() => Grouping::Minute,
            _ => Grouping::Source,
        });
        if parts_by == Grouping::Minute && dataset.has_snapshots {
            limitations.push("A snapshot's times by minute are rounded up by at most an eighth.".to_owned());
        }
        if !dataset.timeline.has_one_clock() {
            limitations.push("Some sources count from their start and others by the clock, so no change over time is shown.".to_owned());
        }
        let parts = parts(dataset, parts_by);
        let p99s: Vec<f64> = parts.iter().filter_map(|part| part.honest.get(Percentile::P99)).collect();
        let objective = wishes.objective.or(dataset.busiest_objective()).unwrap_or(Objective::USUAL);
        let capacity = dataset.sources.iter().filter_map(|each| {
            Some(Capacity { source: each.name.clone(), estimate: each.estimate.clone()? })
        });
        let charts = [
            charts::percentile_curve(&total, objective),
            charts::heat_map(&dataset.timeline, objective, None),
        ];
        let mut details = vec![Block::Charts(charts.into_iter().flatten().collect::<Vec<Chart>>())];
        details.extend(
            (total.tally.count(Outcome::Ok) < total.tally.requests()).then(|| outcome_shares(&total.tally)),
        );
        if let Some(phases) =
            phase_shares(&dataset.routes.values().map(|route| &route.summary).collect::<Summary>().tally)
        {
            details.extend([Block::Text("The mean request's time, by phase:".to_owned()), phases]);
        }
        Report {
            version: VERSION,
            whole: Figures::of(
                "all",
                &total,
                dataset.sources.iter().fold(0, |sum, source| source.in_flight.saturating_add(sum)),
            ),
            parts_by,
            parts,
            average_of_p99s: (p99s.len() > 1).then(|| p99s.iter().sum::<f64>() / p99s.len() as f64),
            page_of_calls: PageOfCalls {
                calls: wishes.calls,
                chance_above_p99: statistics::chance_of_meeting(Percentile::P99, wishes.calls),
            },
            corrected: wishes.expected_interval.map(|interval| {
                let times = statistics::corrected(&total.served, interval);
                Corrected {
                    expected_interval: seconds(interval),
                    count: times.count(),
                    mean: times.mean().map(seconds),
                    percentiles: Percentiles::of(&times),
                }
            }),
            targets: targets(dataset, &total.honest, wishes.objective),
            findings: findings::find(dataset, objective),
            capacity: capacity.collect(),
            limitations,
            details,
        }
    }

    /// Without a request, nothing shows that it was met.
    pub fn meets_objectives(&self) -> bool {
        self.whole.honest_count > 0 && self.targets.iter().all(|target| !target.missed)
    }

    pub fn page(mut self) -> Page {
        let mut blocks = vec![Block::Heading("Summary"), self.verdict(), self.views()];
        blocks.push(Block::List(self.remarks()));
        blocks.append(&mut self.details);
        if self.parts.len() > 1 {
            let (heading, first) = match self.parts_by {
                Grouping::Source => ("By source, honest", "source"),
                Grouping::Minute => ("Over time, honest", "from"),
                Grouping::Route => ("By route, honest", "route"),
            };
            let header = [first, "count", "real mean", "p50", "p95", "p99", "p99.9", "max"];
            blocks.extend([
                Block::Heading(heading),
                Block::table(&header, self.parts.iter().map(Figures::row)),
            ]);
        }
        let targets = self.targets.iter().map(|target| {
            let verdict =
                target.reached.map_or("no requests", |_| if target.missed { "missed" } else { "met" });
            [
                target.route.as_deref().unwrap_or("all").to_owned(),
                target.objective.to_string(),
                target.reached.map_or("-".to_owned(), time),
                verdict.to_owned(),
            ]
        });
        blocks.extend([
            Block::Heading("Targets"),
            Block::table(&["route", "objective", "reached", ""], targets),
            Block::Heading("Findings"),
        ]);
        blocks.push(findings_block(self.findings, self.targets.iter().any(|target| target.missed)));
        blocks.push(Block::Heading("Capacity"));
        blocks.push(match &self.capacity[..] {
            [] => Block::Text("No source has an estimate. That takes a snapshot of a service in which requests have queued.".to_owned()),
            all => Block::List(all.iter().map(|each| format!("{}: {}", each.source, each.estimate)).collect()),
        });
        let busiest = self
            .capacity
            .iter()
            .map(|each| &each.estimate)
            .max_by(|a, b| a.utilization_ratio.value.total_cmp(&b.utilization_ratio.value));
        blocks.push(Block::Charts(busiest.and_then(charts::capacity_curve).into_iter().collect()));
        self.limitations
            .push("Percentiles are by nearest rank, and rounded up by at most 0.1% and 1 µs.".to_owned());
        blocks.extend([Block::Heading("Limitations"), Block::List(self.limitations)]);
        Page { title: "truetail report", blocks }
    }

    fn verdict(&self) -> Block {
        let Some(p99) = self.whole.honest.get(Percentile::P99) else {
            return Block::Verdict(Tone::Neutral, "There are no requests to judge.".to_owned());
        };
        let (tone, words) = match self.targets.iter().filter(|target| target.missed).count() {
            0 => (Tone::Good, "Every objective is met.".to_owned()),
            _ if self.targets.len() == 1 => {
                (Tone::Bad, format!("The objective, {}, is missed.", self.targets[0].objective))
            }
            missed => (Tone::Bad, format!("{missed} of {} routes miss their objective.", self.targets.len())),
        };
        Block::Verdict(
            tone,
            format!("{} requests, with an honest p99 of {}. {words}", count(self.whole.count), time(p99)),
        )
    }

    fn views(&self) -> Block {
        let row = |name: &str, samples: u64, mean: Option<f64>, times: &Percentiles| -> Vec<String> {
            [name.to_owned(), count(samples), mean.map_or("-".to_owned(), time)]
                .into_iter()
                .chain(cells(times, samples))
                .collect()
        };
        let whole = &self.whole;
        let mut rows = vec![row("honest", whole.honest_count, whole.honest_mean, &whole.honest)];
        rows.push(row("served", whole.served_count, whole.served_mean, &whole.served));
        rows.extend(
            self.corrected
                .iter()
                .map(|view| row("served, corrected", view.count, view.mean, &view.percentiles)),
        );
        Block::table(&["view", "count", "mean", "p50", "p95", "p99", "p99.9", "max"], rows)
    }

    fn remarks(&self) -> Vec<String> {
        let mut remarks: Vec<String> = self.whole.doubtful.iter().map(Doubt::to_string).collect();
        if self.whole.count > self.whole.served_count {
            remarks.push(format!("The honest view charges an unserved request its timeout, counts one in flight at its age, and leaves rejected ones out. The mean of all real times is {}.", self.whole.mean.map_or("-".to_owned(), time)));
        }
        remarks.extend(self.corrected.iter().map(|view| {
            format!("The corrected view adds the requests that a tester sending every {} left out while it waited. It is an estimate.", time(view.expected_interval))
        }));
        if let Some(p99) = self.whole.honest.get(Percentile::P99).filter(|p99| *p99 > 0.0) {
            remarks.extend(self.average_of_p99s.map(|average| {
                let (error, side) =
                    (percent((average / p99 - 1.0).abs()), if average < p99 { "low" } else { "high" });
                format!(
                    "The average of the {} parts' p99s would be {}: {error} too {side}.",
                    self.parts.len(),
                    time(average)
                )
            }));
            let PageOfCalls { calls, chance_above_p99: chance } = self.page_of_calls;
            remarks.push(format!(
                "The chance is {:.1}% that a page of {calls} independent calls has one slower than the p99, {}.",
                100.0 * chance,
                time(p99)
            ));
        }
        remarks
    }
}

fn parts(dataset: &Dataset, by: Grouping) -> Vec<Figures> {
    match by {
        Grouping::Source => dataset
            .sources
            .iter()
            .map(|each| Figures::of(&each.name, &each.summary, each.in_flight))
            .collect(),
        Grouping::Route => dataset
            .routes
            .iter()
            .map(|(name, each)| Figures::of(name, &each.summary, each.in_flight))
            .collect(),
        Grouping::Minute => {
            let minutes = dataset.timeline.in_steps_of(60).intervals.into_iter();
            minutes.map(|(start, summary)| Figures::of(&Timeline::label(start), &summary, 0)).collect()
        }
    }
}

/// Each route's own objective, unless one is given for all.
fn targets(dataset: &Dataset, honest: &Distribution, given: Option<Objective>) -> Vec<Target> {
    let target = |route: Option<&String>, objective: Objective, honest: &Distribution| Target {
        route: route.cloned(),
        objective,
        reached: objective.reached(honest).map(seconds),
        missed: objective.is_missed(honest),
    };
    let with_routes =
        dataset.routes.values().fold(0, |sum, route| route.summary.honest.count().saturating_add(sum));
    match given {
        None if with_routes == honest.count() && with_routes > 0 => {
            let busy = dataset.routes.iter().filter(|(_, route)| route.summary.honest.count() > 0);
            busy.map(|(name, route)| target(Some(name), route.objective, &route.summary.honest)).collect()
        }
        _ => vec![target(None, given.unwrap_or(Objective::USUAL), honest)],
    }
}

pub(super) fn findings_block(findings: Vec<Finding>, is_missed: bool) -> Block {
    match findings.is_empty() {
        true if is_missed => Block::Text(
            "The figures show no single cause for the miss. The slow requests' traces may.".to_owned(),
        ),
        true => Block::Text("None.".to_owned()),
        false => Block::Findings(findings),
    }
}

pub(super) fn outcome_shares(tally: &Tally) -> Block {
    let part = |outcome: Outcome| {
        (
            outcome.label().to_owned(),
            count(tally.count(outcome)),
            tally.count(outcome) as f64 / tally.requests().max(1) as f64,
        )
    };
    Block::Shares(Outcome::ALL.map(part).into())
}

pub(super) fn phase_shares(tally: &Tally) -> Option<Block> {
    let part = |phase: Phase| {
        (
            phase.label().to_owned(),
            time(tally.spent(phase) / tally.requests() as f64),
            tally.spent(phase) / tally.seconds(),
        )
    };
    (tally.seconds() > 0.0).then(|| {
        Block::Shares(Phase::ALL.into_iter().filter(|phase| tally.spent(*phase) > 0.0).map(part).collect())
    })
}
