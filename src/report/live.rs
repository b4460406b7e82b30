//! What the live page shows for one choice: fragments of HTML and charts, by their place on the page.

use std::collections::BTreeMap;

use serde::Serialize;

use super::dependency_tables;
use super::listing;
use super::render::blocks::{
    STREAMS, VIEWS, cells, charged_p99, findings_block, outcome_shares, phase_shares, verdict_block,
};
use super::render::charts::{self, Chart};
use super::render::html;
use super::render::page::{Block, Cell, Listing, Row, Tone};
use super::sources::snapshot;
use crate::base::text::{count, several, three_digits, time};
use crate::base::time::Nanos;
use crate::diagnose::dataset::{Dataset, Source};
use crate::diagnose::endpoints::EndpointFacts;
use crate::diagnose::findings;
use crate::diagnose::requests::RequestName;
use crate::diagnose::verdict::{Objective, Target, Timeline};
use crate::formats::snapshot::{Document, InFlight, Interval};
use crate::measure::{Distribution, Percentiles, Summary};

const ROWS_SHOWN: usize = 500;
const REQUESTS_SHOWN: usize = 10;
const NO_ENDPOINTS: &str = "None has had a request lately, or the setting endpoints is false.";
const NO_SPLIT: &str = "Neither the service's CPU time nor a dependency's has been measured yet.";
const NO_DEPENDENCIES: &str = "The service holds no TCP connection to anything.";
const NO_SLOWEST: &str = "None is among the last hour's slowest.";
const NO_ESTIMATE: &str = "No evidence of a pool inside the service. An estimate needs 20 s of traffic in which requests \
                           sometimes wait for a worker, or the setting service_workers.";

/// What the page's address asks for.
pub struct Choice {
    pub route: Option<String>,
    pub endpoint: Option<String>,
    pub window: Option<String>,
}

#[derive(Serialize)]
pub struct View {
    upstream: String,
    routes: Vec<String>,
    windows: Vec<String>,
    window: String,
    /// The words that choose which parts of the page are shown.
    state: Vec<&'static str>,
    fragments: BTreeMap<&'static str, String>,
    charts: BTreeMap<&'static str, Option<Chart>>,
}

/// `timeline` is that of the chosen route, if one is chosen.
pub fn view(
    mut document: Document,
    choice: &Choice,
    timeline: Option<Vec<Interval>>,
) -> anyhow::Result<View> {
    let routes: Vec<String> = document.routes.iter().map(|route| route.name.clone()).collect();
    let everything = dataset_of(&document, None)?;
    let findings = findings::find(&everything, None);
    let mut endpoints = everything.endpoints.all();
    let route = choice.route.as_ref().filter(|name| routes.contains(name));
    let endpoint = endpoints.iter().find(|each| Some(&each.name) == choice.endpoint.as_ref()).cloned();
    let window = ChosenWindow::of(&document, choice, endpoint.is_some());

    let is_idle = everything.total().ended() + everything.in_flight() == 0;
    let has_news = !is_idle || !findings.is_empty() || !document.slowest.is_empty();
    let state = [
        (is_idle, "idle"),
        (has_news, "news"),
        (endpoint.is_some(), "endpoint"),
        (endpoint.as_ref().is_some_and(|endpoint| endpoint.summary.streams.is_some()), "streams"),
        (document.withheld.is_some(), "withheld"),
    ];

    let length = snapshot::window_length(&window.label);
    let inside = inside(&dataset_of(&document, length)?);
    if let Some(route) = route {
        document.routes.retain(|each| each.name == *route);
        document.timeline = timeline.unwrap_or_default();
        endpoints.retain(|each| each.route.as_ref() == Some(route));
    }
    let chosen = dataset_of(&document, length)?;
    let total = chosen.total();
    let mut targets = chosen.targets(&total, None);
    targets.sort_by(|a, b| b.missed.cmp(&a.missed).then(b.excess().total_cmp(&a.excess())));
    let objective = chosen.busiest_objective().unwrap_or(Objective::USUAL);
    let verdict = verdict_block(&chosen.verdict(&total, &targets), load(&total, window.seconds));
    let summary = endpoint.as_ref().map_or(total, |endpoint| endpoint.summary.to_summary());

    let is_chosen = |name: &RequestName, of_route: &str| {
        route.is_none_or(|route| route == of_route)
            && (endpoint.is_none() || name.endpoint() == choice.endpoint)
    };
    let links =
        |name: &str| endpoints.iter().any(|each| each.name == name).then(|| link("endpoint", name, choice));
    let mut slowest = everything.slowest.slowest_first();
    slowest.retain(|request| is_chosen(&request.name, &request.route));
    let or_text = |block: Option<Block>, words: &str| vec![block.unwrap_or(Block::Text(words.to_owned()))];
    let estimate = document.estimates.as_ref();
    let fragments = [
        ("start", how_to_start(&document)),
        ("notice", notices(choice, route.is_some(), endpoint.as_ref())),
        ("verdict", vec![verdict]),
        ("views", views(&summary, endpoint.is_none(), chosen.lowest_charge)),
        (
            "streams",
            listing::streams(&endpoint)
                .into_iter()
                .flat_map(|table| [table, Block::Text(STREAMS.to_owned())])
                .collect(),
        ),
        ("findings", vec![findings_block(findings, targets.iter().any(|target| target.missed))]),
        (
            "endpoints",
            or_text(
                listing::endpoints(&endpoints, ROWS_SHOWN, &links),
                document.withheld.as_deref().unwrap_or(NO_ENDPOINTS),
            ),
        ),
        ("slowest", or_text(listing::requests(&slowest, REQUESTS_SHOWN, &links), NO_SLOWEST)),
        ("failures", or_text(listing::latest_failures(&slowest, REQUESTS_SHOWN, &links), "None.")),
        ("outcomes", vec![outcome_shares(&summary.tally)]),
        ("phases", or_text(phase_shares(&summary.tally), "No request has ended in this window.")),
        ("oldest", vec![oldest(&document, endpoint.as_ref(), &links)]),
        ("routes", vec![routes_table(&chosen, &targets, choice)]),
        ("estimate", capacity(&document)),
    ];
    let mut steps = Timeline::default();
    document.timeline.iter().for_each(|each| steps.add(each.start, each.seconds, &each.summary));
    let charts = [
        ("curve", charts::percentile_curve(&summary, objective)),
        (
            "heat",
            charts::heat_map(&steps, objective, Some(document.time as i64)).filter(|_| endpoint.is_none()),
        ),
        ("capacity", estimate.and_then(charts::capacity_curve).filter(|_| endpoint.is_none())),
    ];
    Ok(View {
        upstream: document.upstream.clone(),
        routes,
        window: window.label,
        windows: window.offered,
        state: state.into_iter().filter_map(|(holds, word)| holds.then_some(word)).collect(),
        fragments: fragments
            .into_iter()
            .chain(inside)
            .map(|(place, blocks)| (place, html::fragment(&blocks)))
            .collect(),
        charts: charts.into(),
    })
}

