//! The result of `truetail report`: its figures, which are also its JSON.

mod layout;

use serde::Serialize;

use super::comparison::Comparison;
use crate::base::time::{Nanos, seconds};
use crate::diagnose::callers::CallerFacts;
use crate::diagnose::capacity::{Ceilings, CpuLoad, Estimate};
use crate::diagnose::dataset::{Dataset, Source};
use crate::diagnose::dependencies::{DependencyFacts, DependencyFigures, TimeSplit};
use crate::diagnose::endpoints::EndpointFacts;
use crate::diagnose::findings::{self, Finding};
use crate::diagnose::period::Coverage;
use crate::diagnose::requests::SlowRequest;
use crate::diagnose::verdict::{Charge, Objective, Target, Timeline, Verdict};
use crate::formats::summary_json;
use crate::measure::{EndpointSummary, Outcome, Percentile, Percentiles, Summary};
use crate::report::dependency_tables;
use crate::report::render::blocks::{SHOWN, outcome_shares, phase_shares};
use crate::report::render::charts;
use crate::report::render::page::Block;
use crate::report::statistics::{self, Doubt};

const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    Source,
    Minute,
    Route,
    Endpoint,
    Caller,
}

pub struct ReportOptions {
    pub by: Option<Grouping>,
    pub objective: Option<Objective>,
    pub calls: u32,
    pub expected_interval: Option<Nanos>,
}

#[derive(Serialize)]
struct PartFigures {
    name: String,
    /// Requests of every outcome, and those still in flight.
    count: u64,
    /// The mean of the real times of the requests that ended.
    mean: Option<f64>,
    served_mean: Option<f64>,
    served: Percentiles,
    honest_mean: Option<f64>,
    honest: Percentiles,
    served_count: u64,
    honest_count: u64,
    outcomes: serde_json::Map<String, serde_json::Value>,
    /// Only an endpoint and a caller have this count. An endpoint has no served times.
    #[serde(skip_serializing_if = "Option::is_none")]
    misses: Option<u64>,
    /// The honest view's percentiles that rest on too few samples.
    doubtful: Vec<Doubt>,
}

impl PartFigures {
    fn of(name: &str, summary: &Summary, in_flight: u64) -> Self {
        PartFigures {
            name: name.to_owned(),
            count: summary.tally.requests().saturating_add(in_flight),
            mean: summary.tally.mean(),
            served_mean: summary.served.mean().map(seconds),
            served: Percentiles::of(&summary.served),
            honest_mean: summary.honest.mean().map(seconds),
            honest: Percentiles::of(&summary.honest),
            served_count: summary.served.count(),
            honest_count: summary.honest.count(),
            outcomes: summary_json::outcomes(&summary.tally),
            misses: None,
            doubtful: SHOWN.iter().filter_map(|each| statistics::doubt(&summary.honest, *each)).collect(),
        }
    }

    /// Of a caller, only the counts and the mean are kept.
    fn of_caller(caller: &CallerFacts) -> Self {
        PartFigures {
            count: caller.requests,
            mean: Some(caller.seconds / caller.requests.max(1) as f64),
            misses: Some(caller.misses),
            ..PartFigures::of(&caller.caller, &Summary::default(), 0)
        }
    }

