//! Names the endpoint behind a finding, and finds a slow endpoint that the other traffic hides.

use super::finding::{Culprit, Finding, IncidentFacts, share};
use super::long_polls;
use crate::base::text::{count, percent, readable, time};
use crate::base::time::from_seconds;
use crate::diagnose::dataset::Dataset;
use crate::diagnose::endpoints::{EndpointFacts, ROUNDING};
use crate::diagnose::incidents::{Incident, Kind};
use crate::diagnose::verdict::Objective;
use crate::measure::{EndpointSummary, OTHER, Operation, Outcome, Phase, RARE};

const FEWEST: u64 = 3;
const MOST_SLOW_ENDPOINTS: usize = 3;
/// An endpoint stands out if its requests suffer this many times as often as the others.
const CONTRAST: f64 = 3.0;
const LEAST_SHARE: f64 = 0.05;
/// On its own, an endpoint is a finding if it misses this many times as often as its objective allows.
const BUDGETS: f64 = 5.0;
const FAILURES: [Outcome; 2] = [Outcome::Error, Outcome::Timeout];

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    Late,
    Failed,
    Broken,
    Abandoned,
    Hanging,
}

impl Trouble {
    fn of(kind: Kind) -> Option<Self> {
        use Kind::*;
        match kind {
            FailingService => Some(Trouble::Failed),
            BrokenStreams => Some(Trouble::Broken),
            CallersGivingUp => Some(Trouble::Abandoned),
            HangingRequests => Some(Trouble::Hanging),
            StalledProxy | Shedding | Rejections | SlowUploads | SlowDownloads | ServiceDown
            | BadInstance => None,
            _ => Some(Trouble::Late),
        }
    }

    fn count(self, summary: &EndpointSummary, given: Option<Objective>) -> u64 {
        let failed = summary.tally.count_any(&FAILURES);
        let broken = summary.streams.as_ref().map_or(0, |streams| streams.broken);
        match self {
            Trouble::Late => {
                let above = |objective: Objective| {
                    summary.honest.unpack().count_above(from_seconds(objective.seconds * ROUNDING))
                };
                let misses = given.map_or(summary.misses, above);
                misses.saturating_sub(failed).saturating_sub(summary.tally.count(Outcome::Shed))
            }
            Trouble::Failed => failed.saturating_sub(broken),
            Trouble::Broken => broken,
            Trouble::Abandoned => summary.tally.count(Outcome::Abandoned),
            Trouble::Hanging => summary.overdue,
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Trouble::Late => "slow requests",
            Trouble::Failed => "failures",
            Trouble::Broken => "broken streams",
            Trouble::Abandoned => "abandoned requests",
            Trouble::Hanging => "overdue requests",
        }
    }
}

struct Suspect<'a> {
    endpoint: &'a EndpointFacts,
    trouble: Trouble,
    troubled: u64,
    all_troubled: u64,
    all_requests: u64,
}

impl<'a> Suspect<'a> {
    /// Requests that wait behind a slow endpoint miss too, and may be more. But a smaller share of theirs does.
    fn all(endpoints: &'a [EndpointFacts], trouble: Trouble, given: Option<Objective>) -> Vec<Self> {
        let counts: Vec<u64> = endpoints.iter().map(|each| trouble.count(&each.summary, given)).collect();
        let all_troubled = counts.iter().copied().fold(0, u64::saturating_add);
        let all_requests = endpoints.iter().map(|each| each.summary.count()).fold(0, u64::saturating_add);
        let suspects = endpoints.iter().zip(counts).map(|(endpoint, troubled)| Suspect {
            endpoint,
            trouble,
            troubled,
            all_troubled,
            all_requests,
        });
        let mut suspects: Vec<Self> = suspects.filter(Suspect::stands_out).collect();
        suspects.sort_by(|a, b| b.weight().total_cmp(&a.weight()));
        suspects
    }

    fn weight(&self) -> f64 {
        let summary = &self.endpoint.summary;
        let each = summary.miss_phase_seconds.iter().sum::<f64>() / summary.misses.max(1) as f64;
        let severity = if self.trouble == Trouble::Late && each > 0.0 { each.sqrt() } else { 1.0 };
        self.troubled as f64 * self.rate() * severity
    }

    /// A route from the settings says more than a template with a hidden part.
    fn name(&self) -> String {
        match self.endpoint.route.as_ref().filter(|route| *route != "default" && self.is_partly_hidden()) {
            Some(route) => format!("{} (the route \"{route}\")", self.endpoint.name),
            None => readable(&self.endpoint.name),
        }
    }

    fn is_partly_hidden(&self) -> bool {
        self.endpoint.template.contains(RARE)
    }

    fn rate(&self) -> f64 {
        share(self.troubled, self.endpoint.summary.count())
    }

    fn other_requests(&self) -> u64 {
        self.all_requests - self.endpoint.summary.count()
    }

    fn stands_out(&self) -> bool {
        self.endpoint.template != OTHER
            && (self.troubled >= FEWEST || self.troubled == self.all_troubled && self.troubled > 0)
            && share(self.troubled, self.all_troubled) >= LEAST_SHARE
            && self.rate() >= CONTRAST * share(self.all_troubled - self.troubled, self.other_requests())
    }