/// What goes on inside the service, which cannot be told apart by route.
fn inside(dataset: &Dataset) -> [(&'static str, Vec<Block>); 2] {
    let or_text = |blocks: Vec<Block>, words: &str| {
        if blocks.is_empty() { vec![Block::Text(words.to_owned())] } else { blocks }
    };
    let split = dataset.time_split().iter().flat_map(dependency_tables::time_split).collect();
    [
        ("split", or_text(split, NO_SPLIT)),
        ("dependencies", or_text(dependency_tables::dependencies(&dataset.dependencies), NO_DEPENDENCIES)),
    ]
}

struct ChosenWindow {
    label: String,
    seconds: f64,
    offered: Vec<String>,
}

impl ChosenWindow {
    /// An endpoint has only the longest window.
    fn of(document: &Document, choice: &Choice, is_endpoint: bool) -> Self {
        let all = document.routes.first().map_or(&[][..], |route| &route.windows);
        let offered = if is_endpoint { &all[all.len().saturating_sub(1)..] } else { all };
        let asked = offered.iter().find(|each| Some(&each.window) == choice.window.as_ref());
        let chosen = asked.or(offered.get(offered.len() / 2));
        ChosenWindow {
            label: chosen.map(|each| each.window.clone()).unwrap_or_default(),
            seconds: chosen.map_or(0.0, |each| each.seconds),
            offered: offered.iter().map(|each| each.window.clone()).collect(),
        }
    }
}

fn dataset_of(document: &Document, window: Option<Nanos>) -> anyhow::Result<Dataset> {
    let mut dataset = Dataset::default();
    let mut source = Source::default();
    snapshot::add(&mut dataset, &mut source, document, window)?;
    dataset.sources.push(source);
    Ok(dataset)
}

fn link(key: &str, name: &str, choice: &Choice) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.append_pair(key, name).extend_pairs(choice.window.iter().map(|window| ("window", window)));
    format!("#{}", query.finish())
}

fn how_to_start(document: &Document) -> Vec<Block> {
    let upstream = &document.upstream;
    let port = document.listen.as_deref().unwrap_or("truetail's traffic port");
    let mut blocks =
        vec![Block::Text(format!("Send requests to {port} in place of {upstream}, and this page fills in."))];
    if document.upstream_up == Some(false) {
        let warning =
            format!("The service at {upstream} is unreachable. Start it, or correct the setting upstream.");
        blocks.push(Block::Verdict(Tone::Bad, warning));
    }
    blocks
}

