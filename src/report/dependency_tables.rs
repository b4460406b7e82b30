//! The blocks that show what the service waits for.

use super::render::page::{Block, Cell, Listing, Row};
use crate::base::text::{percent, several, three_digits, time};
use crate::diagnose::dependencies::{DependencyFacts, DependencySet, TimeSplit};

const ROWS_SHOWN: usize = 25;
/// A pool is said to be full from this share of the time on, and replies to lie unread from this mean number.
const NOTABLE: f64 = 0.05;
/// Parts that add up to more than this share of the whole are beyond the error of their measurement.
const OVERLAPPING: f64 = 1.15;

pub fn time_split(split: &TimeSplit) -> Vec<Block> {
    let mut parts = vec![("truetail's queue", split.queue)];
    parts.extend(split.cpu.map(|seconds| ("the service's CPU", seconds)));
    let mut dependencies: Vec<(&str, f64)> =
        split.dependencies.iter().map(|(name, seconds)| (name.as_str(), *seconds)).collect();
    dependencies.sort_by(|a, b| b.1.total_cmp(&a.1));
    parts.extend(dependencies);
    parts.push(("the rest", split.rest));
    let whole: f64 = parts.iter().map(|(_, seconds)| seconds).sum();
    let shares = parts.into_iter().map(|(name, seconds)| (name.to_owned(), time(seconds), seconds / whole));
    let note = if whole > OVERLAPPING * split.seconds {
        format!(
            "These add up to more than the mean request's {}: some run side by side, or serve requests that have not ended.",
            time(split.seconds)
        )
    } else {
        "The rest is all that is not measured, such as a wait for a worker or for a free connection."
            .to_owned()
    };
    vec![Block::Shares(shares.collect()), Block::Text(note)]
}

/// This is empty where no source has any, and none says why.
pub fn dependencies(set: &DependencySet) -> Vec<Block> {
    let all = set.all();
    let shown = &all[..all.len().min(ROWS_SHOWN)];
    let listing = Listing {
        header: &["dependency", "connections", "waiting", "calls a request", "a call", "a request"],
        minor: &["waiting", "calls a request"],
        rows: shown.iter().map(row).collect(),
        whole: all.len(),
    };
    let remarks: Vec<String> = shown.iter().filter_map(remark).collect();
    let blocks = [
        (!all.is_empty()).then_some(Block::Listing(listing)),
        (!remarks.is_empty()).then_some(Block::List(remarks)),
        set.unseen
            .as_ref()
            .map(|why| Block::Text(format!("The service's dependencies cannot be seen: {why}."))),
    ];
    blocks.into_iter().flatten().collect()
}

fn row(facts: &DependencyFacts) -> Row {
    let figures = facts.figures();
    let cell = |value: Option<f64>, show: fn(f64) -> String| {
        Cell::number(value.map_or("-".to_owned(), show), value.unwrap_or(-1.0))
    };
    let cells = [
        Cell::text(&facts.title()),
        Cell::count(figures.connections.into()),
        cell(figures.waiting, three_digits),
        cell(figures.calls_per_request, three_digits),
        cell(figures.seconds_per_call, time),
        cell(figures.seconds_per_request, time),
    ];
    Row { link: None, cells: cells.into() }
}

fn remark(facts: &DependencyFacts) -> Option<String> {
    let figures = facts.figures();
    let full = figures.full_ratio.filter(|ratio| *ratio >= NOTABLE && figures.pool_size.is_some());
    // The table says it all of one that has had no call.
    let misfit = facts.misfit().filter(|_| figures.calls_per_request != Some(0.0));
    let sentences = [
        full.map(|ratio| format!("Its pool was full for {} of the time.", percent(ratio))),
        figures
            .pool_grows
            .then(|| "Its pool grows on demand, so its size is not known until it stops.".to_owned()),
        (figures.failed_opens > 0)
            .then(|| format!("{} failed to open.", several(figures.failed_opens, "connection"))),
        (figures.retransmissions > 0)
            .then(|| format!("{} had to be sent again.", several(figures.retransmissions, "segment"))),
        (figures.unread_replies >= NOTABLE).then(|| {
            format!(
                "On average, {} of its replies lay unread by the service.",
                three_digits(figures.unread_replies)
            )
        }),
        misfit.map(|misfit| format!("Figures are missing, because {}.", misfit.description())),
    ];
    let sentences: Vec<String> = sentences.into_iter().flatten().collect();
    (!sentences.is_empty()).then(|| format!("{}: {}", facts.title(), sentences.join(" ")))
}
