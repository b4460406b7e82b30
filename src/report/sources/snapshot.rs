//! Adds a snapshot of one instance to the dataset.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::base::time::{Nanos, from_duration};
use crate::diagnose::callers;
use crate::diagnose::dataset::{Dataset, Source};
use crate::diagnose::dependencies::DependencyFacts;
use crate::diagnose::endpoints::EndpointFacts;
use crate::diagnose::period::{Coverage, Period};
use crate::diagnose::verdict::{Objective, RouteFacts, Stuck};
use crate::formats::dependency_json::Dependency;
use crate::formats::snapshot::{Document, Pool, Route, Window};
use crate::measure::Outcome;
use crate::measure::dependencies::{Sum, Usage};

/// A part that ends at most this many seconds before its snapshot is still about the present.
const PRESENT_SECONDS: i64 = 4;

pub fn reaches_present(period: &Period, document: &Document) -> Result<bool> {
    period.contains(Some((document.time as i64).saturating_sub(PRESENT_SECONDS)))
}

/// Takes the window of this length from a snapshot, or else its longest.
pub fn add(
    dataset: &mut Dataset,
    source: &mut Source,
    document: &Document,
    length: Option<Nanos>,
) -> Result<()> {
    let mut reach: f64 = 0.0;
    for route in &document.routes {
        let window = choose_window(route, length)?;
        add_route(dataset, route, window)?;
        source.summary.merge(&window.summary);
        source.in_flight = source.in_flight.saturating_add(route.in_flight);
        reach = reach.max(window.seconds);
    }
    let from = document.time - reach;
    let to = document.time;
    Coverage::extend(&mut dataset.coverage, from as i64, to as i64);
    if document.longest_window_seconds() <= reach {
        add_endpoints(dataset, document)?;
    } else if !document.endpoints.is_empty() {
        dataset.limitations.insert(format!("{} has its endpoints only for its longest window.", source.name));
    }
    document
        .slowest
        .iter()
        .filter(|request| request.time >= from)
        .for_each(|request| dataset.slowest.add(request.clone()));
    for interval in
        document.timeline.iter().filter(|each| each.start.saturating_add(each.seconds) as f64 >= from)
    {
        dataset.timeline.add(interval.start, interval.seconds, &interval.summary);
    }
    add_circumstances(dataset, source, document, from, to);
    callers::merge(&mut dataset.callers, &document.callers);
    let in_window = |each: &Dependency| {
        let window = each.windows.iter().rfind(|each| is_chosen(&each.window, length))?;
        Some(each.facts(window.sums, window.seconds))
    };
    add_dependencies(dataset, document, in_window);
    source.has_routes = true;
    source.ceilings = document.ceilings.clone();
    source.estimate = document.estimates.clone();
    source.cpu = document.service_cpu;
    source.is_down = document.upstream_up == Some(false);
    dataset.has_snapshots = true;
    Ok(())
}

/// Takes a part of a snapshot's last five minutes. Its timeline has all routes together.
pub fn add_part(
    dataset: &mut Dataset,
    source: &mut Source,
    document: &Document,
    period: &Period,
) -> Result<()> {
    let mut starts = BTreeMap::new();
    for interval in &document.timeline {
        if !period.contains(Some(interval.start))? {
            continue;
        }
        dataset.timeline.add(interval.start, interval.seconds, &interval.summary);
        source.summary.merge(&interval.summary);
        starts.insert(interval.start, interval.seconds as f64);
        Coverage::extend(
            &mut dataset.coverage,
            interval.start,
            interval.start.saturating_add(interval.seconds),
        );
        if let [only] = &document.routes[..] {
            route_like(dataset, only)?.summary.merge(&interval.summary);
            source.has_routes = true;
        }
    }
    if let Some(((first, _), (last, length))) = starts.first_key_value().zip(starts.last_key_value()) {
        add_circumstances(dataset, source, document, *first as f64, *last as f64 + length);
    }
    // The timeline has only requests that have ended, so it would hide a hang.
    if reaches_present(period, document)? {
        source.is_down = document.upstream_up == Some(false);
        dataset.has_snapshots = true;
        for route in document.routes.iter().filter(|route| route.stuck > 0) {
            route_like(dataset, route)?.stuck.merge(stuck(route));
        }
    }
    let tally = &source.summary.tally;
    add_dependencies(dataset, document, |each| {
        let steps = each.timeline.iter().filter(|step| starts.contains_key(&step.start));
        let mut usage: Usage = steps.map(|step| &step.sums).collect();
        usage[Sum::Requests] = tally.requests().saturating_sub(tally.count(Outcome::Shed)) as f64;
        Some(each.facts(usage, starts.values().sum()))
    });
    for request in &document.slowest {
        if period.contains(Some(request.time as i64))? {
            dataset.slowest.add(request.clone());
        }
    }
    dataset.limitations.insert(format!(
        "{}: a part of a snapshot comes from its timeline of five minutes, which tells neither routes nor endpoints \
         apart, lacks the requests in flight, and rounds times up by at most an eighth.",
        source.name
    ));
    Ok(())
}

