//! Tells real workers from a pool that only acts much like them, such as shared cores or a database's connections.

use std::collections::VecDeque;

use super::figure::Figure;
use crate::measure::{PastVisit, Stretch};

/// Connections and threads reorder a few requests even where the workers take them in turn.
const MAX_OUT_OF_TURN: f64 = 0.015;
/// With a worker to spare, a fuller service may be this much slower, beyond chance.
const MAX_RISE: f64 = 0.12;
/// Other work and then a small pool pass for many workers. The last quarter of those are already a little slower.
const MAX_LATE_RISE: f64 = 0.04;
const MANY: f64 = 8.0;
/// A count whose range is wider than this factor has not been identified.
const MAX_RANGE: f64 = 4.0;
const STANDARD_ERRORS: f64 = 3.0;

/// Whether so many workers take the visits in turn, and keep each to its end. `visits` are in order of arrival.
pub fn are_taken(visits: &[PastVisit], whole: &Stretch, workers: Figure) -> bool {
    out_of_turn(visits, workers.high as usize) <= MAX_OUT_OF_TURN * visits.len() as f64
        && !slows_between(whole, (workers.value / 2.0).floor(), workers.value, MAX_RISE)
        && !(workers.value >= MANY
            && slows_between(whole, (0.75 * workers.value).floor(), workers.value, MAX_LATE_RISE))
        && workers.high <= MAX_RANGE * workers.low
}

/// Served in turn, an answer can overtake only the visits at the other workers. This counts those that overtook more.
fn out_of_turn(visits: &[PastVisit], workers: usize) -> f64 {
    // These are the latest ends so far, one for each worker, rising.
    let mut latest = VecDeque::with_capacity(workers + 1);
    let mut count = 0.0;
    for visit in visits.iter().filter(|visit| visit.is_served) {
        let place = latest.partition_point(|end| *end <= visit.ended());
        count += f64::from(place == 0 && latest.len() == workers);
        latest.insert(place, visit.ended());
        if latest.len() > workers {
            latest.pop_front();
        }
    }
    count
}

/// Whether visits that found a level between these two took longer than those that found a lower one.
fn slows_between(whole: &Stretch, from: f64, to: f64, allowed_rise: f64) -> bool {
    let few = whole.times_below(from);
    let all = whole.times_below(to);
    let more = all.count - few.count;
    let rise = (all.sum - few.sum) / more / few.mean() - 1.0;
    rise > allowed_rise + STANDARD_ERRORS * (all.variability() * (1.0 / few.count + 1.0 / more)).sqrt()
}
