//! The evidence of a pool: requests that happen to arrive in a clump take longer.
//!
//! Chance makes the clumps, so they are an experiment that the traffic runs by itself. A pause or a wavering
//! dependency makes requests slow and numerous at once, but it cannot know when a clump is coming.

use std::ops::Range;

use super::sample::{VisitSample, count_before};
use crate::measure::Moments;

/// The arrivals that are a visit's clump. This and the other spans are in mean times of a visit, from its arrival.
const CLUMP: Range<f64> = -1.25..0.5;
/// The clump is compared with these arrivals, so that a wave of load does not pass for a clump.
const SURROUNDINGS: [Range<f64>; 2] = [-12.0..-6.0, 0.5..12.0];
/// Parts of the sample that are this many mean times long are taken to be independent.
const PART: f64 = 4.0;
const MIN_PARTS: usize = 20;

/// By how many standard errors the visits in clumps are slower than the others.
pub fn strength(sample: &VisitSample) -> f64 {
    // At a low rate, a mean time would hold hardly any arrival.
    let unit = sample.mean_seconds().max(2.0 / sample.rate());
    let arrivals = &sample.arrivals;
    let within = |span: &Range<f64>| {
        let before_start = count_before(arrivals, arrivals, span.start * unit);
        count_before(arrivals, arrivals, span.end * unit).zip(before_start).map(|(a, b)| (a - b) as f64)
    };
    let length = |span: &Range<f64>| span.end - span.start;
    let scale = length(&CLUMP) / SURROUNDINGS.iter().map(length).sum::<f64>();

    let mut parts = vec![0.0; (sample.seconds / (PART * unit)) as usize];
    let surroundings =
        within(&SURROUNDINGS[0]).zip(within(&SURROUNDINGS[1])).map(|(earlier, later)| earlier + later);
    let surpluses = within(&CLUMP).zip(surroundings).map(|(clump, around)| clump - 1.0 - scale * around);
    let slownesses = unexpected_slowness(sample, CLUMP.start * unit);
    for ((arrival, slowness), surplus) in arrivals.iter().zip(slownesses).zip(surpluses) {
        if let Some(part) = parts.get_mut((arrival / (PART * unit)) as usize) {
            *part += slowness * surplus;
        }
    }
    if parts.len() < MIN_PARTS {
        return 0.0;
    }
    // At the two ends, the surroundings are cut short.
    let parts = &parts[3..parts.len() - 3];
    let spread = parts.iter().map(|part| part * part).sum::<f64>().sqrt();
    if spread > 0.0 { parts.iter().sum::<f64>() / spread } else { 0.0 }
}

/// Each visit's rank, less the mean rank of the visits whose clump met an equally full service. A queue that was
/// there before the clump would only blur the clump's effect.
fn unexpected_slowness(sample: &VisitSample, clump_start: f64) -> impl Iterator<Item = f64> {
    let arrivals = &sample.arrivals;
    let left = count_before(&sample.departures, arrivals, clump_start);
    let arrived = count_before(arrivals, arrivals, clump_start);
    let mut levels = Vec::with_capacity(arrivals.len());
    levels.extend(arrived.zip(left).map(|(arrived, left)| arrived.saturating_sub(left)));
    let mut by_level = vec![Moments::default(); levels.iter().max().map_or(0, |top| top + 1)];
    levels.iter().zip(&sample.ranks).for_each(|(level, rank)| by_level[*level].add(*rank));
    levels.into_iter().zip(&sample.ranks).map(move |(level, rank)| rank - by_level[level].mean())
}
