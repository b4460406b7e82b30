//! Tells an endpoint that waits by design from one that is slow or hangs. It changes the explanation, and no number.
//!
//! A long poll is answered when there is news, and else when a timer of the service's own runs out. So many of its
//! requests take one and the same time, none takes longer, and that has been so since its first.

use super::finding::{Culprit, Finding, IncidentFacts, share};
use crate::base::text::{count, printable, time};
use crate::base::time::{Nanos, SECOND, seconds};
use crate::diagnose::endpoints::EndpointFacts;
use crate::diagnose::incidents::Kind;
use crate::measure::{EndpointSummary, OTHER, Outcome, RARE};

/// Nobody polls with a shorter wait.
const SHORTEST_WAIT: Nanos = 2 * SECOND;
/// Times within this part of the wait are the same timer's.
const TOLERANCE_DIVISOR: u64 = 16;
const FEWEST_FULL_WAITS: u64 = 3;
const LEAST_SHARE_OF_FULL_WAITS: f64 = 0.2;
/// Clients do leave a poll. But if they leave more than this often for each full wait, it may be a hang that they leave.
const MOST_UNSERVED: f64 = 0.2;
/// A finding is about the long polls if they have this share of the requests that it counts.
const NEARLY_ALL: f64 = 0.9;

struct LongPoll<'a> {
    endpoint: &'a EndpointFacts,
    wait: Nanos,
    full_waits: u64,
}

impl<'a> LongPoll<'a> {
    fn of(endpoint: &'a EndpointFacts) -> Option<Self> {
        let summary = &endpoint.summary;
        let wait = summary.first_wait.filter(|wait| *wait >= SHORTEST_WAIT)?;
        let served = summary.tally.count(Outcome::Ok);
        let unserved = summary.tally.failed().saturating_add(summary.tally.count(Outcome::Abandoned));
        let times = summary.honest.unpack();
        let tolerance = wait / TOLERANCE_DIVISOR;
        // The honest times also hold the charges for the unserved, and the ages of those in flight.
        let longer = times.count_above(wait.saturating_add(tolerance));
        let full_waits = times.count_above(wait - tolerance).saturating_sub(longer).min(served);
        let is_long_poll = summary.misses > 0
            && endpoint.template != OTHER
            && full_waits >= FEWEST_FULL_WAITS
            && share(full_waits, served) >= LEAST_SHARE_OF_FULL_WAITS
            && share(unserved, full_waits) <= MOST_UNSERVED
            && longer <= unserved
            && summary.oldest <= wait.saturating_add(tolerance);
        is_long_poll.then_some(LongPoll { endpoint, wait, full_waits })
    }

    fn finding(&self, all_requests: u64) -> Finding {
        let EndpointFacts { name, summary, .. } = self.endpoint;
        Finding {
            kind: Kind::SlowEndpoint,
            claim: format!("{name} looks like a long poll"),
            evidence: format!(
                "{} of its {} answers came after {}, as its very first did, and no request has waited longer.",
                count(self.full_waits),
                count(summary.tally.count(Outcome::Ok)),
                time(seconds(self.wait))
            ),
            cause: "A timer ends its wait: one of its own if it waits for news, or else that of a call which always \
                    times out."
                .to_owned(),
            impact: format!("{} of its requests are misses, and raise the percentiles.", count(summary.misses)),
            action: self.action(),
            culprit: Some(Culprit {
                endpoint: name.clone(),
                phase: self.endpoint.longest_phase().map(|(phase, _)| phase.label()),
                settings: Some(self.route()),
            }),
            incident: IncidentFacts::default(),
            confidence: "medium",
            harm: share(summary.misses, all_requests) / 2.0,
        }
    }

    fn action(&self) -> String {
        let others =
            self.endpoint.operation.as_ref().map_or("", |_| " That exempts all operations at this path.");
        format!("If it waits by design, exempt it with a route that has clock = \"none\".{others}")
    }

    fn route(&self) -> String {
        let EndpointFacts { method, template, .. } = self.endpoint;
        let path = printable(&template.replace(RARE, "/{id}"));
        let name = format!("{method} {path}");
        format!("[[route]]\nname = {name:?}\npath = {path:?}\nmethods = [{method:?}]\nclock = \"none\"\n")
    }
}

/// Puts a finding for each long poll in the place of those that merely describe it.
pub fn explain(findings: &mut Vec<Finding>, endpoints: &[EndpointFacts]) {
    use Kind::*;
    let polls: Vec<LongPoll<'_>> = endpoints.iter().filter_map(LongPoll::of).collect();
    if polls.is_empty() {
        return;
    }
    let of_all = |part: fn(&EndpointSummary) -> u64| {
        endpoints.iter().map(|each| part(&each.summary)).fold(0, u64::saturating_add)
    };
    let of_polls = |part: fn(&EndpointSummary) -> u64| {
        polls.iter().map(|poll| part(&poll.endpoint.summary)).fold(0, u64::saturating_add)
    };
    let are_the_misses = share(of_polls(|each| each.misses), of_all(|each| each.misses)) >= NEARLY_ALL;
    let are_all_overdue = of_polls(|each| each.overdue) == of_all(|each| each.overdue);
    let is_poll = |name: &str| polls.iter().any(|poll| poll.endpoint.name == name);
    findings.retain(|finding| match finding.kind {
        HangingRequests => !are_all_overdue,
        SlowEndpoint => !finding.culprit.as_ref().is_some_and(|culprit| is_poll(&culprit.endpoint)),
        SteadyMisses | SlowerService => !are_the_misses,
        _ => true,
    });
    let all_requests = of_all(EndpointSummary::count);
    findings.extend(polls.iter().map(|poll| poll.finding(all_requests)));
}
