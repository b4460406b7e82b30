//! Findings about how the served requests' times changed.

use super::finding::{Finding, FindingKind, share};
use crate::base::text::{count, percent, three_digits, time};
use crate::base::time::{from_seconds, seconds};
use crate::diagnose::dataset::shown;
use crate::diagnose::verdict::{Objective, Timeline};
use crate::measure::{Percentile, Phase, Summary};

const PARTS: usize = 6;
const FEWEST_IN_A_PART: u64 = 40;
/// A median that has risen by this factor is a finding.
const RISE: f64 = 1.5;
/// Times or loads within this factor of each other count as the same.
const SAME: f64 = 1.25;
/// A rise below this share of the objective harms nobody.
const HARMLESS_SHARE: f64 = 0.01;
/// A rise must show in so many of the last intervals.
const LASTING: usize = 3;
const FEWEST_IN_A_SPIKE: u64 = 5;
/// In a spike the p99 is so many times the usual one, and at least this share of the requests are slow.
const SPIKE_RISE: u64 = 5;
const SPIKE_SHARE: f64 = 0.05;
/// A spike has so many standard deviations more slow requests than an even tail, so that chance does not explain it.
const SPIKE_DEVIATIONS: f64 = 6.0;

pub fn find(timeline: &Timeline, objective: Objective) -> Option<Finding> {
    let busy: Vec<(i64, &Summary)> = timeline
        .intervals
        .iter()
        .map(|(start, each)| (*start, each))
        .filter(|(_, each)| each.served.count() > 0)
        .collect();
    (busy.len() >= PARTS && timeline.has_one_clock()).then_some(())?;
    let parts = (0..PARTS).map(|index| {
        Part::of(&busy[index * busy.len() / PARTS..(index + 1) * busy.len() / PARTS], timeline.step)
    });
    let parts = parts.collect::<Option<Vec<Part>>>().filter(|parts| still_holds(parts, &busy, timeline.step));
    let lasting = parts.and_then(|parts| lasting_rise(&parts, objective));
    lasting.or_else(|| spikes(&busy, timeline.step, objective))
}

/// A sixth of the time.
struct Part {
    start: i64,
    rate: f64,
    /// The median time.
    time: f64,
    /// The share of all time that was the service's own.
    at_service: f64,
    mean: f64,
}

impl Part {
    fn of(intervals: &[(i64, &Summary)], step: i64) -> Option<Part> {
        let whole: Summary = intervals.iter().map(|(_, each)| *each).collect();
        let start = intervals.first()?.0;
        // The rate is that of the median interval, because the first and the last interval are seldom whole.
        let mut counts: Vec<u64> = intervals.iter().map(|(_, each)| each.tally.requests()).collect();
        counts.sort_unstable();
        (whole.served.count() >= FEWEST_IN_A_PART).then_some(Part {
            start,
            rate: counts[counts.len() / 2] as f64 / step as f64,
            time: seconds(whole.served.percentile(Percentile::P50)?),
            at_service: whole.tally.spent(Phase::Upstream) / whole.tally.seconds(),
            mean: seconds(whole.served.mean()?),
        })
    }
}

/// Whether the last part's level is the service's present one. The backlog of a hang raises it too, but that
/// follows a time without answers, and falls away again.
fn still_holds(parts: &[Part], busy: &[(i64, &Summary)], step: i64) -> bool {
    let [first, .., last] = parts else { return false };
    let median = |summary: &Summary| summary.served.percentile(Percentile::P50).map_or(0.0, seconds);
    let latest = &busy[busy.len() - LASTING..];

    let is_falling = median(&latest.iter().map(|(_, each)| *each).collect()) < last.time / 2.0;
    let is_silence = |pair: &[(i64, &Summary)]| {
        (pair[1].0 - pair[0].0 - step) as f64 * first.rate >= FEWEST_IN_A_SPIKE as f64
    };
    let follows_silence =
        busy.windows(2).any(|pair| pair[1].0 >= last.start.min(latest[0].0) && is_silence(pair));
    let is_lasting =
        latest.iter().filter(|(_, each)| median(each) >= SAME * first.time).count() > LASTING / 2;
    is_lasting && !is_falling && !follows_silence
}