    fn of_endpoint(endpoint: &EndpointFacts) -> Self {
        let EndpointSummary { tally, in_flight, misses, .. } = &endpoint.summary;
        PartFigures {
            served_count: tally.count(Outcome::Ok),
            misses: Some(*misses),
            ..PartFigures::of(&endpoint.name, &endpoint.summary.to_summary(), *in_flight)
        }
    }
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

/// A figure that is shown for each source by itself.
#[derive(Serialize)]
struct OfSource<T> {
    source: String,
    #[serde(flatten)]
    figure: T,
}

impl<T> OfSource<T> {
    fn all(dataset: &Dataset, figure: impl Fn(&Source) -> Option<T>) -> Vec<Self> {
        let of_source = |each: &Source| Some(OfSource { source: each.name.clone(), figure: figure(each)? });
        dataset.sources.iter().filter_map(of_source).collect()
    }
}

#[derive(Serialize)]
struct CeilingList {
    lowest_first: Ceilings,
}

#[derive(Serialize)]
pub struct Report {
    version: u32,
    pub verdict: Verdict,
    sources: Vec<String>,
    covers: Option<Coverage>,
    pub comparison: Option<Comparison>,
    #[serde(flatten)]
    whole: PartFigures,
    parts_by: Grouping,
    parts: Vec<PartFigures>,
    average_of_p99s: Option<f64>,
    page_of_calls: PageOfCalls,
    corrected: Option<Corrected>,
    targets: Vec<Target>,
    findings: Vec<Finding>,
    time_split: Option<TimeSplit>,
    dependencies: Vec<DependencyFigures>,
    capacity: Vec<OfSource<Estimate>>,
    ceilings: Vec<OfSource<CeilingList>>,
    service_cpu: Vec<OfSource<CpuLoad>>,
    limitations: Vec<String>,
    slowest: Vec<SlowRequest>,
    #[serde(skip)]
    details: Vec<Block>,
    #[serde(skip)]
    inside: Vec<Block>,
    #[serde(skip)]
    endpoints: Vec<EndpointFacts>,
    #[serde(skip)]
    charge: Charge,
    #[serde(skip)]
    callers: Vec<CallerFacts>,
}

impl Report {
    pub fn of(dataset: &Dataset, options: &ReportOptions) -> Self {
        let total = dataset.total();
        let mut limitations: Vec<String> = dataset.limitations.iter().cloned().collect();
        let parts_by = options.by.unwrap_or(match dataset.sources.len() {
            1 if !dataset.has_snapshots && !dataset.timeline.intervals.is_empty() => Grouping::Minute,
            _ => Grouping::Source,
        });
        if parts_by == Grouping::Minute && dataset.has_snapshots {
            limitations.push("A snapshot's times by minute are rounded up by at most an eighth.".to_owned());
        }
        if !dataset.timeline.has_one_clock() {
            limitations.push("Some sources count from their start and others by the clock, so no change over time is shown.".to_owned());
        }
        if options.expected_interval.is_some() && !dataset.routes.is_empty() {
            limitations.push(
                "truetail's own data leaves no request out, so the corrected view counts slow periods twice."
                    .to_owned(),
            );
        }
        let targets = dataset.targets(&total, options.objective);
        if targets.iter().any(Target::hides_failures) {
            limitations.push("Unserved requests are charged a timeout that is within the objective. They are misses all the same.".to_owned());
        }
        if total.remarks.with_client_time.count() > 0 {
            limitations.push(
                "The percentiles include waiting for slow clients. The targets leave that time out."
                    .to_owned(),
            );
        }
        let endpoints = dataset.endpoints.judged_by(options.objective);
        if !endpoints.is_empty() {
            limitations.push("An endpoint's percentiles are rounded up by at most 1.6%.".to_owned());
        }
        let parts = parts(dataset, &endpoints, parts_by);
        let p99s: Vec<f64> = parts.iter().filter_map(|part| part.honest.get(Percentile::P99)).collect();
        let objective = options.objective.or(dataset.busiest_objective()).unwrap_or(Objective::USUAL);
        let findings = findings::find(dataset, options.objective);
        let charge = dataset.charge(&total);
        let charts = [
            charts::percentile_curve(&total, objective, charge),
            charts::heat_map(&dataset.timeline, objective, charge, &findings, None),
        ];
        let mut details = vec![Block::Charts(charts.into_iter().flatten().collect())];
        details.extend(
            (total.tally.count(Outcome::Ok) < total.tally.requests()).then(|| outcome_shares(&total.tally)),
        );
        if let Some(phases) =
            phase_shares(&dataset.routes.values().map(|route| &route.summary).collect::<Summary>().tally)
        {
            details.extend([Block::Text("The mean request's time, by phase:".to_owned()), phases]);
        }
        // With an objective, the verdict is a gate, and only the percentile decides that.
        let is_about_now = dataset.has_snapshots && options.objective.is_none();
        let time_split = dataset.time_split();
        let mut inside: Vec<Block> = time_split.iter().flat_map(dependency_tables::time_split).collect();
        inside.extend(dependency_tables::dependencies(&dataset.dependencies));
        Report {
            version: VERSION,
            verdict: findings::lead_with(dataset.verdict(&total, &targets), &findings, is_about_now),
            sources: dataset.sources.iter().map(|source| source.name.clone()).collect(),
            covers: dataset.coverage.filter(|_| dataset.timeline.has_one_clock()),
            comparison: None,
            whole: PartFigures::of("all", &total, dataset.in_flight()),
            parts_by,
            parts,
            average_of_p99s: (p99s.len() > 1).then(|| p99s.iter().sum::<f64>() / p99s.len() as f64),
            page_of_calls: PageOfCalls {
                calls: options.calls,
                chance_above_p99: statistics::chance_of_meeting(Percentile::P99, options.calls),
            },
            corrected: options.expected_interval.map(|interval| {
                let times = statistics::corrected(&total.served, interval);
                Corrected {
                    expected_interval: seconds(interval),
                    count: times.count(),
                    mean: times.mean().map(seconds),
                    percentiles: Percentiles::of(&times),
                }
            }),
            targets,
            findings,
            capacity: OfSource::all(dataset, |source| source.estimate.clone()),
            time_split,
            dependencies: dataset.dependencies.all().iter().map(DependencyFacts::figures).collect(),
            ceilings: OfSource::all(dataset, |source| {
                (!source.ceilings.0.is_empty()).then(|| CeilingList { lowest_first: source.ceilings.clone() })
            }),
            inside,
            service_cpu: OfSource::all(dataset, |source| source.cpu),
            limitations,
            slowest: dataset.slowest.slowest_first().into_iter().cloned().collect(),
            details,
            endpoints,
            callers: dataset.callers.clone(),
            charge,
        }
    }
}

fn parts(dataset: &Dataset, endpoints: &[EndpointFacts], by: Grouping) -> Vec<PartFigures> {
    match by {
        Grouping::Source => dataset
            .sources
            .iter()
            .map(|each| PartFigures::of(&each.name, &each.summary, each.in_flight))
            .collect(),
        Grouping::Route => dataset
            .routes
            .iter()
            .map(|(name, each)| PartFigures::of(name, &each.summary, each.in_flight))
            .collect(),
        Grouping::Endpoint => endpoints.iter().map(PartFigures::of_endpoint).collect(),
        Grouping::Caller => dataset.callers.iter().map(PartFigures::of_caller).collect(),
        Grouping::Minute => {
            let minutes = dataset.timeline.in_steps_of(60).intervals.into_iter();
            minutes.map(|(start, summary)| PartFigures::of(&Timeline::label(start), &summary, 0)).collect()
        }
    }
}
