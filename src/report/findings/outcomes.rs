//! Findings about requests that were not served.

use super::finding::{Finding, FindingKind, share};
use crate::measure::Outcome;
use crate::report::dataset::Dataset;
use crate::text::{count, percent, time};

const FEWEST: u64 = 3;
/// How many times its objective the oldest request must be.
const HANG: f64 = 4.0;

struct Pattern {
    kind: FindingKind,
    outcomes: &'static [Outcome],
    /// The outcome is a finding from this share of all requests on.
    from: f64,
    claim: &'static str,
    verb: &'static str,
    cause: &'static str,
    impact: &'static str,
    action: &'static str,
}

const PATTERNS: [Pattern; 4] = [
    Pattern {
        kind: FindingKind::Rejections,
        outcomes: &[Outcome::Rejected],
        from: 0.05,
        claim: "Requests are being rejected",
        verb: "got a 429, or were refused as malformed, too large or too slow",
        cause: "A rate limit has been reached, or a client is broken.",
        impact: "Those callers got no answer, and no percentile includes them.",
        action: "Find out whose they are. If they are a load test's, its figures describe only the rest.",
    },
    Pattern {
        kind: FindingKind::Shedding,
        outcomes: &[Outcome::Shed],
        from: 0.005,
        claim: "Requests are being shed",
        verb: "got a 503 from truetail",
        cause: "A queue was full, a wait passed queue_timeout, or a limit on connections was reached.",
        impact: "Those callers got no answer, and their retries add to the load.",
        action: "Add capacity, or raise the limit if the service has room. truetail_failures_total names the limit.",
    },
    Pattern {
        kind: FindingKind::CallersGivingUp,
        outcomes: &[Outcome::Abandoned],
        from: 0.03,
        claim: "Callers are giving up",
        verb: "were abandoned before their answer",
        cause: "Answers take longer than the callers' deadlines.",
        impact: "The service may go on working for nobody, while the callers retry.",
        action: "Find the slow phase. With max_concurrency, set queue_timeout below the callers' deadline.",
    },
    Pattern {
        kind: FindingKind::FailingService,
        outcomes: &[Outcome::Error, Outcome::Timeout],
        from: 0.005,
        claim: "The service is failing",
        verb: "ended in an error or a timeout",
        cause: "It answered with an error, refused or cut the connection, or did not answer in time.",
        impact: "Those callers got no answer. Quick errors make the mean look better than before.",
        action: "Read the service's log for that time. truetail_failures_total gives the reasons.",
    },
];

pub fn find(dataset: &Dataset) -> Vec<Finding> {
    let tally = dataset.total().tally;
    let found = PATTERNS.iter().filter_map(|pattern| {
        let among = |tally: &crate::measure::Tally| {
            pattern.outcomes.iter().fold(0, |sum: u64, each| sum.saturating_add(tally.count(*each)))
        };
        let failed = among(&tally);
        let requests = tally.requests();
        let worst = dataset
            .routes
            .iter()
            .max_by_key(|(_, route)| among(&route.summary.tally))
            .filter(|_| dataset.routes.len() > 1);
        let most = worst.map_or(String::new(), |(name, _)| format!(", most of all on the route \"{name}\""));
        (failed >= FEWEST && share(failed, requests) >= pattern.from).then(|| Finding {
            kind: pattern.kind,
            claim: pattern.claim.to_owned(),
            evidence: format!(
                "{} of {} requests ({}) {}{most}.",
                count(failed),
                count(requests),
                percent(share(failed, requests)),
                pattern.verb
            ),
            cause: pattern.cause.to_owned(),
            impact: pattern.impact.to_owned(),
            action: pattern.action.to_owned(),
            confidence: "high",
            harm: 2.0 * share(failed, requests),
        })
    });
    found.chain(hanging(dataset)).collect()
}

fn hanging(dataset: &Dataset) -> Option<Finding> {
    let stuck = dataset.routes.iter().filter(|(_, route)| {
        let slowest_served = route
            .summary
            .served
            .percentile(crate::measure::Percentile::MAX)
            .map_or(0.0, crate::time::seconds);
        route.in_flight >= FEWEST
            && route.oldest_seconds > (HANG * route.objective.seconds).max(2.0 * slowest_served)
    });
    let (name, route) = stuck.max_by_key(|(_, route)| route.in_flight)?;
    Some(Finding {
        kind: FindingKind::HangingRequests,
        claim: format!("Requests to the route \"{name}\" hang"),
        evidence: format!(
            "{} are in flight. The oldest has waited {}, far longer than any that was served.",
            count(route.in_flight),
            time(route.oldest_seconds)
        ),
        cause: "The service has stopped answering them: a lock, or a dependency without a timeout."
            .to_owned(),
        impact: "Their callers are still waiting, and no histogram of ended requests shows it yet."
            .to_owned(),
        action:
            "Take a thread dump of the service, and restart it. A long poll needs clock = \"none\" instead."
                .to_owned(),
        confidence: "medium",
        harm: 2.0,
    })
}
