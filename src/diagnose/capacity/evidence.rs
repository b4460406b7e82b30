//! The two tests that stand between a fit and a claim.

use crate::measure::Stretch;

/// Seconds are joined until they hold this many visits.
const VISITS_PER_BLOCK: u64 = 30;
const LONGEST_BLOCK: f64 = 3.5;
const MIN_BLOCKS: usize = 10;
/// These are shares of the slope that a pool of this capacity has. A block's slope reads low where queues last for
/// longer than the block.
const MIN_SLOPE: f64 = 0.2;
const MAX_SLOPE: f64 = 3.0;
/// Slopes are clipped to this, so that no block counts for more than another.
const CLIPPED_SLOPE: f64 = 0.7;
const MIN_STANDARD_ERRORS: f64 = 4.5;
/// Chance moves the logarithm of a mean time by at most this, divided by the root of the number of visits.
const CHANCE_CHANGE: f64 = 6.0;
const MIN_CHANGE: f64 = 0.15;

/// In a pool, each further request ahead adds to the wait, in almost every second. A pause or a slow dependency
/// also brings high levels and long times together, but from one second to the next, and not within them.
pub fn of_pool(seconds: &[&Stretch], workers: f64, capacity: f64) -> bool {
    // Within one second, a queue that is seconds long changes too little.
    [0.0, LONGEST_BLOCK].into_iter().any(|longest| rises_within_blocks(seconds, workers, capacity, longest))
}

fn rises_within_blocks(seconds: &[&Stretch], workers: f64, capacity: f64, longest: f64) -> bool {
    let mut slopes = Vec::new();
    let mut block = Stretch::default();
    for second in seconds {
        block.merge(second);
        let long_enough = block.length() >= block.times().mean().min(longest);
        if block.visits >= VISITS_PER_BLOCK && long_enough {
            slopes
                .extend(slope_from(&std::mem::take(&mut block), workers - 1.0).map(|slope| slope * capacity));
        }
    }
    if slopes.len() < MIN_BLOCKS {
        return false;
    }
    slopes.sort_by(f64::total_cmp);
    let count = slopes.len() as f64;
    let clipped = slopes.iter().map(|slope| slope.clamp(-CLIPPED_SLOPE, CLIPPED_SLOPE));
    let mean = clipped.clone().sum::<f64>() / count;
    let error = (clipped.map(|slope| (slope - mean).powi(2)).sum::<f64>() / (count * (count - 1.0))).sqrt();
    (MIN_SLOPE..MAX_SLOPE).contains(&slopes[slopes.len() * 2 / 5]) && mean >= MIN_STANDARD_ERRORS * error
}

/// How many seconds each further level adds, by least squares over the visits from `lowest` up.
fn slope_from(block: &Stretch, lowest: f64) -> Option<f64> {
    let bins = block.levels().filter(|(level, _)| *level >= lowest).map(|(level, bin)| (level, bin.times));
    let count: f64 = bins.clone().map(|(_, times)| times.count).sum();
    let middle = bins.clone().map(|(level, times)| level * times.count).sum::<f64>() / count;
    let spread: f64 = bins.clone().map(|(level, times)| (level - middle).powi(2) * times.count).sum();
    (spread >= 2.0).then(|| bins.map(|(level, times)| (level - middle) * times.sum).sum::<f64>() / spread)
}

/// Whether visits that found the same level took another time before: the service was scaled, or changed its pace.
pub fn of_change(newer: &Stretch, older: &Stretch) -> bool {
    let shared = newer.bins.iter().zip(&older.bins).map(|(new, old)| (new.times, old.times));
    let mut weight = 0.0;
    let mut new_time = 0.0;
    let mut old_time = 0.0;
    // The search goes from the top down, because the highest levels show a change of the worker count best.
    shared.filter(|(new, old)| new.count > 0.0 && old.count > 0.0).rev().any(|(new, old)| {
        let share = new.count * old.count / (new.count + old.count);
        weight += share;
        new_time += share * new.mean();
        old_time += share * old.mean();
        weight >= 20.0 && f64::ln(new_time / old_time).abs() > (CHANCE_CHANGE / weight.sqrt()).max(MIN_CHANGE)
    })
}
