//! A report as a page.

use super::{CeilingList, Grouping, OfSource, PageOfCalls, PartFigures, Report};
use crate::base::text::{count, percent, several, time, time_or_dash};
use crate::diagnose::requests::SlowRequest;
use crate::diagnose::verdict::{Charge, State};
use crate::measure::{Percentile, Percentiles};
use crate::report::comparison::Comparison;
use crate::report::listing::{self, no_links};
use crate::report::render::blocks::{STREAMS, VIEWS, cells, charged, findings_block, verdict_block};
use crate::report::render::charts;
use crate::report::render::page::{Block, Page, Tone};
use crate::report::statistics::Doubt;

const SOURCES_NAMED: usize = 5;
const ENDPOINTS_SHOWN: usize = 15;
const REQUESTS_SHOWN: usize = 5;

impl Report {
    /// The beginning of the page: the verdict and the findings.
    pub fn answer(&self) -> Page {
        let mut blocks = self.verdicts();
        let is_missed = self.targets.iter().any(|target| target.missed);
        blocks.extend([Block::Heading("Findings"), findings_block(self.findings.clone(), is_missed)]);
        Page { title: "truetail report", blocks }
    }

    pub fn page(mut self) -> Page {
        let Page { title, mut blocks } = self.answer();
        blocks.extend([Block::Heading("Summary"), Block::Text(self.scope()), self.views()]);
        blocks.push(Block::List(self.remarks()));
        blocks.append(&mut self.details);
        if let Some(comparison) = &self.comparison {
            blocks.extend([Block::Heading("Against the baseline, honest"), comparison.table()]);
        }
        if self.parts.len() > 1 && !matches!(self.parts_by, Grouping::Endpoint | Grouping::Caller) {
            let (heading, first) = match self.parts_by {
                Grouping::Source => ("By source, honest", "source"),
                Grouping::Minute => ("Over time, honest", "from"),
                Grouping::Route | Grouping::Endpoint | Grouping::Caller => ("By route, honest", "route"),
            };
            let header = [first, "count", "real mean", "p50", "p95", "p99", "p99.9", "max"];
            blocks.extend([
                Block::Heading(heading),
                Block::table(&header, self.parts.iter().map(|part| part.row(self.charge))),
            ]);
        }
        if !self.inside.is_empty() {
            blocks.push(Block::Heading("Where the time goes"));
            blocks.append(&mut self.inside);
        }
        blocks.extend(self.endpoints_and_requests());
        let unrouted = if self.targets.len() > 1 { "without a route" } else { "all" };
        let targets = self.targets.iter().map(|target| {
            let verdict =
                target.reached.map_or("no requests", |_| if target.missed { "missed" } else { "met" });
            [
                target.route.as_deref().unwrap_or(unrouted).to_owned(),
                target.objective.to_string(),
                target.reached.map_or("-".to_owned(), |seconds| self.charge.show(seconds)),
                verdict.to_owned(),
            ]
        });
        blocks.extend([
            Block::Heading("Targets"),
            Block::table(&["route", "objective", "reached", ""], targets),
        ]);
        blocks.push(Block::Heading("Capacity"));
        blocks.push(match &self.capacity[..] {
            [] => Block::Text("No source has an estimate. That takes a snapshot of a service in which requests have queued.".to_owned()),
            all => by_source(all),
        });
        let bottleneck = |each: &OfSource<CeilingList>| {
            Some(OfSource { source: each.source.clone(), figure: each.figure.lowest_first.describe()? })
        };
        let bottlenecks: Vec<OfSource<String>> = self.ceilings.iter().filter_map(bottleneck).collect();
        if !bottlenecks.is_empty() {
            blocks.push(by_source(&bottlenecks));
        }
        if !self.service_cpu.is_empty() {
            blocks.push(by_source(&self.service_cpu));
        }
        let busiest = self
            .capacity
            .iter()
            .map(|each| &each.figure)
            .max_by(|a, b| a.utilization_ratio.value.total_cmp(&b.utilization_ratio.value));
        blocks.push(Block::Charts(busiest.and_then(charts::capacity_curve).into_iter().collect()));
        self.limitations
            .push("Percentiles are by nearest rank, and rounded up by at most 0.1% and 1 µs.".to_owned());
        blocks.extend([Block::Heading("Limitations"), Block::List(self.limitations)]);
        Page { title, blocks }
    }

    fn scope(&self) -> String {
        let mut named = self.sources.iter().take(SOURCES_NAMED).cloned().collect::<Vec<String>>().join(", ");
        if self.sources.len() > SOURCES_NAMED {
            named += &format!(" and {} more", self.sources.len() - SOURCES_NAMED);
        }
        match self.covers {
            Some(coverage) => format!("This covers {named}: {coverage}."),
            None => format!("This covers {named}."),
        }
    }

