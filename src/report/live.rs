//! What the live page shows for one choice: fragments of HTML and charts, by their place on the page.

use std::collections::BTreeMap;

use serde::Serialize;

use super::banner;
use super::dependency_tables;
use super::listing;
use super::render::blocks::{STREAMS, VIEWS, cells, charged, findings_block, outcome_shares, phase_shares};
use super::render::charts::{self, Chart};
use super::render::html;
use super::render::page::{Block, Cell, Listing, Row, Tone};
use super::sources::{self, Options, snapshot};
use crate::base::text::{count, readable, time};
use crate::base::time::Nanos;
use crate::diagnose::dataset::Dataset;
use crate::diagnose::endpoints::EndpointFacts;
use crate::diagnose::findings::{self, Finding, IncidentFacts};
use crate::diagnose::requests::{RequestName, SlowRequest};
use crate::diagnose::verdict::{Charge, Objective, Target, Timeline};
use crate::formats::snapshot::{Document, InFlight, Interval};
use crate::measure::{Distribution, Percentiles, Summary};

const ROWS_SHOWN: usize = 500;
const REQUESTS_SHOWN: usize = 10;
const NO_ENDPOINTS: &str = "None has had a request lately, or the setting endpoints is false.";
const NO_SPLIT: &str = "Neither the service's CPU time nor a dependency's has been measured yet.";
const NO_DEPENDENCIES: &str = "The service holds no TCP connection to anything.";
const NO_FAILURES_KEPT: &str = "Later failures elsewhere have taken their place. The log has more.";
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
    /// The whole service's state in a word.
    title: &'static str,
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

    let is_idle =
        everything.total().ended() + everything.in_flight() == 0 && banner::silence(&document).is_none();
    let has_news = !is_idle || !findings.is_empty() || !document.slowest.is_empty();
    let state = [
        (is_idle, "idle"),
        (has_news, "news"),
        (endpoint.is_some(), "endpoint"),
        (endpoint.as_ref().is_some_and(|endpoint| endpoint.summary.streams.is_some()), "streams"),
        (document.withheld.is_some(), "withheld"),
    ];

    let length = snapshot::window_length(&window.label);
    let whole = dataset_of(&document, length)?;
    let whole_total = whole.total();
    let whole_verdict = whole.verdict(&whole_total, &whole.targets(&whole_total, None));
    let whole_verdict = findings::lead_with(whole_verdict, &findings, true);
    let inside = inside(&whole);
    let chosen = match route {
        Some(route) => {
            document.routes.retain(|each| each.name == *route);
            document.timeline = timeline.unwrap_or_default();
            endpoints.retain(|each| each.route.as_ref() == Some(route));
            dataset_of(&document, length)?
        }
        None => whole,
    };
    let total = chosen.total();
    let mut targets = chosen.targets(&total, None);
    targets.sort_by(|a, b| b.missed.cmp(&a.missed).then(b.excess().total_cmp(&a.excess())));
    let objective = chosen.busiest_objective().unwrap_or(Objective::USUAL);
    let is_concerned = |finding: &&Finding| {
        let IncidentFacts { routes, endpoints, .. } = &finding.incident;
        let is_of_endpoint = |endpoint: &EndpointFacts| {
            endpoints.contains(&endpoint.name)
                || finding.culprit.as_ref().is_some_and(|culprit| culprit.endpoint == endpoint.name)
        };
        route.is_none_or(|route| routes.contains(route) || !finding.is_incident())
            && endpoint.as_ref().is_none_or(is_of_endpoint)
    };
    let findings: Vec<Finding> = findings.iter().filter(is_concerned).cloned().collect();
    let verdict = match &endpoint {
        Some(endpoint) => {
            let route = endpoint.route.as_ref().and_then(|name| everything.routes.get(name));
            banner::of_endpoint(endpoint, route.map_or(objective, |route| route.objective), findings.first())
        }
        None => {
            let share =
                if route.is_some() { total.ended() as f64 / whole_total.ended().max(1) as f64 } else { 1.0 };
            banner::of_service(
                &findings::lead_with(chosen.verdict(&total, &targets), &findings, true),
                &document,
                share,
            )
        }
    };
    let is_missed = endpoint.is_none() && targets.iter().any(|target| target.missed);
    let summary = endpoint.as_ref().map_or(total, |endpoint| endpoint.summary.to_summary());

    let is_chosen = |name: &RequestName, of_route: &str| {
        route.is_none_or(|route| route == of_route)
            && (endpoint.is_none() || name.endpoint() == choice.endpoint)
    };
    let links =
        |name: &str| endpoints.iter().any(|each| each.name == name).then(|| link("endpoint", name, choice));
    let charge = chosen.charge(&summary);
    let mut slowest: Vec<&SlowRequest> = document.slowest.iter().collect();
    slowest.retain(|request| is_chosen(&request.name, &request.route));
    let or_text = |block: Option<Block>, words: &str| vec![block.unwrap_or(Block::Text(words.to_owned()))];
    let no_failures = if summary.tally.failed() > 0 { NO_FAILURES_KEPT } else { "None." };
    let estimate = document.estimates.as_ref();
    let fragments = [
        ("start", how_to_start(&document)),
        ("notice", notices(choice, route.is_some(), endpoint.is_some(), &document)),
        ("verdict", vec![verdict]),
        ("views", views(&summary, endpoint.is_none(), charge)),
        (
            "streams",
            listing::streams(&endpoint)
                .into_iter()
                .flat_map(|table| [table, Block::Text(STREAMS.to_owned())])
                .collect(),
        ),
        ("findings", vec![findings_block(findings.clone(), is_missed)]),
        (
            "endpoints",
            or_text(
                listing::endpoints(&endpoints, ROWS_SHOWN, chosen.lowest_charge, &links),
                document.withheld.as_deref().unwrap_or(NO_ENDPOINTS),
            ),
        ),
        ("slowest", or_text(listing::requests(&slowest, REQUESTS_SHOWN, &links), NO_SLOWEST)),
        ("failures", or_text(listing::latest_failures(&slowest, REQUESTS_SHOWN, &links), no_failures)),
        (
            "callers",
            or_text(
                listing::callers(&document.callers, REQUESTS_SHOWN),
                document.withheld.as_deref().unwrap_or("None."),
            ),
        ),
        ("outcomes", vec![outcome_shares(&summary.tally)]),
        ("phases", or_text(phase_shares(&summary.tally), "No request has ended in this window.")),
        ("oldest", vec![oldest(&document, endpoint.as_ref(), &links)]),
        ("routes", vec![routes_table(&chosen, &targets, choice)]),
        ("estimate", capacity(&document)),
    ];
    let mut steps = Timeline::default();
    document.timeline.iter().for_each(|each| steps.add(each.start, each.seconds, &each.summary));
    let charts = [
        ("curve", charts::percentile_curve(&summary, objective, charge)),
        (
            "heat",
            charts::heat_map(&steps, objective, charge, &findings, Some(document.time as i64))
                .filter(|_| endpoint.is_none()),
        ),
        ("capacity", estimate.and_then(charts::capacity_curve).filter(|_| endpoint.is_none())),
    ];
    Ok(View {
        upstream: document.upstream.clone(),
        title: if is_idle && findings.is_empty() { "No traffic" } else { banner::state_word(&whole_verdict) },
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
            offered: offered.iter().map(|each| each.window.clone()).collect(),
        }
    }
}

