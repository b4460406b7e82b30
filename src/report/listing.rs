//! The tables of endpoints and of single requests, which a browser can sort. A table without rows is `None`.

use super::render::blocks::cells;
use super::render::page::{Block, Cell, Listing, Row};
use super::statistics;
use crate::base::text::{count, percent, readable, time};
use crate::diagnose::callers::CallerFacts;
use crate::diagnose::endpoints::EndpointFacts;
use crate::diagnose::requests::{RequestName, SlowRequest};
use crate::diagnose::verdict::{Charge, Timeline};
use crate::measure::{Percentile, Percentiles};

/// Gives the address of an endpoint's view, on a page that has such views.
pub type Links<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn no_links(_: &str) -> Option<String> {
    None
}

pub fn endpoints(all: &[EndpointFacts], most: usize, charge: Option<f64>, links: Links<'_>) -> Option<Block> {
    let row = |endpoint: &EndpointFacts| {
        let summary = &endpoint.summary;
        let times = Percentiles::of(&summary.honest.unpack());
        let charge = Charge::of(&summary.tally, charge);
        let at = |percentile: Percentile| match times.get(percentile) {
            Some(seconds) => {
                Cell::number(statistics::marked(seconds, summary.honest.count(), percentile, charge), seconds)
            }
            None => Cell::number("-".to_owned(), 0.0),
        };
        let phase =
            endpoint.longest_phase().map(|(phase, share)| format!("{} {}", phase.label(), percent(share)));
        let cells = [
            Cell::text(&readable(&endpoint.name)),
            Cell::count(summary.count()),
            Cell::count(summary.misses),
            Cell::count(summary.tally.failed()),
            at(Percentile::P50),
            at(Percentile::P99),
            Cell::text(&phase.unwrap_or_default()),
        ];
        Row { link: links(&endpoint.name), cells: cells.into() }
    };
    let listing = Listing {
        header: &["endpoint", "requests", "misses", "failed", "p50", "p99", "longest phase"],
        minor: &["requests", "failed", "p50", "longest phase"],
        rows: all.iter().take(most).map(row).collect(),
        whole: all.len(),
    };
    (!all.is_empty()).then_some(Block::Listing(listing))
}

/// Three rows for each of these endpoints that has streams.
pub fn streams<'a>(endpoints: impl IntoIterator<Item = &'a EndpointFacts>) -> Option<Block> {
    let mut rows: Vec<Vec<String>> = Vec::new();
    for endpoint in endpoints {
        let Some(streams) = &endpoint.summary.streams else { continue };
        let figures = [
            ("first token", &streams.first),
            ("longest gap", &streams.longest_gap),
            ("whole length", &streams.length),
        ];
        for (figure, times) in figures {
            let percentiles = cells(&Percentiles::of(&times.unpack()), times.count(), Charge::default());
            let name = format!("{}: {figure}", readable(&endpoint.name));
            rows.push([name, count(times.count())].into_iter().chain(percentiles).collect());
        }
    }
    (!rows.is_empty()).then(|| Block::table(&["", "streams", "p50", "p95", "p99", "p99.9", "max"], rows))
}

/// Names a request by its endpoint, or else by its method and route.
pub fn title(name: &RequestName, route: &str) -> String {
    let by_route = || name.method.as_ref().map_or(route.to_owned(), |method| format!("{method} on {route}"));
    name.endpoint().map_or_else(by_route, |name| readable(&name))
}

pub fn ids(name: &RequestName) -> Cell {
    let ids = [("trace", &name.trace_id), ("request", &name.request_id)];
    let ids: Vec<(&'static str, String)> =
        ids.into_iter().filter_map(|(kind, id)| Some((kind, id.clone()?))).collect();
    let known: Vec<String> = ids.iter().map(|(kind, id)| format!("{kind} {id}")).collect();
    Cell { ids, ..Cell::text(&known.join(", ")) }
}

pub fn callers(all: &[CallerFacts], most: usize) -> Option<Block> {
    let row = |each: &CallerFacts| {
        let mean = each.seconds / each.requests.max(1) as f64;
        let cells = [
            Cell::text(&each.caller),
            Cell::count(each.requests),
            Cell::count(each.misses),
            Cell::number(time(mean), mean),
        ];
        Row { link: None, cells: cells.into() }
    };
    let listing = Listing {
        header: &["caller", "requests, at least", "misses", "real mean"],
        minor: &[],
        rows: all.iter().take(most).map(row).collect(),
        whole: all.len(),
    };
    (!all.is_empty()).then_some(Block::Listing(listing))
}

pub fn latest_failures(all: &[&SlowRequest], most: usize, links: Links<'_>) -> Option<Block> {
    let mut failed: Vec<&SlowRequest> = all.iter().copied().filter(|request| request.has_failed()).collect();
    failed.sort_by(|a, b| b.time.total_cmp(&a.time));
    requests(&failed, most, links)
}

pub fn requests(all: &[&SlowRequest], most: usize, links: Links<'_>) -> Option<Block> {
    let row = |request: &&SlowRequest| {
        let longest = request.phases.iter().max_by(|a, b| a.1.total_cmp(b.1));
        let status =
            request.reason.iter().fold(request.code.clone(), |code, reason| format!("{code} {reason}"));
        let cells = [
            Cell::text(&title(&request.name, &request.route)),
            Cell::number(time(request.duration), request.duration),
            Cell::text(
                &longest.map_or(String::new(), |(phase, seconds)| format!("{phase} {}", time(*seconds))),
            ),
            Cell::text(&status),
            Cell::number(Timeline::label(request.time as i64), request.time),
            ids(&request.name),
        ];
        Row { link: request.name.endpoint().and_then(|name| links(&name)), cells: cells.into() }
    };
    let listing = Listing {
        header: &["request", "took", "longest phase", "status", "ended, UTC", "ids"],
        minor: &["longest phase", "ended, UTC"],
        rows: all.iter().take(most).map(row).collect(),
        whole: all.len(),
    };
    (!all.is_empty()).then_some(Block::Listing(listing))
}