    fn endpoints_and_requests(&self) -> Vec<Block> {
        let mut blocks = Vec::new();
        let most = if self.parts_by == Grouping::Endpoint { usize::MAX } else { ENDPOINTS_SHOWN };
        if let Some(endpoints) = listing::endpoints(&self.endpoints, most, self.charge.0, &no_links) {
            blocks.extend([Block::Heading("By endpoint, honest"), endpoints]);
            blocks.extend(
                (self.endpoints.len() > most)
                    .then(|| Block::Text("--by endpoint lists them all.".to_owned())),
            );
        }
        if let Some(streams) = listing::streams(self.endpoints.iter().take(most)) {
            blocks.extend([Block::Heading("Streams"), streams, Block::Text(STREAMS.to_owned())]);
        }
        let callers =
            listing::callers(&self.callers, usize::MAX).filter(|_| self.parts_by == Grouping::Caller);
        blocks.extend(callers.into_iter().flat_map(|table| [Block::Heading("By caller"), table]));
        let slowest: Vec<&SlowRequest> = self.slowest.iter().collect();
        if let Some(requests) = listing::requests(&slowest, REQUESTS_SHOWN, &no_links) {
            blocks.extend([Block::Heading("Slowest requests"), requests]);
        }
        if let Some(failures) = listing::latest_failures(&slowest, REQUESTS_SHOWN, &no_links) {
            blocks.extend([Block::Heading("Latest failures"), failures]);
        }
        blocks
    }

    /// What is bad comes first, and nothing below it is green.
    fn verdicts(&self) -> Vec<Block> {
        let mut verdicts: Vec<Block> =
            self.comparison.iter().map(Comparison::verdict).chain([self.banner()]).collect();
        let is_bad = |block: &Block| matches!(block, Block::Verdict(Tone::Bad, _));
        verdicts.sort_by_key(|block| !is_bad(block));
        if let [first, Block::Verdict(tone @ Tone::Good, _)] = &mut verdicts[..]
            && is_bad(first)
        {
            *tone = Tone::Neutral;
        }
        verdicts
    }

    fn banner(&self) -> Block {
        let p99 = self.whole.honest.get(Percentile::P99).filter(|_| self.verdict.state == State::Well);
        let figures = p99.filter(|p99| !self.charge.is(*p99)).map(|p99| {
            format!("{}, with an honest p99 of {}.", several(self.whole.count, "request"), time(p99))
        });
        verdict_block(&self.verdict, figures)
    }

    fn views(&self) -> Block {
        let row = |name: &str, samples: u64, mean: Option<f64>, times: &Percentiles| -> Vec<String> {
            [name.to_owned(), count(samples), time_or_dash(mean)]
                .into_iter()
                .chain(cells(times, samples, self.charge))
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
        let mut remarks: Vec<String> = self
            .whole
            .doubtful
            .iter()
            .filter(|doubt| !self.charge.is(doubt.low))
            .map(Doubt::to_string)
            .collect();
        remarks.push(VIEWS.to_owned());
        remarks.extend(charged(&self.whole.honest, self.charge));
        if self.whole.count > self.whole.served_count {
            let mean = time_or_dash(self.whole.mean);
            remarks.push(format!(
                "Rejected requests are in neither view. The mean of all real times is {mean}."
            ));
        }
        remarks.extend(self.corrected.iter().map(|view| {
            format!("The corrected view adds the requests that a tester sending every {} left out while it waited. It is an estimate.", time(view.expected_interval))
        }));
        if let Some(p99) =
            self.whole.honest.get(Percentile::P99).filter(|p99| *p99 > 0.0 && !self.charge.is(*p99))
        {
            if let Some(average) = self.average_of_p99s.filter(|average| time(*average) != time(p99)) {
                let error = percent((average / p99 - 1.0).abs());
                let side = if average < p99 { "low" } else { "high" };
                remarks.push(format!(
                    "The average of the {} parts' p99s would be {}: {error} too {side}.",
                    self.parts.len(),
                    time(average)
                ));
            }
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

fn by_source(all: &[OfSource<impl std::fmt::Display>]) -> Block {
    Block::List(all.iter().map(|each| format!("{}: {}", each.source, each.figure)).collect())
}

impl PartFigures {
    fn row(&self, charge: Charge) -> Vec<String> {
        [self.name.clone(), count(self.count), time_or_dash(self.mean)]
            .into_iter()
            .chain(cells(&self.honest, self.honest_count, charge))
            .collect()
    }
}
