//! Findings about requests that were served, but slowly: through their client, or as a long stream.

use super::finding::{Finding, IncidentFacts, share};
use super::scope::{Scope, worst};
use crate::base::text::{count, percent};
use crate::diagnose::incidents::Kind;
use crate::measure::Mark;

const FEWEST: u64 = 3;

struct Transfer {
    mark: Mark,
    kind: Kind,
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
        kind: Kind::SlowUploads,
        claim: "Clients upload slowly",
        because: "only because their clients were still sending",
        cause: "The clients' connections are slow, or their bodies large. The service was ready for more.",
        impact: SLOW_CLIENTS_IMPACT,
        action: "The service needs no change. Leave count_client_time off, and give uploads a [[route]] of their own to keep them out of the others' percentiles.",
    },
    Transfer {
        mark: Mark::SlowDownload,
        kind: Kind::SlowDownloads,
        claim: "Clients download slowly",
        because: "only because their clients were still reading",
        cause: "The clients' connections are slow, or the replies large. The service had more ready.",
        impact: SLOW_CLIENTS_IMPACT,
        action: "The service needs no change. Give downloads a [[route]] with clock = \"headers\" to time only the wait for their start.",
    },
    Transfer {
        mark: Mark::LongReply,
        kind: Kind::LongReplies,
        claim: "Replies are long streams",
        because: "although their replies began in time and kept moving",
        cause: "The service sends them piece by piece, as it does exports or progress reports, in no format that marks a stream.",
        impact: "They count as misses, because the clock runs until the last byte.",
        action: "If they are meant to stream, give them a [[route]] with clock = \"headers\", or a longer objective.",
    },
];

pub fn find(scopes: &[Scope<'_>]) -> Vec<Finding> {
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
            incident: IncidentFacts::default(),
            confidence: "high",
            harm: share(slow, requests(scope)) / 10.0,
        })
    };
    TRANSFERS.iter().filter_map(find).collect()
}

fn requests(scope: &Scope<'_>) -> u64 {
    scope.summary.ended().saturating_add(scope.in_flight)
}