    fn culprit(&self) -> Culprit {
        let phase = self.endpoint.longest_phase();
        Culprit {
            endpoint: self.endpoint.name.clone(),
            phase: phase.map(|(phase, _)| phase.label()),
            settings: None,
        }
    }

    fn evidence(&self) -> String {
        let mut sentences = format!(
            "{} has {} of the {} {}, and {} of all requests.",
            readable(&self.endpoint.name),
            count(self.troubled),
            count(self.all_troubled),
            self.trouble.noun(),
            percent(share(self.endpoint.summary.count(), self.all_requests))
        );
        if let Some((phase, part)) = self.endpoint.longest_phase() {
            sentences += &format!(
                " {} of their time is the phase {}, {}.",
                percent(part),
                phase.label(),
                meaning(phase, self.endpoint.summary.streams.is_some())
            );
        }
        if self.is_partly_hidden() || self.endpoint.operation.as_deref() == Some(Operation::rare().label()) {
            sentences += " {rare} stands for words that have each been seen too seldom to be shown.";
        }
        sentences
    }
}

fn meaning(phase: Phase, has_streams: bool) -> &'static str {
    match phase {
        Phase::Front => "before they reached truetail",
        Phase::Kernel => "before truetail could read them",
        Phase::Read => "while their heads came in",
        Phase::Queue => "waiting for a slot",
        Phase::Connect => "connecting to the service",
        Phase::Upload => "while their bodies came in",
        Phase::Upstream => "waiting for the service's answer",
        Phase::Transfer if has_streams => "from their headers to their first token or their end",
        Phase::Transfer => "while their replies were sent",
    }
}

pub fn name(
    findings: &mut Vec<Finding>,
    incidents: &[Incident],
    dataset: &Dataset,
    given: Option<Objective>,
) {
    // The trouble may lie at an instance whose endpoints are not known.
    if dataset.withheld.is_some() {
        return;
    }
    let endpoints = dataset.endpoints.all();
    // An incident has counted its own misses by endpoint, unless its source has only their sum over all the time.
    let are_counted = incidents.iter().all(|each| !each.during.all.endpoints.is_empty());
    for finding in findings.iter_mut() {
        if let Some(culprit) = &mut finding.culprit {
            let facts = endpoints.iter().find(|each| each.name == culprit.endpoint);
            culprit.phase = facts.and_then(|facts| facts.longest_phase()).map(|(phase, _)| phase.label());
            continue;
        }
        let trouble = Trouble::of(finding.kind)
            .filter(|_| !finding.is_incident() || (!are_counted && incidents.len() == 1));
        let Some(suspect) =
            trouble.and_then(|trouble| Suspect::all(&endpoints, trouble, given).into_iter().next())
        else {
            continue;
        };
        finding.culprit = Some(suspect.culprit());
        finding.evidence += &format!(" {}", suspect.evidence());
        // Where there is only one endpoint, its name is no news.
        if suspect.other_requests() > 0 {
            finding.claim += &format!(", above all {}", suspect.name());
        }
    }
    let is_in_incident = |suspect: &Suspect<'_>| {
        let counts =
            incidents.iter().filter_map(|each| each.during.all.endpoints.get(&suspect.endpoint.name));
        !are_counted || counts.sum::<f64>() >= suspect.troubled as f64 / 2.0
    };
    let is_named = |name: &str| {
        findings.iter().filter_map(|each| each.culprit.as_ref()).any(|each| each.endpoint == name)
    };
    let mut suspects = Suspect::all(&endpoints, Trouble::Late, given);
    let worst_rate = suspects.first().map_or(0.0, Suspect::rate);
    // An endpoint that misses far less often than the worst one probably waits behind it.
    suspects.retain(|suspect| {
        suspect.other_requests() > 0
            && !is_named(&suspect.endpoint.name)
            && !is_in_incident(suspect)
            && CONTRAST * suspect.rate() >= worst_rate
    });
    findings.extend(
        suspects
            .iter()
            .filter_map(|suspect| slow_endpoint(suspect, dataset, given))
            .take(MOST_SLOW_ENDPOINTS),
    );
    long_polls::explain(findings, &endpoints);
}

const ACTION: &str = "Look up its slowest requests by their ids. If it is meant to be slow, give it a [[route]] with its own objective; `truetail routes` writes one.";

fn slow_endpoint(suspect: &Suspect<'_>, dataset: &Dataset, given: Option<Objective>) -> Option<Finding> {
    let route = suspect.endpoint.route.as_ref().and_then(|name| dataset.routes.get(name));
    let objective = given.or(route.map(|route| route.objective)).unwrap_or(Objective::USUAL);
    let is_slow = suspect.troubled >= FEWEST && suspect.rate() > (BUDGETS * objective.budget()).min(0.5);
    is_slow.then(|| Finding {
        kind: Kind::SlowEndpoint,
        claim: format!("{} is slow", suspect.name()),
        evidence: suspect.evidence(),
        cause: "Unknown. It is something that only this endpoint does.".to_owned(),
        impact: format!(
            "{} of its requests take longer than {}.",
            percent(suspect.rate()),
            time(objective.seconds)
        ),
        action: ACTION.to_owned(),
        culprit: Some(suspect.culprit()),
        incident: IncidentFacts::default(),
        confidence: "high",
        // It follows a finding that names a worse endpoint.
        harm: share(suspect.troubled, suspect.all_requests) / 2.0,
    })
}