fn dataset_of(document: &Document, window: Option<Nanos>) -> anyhow::Result<Dataset> {
    let mut dataset = Dataset::default();
    sources::add_snapshot(&mut dataset, "", document, &Options { window, ..Options::default() })?;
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

fn notices(choice: &Choice, has_route: bool, has_endpoint: bool, document: &Document) -> Vec<Block> {
    let no_route = choice.route.as_ref().filter(|_| !has_route);
    let no_route = no_route.map(|name| format!("There is no route {name:?}, so this shows all routes."));
    let no_endpoint = choice.endpoint.as_ref().filter(|_| !has_endpoint);
    let no_endpoint = no_endpoint.map(|name| {
        format!("The endpoint {:?} has had no request lately, so this shows all endpoints.", readable(name))
    });
    no_route.into_iter().chain(no_endpoint).chain(banner::notices(document)).map(Block::Text).collect()
}

fn routes_table(dataset: &Dataset, targets: &[Target], choice: &Choice) -> Block {
    let row = |target: &Target| {
        let name = target.route.as_ref()?;
        let summary = &dataset.routes.get(name)?.summary;
        let requests = summary.honest.count();
        let reached = target.reached?;
        let mark = if target.missed { "missed: " } else { "" };
        let cells = [
            Cell::text(name),
            Cell::count(requests),
            Cell::number(target.objective.to_string(), target.objective.seconds),
            Cell::number(format!("{mark}{}", dataset.charge(summary).show(reached)), reached),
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

fn views(summary: &Summary, has_served: bool, charge: Charge) -> Vec<Block> {
    let row = |name: &str, times: &Distribution| -> Vec<String> {
        let percentiles = cells(&Percentiles::of(times), times.count(), charge);
        [name.to_owned()].into_iter().chain(percentiles).chain([count(times.count())]).collect()
    };
    let rows = [row("honest", &summary.honest)]
        .into_iter()
        .chain(has_served.then(|| row("served", &summary.served)));
    let table = Block::table(&["", "p50", "p95", "p99", "p99.9", "max", "requests"], rows);
    let notes = charged(&Percentiles::of(&summary.honest), charge).into_iter().chain([VIEWS.to_owned()]);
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
