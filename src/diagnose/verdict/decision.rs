//! From the facts to well, unwell or unknown. The gravest thing that is true gives the sentence.

use serde::Serialize;

use super::facts::Facts;
use super::objective::Target;
use super::timeline::Timeline;
use crate::base::text::{count, several, time};
use crate::base::time::from_seconds;
use crate::measure::{Mark, Outcome, Reason, Summary};

/// From this share on, the requests that a percentile leaves out are what matters.
const NEARLY_ALL: f64 = 0.9;
const FEWEST_TURNED_AWAY: u64 = 5;
const FEWEST_FAILURES: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Well,
    Unwell,
    Unknown,
}

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub state: State,
    pub sentence: String,
    /// The objective was missed in the time that is judged, and has been met since this second.
    pub ended: Option<i64>,
    #[serde(skip)]
    pub ground: Ground,
    /// The routes that miss their objectives, even in the latest window.
    #[serde(skip)]
    pub suffering: Vec<String>,
}

/// What a verdict rests on, as far as an incident can say more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ground {
    Met,
    Misses,
    Silence,
    TurnedAway,
    Down,
    Other,
}

pub fn decide(facts: &Facts<'_>) -> Verdict {
    let verdict = |state: State, sentence: String| Verdict {
        state,
        sentence,
        ended: None,
        ground: Ground::Other,
        suffering: Vec::new(),
    };
    if let Some(sentence) = service_down(facts) {
        return Verdict { ground: Ground::Down, ..verdict(State::Unwell, sentence) };
    }
    if let Some(sentence) = hang(facts) {
        return Verdict { ground: Ground::Silence, ..verdict(State::Unwell, sentence) };
    }
    if let Some(sentence) = turned_away(facts) {
        return Verdict { ground: Ground::TurnedAway, ..verdict(State::Unwell, sentence) };
    }
    if let Some(sentence) = unclocked_failures(facts) {
        return verdict(State::Unwell, sentence);
    }
    if let Some(missed) = broken_streams(facts).or_else(|| missed_objective(facts)) {
        return missed;
    }
    match unknown(facts) {
        Some(sentence) => verdict(State::Unknown, sentence),
        None => Verdict { ground: Ground::Met, ..verdict(State::Well, "Every objective is met.".to_owned()) },
    }
}

fn service_down(facts: &Facts<'_>) -> Option<String> {
    let first = facts.down.first()?;
    Some(match facts.sources {
        1 => "The service is down: it accepts no connections.".to_owned(),
        all => format!("The service is down at {} of {all} instances, among them {first}.", facts.down.len()),
    })
}

/// The page may show one route of several, which must not pass for the whole service.
fn has_named_routes(facts: &Facts<'_>) -> bool {
    facts.routes.iter().any(|(name, _)| *name != "default")
}

fn hang(facts: &Facts<'_>) -> Option<String> {
    let silent = facts.routes.iter().filter(|(_, route)| route.is_silent());
    let (name, route) = silent.max_by_key(|(_, route)| route.stuck.count)?;
    Some(format!(
        "{} has answered nobody for {}, with {} stuck.",
        if has_named_routes(facts) { format!("The route \"{name}\"") } else { "The service".to_owned() },
        time(route.stuck.silent_seconds),
        several(route.stuck.count, "request")
    ))
}

/// A percentile leaves out callers who were forgiven or got a 429, so it can be fine while nobody is served.
fn turned_away(facts: &Facts<'_>) -> Option<String> {
    let sentence = |whose: &str, summary: &Summary| {
        let abandoned = summary.tally.count(Outcome::Abandoned);
        let limited = summary.tally.count(Outcome::Rejected).saturating_sub(broken_requests(summary));
        let fate = if abandoned >= limited { "abandoned" } else { "rejected" };
        let most = abandoned.saturating_add(limited);
        let all = summary.tally.requests();
        is_nearly_all(most, all)
            .then(|| format!("Nearly all {whose} were {fate}: {} of {}.", count(most), count(all)))
    };
    let of_a_route = facts.routes.iter().find_map(|(name, route)| {
        let latest = route.latest.as_ref().filter(|latest| latest.tally.requests() > 0);
        sentence(&format!("requests to the route \"{name}\""), latest.unwrap_or(&route.summary))
    });
    of_a_route.or_else(|| sentence("requests", facts.total))
}

/// The requests that truetail itself refused, as it does a scanner's. They say nothing of the service.
fn broken_requests(summary: &Summary) -> u64 {
    let is_broken = |reason: Reason| reason.outcome() == Outcome::Rejected && reason != Reason::RateLimited;
    let broken = summary.remarks.reasons.iter().filter(|(reason, _)| is_broken(*reason));
    broken.fold(0, |sum, (_, count)| sum.saturating_add(count))
}

fn is_nearly_all(part: u64, all: u64) -> bool {
    part >= FEWEST_TURNED_AWAY && part as f64 >= NEARLY_ALL * all as f64
}