/// What holds for the instance, whichever of its times is taken.
fn add_circumstances(dataset: &mut Dataset, source: &Source, document: &Document, from: f64, to: f64) {
    let is_repeat = |each: &(f64, f64, f64)| each.0 == document.started && from < each.2 && each.1 < to;
    if dataset.covered.iter().any(is_repeat) {
        dataset.limitations.insert(format!(
            "{} overlaps another snapshot of the same instance, so some requests count twice.",
            source.name
        ));
    }
    if document.system.receive_timestamps == Some(false) {
        dataset.limitations.insert(format!(
            "{} runs on a system without receive timestamps, so its times lack the proxy's own stalls.",
            source.name
        ));
    }
    dataset.covered.push((document.started, from, to));
    dataset.has_automatic_limit |= document.pools.iter().any(Pool::has_automatic_limit);
    dataset.has_fixed_limit |= document.pools.iter().any(Pool::has_fixed_limit);
}

fn add_dependencies(
    dataset: &mut Dataset,
    document: &Document,
    facts: impl Fn(&Dependency) -> Option<DependencyFacts>,
) {
    let set = &mut dataset.dependencies;
    set.add_instance(document.dependencies.iter().filter_map(facts).collect());
    set.unseen = set.unseen.take().or_else(|| document.dependencies_unseen.clone());
}

fn route_like<'a>(dataset: &'a mut Dataset, route: &Route) -> Result<&'a mut RouteFacts> {
    dataset.note_charge(route.timeout_seconds);
    let objective = Objective { seconds: route.objective_seconds, ratio: route.objective_ratio };
    dataset.route(&route.name, objective)
}

fn add_route(dataset: &mut Dataset, route: &Route, window: &Window) -> Result<()> {
    let ours = route_like(dataset, route)?;
    ours.summary.merge(&window.summary);
    ours.latest.get_or_insert_default().merge(&route.windows.first().unwrap_or(window).summary);
    ours.in_flight = ours.in_flight.saturating_add(route.in_flight);
    ours.stuck.merge(stuck(route));
    Ok(())
}

fn add_endpoints(dataset: &mut Dataset, document: &Document) -> Result<()> {
    let number = dataset.endpoints.begin_snapshot();
    for each in &document.endpoints {
        let summary = each.summary().context("an endpoint's histogram is damaged")?;
        dataset.endpoints.add(EndpointFacts::new(
            &each.method,
            &each.template,
            each.operation.as_deref(),
            each.route.clone(),
            summary,
            number,
        ));
    }
    Ok(())
}

/// The length of the window with this label, such as `5m`.
pub fn window_length(label: &str) -> Option<Nanos> {
    humantime::parse_duration(label).ok().map(from_duration)
}

fn is_chosen(label: &str, length: Option<Nanos>) -> bool {
    length.is_none() || window_length(label) == length
}

fn choose_window(route: &Route, length: Option<Nanos>) -> Result<&Window> {
    route.windows.iter().rfind(|each| is_chosen(&each.window, length)).with_context(|| {
        let labels: Vec<&str> = route.windows.iter().map(|each| each.window.as_str()).collect();
        format!("it has no such window; give --window one of {}", labels.join(", "))
    })
}

fn stuck(route: &Route) -> Stuck {
    match route.seconds_since_answer {
        Some(silent) => Stuck {
            count: route.stuck,
            oldest_seconds: route.oldest_stuck_seconds,
            silent_seconds: silent.min(route.oldest_stuck_seconds),
        },
        // The first release's snapshots list only the oldest requests in flight, so those of them that are overdue
        // count as stuck.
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
