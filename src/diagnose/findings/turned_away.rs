//! Findings about requests that got no answer and yet are no misses, so that no incident has them.

use super::finding::{Finding, IncidentFacts, amount, share};
use super::reasons::explain;
use super::scope::{Scope, worst};
use crate::diagnose::incidents::Kind;
use crate::measure::{Mark, Outcome, Reason, Summary};

const FEWEST: u64 = 3;
const REJECTED_FROM: f64 = 0.05;
/// From this share on, callers who leave are a finding however soon they do.
const NEARLY_ALL: f64 = 0.9;

pub fn find(scopes: &[Scope<'_>]) -> Vec<Finding> {
    rejections(scopes).into_iter().chain(giving_up(scopes)).collect()
}

fn main_rejection(summary: &Summary) -> Reason {
    let rejections =
        summary.remarks.reasons.iter().filter(|(reason, _)| reason.outcome() == Outcome::Rejected);
    // A load tester's only rejection is the 429.
    rejections.max_by_key(|(_, count)| *count).map_or(Reason::RateLimited, |(reason, _)| reason)
}

fn rejections(scopes: &[Scope<'_>]) -> Option<Finding> {
    let everyone = scopes.iter().fold(0, |sum, scope| scope.summary.ended().saturating_add(sum));
    let (scope, rejected, place) = worst(scopes, |scope| {
        let rejected = scope.summary.tally.count(Outcome::Rejected);
        // A request without a usable head belongs to no route, so it is held against all of them.
        let among = if main_rejection(scope.summary) == Reason::RateLimited {
            scope.summary.ended()
        } else {
            everyone
        };
        (rejected >= FEWEST && share(rejected, among) >= REJECTED_FROM).then_some(rejected)
    })?;
    let claim = format!("Requests are being rejected{place}");
    Some(finding(Kind::Rejections, claim, main_rejection(scope.summary), rejected, scope.summary))
}

fn giving_up(scopes: &[Scope<'_>]) -> Option<Finding> {
    let (scope, left, place) = worst(scopes, |Scope { summary, .. }| {
        let left = summary.tally.count(Outcome::Abandoned);
        let are_misses = summary.remarks.marks.get(Mark::Missed) > left / 2;
        (left >= FEWEST && share(left, summary.ended()) >= NEARLY_ALL && !are_misses).then_some(left)
    })?;
    let claim = format!("Callers are giving up{place}");
    Some(finding(Kind::CallersGivingUp, claim, Reason::ClientLeft, left, scope.summary))
}

fn finding(kind: Kind, claim: String, reason: Reason, count: u64, summary: &Summary) -> Finding {
    let explanation = explain(reason);
    Finding {
        kind,
        claim,
        evidence: explanation.event.replace("{n}", &amount(count, summary.ended())) + ".",
        cause: explanation.cause.to_owned(),
        impact: "Those callers got no answer, and no percentile includes them.".to_owned(),
        action: explanation.action.to_owned(),
        culprit: None,
        incident: IncidentFacts::default(),
        confidence: "high",
        harm: share(count, summary.ended()),
    }
}
