//! The pieces that the pages of `report` and `ramp` and the live page have in common.

use super::page::{Block, Tone};
use crate::base::text::{count, time};
use crate::diagnose::findings::Finding;
use crate::diagnose::verdict::{Charge, State, Verdict};
use crate::measure::{Outcome, Percentile, Percentiles, Phase, Tally};
use crate::report::statistics;

pub const SHOWN: [Percentile; 5] =
    [Percentile::P50, Percentile::P95, Percentile::P99, Percentile::P99_9, Percentile::MAX];

/// The percentiles that tables show. Each is marked if it rests on few samples.
pub fn cells(times: &Percentiles, samples: u64, charge: Charge) -> [String; SHOWN.len()] {
    SHOWN.map(|each| {
        times.get(each).map_or("-".to_owned(), |seconds| statistics::marked(seconds, samples, each, charge))
    })
}

/// `figures` is a sentence to follow the verdict's own.
pub fn verdict_block(verdict: &Verdict, figures: Option<String>) -> Block {
    let tone = match verdict.state {
        State::Well => Tone::Good,
        State::Unwell if verdict.ended.is_none() => Tone::Bad,
        State::Unwell | State::Unknown => Tone::Neutral,
    };
    Block::Verdict(
        tone,
        figures.iter().fold(verdict.sentence.clone(), |sentence, figures| format!("{sentence} {figures}")),
    )
}

pub fn findings_block(findings: Vec<Finding>, is_missed: bool) -> Block {
    match findings.is_empty() {
        true if is_missed => Block::Text(
            "The figures show no single cause for the miss. The slow requests' traces may.".to_owned(),
        ),
        true => Block::Text("None.".to_owned()),
        false => Block::Findings(findings),
    }
}

pub const VIEWS: &str = "Served is what the requests that succeeded took. Honest is what all callers experienced: a request \
                         that failed, timed out or was shed counts as its timeout, and one in flight at its age.";

pub const STREAMS: &str = "A stream's latency is the time to its first token, or to its headers if it is a subscription. \
                           Its gap and its length are known once it has ended.";

/// If a percentile is shown as unserved, this says what that means.
pub fn charged(honest: &Percentiles, charge: Charge) -> Option<String> {
    let seconds =
        SHOWN.into_iter().filter_map(|each| honest.get(each)).find(|seconds| charge.is(*seconds))?;
    Some(format!(
        "A percentile is \"unserved\" if it falls on a request that got no good answer. The metrics and the mean count that as \
         about {}, however quickly it failed.",
        time(seconds)
    ))
}

pub fn outcome_shares(tally: &Tally) -> Block {
    let part = |outcome: Outcome| {
        let ended = tally.count(outcome);
        (outcome.label().to_owned(), count(ended), ended as f64 / tally.requests().max(1) as f64)
    };
    Block::Shares(Outcome::ALL.map(part).into())
}

pub fn phase_shares(tally: &Tally) -> Option<Block> {
    let whole: f64 = tally.phase_seconds.iter().sum();
    let part = |phase: Phase| {
        let spent = tally.spent(phase);
        (phase.label().to_owned(), time(spent / tally.requests() as f64), spent / whole)
    };
    (whole > 0.0).then(|| {
        Block::Shares(Phase::ALL.into_iter().filter(|phase| tally.spent(*phase) > 0.0).map(part).collect())
    })
}