/// A route without a clock has no percentile, but its failures use up its budget like any others.
fn unclocked_failures(facts: &Facts<'_>) -> Option<String> {
    facts.routes.iter().find_map(|(name, route)| {
        let failures = |summary: &Summary| summary.remarks.marks.get(Mark::UnclockedFailed);
        let failed = failures(&route.summary);
        let all = route.summary.ended();
        let budget = route.objective.budget();
        (failed >= FEWEST_FAILURES && failed as f64 > budget * all as f64).then(|| {
            let ending = facts.timeline.end_of_trouble(budget, failures).map(ending).unwrap_or_default();
            format!("{} of {} requests to the route \"{name}\" failed.{ending}", count(failed), count(all))
        })
    })
}

/// Where broken streams are most of a route's misses, they say more than its percentile does. With a set `clock`, they
/// are in no percentile.
fn broken_streams(facts: &Facts<'_>) -> Option<Verdict> {
    let broken_in = |summary: &Summary| summary.remarks.marks.get(Mark::BrokenStream);
    let (name, route) = facts.routes.iter().find(|(_, route)| {
        let broken = broken_in(&route.summary);
        broken >= FEWEST_FAILURES
            && broken as f64 > route.objective.budget() * route.summary.ended() as f64
            && broken >= route.summary.remarks.marks.get(Mark::Missed) / 2
    })?;
    let is_well_now = facts.targets.iter().all(|target| !target.missed || is_met_now(facts, target));
    let ended = facts.timeline.end_of_trouble(route.objective.budget(), broken_in).filter(|_| is_well_now);
    let sentence = format!(
        "The service broke off {} on the route \"{name}\", of {}.{}",
        several(broken_in(&route.summary), "stream"),
        several(route.summary.ended().max(broken_in(&route.summary)), "request"),
        ended.map(ending).unwrap_or_default()
    );
    Some(Verdict {
        state: State::Unwell,
        sentence,
        ended,
        ground: Ground::Misses,
        suffering: vec![(*name).to_owned()],
    })
}

fn missed_objective(facts: &Facts<'_>) -> Option<Verdict> {
    let missed: Vec<&Target> = facts.targets.iter().filter(|target| target.missed).collect();
    let worst = missed.iter().max_by(|a, b| a.excess().total_cmp(&b.excess()))?;
    let ended = end_of_misses(facts, worst).filter(|_| missed.iter().all(|target| is_met_now(facts, target)));
    let evidence = match worst.reached {
        Some(reached) if !worst.hides_failures() && !worst.is_charge => {
            format!("an honest {} of {}", worst.objective.percentile(), time(reached))
        }
        _ => "too many unserved requests".to_owned(),
    };
    let objective = worst.objective;
    let sentence = match (worst.route.as_ref().filter(|_| has_named_routes(facts)), missed.len()) {
        (None, _) => format!("The objective, {objective}, is missed, with {evidence}."),
        (Some(name), 1) => {
            format!("The route \"{name}\" misses its objective, {objective}, with {evidence}.")
        }
        (Some(name), routes) => {
            format!(
                "{routes} routes miss their objectives. The worst is \"{name}\", with {evidence} for {objective}."
            )
        }
    };
    Some(Verdict {
        state: State::Unwell,
        sentence: sentence + &ended.map(ending).unwrap_or_default(),
        ended,
        ground: Ground::Misses,
        suffering: missed
            .iter()
            .filter(|each| !is_met_now(facts, each))
            .filter_map(|each| each.route.clone())
            .collect(),
    })
}

fn ending(second: i64) -> String {
    format!(" The trouble ended at {}.", Timeline::moment(second))
}

fn end_of_misses(facts: &Facts<'_>, target: &Target) -> Option<i64> {
    // The timeline has all routes together, and only its marks know each one's objective.
    let has_marks = target.route.is_some() && facts.total.remarks.marks.get(Mark::Missed) > 0;
    facts.timeline.end_of_trouble(target.objective.budget(), |step| {
        if has_marks {
            step.remarks.marks.get(Mark::Missed)
        } else {
            step.unserved().saturating_add(step.served_late(from_seconds(target.objective.seconds)))
        }
    })
}

/// The timeline lacks what is in flight, and cannot tell a route that recovered from one that lost its traffic.
fn is_met_now(facts: &Facts<'_>, target: &Target) -> bool {
    let routes =
        facts.routes.iter().filter(|(name, _)| target.route.as_deref().is_none_or(|ours| ours == *name));
    let windows: Vec<&Summary> = routes.filter_map(|(_, route)| route.latest.as_ref()).collect();
    let latest: Summary = windows.iter().copied().collect();
    windows.is_empty() || (latest.served.count() > 0 && !target.objective.is_missed(&latest.judged()))
}

fn unknown(facts: &Facts<'_>) -> Option<String> {
    let broken = broken_requests(facts.total);
    if let Some(first) = facts.unreachable.first() {
        let all = facts.sources + facts.unreachable.len();
        Some(format!("{} of {all} sources cannot be reached, among them {first}.", facts.unreachable.len()))
    } else if facts.lacks_statuses {
        Some(
            "The times are within the objective, but some statuses were not read, so requests may have failed."
                .to_owned(),
        )
    } else if is_nearly_all(broken, facts.total.ended()) {
        Some(format!(
            "Nearly all requests were rejected as broken: {} of {}.",
            count(broken),
            count(facts.total.ended())
        ))
    } else {
        (facts.total.honest.count() == 0).then(|| "There are no requests to judge.".to_owned())
    }
}
