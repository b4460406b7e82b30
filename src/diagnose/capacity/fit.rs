//! Finds the worker count and the capacity.
//!
//! With c workers, min(level, c) are busy at any moment, so the busy time for each departure is the mean service
//! time. So is the mean time of the visits that found fewer than c. Only the true c makes the two equal, whatever
//! the distribution of service times.

use super::evidence;
use super::figure::Figure;
use super::pool::{Form, ServicePool};
use crate::measure::{Moments, Stretch};

/// A fit covers one of these numbers of seconds. The longest over which the service did not change is used.
pub const SPANS: [usize; 5] = [20, 40, 80, 160, 300];
/// The first estimate is due after 20 s of traffic, which are sure to have filled only this many whole seconds.
pub const MIN_SECONDS: usize = 19;
const MIN_VISITS: u64 = 30;
const MAX_UNANSWERED_SHARE: f64 = 0.05;
const MAX_REFUSED_SHARE: f64 = 0.25;
/// A longer span that moves the capacity by more than this, beyond its margin, describes another service.
const CHANGE: f64 = 0.03;
/// While the queue never empties, the latest seconds replace the fit if they move the capacity by more than this.
const SWAMPED_CHANGE: f64 = 0.07;
const JACKKNIFE_GROUPS: usize = 10;
/// Student's t for 95% and that many groups.
const STUDENT: f64 = 2.26;
/// No figure is claimed to be better than this: the model itself is not.
const MIN_MARGIN: f64 = 0.03;

/// `history` has one stretch a second, newest first. The pool still lacks its baseline and its arrivals' variability.
pub fn best(history: &[Stretch], configured: Option<u32>) -> Option<ServicePool> {
    if history.len() < MIN_SECONDS {
        return None;
    }
    // The newest seconds may have visits that are still open, and so lack their slowest.
    let usable: Vec<&Stretch> = history.iter().filter(|second| is_usable(second)).collect();
    let mut best = None::<ServicePool>;
    let mut newer = 0;
    for span in SPANS.map(|span| span.min(usable.len())) {
        let sum = |seconds: &[&Stretch]| seconds.iter().copied().collect::<Stretch>();
        if span == newer || evidence::of_change(&sum(&usable[..newer]), &sum(&usable[newer..span])) {
            break;
        }
        match (&best, fit(&usable[..span], configured, false)) {
            (Some(shorter), Some(longer)) if contradicts(shorter, &longer) => break,
            (_, Some(longer)) => best = Some(longer),
            (_, None) => {}
        }
        newer = span;
    }
    // A queue that never empties is weak evidence by itself, but it shows a known pool's capacity directly.
    let best = best?;
    let latest = &usable[..SPANS[0].min(usable.len())];
    let is_swamped =
        |workers: Figure| latest.iter().all(|second| second.times_below(2.0 * workers.high).count == 0.0);
    let swamped = best.workers().is_some_and(is_swamped).then(|| fit(latest, configured, true)).flatten();
    Some(
        swamped
            .filter(|swamped| (swamped.capacity.value / best.capacity.value - 1.0).abs() > SWAMPED_CHANGE)
            .unwrap_or(best),
    )
}

fn contradicts(shorter: &ServicePool, longer: &ServicePool) -> bool {
    let Figure { low, high, .. } = shorter.capacity;
    !(low / (1.0 + CHANGE)..=high * (1.0 + CHANGE)).contains(&longer.capacity.value)
}

