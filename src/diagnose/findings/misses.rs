//! Findings about requests that were served, but slowly: through their client, as a long stream, or all the time.

use super::finding::{Finding, FindingKind, share};
use super::scope::{Scope, worst};
use crate::base::text::{count, percent, time};
use crate::base::time::from_seconds;
use crate::diagnose::verdict::Timeline;
use crate::measure::{Mark, Summary};

const FEWEST: u64 = 3;
/// The time is cut into so many parts, and all but one of them must have their share of the misses.
const PARTS: usize = 6;
/// A service that just uses up its budget passes it half of the time, by chance. So the misses must pass it by this
/// many standard deviations.
const DEVIATIONS: f64 = 3.0;

struct Transfer {
    mark: Mark,
    kind: FindingKind,
    claim: &'static str,
    because: &'static str,
    cause: &'static str,
    impact: &'static str,
    action: &'static str,
}

const SLOW_CLIENTS_IMPACT: &str = "They raise the percentiles, and each holds a slot meanwhile. They are misses only with count_client_time.";

const TRANSFERS: [Transfer; 3] = [
    Transfer {
        mark: Mark::SlowUpload,
        kind: FindingKind::SlowUploads,
        claim: "Clients upload slowly",
        because: "only because their clients were still sending",
        cause: "The clients' connections are slow, or their bodies large. The service was ready for more.",
        impact: SLOW_CLIENTS_IMPACT,
        action: "The service needs no change. Leave count_client_time off, and give uploads a [[route]] of their own to keep them out of the others' percentiles.",
    },
    Transfer {
        mark: Mark::SlowDownload,
        kind: FindingKind::SlowDownloads,
        claim: "Clients download slowly",
        because: "only because their clients were still reading",
        cause: "The clients' connections are slow, or the replies large. The service had more ready.",
        impact: SLOW_CLIENTS_IMPACT,
        action: "The service needs no change. Give downloads a [[route]] with clock = \"headers\" to time only the wait for their start.",
    },
    Transfer {
        mark: Mark::LongReply,
        kind: FindingKind::LongReplies,
        claim: "Replies are long streams",
        because: "although their replies began in time and kept moving",
        cause: "The service sends them piece by piece, as it does exports or progress reports, in no format that marks a stream.",
        impact: "They count as misses, because the clock runs until the last byte.",
        action: "If they are meant to stream, give them a [[route]] with clock = \"headers\", or a longer objective.",
    },
];

pub fn long_transfers(scopes: &[Scope<'_>]) -> Vec<Finding> {
    let find = |transfer: &Transfer| {
        let (scope, slow, place) = worst(scopes, |scope| {
            let slow = scope.summary.remarks.marks.get(transfer.mark);
            (slow >= FEWEST && share(slow, requests(scope)) > scope.objective.budget()).then_some(slow)
        })?;
        Some(Finding {
            kind: transfer.kind,
            claim: format!("{}{place}", transfer.claim),
            evidence: format!(
                "{} of {} requests ({}) took longer than the objective, {}.",
                count(slow),
                count(requests(scope)),
                percent(share(slow, requests(scope))),
                transfer.because
            ),
            cause: transfer.cause.to_owned(),
            impact: transfer.impact.to_owned(),
            action: transfer.action.to_owned(),
            culprit: None,
            confidence: "high",
            harm: share(slow, requests(scope)) / 10.0,
        })
    };
    TRANSFERS.iter().filter_map(find).collect()
}

fn requests(scope: &Scope<'_>) -> u64 {
    scope.summary.ended().saturating_add(scope.in_flight)
}

/// `by_route` says that each route is judged by its own objective, as the marks in the timeline were.
pub fn steady(scopes: &[Scope<'_>], timeline: &Timeline, by_route: bool) -> Option<Finding> {
    let (scope, late, place) = worst(scopes, |scope| {
        let late = late(scope.summary, scope.objective.seconds);
        let allowed = scope.objective.budget() * scope.summary.served.count() as f64;
        (late as f64 > allowed + DEVIATIONS * allowed.sqrt()).then_some(late)
    })?;
    let has_marks = by_route && scope.summary.remarks.marks.get(Mark::Missed) > 0;
    let late_in = |step: &Summary| match has_marks {
        true => step.remarks.marks.get(Mark::Missed).saturating_sub(step.unserved()),
        false => self::late(step, scope.objective.seconds),
    };
    is_even(timeline, scope.objective.budget(), late_in).then(|| {
        let served = scope.summary.served.count();
        Finding {
            kind: FindingKind::SteadyMisses,
            claim: format!("Some requests are slow all the time{place}"),
            evidence: format!(
                "{} of {} served requests ({}) took longer than {}, from first to last.",
                count(late),
                count(served),
                percent(share(late, served)),
                time(scope.objective.seconds)
            ),
            cause: "It is no event: one endpoint, one kind of input or one dependency is always this slow.".to_owned(),
            impact: format!("The objective allows {}, so it is missed until something changes.", percent(scope.objective.budget())),
            action: "Find what the slow requests share, with access_log_filter = \"slow\" or their traces. If they are meant to be slow, give them a [[route]] with its own objective.".to_owned(),
            culprit: None,
            confidence: "high",
            harm: share(late, served),
        }
    })
}

fn late(summary: &Summary, objective_seconds: f64) -> u64 {
    let late = summary.served_late(from_seconds(objective_seconds));
    late.saturating_sub(summary.remarks.marks.get(Mark::LongReply))
}

fn is_even(timeline: &Timeline, budget: f64, late: impl Fn(&Summary) -> u64) -> bool {
    let steps: Vec<&Summary> = timeline.intervals.values().collect();
    let share_in = |steps: &[&Summary]| {
        let whole: Summary = steps.iter().copied().collect();
        share(late(&whole), whole.served.count())
    };
    let least = budget.min(share_in(&steps) / 3.0);
    let parts =
        (0..PARTS).map(|index| &steps[index * steps.len() / PARTS..(index + 1) * steps.len() / PARTS]);
    timeline.has_one_clock() && parts.filter(|part| share_in(part) > least).count() >= PARTS - 1
}
