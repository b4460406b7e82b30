//! Tells real workers from a pool that only acts much like them, such as shared cores or a database's connections.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::figure::Figure;
use crate::measure::{PastVisit, Stretch};
use crate::time::Nanos;

/// Connections and threads reorder a few requests even where the workers take them in turn.
const MAX_OUT_OF_TURN: f64 = 0.015;
/// With a worker to spare, a fuller service may be this much slower, beyond chance.
const MAX_RISE: f64 = 0.12;
/// Other work and then a small pool pass for many workers. But there a clump of arrivals waits with workers to spare.
const MAX_RISE_IN_CLUMPS: f64 = 0.015;
/// With varied times that wait is lost in the noise, but the pace falls: by more than this share over all levels.
const MAX_DRAG: f64 = 0.05;
const MANY: f64 = 8.0;
/// A count whose range is wider than this factor has not been identified.
const MAX_RANGE: f64 = 4.0;
const STANDARD_ERRORS: f64 = 3.0;

/// Whether so many workers take the visits in turn, and keep each to its end. `visits` are in order of arrival.
pub fn are_taken(visits: &[PastVisit], whole: &Stretch, workers: Figure) -> bool {
    out_of_turn(visits, workers.high as usize) <= MAX_OUT_OF_TURN * visits.len() as f64
        && !slows_with_the_level(whole, workers.value)
        && !(workers.value >= MANY && {
            let a = slows_in_clumps(visits, workers.low as usize);
            drags(visits, workers.low as usize, a) || a
        })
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
    let mut unhindered: Vec<(Nanos, f64)> = Vec::new();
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

/// Whether requests leave at a slower pace each when most of the workers are busy than when fewer are.
fn drags(visits: &[PastVisit], workers: usize, a: bool) -> bool {
    let mut events: Vec<(Nanos, bool)> =
        visits.iter().flat_map(|visit| [(visit.began, false), (visit.ended(), true)]).collect();
    events.sort_unstable();
    // Each level has its departures, and the time that requests spent at it.
    let mut levels = vec![(0.0, 0.0); workers + 1];
    let mut inside: usize = 0;
    let mut since = 0;
    for (now, is_departure) in events {
        if let Some((departures, time)) = levels.get_mut(inside) {
            *departures += f64::from(is_departure);
            *time += inside as f64 * (now - since) as f64;
        }
        inside = if is_departure { inside - 1 } else { inside + 1 };
        since = now;
    }
    // The slope of the pace over the level, with its standard error, by the score test of a Poisson regression.
    let sum = |term: &dyn Fn(f64, f64, f64) -> f64| {
        levels
            .iter()
            .enumerate()
            .map(|(level, (departures, time))| term(level as f64 / workers as f64, *departures, *time))
            .sum::<f64>()
    };
    let time = sum(&|_, _, time| time);
    let pace = sum(&|_, departures, _| departures) / time;
    let middle = sum(&|level, _, time| level * time) / time;
    let information = sum(&|level, _, time| (level - middle).powi(2) * pace * time);
    let slope = sum(&|level, departures, _| (level - middle) * departures) / information;
    eprintln!(
        "CL {} {a} {workers} {slope:.3} {:.3}",
        std::thread::current().name().unwrap_or(""),
        information.powf(-0.5)
    ); //DBG
    -slope > MAX_DRAG + STANDARD_ERRORS / information.sqrt()
}