fn notices(choice: &Choice, has_route: bool, endpoint: Option<&EndpointFacts>) -> Vec<Block> {
    let no_route = choice.route.as_ref().filter(|_| !has_route);
    let no_route = no_route.map(|name| format!("There is no route {name:?}, so this shows all routes."));
    let of_endpoint = choice.endpoint.as_ref().map(|name| match endpoint {
        Some(EndpointFacts { summary, .. }) => {
            format!(
                "{name}: {} of its {} missed the objective.",
                count(summary.misses),
                several(summary.count(), "request")
            )
        }
        None => format!("The endpoint {name:?} has had no request lately, so this shows all endpoints."),
    });
    no_route.into_iter().chain(of_endpoint).map(|words| Block::Verdict(Tone::Neutral, words)).collect()
}

fn load(summary: &Summary, seconds: f64) -> Option<String> {
    let rate = summary.ended() as f64 / seconds;
    (rate > 0.0).then(|| format!("The load is {} requests a second.", three_digits(rate)))
}

fn routes_table(dataset: &Dataset, targets: &[Target], choice: &Choice) -> Block {
    let row = |target: &Target| {
        let name = target.route.as_ref()?;
        let requests = dataset.routes.get(name)?.summary.honest.count();
        let reached = target.reached?;
        let mark = if target.missed { "missed: " } else { "" };
        let cells = [
            Cell::text(name),
            Cell::count(requests),
            Cell::number(target.objective.to_string(), target.objective.seconds),
            Cell::number(format!("{mark}{}", time(reached)), reached),
        ];
        Some(Row { link: Some(link("route", name, choice)), cells: cells.into() })
    };
    let mut rows: Vec<Row> = targets.iter().filter_map(row).collect();
    let whole = rows.len();
    rows.truncate(ROWS_SHOWN);
    Block::Listing(Listing {
        header: &["route", "requests", "objective", "reached"],
        minor: &["requests"],
        rows,
        whole,
    })
}

fn views(summary: &Summary, has_served: bool, charge: Option<f64>) -> Vec<Block> {
    let row = |name: &str, times: &Distribution| -> Vec<String> {
        let percentiles = cells(&Percentiles::of(times), times.count());
        [name.to_owned()].into_iter().chain(percentiles).chain([count(times.count())]).collect()
    };
    let rows = [row("honest", &summary.honest)]
        .into_iter()
        .chain(has_served.then(|| row("served", &summary.served)));
    let table = Block::table(&["", "p50", "p95", "p99", "p99.9", "max", "requests"], rows);
    let notes = charged_p99(&Percentiles::of(&summary.honest), charge).into_iter().chain([VIEWS.to_owned()]);
    [table].into_iter().chain(notes.map(Block::Text)).collect()
}

fn oldest(document: &Document, endpoint: Option<&EndpointFacts>, links: listing::Links<'_>) -> Block {
    let routes = document.routes.iter();
    let mut open: Vec<(&String, &InFlight)> =
        routes.flat_map(|route| route.oldest_in_flight.iter().map(|each| (&route.name, each))).collect();
    open.retain(|(_, each)| {
        endpoint.is_none_or(|endpoint| each.name.endpoint().as_ref() == Some(&endpoint.name))
    });
    let of_routes = || document.routes.iter().map(|route| route.in_flight).sum();
    let whole = endpoint.map_or_else(of_routes, |endpoint| endpoint.summary.in_flight);
    if whole == 0 {
        return Block::Text("Nothing is in flight.".to_owned());
    }
    open.sort_by(|a, b| b.1.age_seconds.total_cmp(&a.1.age_seconds));
    let row = |(route, each): &(&String, &InFlight)| {
        let age = Cell::number(time(each.age_seconds), each.age_seconds);
        let title = Cell::text(&listing::title(&each.name, route));
        Row {
            link: each.name.endpoint().and_then(|name| links(&name)),
            cells: vec![title, age, Cell::text(&each.phase), listing::ids(&each.name)],
        }
    };
    let rows = open.iter().take(REQUESTS_SHOWN).map(row).collect();
    Block::Listing(Listing {
        header: &["request", "age", "phase", "ids"],
        minor: &[],
        rows,
        whole: whole as usize,
    })
}

fn capacity(document: &Document) -> Vec<Block> {
    let pool = document.estimates.as_ref().map_or(NO_ESTIMATE.to_owned(), ToString::to_string);
    let limits = document.pools.iter().filter_map(|pool| pool.policy.describe(&pool.name, pool.limit));
    let cpu = document.service_cpu.map(|cpu| cpu.to_string());
    limits.chain([pool]).chain(document.ceilings.describe()).chain(cpu).map(Block::Text).collect()
}
