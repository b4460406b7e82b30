//! What the live page says before all else: the verdict, and what its reader must know to trust it.

use super::render::blocks::verdict_block;
use super::render::page::{Block, Tone};
use crate::base::text::{count, readable, several, three_digits, time};
use crate::base::time::seconds;
use crate::diagnose::endpoints::EndpointFacts;
use crate::diagnose::findings::Finding;
use crate::diagnose::verdict::{Objective, State, Timeline, Verdict};
use crate::formats::snapshot::Document;
use crate::measure::TIMELINE_LENGTH;
use crate::measure::arrivals::Quantity;

/// The load is that of so many last seconds.
const PRESENT_SECONDS: i64 = 6;
/// After this many seconds without a request, the traffic has stopped. A younger proxy has seen too little to be green.
const STOPPED_SECONDS: f64 = 30.0;
const YOUNG_SECONDS: f64 = 60.0;

/// `share` is that of the chosen route among all requests.
pub fn of_service(verdict: &Verdict, document: &Document, share: f64) -> Block {
    let is_young = document.time - document.started < YOUNG_SECONDS;
    let is_stopped = silence(document).is_some_and(|seconds| seconds >= STOPPED_SECONDS);
    let load = present_rate(document)
        .filter(|rate| *rate > 0.0)
        .map(|rate| format!("The load is {} requests a second.", three_digits(share * rate)));
    match verdict_block(verdict, load) {
        Block::Verdict(Tone::Good, sentence) if is_young || is_stopped => {
            Block::Verdict(Tone::Neutral, sentence)
        }
        block => block,
    }
}

/// An endpoint is judged by its own requests. `incident` is the first finding that has misses of it.
pub fn of_endpoint(endpoint: &EndpointFacts, objective: Objective, incident: Option<&Finding>) -> Block {
    let summary = &endpoint.summary;
    let is_missed = summary.misses as f64 > objective.budget() * summary.count() as f64;
    let own = format!(
        "{} {} its objective, {objective}: {} of its {} missed it.",
        readable(&endpoint.name),
        if is_missed { "misses" } else { "meets" },
        count(summary.misses),
        several(summary.count(), "request")
    );
    match incident
        .filter(|_| is_missed)
        .and_then(|finding| Some((finding.goes_on(), finding.incident.headline.as_ref()?)))
    {
        Some((true, headline)) => Block::Verdict(Tone::Bad, format!("{own} {headline}")),
        Some((false, headline)) => Block::Verdict(Tone::Neutral, format!("{own} {headline}")),
        None => Block::Verdict(if is_missed { Tone::Bad } else { Tone::Good }, own),
    }
}

/// A word for the tab's title.
pub fn state_word(verdict: &Verdict) -> &'static str {
    match verdict.state {
        State::Well => "Well",
        State::Unwell if verdict.ended.is_none() => "Unwell",
        State::Unwell => "Recovered",
        State::Unknown => "Unknown",
    }
}

fn present_rate(document: &Document) -> Option<f64> {
    let course = document.course.as_ref()?;
    let from = *course.steps.range(document.time as i64 - PRESENT_SECONDS..).next()?.0;
    let requests = course.period(from..i64::MAX).all.sums[Quantity::Requests];
    Some(requests / (document.time - (from as f64).max(document.started)).max(2.0))
}

/// For how many seconds no request has come, if any ever has.
pub fn silence(document: &Document) -> Option<f64> {
    let course = document.course.as_ref()?;
    let latest = course.steps.iter().rev().find(|(_, step)| step.sums[Quantity::Requests] > 0.0);
    let latest = latest.map(|(start, _)| (start + course.step_seconds) as f64);
    let answered = document.routes.iter().filter_map(|route| route.seconds_since_answer).reduce(f64::min);
    let answered = answered.filter(|seconds| *seconds < document.time - document.started - 1.0);
    latest.map(|latest| document.time - latest).or(answered)
}

pub fn notices(document: &Document) -> Vec<String> {
    let age = document.time - document.started;
    let started = (age < seconds(TIMELINE_LENGTH)).then(|| {
        format!(
            "truetail started or restarted {} ago, at {}, and knows nothing from before. Its log has the earlier incidents.",
            time(age),
            Timeline::moment(document.started as i64)
        )
    });
    let stopped = silence(document).filter(|seconds| *seconds >= STOPPED_SECONDS);
    let stopped =
        stopped.map(|seconds| format!("Traffic has stopped: no request has come for {}.", time(seconds)));
    stopped.into_iter().chain(started).collect()
}
