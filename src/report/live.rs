//! What the live page shows for one route and window: fragments of HTML and charts, by their place on the page.

use std::collections::BTreeMap;

use serde::Serialize;

use super::blocks::{cells, findings_block, outcome_shares, phase_shares, verdict_block};
use super::charts::{self, Chart};
use super::dataset::{Dataset, Source};
use super::page::Block;
use super::{findings, html};
use crate::export::document::{Document, Interval, Route};
use crate::measure::{Percentiles, Summary};
use crate::text::{count, three_digits, time};
use crate::time::{Nanos, from_duration};
use crate::verdict::{Objective, Target, Timeline};

const ROUTES_SHOWN: usize = 12;
const OLDEST_SHOWN: usize = 6;
const NO_ESTIMATE: &str = "No evidence of a pool inside the service. An estimate needs 20 s of traffic in which requests \
                           sometimes wait for a worker, or the setting service_workers.";

#[derive(Serialize)]
pub struct View {
    upstream: String,
    routes: Vec<String>,
    windows: Vec<String>,
    window: String,
    /// Without any traffic or finding, the page says only that it waits.
    has_news: bool,
    fragments: BTreeMap<&'static str, String>,
    charts: BTreeMap<&'static str, Option<Chart>>,
}

/// `route` is `None` for all together, and `timeline` is then `None` too. Otherwise it is that route's.
pub fn view(
    mut document: Document,
    route: Option<&str>,
    window: Option<&str>,
    timeline: Option<Vec<Interval>>,
) -> anyhow::Result<View> {
    let routes: Vec<String> = document.routes.iter().map(|route| route.name.clone()).collect();
    let layout = document.routes.first().map_or(&[][..], |route| &route.windows);
    let windows: Vec<String> = layout.iter().map(|each| each.window.clone()).collect();
    let index = windows.iter().position(|label| Some(label.as_str()) == window).unwrap_or(windows.len() / 2);
    let window = windows.get(index).cloned().unwrap_or_default();
    let covered = layout.get(index).map_or(0.0, |each| each.seconds);

    let everything = dataset_of(&document, None)?;
    let findings = findings::find(&everything, None);
    let has_news = !findings.is_empty() || everything.total().ended() + everything.in_flight() > 0;

    document.routes.retain(|each| route.is_none_or(|name| name == each.name));
    if let Some(timeline) = timeline {
        document.timeline = timeline;
    }
    let chosen = dataset_of(&document, humantime::parse_duration(&window).ok().map(from_duration))?;
    let summary = chosen.total();
    let mut targets = chosen.targets(&summary, None);
    targets.sort_by(|a, b| b.missed.cmp(&a.missed).then(b.excess().total_cmp(&a.excess())));
    let objective = chosen.busiest_objective().unwrap_or(Objective::USUAL);
    let mut steps = Timeline::default();
    document.timeline.iter().for_each(|each| steps.add(each.start, each.seconds, &each.summary));

    let no_phases = || Block::Text("No request has ended in this window.".to_owned());
    let estimate = document.estimates.as_ref();
    let fragments = [
        ("verdict", verdict_block(&chosen.verdict(&summary, &targets), load(&summary, covered))),
        ("views", views(&summary)),
        ("findings", findings_block(findings, targets.iter().any(|target| target.missed))),
        ("outcomes", outcome_shares(&summary.tally)),
        ("phases", phase_shares(&summary.tally).unwrap_or_else(no_phases)),
        ("oldest", oldest(&document.routes)),
        ("routes", routes_table(&chosen, &targets)),
        ("estimate", Block::Text(estimate.map_or(NO_ESTIMATE.to_owned(), ToString::to_string))),
    ];
    let charts = [
        ("curve", charts::percentile_curve(&summary, objective)),
        ("heat", charts::heat_map(&steps, objective, Some(document.time as i64))),
        ("capacity", estimate.and_then(charts::capacity_curve)),
    ];
    Ok(View {
        upstream: document.upstream.clone(),
        routes,
        window,
        windows,
        has_news,
        fragments: fragments.map(|(place, block)| (place, html::fragment(&[block]))).into(),
        charts: charts.into(),
    })
}

fn dataset_of(document: &Document, window: Option<Nanos>) -> anyhow::Result<Dataset> {
    let mut dataset = Dataset::default();
    let mut source = Source::default();
    dataset.add_snapshot(&mut source, document, window)?;
    dataset.sources.push(source);
    Ok(dataset)
}

fn load(summary: &Summary, seconds: f64) -> Option<String> {
    let rate = summary.ended() as f64 / seconds;
    (rate > 0.0).then(|| format!("The load is {} requests a second.", three_digits(rate)))
}

fn routes_table(dataset: &Dataset, targets: &[Target]) -> Block {
    let row = |target: &Target| {
        let name = target.route.as_ref()?;
        let mark = if target.missed { "missed: " } else { "" };
        Some([
            name.clone(),
            count(dataset.routes.get(name)?.summary.honest.count()),
            target.objective.to_string(),
            format!("{mark}{}", time(target.reached?)),
        ])
    };
    Block::table(
        &["route", "requests", "objective", "reached"],
        targets.iter().filter_map(row).take(ROUTES_SHOWN),
    )
}

fn views(summary: &Summary) -> Block {
    let rows =
        [("honest", &summary.honest), ("served", &summary.served)].map(|(name, times)| -> Vec<String> {
            [name.to_owned()]
                .into_iter()
                .chain(cells(&Percentiles::of(times), times.count()))
                .chain([count(times.count())])
                .collect()
        });
    Block::table(&["", "p50", "p95", "p99", "p99.9", "max", "requests"], rows)
}

fn oldest(routes: &[Route]) -> Block {
    let mut open: Vec<(&String, f64, &String)> = routes
        .iter()
        .flat_map(|route| {
            route.oldest_in_flight.iter().map(|each| (&route.name, each.age_seconds, &each.phase))
        })
        .collect();
    if open.is_empty() {
        return Block::Text("Nothing is in flight.".to_owned());
    }
    open.sort_by(|a, b| b.1.total_cmp(&a.1));
    let header = format!("of {}", count(routes.iter().map(|route| route.in_flight).sum()));
    Block::table(
        &[&header, "phase", "age"],
        open.iter()
            .take(OLDEST_SHOWN)
            .map(|(route, age, phase)| [(*route).clone(), (*phase).clone(), time(*age)]),
    )
}