fn fit(seconds: &[&Stretch], configured: Option<u32>, is_known_pool: bool) -> Option<ServicePool> {
    let whole: Stretch = seconds.iter().copied().collect();
    if whole.departures < MIN_VISITS {
        return None;
    }
    let solve = |stretch: &Stretch| {
        let workers = configured.map(f64::from).or_else(|| crossing(stretch))?;
        Some((workers, workers / busy_seconds_each(stretch, workers)))
    };
    let (workers, capacity) = solve(&whole).filter(|(_, capacity)| capacity.is_normal())?;
    if configured.is_none() && !is_known_pool && !evidence::of_pool(seconds, workers.round(), capacity) {
        return None;
    }
    let group = seconds.len().div_ceil(JACKKNIFE_GROUPS);
    let without = |left_out: usize| -> Stretch {
        seconds
            .chunks(group)
            .enumerate()
            .filter(|(each, _)| *each != left_out)
            .flat_map(|(_, kept)| kept)
            .copied()
            .collect()
    };
    let replicas: Vec<(f64, f64)> =
        (0..seconds.len().div_ceil(group)).filter_map(|each| solve(&without(each))).collect();
    let margin = |of: fn(&(f64, f64)) -> f64| jackknife_margin(replicas.iter().map(of));
    let unqueued = whole.times_below(workers.round());
    let count = match configured {
        Some(_) => Some(Figure::around(workers, 0.0)),
        None => worker_count(&whole, Figure::around(workers, margin(|each| each.0))),
    };
    let is_measured = count.is_some() && unqueued.count >= MIN_VISITS as f64;
    let service_margin = margin(|each| each.0 / each.1);
    let form = |count| Form::Workers { count, is_configured: configured.is_some(), service_margin };
    let capacity = Figure::around(capacity, margin(|each| each.1));
    Some(ServicePool {
        form: count.map_or(Form::Unknown, form),
        service_variability: if is_measured { unqueued.variability() } else { 1.0 },
        ..ServicePool::with_capacity(capacity, seconds.len() as f64, whole.departures)
    })
}

/// A visit that was cut may go on at the service unseen, and a refusal says nothing of the time that work takes.
pub fn is_usable(second: &Stretch) -> bool {
    let visits = second.visits as f64;
    let answered = second.times().count;
    second.visits + second.departures > 0
        && visits - answered <= MAX_UNANSWERED_SHARE * visits
        && second.refusals as f64 <= MAX_REFUSED_SHARE * second.departures as f64
}

fn busy_seconds_each(stretch: &Stretch, workers: f64) -> f64 {
    stretch.levels().map(|(level, bin)| level.min(workers) * bin.dwell).sum::<f64>()
        / stretch.departures as f64
}

/// Where the two measures of the service time meet. It need not be whole: time on the way to the service looks like
/// part of a worker.
fn crossing(stretch: &Stretch) -> Option<f64> {
    let mut unqueued = Moments::default();
    let mut before = None;
    let mut busy = 0.0;
    let mut dwell_above = stretch.length();
    for ((level, bin), (workers, _)) in stretch.levels().zip(stretch.levels().skip(1)) {
        unqueued.merge(&bin.times);
        dwell_above -= bin.dwell;
        busy += (workers - level) * dwell_above;
        let excess = busy / stretch.departures as f64 - unqueued.mean();
        if excess >= 0.0 {
            return Some(
                before.map_or(workers, |short: f64| workers - (workers - level) * excess / (excess - short)),
            );
        }
        before = Some(excess).filter(|excess| !excess.is_nan());
    }
    None
}

/// The crossing is the worker count only if the service was seen with workers to spare.
fn worker_count(stretch: &Stretch, crossing: Figure) -> Option<Figure> {
    let whole = |count: f64| count.round().max(1.0);
    let workers = whole(crossing.value);
    let unqueued = stretch.times_below(workers);
    if stretch.times_below(0.75 * workers).count == 0.0 {
        return None;
    }
    if unqueued.count >= 3.0 * MIN_VISITS as f64 {
        return Some(Figure::spanning(workers, [crossing.low, crossing.high].map(whole)));
    }
    // Overloaded almost throughout. Served in turn, an answer can overtake only those at the other workers,
    // and it does so unless all take the same time, in which case a few visits tell that time.
    let in_turn = stretch.overtaken as f64 + 1.0;
    let error = (unqueued.variability() / unqueued.count).sqrt();
    let mean_level = busy_seconds_each(stretch, f64::INFINITY) * stretch.departures as f64 / stretch.length();
    if in_turn >= mean_level / 2.0 {
        (error < 0.2).then(|| Figure::spanning(workers, [0.6, 1.5].map(|share| whole(share * workers))))
    } else if error < 0.05 {
        Some(Figure::spanning(in_turn.max(workers), [in_turn, workers]))
    } else {
        Some(Figure::spanning(in_turn, [workers; 2]))
    }
}

/// A figure's margin as a share of it, from its values with one group of seconds left out at a time.
fn jackknife_margin(replicas: impl Iterator<Item = f64>) -> f64 {
    let mut moments = Moments::default();
    replicas.filter(|each| each.is_finite()).for_each(|each| moments.add(each));
    let groups = moments.count;
    if groups < 2.0 {
        1.0
    } else {
        (STUDENT * (groups - 1.0) * (moments.variability() / groups).sqrt()).max(MIN_MARGIN)
    }
}
