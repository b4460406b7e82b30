//! Tells real workers from a pool that only acts much like them, such as shared cores or a database's connections.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::figure::Figure;
use crate::base::time::Nanos;
use crate::measure::{PastVisit, Stretch};

/// Connections and threads reorder a few requests even where the workers take them in turn.
const MAX_OUT_OF_TURN: f64 = 0.015;
/// With a worker to spare, a fuller service may be this much slower, beyond chance.
const MAX_RISE: f64 = 0.12;
/// Other work and then a small pool pass for many workers. But there a clump of arrivals waits with workers to spare.
const MAX_RISE_IN_CLUMPS: f64 = 0.015;
/// With varied times that wait is lost in the noise, but the pace falls: by more than this share over all levels.
const MAX_DRAG: f64 = 0.01;
const MANY: f64 = 8.0;
/// A count whose range is wider than this factor has not been identified.
const MAX_RANGE: f64 = 4.0;
const STANDARD_ERRORS: f64 = 3.0;

/// Whether so many workers take the visits in turn, and keep each to its end. `visits` are in order of arrival.
pub fn are_taken(visits: &[PastVisit], whole: &Stretch, workers: Figure) -> bool {
    out_of_turn(visits, workers.high as usize) <= MAX_OUT_OF_TURN * visits.len() as f64
        && !slows_with_the_level(whole, workers.value)
        && !(workers.value >= MANY && hides_a_smaller_pool(visits, workers.low as usize))
        && workers.high <= MAX_RANGE * workers.low
}

fn hides_a_smaller_pool(visits: &[PastVisit], workers: usize) -> bool {
    slows_in_clumps(visits, workers) || drags(visits, workers)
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

/// Whether visits that found over half of the workers busy took longer than those that found fewer.
fn slows_with_the_level(whole: &Stretch, workers: f64) -> bool {
    let few = whole.times_below((workers / 2.0).floor());
    let all = whole.times_below(workers);
    let more = all.count - few.count;
    let rise = (all.sum - few.sum) / more / few.mean() - 1.0;
    rise > MAX_RISE + STANDARD_ERRORS * (all.variability() * (1.0 / few.count + 1.0 / more)).sqrt()
}

/// Whether, of the visits that found a worker free, those that came close behind others took longer than the rest.
fn slows_in_clumps(visits: &[PastVisit], workers: usize) -> bool {
    let clump = (workers / 3).max(2);
    let mut ends = BinaryHeap::new();
    // Each has the time in which its clump arrived, and its own length.
    let mut unhindered: Vec<(Nanos, f64)> = Vec::with_capacity(visits.len());
    for (index, visit) in visits.iter().enumerate() {
        while ends.peek().is_some_and(|Reverse(end)| *end <= visit.began) {
            ends.pop();
        }
        if visit.is_served && ends.len() < workers && index >= clump {
            unhindered.push((visit.began - visits[index - clump].began, visit.length() as f64));
        }
        ends.push(Reverse(visit.ended()));
    }
    unhindered.sort_unstable_by_key(|(span, _)| *span);
    let (close, apart) = unhindered.split_at(unhindered.len() / 4);
    let mean = |part: &[(Nanos, f64)]| part.iter().map(|(_, length)| length).sum::<f64>() / part.len() as f64;
    let usual = mean(apart);
    let variability =
        apart.iter().map(|(_, length)| (length / usual - 1.0).powi(2)).sum::<f64>() / apart.len() as f64;
    let error = (variability * (1.0 / close.len() as f64 + 1.0 / apart.len() as f64)).sqrt();

    mean(close) / usual - 1.0 > MAX_RISE_IN_CLUMPS + STANDARD_ERRORS * error
}

/// What happened while one number of requests was inside.
#[derive(Clone, Default)]
struct Level {
    /// The share of the workers that were busy.
    busy: f64,
    departures: f64,
    /// Summed over the requests.
    time: f64,
}

fn levels(visits: &[PastVisit], workers: usize) -> Vec<Level> {
    let mut ends: Vec<Nanos> = visits.iter().map(PastVisit::ended).collect();
    ends.sort_unstable();
    let mut arrivals = visits.iter().map(|visit| visit.began).peekable();
    let mut levels: Vec<Level> = (0..=workers)
        .map(|inside| Level { busy: inside as f64 / workers as f64, ..Level::default() })
        .collect();
    let mut inside: usize = 0;
    let mut since = 0;
    let mut pass = |now: Nanos, is_departure: bool| {
        if let Some(level) = levels.get_mut(inside) {
            level.departures += f64::from(is_departure);
            level.time += inside as f64 * (now - since) as f64;
        }
        inside = if is_departure { inside.saturating_sub(1) } else { inside + 1 };
        since = now;
    };
    for end in ends {
        while let Some(arrival) = arrivals.next_if(|arrival| *arrival <= end) {
            pass(arrival, false);
        }
        pass(end, true);
    }
    levels
}

/// Whether each request leaves at a slower pace when most of the workers are busy than when few are.
/// This is the score test of a Poisson regression.
fn drags(visits: &[PastVisit], workers: usize) -> bool {
    let levels = levels(visits, workers);
    let sum = |term: &dyn Fn(&Level) -> f64| levels.iter().map(term).sum::<f64>();
    let time = sum(&|level| level.time);
    let pace = sum(&|level| level.departures) / time;
    let middle = sum(&|level| level.busy * level.time) / time;
    let information = sum(&|level| (level.busy - middle).powi(2) * pace * level.time);
    let slope = sum(&|level| (level.busy - middle) * level.departures) / information;
    -slope > MAX_DRAG + STANDARD_ERRORS / information.sqrt()
}
