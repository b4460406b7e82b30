//! What the live page shows for one route and window: fragments of HTML and charts, by their place on the page.

use std::collections::BTreeMap;

use serde::Serialize;

use super::blocks::{cells, findings_block, outcome_shares, phase_shares};
use super::charts::{self, Chart};
use super::dataset::{Dataset, Objective, Source, Timeline, shown};
use super::page::{Block, Tone};
use super::{findings, html};
use crate::export::document::{Document, Interval, Route};
use crate::measure::{Distribution, Percentiles, Summary};
use crate::text::{count, three_digits, time};
use crate::time::{from_seconds, seconds};

const ROUTES_SHOWN: usize = 12;
const OLDEST_SHOWN: usize = 6;

#[derive(Serialize)]
pub struct View {
    upstream: String,
    routes: Vec<String>,
    windows: Vec<String>,
    window: String,
    has_traffic: bool,
    fragments: BTreeMap<&'static str, String>,
    charts: BTreeMap<&'static str, Option<Chart>>,
}

/// `route` is `None` for all together. `timeline` is that route's.
pub fn view(
    document: &Document,
    route: Option<&str>,
    window: Option<&str>,
    timeline: &[Interval],
) -> anyhow::Result<View> {
    let windows: Vec<String> = document
        .routes
        .iter()
        .take(1)
        .flat_map(|route| &route.windows)
        .map(|each| each.window.clone())
        .collect();
    let index = windows.iter().position(|label| Some(label.as_str()) == window).unwrap_or(windows.len() / 2);
    let chosen: Vec<&Route> =
        document.routes.iter().filter(|each| route.is_none_or(|name| name == each.name)).collect();
    let mut dataset = Dataset::default();
    let mut source = Source::default();
    let mut steps = Timeline::default();
    dataset.add_snapshot(&mut source, document, None)?;
    let mut summary = Summary::default();
    let mut covered = 0.0;
    let mut rows = Vec::new();
    for (route, window) in chosen.iter().filter_map(|route| Some((route, route.windows.get(index)?))) {
        summary.merge(&window.summary);
        covered = window.seconds;
        let objective = Objective::of(route);
        let mut own = Summary::default();
        own.merge(&window.summary);
        rows.extend(objective.reached(&own.honest).map(|reached| Row {
            route,
            objective,
            reached,
            requests: own.honest.count(),
            hides_failures: dataset.hides_failures(objective, &own, route.in_flight),
        }));
    }
    rows.sort_by(|a, b| b.is_missed().cmp(&a.is_missed()).then(b.excess().total_cmp(&a.excess())));
    let objective = rows.iter().max_by_key(|row| row.requests).map_or(Objective::USUAL, |row| row.objective);
    let has_traffic = source.summary.tally.requests() + source.in_flight > 0;
    dataset.sources.push(source);
    timeline.iter().for_each(|each| steps.add(each.start, each.seconds, &each.summary));
    let findings = findings::find(&dataset, dataset.busiest_objective().unwrap_or(objective));
    let fragments = [
        ("verdict", verdict(&rows, summary.tally.requests() as f64 / covered)),
        ("views", views(&summary)),
        ("findings", findings_block(findings, rows.iter().any(Row::is_missed))),
        ("outcomes", outcome_shares(&summary.tally)),
        (
            "phases",
            phase_shares(&summary.tally)
                .unwrap_or(Block::Text("No request has ended in this window.".to_owned())),
        ),
        ("oldest", oldest(&chosen)),
        (
            "routes",
            Block::table(
                &["route", "requests", "objective", "reached"],
                rows.iter().take(ROUTES_SHOWN).map(Row::cells),
            ),
        ),
        (
            "estimate",
            Block::Text(document.estimates.as_ref().map_or(NO_ESTIMATE.to_owned(), ToString::to_string)),
        ),
    ];
    let charts = [
        ("curve", charts::percentile_curve(&summary, objective)),
        ("heat", charts::heat_map(&steps, objective, Some(document.time as i64))),
        ("capacity", document.estimates.as_ref().and_then(charts::capacity_curve)),
    ];
    Ok(View {
        upstream: document.upstream.clone(),
        routes: document.routes.iter().map(|route| route.name.clone()).collect(),
        window: windows.get(index).cloned().unwrap_or_default(),
        windows,
        has_traffic,
        fragments: fragments.map(|(place, block)| (place, html::fragment(&[block]))).into(),
        charts: charts.into(),
    })
}

const NO_ESTIMATE: &str = "No evidence of a pool inside the service. An estimate needs 20 s of traffic in which requests \
                           sometimes wait for a worker, or the setting service_workers.";

struct Row<'a> {
    route: &'a Route,
    objective: Objective,
    reached: u64,
    requests: u64,
    hides_failures: bool,
}

impl Row<'_> {
    fn excess(&self) -> f64 {
        seconds(self.reached) / self.objective.seconds
    }

    fn is_missed(&self) -> bool {
        self.hides_failures || Distribution::exceeds(self.reached, from_seconds(self.objective.seconds))
    }

    fn cells(&self) -> [String; 4] {
        let mark = if self.is_missed() { "missed: " } else { "" };
        [
            self.route.name.clone(),
            count(self.requests),
            self.objective.to_string(),
            format!("{mark}{}", shown(Some(self.reached))),
        ]
    }
}

/// `rows` has the worst first.
fn verdict(rows: &[Row<'_>], rate: f64) -> Block {
    let Some(worst) = rows.first() else {
        return Block::Verdict(Tone::Neutral, "No requests in this window.".to_owned());
    };
    let name = &worst.route.name;
    let evidence = if worst.hides_failures {
        "too many requests are unserved".to_owned()
    } else {
        format!("an honest {} of {}", worst.objective.percentile(), shown(Some(worst.reached)))
    };
    let limit = time(worst.objective.seconds);
    let load = format!("{} requests a second", three_digits(rate));
    match rows.iter().filter(|row| row.is_missed()).count() {
        0 if rows.len() > 1 => {
            Block::Verdict(Tone::Good, format!("All {} routes meet their objectives, at {load}.", rows.len()))
        }
        0 => Block::Verdict(Tone::Good, format!("The objective of {limit} is met: {evidence}, at {load}.")),
        1 => Block::Verdict(
            Tone::Bad,
            format!("The route \"{name}\" misses its objective of {limit}: {evidence}, at {load} in all."),
        ),
        missed => Block::Verdict(
            Tone::Bad,
            format!(
                "{missed} routes miss their objectives. The worst is \"{name}\": {evidence}, against {limit}."
            ),
        ),
    }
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

fn oldest(routes: &[&Route]) -> Block {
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
