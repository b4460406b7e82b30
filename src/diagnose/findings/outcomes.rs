//! Findings about requests that were not served.

use super::finding::{Finding, FindingKind, share};
use super::reasons::{Explanation, explain};
use super::scope::{Scope, worst};
use crate::base::text::{count, percent};
use crate::diagnose::dataset::Dataset;
use crate::diagnose::verdict::Timeline;
use crate::measure::{Mark, Outcome, Reason, Summary};

const FEWEST: u64 = 3;
/// From this share on, callers who leave are a finding however soon they do.
const NEARLY_ALL: f64 = 0.9;

struct Pattern {
    kind: FindingKind,
    outcomes: &'static [Outcome],
    /// The outcome is a finding from this share of a route's requests on.
    from: f64,
    claim: &'static str,
    past_claim: &'static str,
    impact: &'static str,
    /// This serves where the source records no reasons.
    explanation: Explanation,
}

const PATTERNS: [Pattern; 5] = [
    Pattern {
        kind: FindingKind::BrokenStreams,
        outcomes: &[],
        from: 0.005,
        claim: "The service breaks streams off",
        past_claim: "The service broke streams off for a while",
        impact: "Those callers got a 200 and a beginning, and then a broken connection or an error.",
        explanation: Explanation {
            event: "The replies to {n} requests began as streams, and ended in a failure",
            cause: "The service ended them: it failed or restarted meanwhile, or has a time limit of its own.",
            action: "Read the service's log for that time. If truetail_stream_duration_seconds shows them ending at one length, look for that limit.",
        },
    },
    Pattern {
        kind: FindingKind::Rejections,
        outcomes: &[Outcome::Rejected],
        from: 0.05,
        claim: "Requests are being rejected",
        past_claim: "Requests were rejected for a while",
        impact: "Those callers got no answer, and no percentile includes them.",
        explanation: Explanation {
            event: "The answer to {n} requests was a 429, or a refusal of a broken request",
            cause: "A rate limit has been reached, or a client is broken.",
            action: "Find out whose they are. If they are a load test's, its figures describe only the rest.",
        },
    },
    Pattern {
        kind: FindingKind::Shedding,
        outcomes: &[Outcome::Shed],
        from: 0.005,
        claim: "Requests are being shed",
        past_claim: "Requests were shed for a while",
        impact: "Those callers got a 503, and their retries add to the load.",
        explanation: Explanation {
            event: "truetail shed {n} requests",
            cause: "A queue was full, a wait passed queue_timeout, or a limit on connections was reached.",
            action: "Add capacity, or raise the limit if the service has room.",
        },
    },
    Pattern {
        kind: FindingKind::CallersGivingUp,
        outcomes: &[Outcome::Abandoned],
        from: 0.03,
        claim: "Callers are giving up",
        past_claim: "Callers gave up for a while",
        impact: "The service may go on working for nobody, while the callers retry.",
        explanation: Explanation {
            event: "Callers abandoned {n} requests before their answer",
            cause: "Answers take longer than the callers' deadlines.",
            action: "Find the slow phase, or have the callers allow more time.",
        },
    },
    Pattern {
        kind: FindingKind::FailingService,
        outcomes: &[Outcome::Error, Outcome::Timeout],
        from: 0.005,
        claim: "The service is failing",
        past_claim: "The service failed for a while",
        impact: "Those callers got no answer. Quick errors make the mean look better than before.",
        explanation: Explanation {
            event: "The service failed {n} requests",
            cause: "The source does not say how: it may have been an error status, a broken connection or a timeout.",
            action: "Read the service's log for that time.",
        },
    },
];