fn lasting_rise(parts: &[Part], objective: Objective) -> Option<Finding> {
    let first = parts.first()?;
    let last = parts.last()?;
    let is_flat = |some: &[Part]| some.iter().all(|a| some.iter().all(|b| a.time <= SAME * b.time));
    let has_risen = last.time >= RISE * first.time && last.mean >= SAME * first.mean;
    (has_risen && last.time - first.time >= HARMLESS_SHARE * objective.seconds).then_some(())?;
    // A step has one level before it and one after, with at most one part in between.
    let step = (1..PARTS - 1).find(|at| {
        let before = &parts[..*at];
        let after = &parts[at + 1..];
        is_flat(before) && is_flat(after) && (*at > 1 || before[0].time * 2.0 < last.time)
    });
    let changes: Vec<f64> = parts.windows(2).map(|pair| pair[1].time / pair[0].time).collect();
    let is_climb = changes.iter().all(|change| *change >= 0.9)
        && changes.iter().filter(|change| **change >= 1.05).count() >= 4;
    let evidence = format!(
        "The median went from {} to {}, and the load from {} to {} requests a second.",
        time(first.time),
        time(last.time),
        three_digits(first.rate),
        three_digits(last.rate)
    );
    let most = |some: &[Part]| some.iter().map(|part| part.rate).fold(0.0, f64::max);
    let has_more_load = most(&parts[PARTS - 2..]) > SAME * most(&parts[..2]);
    let impact =
        format!("The usual request takes {} times as long as it did.", three_digits(last.time / first.time));
    let harm = (last.time / objective.seconds).min(1.0);
    match step {
        Some(at) if !has_more_load && last.at_service >= 0.5 => Some(Finding {
            kind: FindingKind::SlowerService,
            claim: "The service became slower without more load".to_owned(),
            evidence: format!("{evidence} It changed between {} and {}.", Timeline::label(parts[at].start), Timeline::label(parts[(at + 2).min(PARTS - 1)].start)),
            cause: "The work itself takes longer: a deploy, a slow dependency, a cold cache or a busy neighbour.".to_owned(),
            impact,
            action: "Look at what changed at that time, and follow a slow request's trace. More instances will not help.".to_owned(),
            culprit: None,
            confidence: "medium",
            harm,
        }),
        _ if is_climb || step.is_some() => Some(Finding {
            kind: FindingKind::RisingTrend,
            claim: "Latency is rising".to_owned(),
            evidence,
            cause: if has_more_load { "It rises with the load, so something is filling up." } else { "Something grows with time: a backlog, a leak, or a table without an index." }.to_owned(),
            impact,
            action: if has_more_load { "Find the knee with truetail ramp, and add capacity before it." } else { "Watch the service's memory and queues. If a restart cures it, it is a leak." }.to_owned(),
            culprit: None,
            confidence: if is_climb { "medium" } else { "low" },
            harm,
        }),
        _ => None,
    }
}

fn spikes(intervals: &[(i64, &Summary)], step: i64, objective: Objective) -> Option<Finding> {
    let mut tails: Vec<u64> =
        intervals.iter().filter_map(|(_, each)| each.served.percentile(Percentile::P99)).collect();
    tails.sort_unstable();
    let usual = tails[tails.len() / 2];
    let limit = usual
        .saturating_mul(4)
        .min(from_seconds(objective.seconds).max(usual.saturating_mul(2)))
        .max(from_seconds(objective.seconds / 10.0));
    let whole: Summary = intervals.iter().map(|(_, each)| *each).collect();
    let slow_in_all = whole.served.count_above(limit);
    let is_spike = |each: &Summary| {
        let slow = each.served.count_above(limit);
        let served = each.served.count();
        // So many of its requests would be slow if the other intervals' slow ones were spread evenly.
        let even = share(slow_in_all.saturating_sub(slow), whole.served.count()) * served as f64;
        let stands_out = each.served.percentile(Percentile::P99) >= Some(usual.saturating_mul(SPIKE_RISE));
        stands_out
            && slow >= FEWEST_IN_A_SPIKE
            && share(slow, served) >= SPIKE_SHARE
            && slow as f64 > even + SPIKE_DEVIATIONS * even.sqrt()
    };
    let hit: Vec<(i64, &Summary)> = intervals.iter().filter(|(_, each)| is_spike(each)).copied().collect();
    let start = hit.first()?.0;
    let events = 1 + hit.windows(2).filter(|pair| pair[1].0 - pair[0].0 > 2 * step).count();
    let during: Summary = hit.iter().map(|(_, each)| *each).collect();
    let slow = during.served.count_above(limit);
    let served = whole.served.count();
    let is_over = hit.last()?.0 < intervals.last()?.0;
    let evidence = format!(
        "requests took up to {}, where the p99 is usually {}.",
        shown(during.served.percentile(Percentile::MAX)),
        shown(Some(usual))
    );
    let impact = format!(
        "{} requests ({}) took longer than {}.",
        count(slow),
        percent(share(slow, served)),
        shown(Some(limit))
    );
    match events {
        1 => is_over.then(|| Finding {
            kind: FindingKind::Spike,
            claim: "There was one spike, and it is over".to_owned(),
            evidence: format!("At {}, {evidence}", Timeline::label(start)),
            cause: "One event held many requests up at once: a restart, a pause, a lock or a failover.".to_owned(),
            impact,
            action: "Look at the service's log for that moment. If it does not come back, nothing needs changing.".to_owned(),
            culprit: None,
            confidence: "medium",
            harm: share(slow, served),
        }),
        _ => Some(Finding {
            kind: FindingKind::RecurringSpikes,
            claim: "Spikes keep coming back".to_owned(),
            evidence: format!("{events} times since {}, {evidence}", Timeline::label(start)),
            cause: "Something holds many requests up at once, again and again: garbage collection, a timed job or a cache that expires.".to_owned(),
            impact,
            action: "Compare the spikes' times with the service's pauses and scheduled work.".to_owned(),
            culprit: None,
            confidence: "medium",
            harm: share(slow, served),
        }),
    }
}