pub fn find(dataset: &Dataset, scopes: &[Scope<'_>]) -> Vec<Finding> {
    let everyone = scopes.iter().fold(0, |sum, scope| scope.summary.ended().saturating_add(sum));
    PATTERNS.iter().filter_map(|pattern| pattern.find(dataset, scopes, everyone)).collect()
}

impl Pattern {
    fn find(&self, dataset: &Dataset, scopes: &[Scope<'_>], everyone: u64) -> Option<Finding> {
        let (scope, failed, place) = worst(scopes, |scope| {
            let failed = self.count(scope.summary, scope.in_flight);
            // A request without a usable head belongs to no route, so it is held against all of them.
            let is_headless = self.kind == FindingKind::Rejections
                && self
                    .reasons(scope.summary)
                    .first()
                    .is_some_and(|(reason, _)| *reason != Reason::RateLimited);
            let among = if is_headless { everyone } else { scope.summary.ended() };
            (failed >= FEWEST && share(failed, among) >= self.from).then_some(failed)
        })?;
        let requests = scope.summary.ended();
        let reasons = self.reasons(scope.summary);
        let explained = reasons.first().map(|(reason, _)| explain(*reason));
        let Explanation { event, cause, action } = explained.as_ref().unwrap_or(&self.explanation);
        let most = reasons.first().map_or(failed, |(_, most)| failed.min(*most));
        let mut evidence = event.replace("{n}", &amount(most, requests));
        if most < requests {
            evidence += &format!(" ({})", percent(share(most, requests)));
        }
        for (reason, more) in reasons.iter().skip(1) {
            evidence += &format!("; {} more had the reason {}", count(*more), reason.label());
        }
        let finding = Finding {
            kind: self.kind,
            claim: format!("{}{place}", self.claim),
            evidence: evidence + ".",
            cause: (*cause).to_owned(),
            impact: self.impact.to_owned(),
            action: (*action).to_owned(),
            culprit: None,
            confidence: "high",
            harm: share(failed, requests) + share(failed, everyone),
        };
        let ended = dataset.timeline.end_of_trouble(self.from, |step| self.count(step, 0));
        let Some(ended) = ended.filter(|_| dataset.down().next().is_none()) else { return Some(finding) };
        Some(Finding {
            // A file is about the past anyway. A snapshot is about now, and now nothing is wrong.
            kind: if dataset.has_snapshots { FindingKind::Recovered } else { self.kind },
            claim: format!("{}{place}, and that is over", self.past_claim),
            evidence: format!("{} It ended at {}.", finding.evidence, Timeline::moment(ended)),
            harm: finding.harm / 10.0,
            ..finding
        })
    }

    fn count(&self, summary: &Summary, in_flight: u64) -> u64 {
        let all = summary.tally.count_any(self.outcomes);
        let marks = &summary.remarks.marks;
        match self.kind {
            FindingKind::BrokenStreams => marks.get(Mark::BrokenStream),
            FindingKind::FailingService => all
                .saturating_add(marks.get(Mark::UnclockedFailed))
                .saturating_sub(marks.get(Mark::BrokenStream)),
            // The honest view has only the leavers who were not forgiven.
            FindingKind::CallersGivingUp if share(all, summary.ended()) < NEARLY_ALL => {
                let failed = summary.tally.failed();
                summary.unserved().saturating_sub(failed.saturating_add(in_flight))
            }
            _ => all,
        }
    }

    /// The recorded reasons for this pattern's outcomes, the most frequent first.
    fn reasons(&self, summary: &Summary) -> Vec<(Reason, u64)> {
        let all = summary.remarks.reasons.iter();
        let mut reasons: Vec<(Reason, u64)> =
            all.filter(|(reason, _)| self.outcomes.contains(&reason.outcome())).collect();
        // Broken streams have a finding of their own. Most are cut, and the others end with a status that fails.
        let mut broken = summary.remarks.marks.get(Mark::BrokenStream);
        for of_streams in [Reason::CutReply, Reason::ServiceStatus] {
            if let Some((_, count)) = reasons.iter_mut().find(|(reason, _)| *reason == of_streams) {
                let theirs = broken.min(*count);
                *count -= theirs;
                broken -= theirs;
            }
        }
        reasons.retain(|(_, count)| *count > 0);
        reasons.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        reasons
    }
}

fn amount(part: u64, whole: u64) -> String {
    if part >= whole {
        format!("all {}", count(whole))
    } else {
        format!("{} of {}", count(part), count(whole))
    }
}
