//! Finds the ceiling of the rate at which requests leave the service, as more and more of them are in it.
//!
//! The service is taken as a delay that any number share, and a pool. With n requests inside, it finishes as many a
//! second as the closed queueing network with n customers does. That curve is fitted by Poisson likelihood.

use super::peak::{WORKER_COUNTS, peak};
use super::sample::VisitSample;
use crate::diagnose::capacity::figure::Figure;

/// Levels above this count as this one.
const TOP_LEVEL: usize = 1000;
/// How evenly requests come and go is judged over the times in which so many arrive.
const DISPERSION_OVER: [f64; 2] = [4.0, 10.0];
const MAX_VARIABILITY: f64 = 4.0;

#[derive(Clone, Copy, Debug)]
pub struct Throughput {
    pub capacity: f64,
    pub workers: usize,
    /// The gain in log-likelihood over a service without a pool.
    pub gain: f64,
    /// The squared coefficient of variation of the pool's times.
    pub variability: f64,
}

#[derive(Clone, Copy, Default)]
struct Level {
    seconds: f64,
    departures: f64,
}

impl Throughput {
    pub fn best(sample: &VisitSample) -> Self {
        let levels = levels(sample);
        let without_pool: Vec<f64> = (0..levels.len()).map(|level| level as f64).collect();
        let baseline = likelihood(&levels, &without_pool).0;
        let longest_delay = 4.0 * levels.len() as f64;
        let fits = WORKER_COUNTS.map(|workers| {
            let at = |log_delay: f64| likelihood(&levels, &curve(log_delay.exp(), workers, levels.len()));
            let (score, capacity) = at(peak([-3.0, longest_delay.ln()], 16, |log_delay| at(log_delay).0));
            Throughput { capacity, workers, gain: score - baseline, variability: 1.0 }
        });
        let best = fits.into_iter().fold(fits[0], |best, fit| if fit.gain > best.gain { fit } else { best });
        best.corrected(sample.rate(), added_dispersion(sample))
    }

    /// The curve is exact for exponential times and for shared cores. Steadier times make shorter queues, as a
    /// larger pool would, but they also space the departures more evenly. By Whitt's formula, a pool adds
    /// busy² × (variability - 1) to the dispersion. By Kingman's, its queue's tail is (1 + variability) / 2 as long.
    fn corrected(mut self, rate: f64, added_dispersion: f64) -> Self {
        let seemingly_busy = (rate / self.capacity).min(1.0);
        let mut busy = seemingly_busy;
        for _ in 0..10 {
            self.variability = (1.0 + added_dispersion / (busy * busy)).clamp(0.0, MAX_VARIABILITY);
            busy = busy.midpoint(seemingly_busy.powf((1.0 + self.variability) / 2.0));
        }
        self.capacity *= seemingly_busy / busy;
        self
    }

    /// The margin is what the simulation shows: one part for the model, and one that shrinks as evidence grows.
    pub fn figure(&self) -> Figure {
        Figure::around(self.capacity, 0.08 + 0.25 / self.gain.sqrt())
    }
}

/// The time spent at each number of requests inside, and the departures from it.
fn levels(sample: &VisitSample) -> Vec<Level> {
    let mut levels = vec![Level::default(); TOP_LEVEL + 1];
    let mut departures = sample.departures.iter().copied().peekable();
    let mut inside: usize = 0;
    let mut now = 0.0;
    for &arrival in &sample.arrivals {
        while let Some(departure) = departures.next_if(|departure| *departure < arrival) {
            let level = &mut levels[inside.min(TOP_LEVEL)];
            level.seconds += departure - std::mem::replace(&mut now, departure);
            level.departures += 1.0;
            inside = inside.saturating_sub(1);
        }
        levels[inside.min(TOP_LEVEL)].seconds += arrival - std::mem::replace(&mut now, arrival);
        inside += 1;
    }
    levels.truncate(levels.iter().rposition(|level| level.seconds > 0.0).unwrap_or(0) + 1);
    levels
}

/// The log-likelihood of a curve at the scale that suits it best, and that scale.
fn likelihood(levels: &[Level], curve: &[f64]) -> (f64, f64) {
    let busy_levels = || levels.iter().zip(curve).skip(1);
    let departures: f64 = busy_levels().map(|(level, _)| level.departures).sum();
    let scale = departures / busy_levels().map(|(level, rate)| level.seconds * rate).sum::<f64>();
    (busy_levels().map(|(level, rate)| level.departures * (scale * rate).ln()).sum(), scale)
}

/// The throughput at each level, as a share of the capacity, by mean value analysis. `delay` is the time outside the
/// pool, multiplied by the capacity.
fn curve(delay: f64, workers: usize, levels: usize) -> Vec<f64> {
    // These are the chances of each number of requests at the pool. The last stands for all numbers that fill it.
    let mut at_pool = vec![0.0; workers + 1];
    at_pool[0] = 1.0;
    let mut curve = vec![0.0];
    for level in 1..levels {
        at_pool[workers] += at_pool[workers - 1];
        for count in (1..workers).rev() {
            at_pool[count] = at_pool[count - 1] * workers as f64 / count as f64;
        }
        at_pool[0] *= delay / level as f64;
        let total: f64 = at_pool.iter().sum();
        at_pool.iter_mut().for_each(|weight| *weight /= total);
        curve.push(1.0 / total);
    }
    curve
}

/// How much more uneven the departures are than exponential times would leave them. It is negative if they are more even.
fn added_dispersion(sample: &VisitSample) -> f64 {
    let added = DISPERSION_OVER.map(|count| {
        let window = count / sample.rate();
        let before = dispersion(&sample.arrivals, window, sample.seconds);
        let after = dispersion(&sample.departures, window, sample.seconds);
        // Random times move any arrivals towards a Poisson stream, whose dispersion is 1.
        after - after.clamp(before.min(1.0), before.max(1.0))
    });
    if added[0].abs() > added[1].abs() { added[0] } else { added[1] }
}

/// The variance of the counts in a window over their mean. It is taken from one window to the next, which leaves
/// waves of load out.
fn dispersion(moments: &[f64], window: f64, seconds: f64) -> f64 {
    let mut counts = vec![0.0; (seconds / window) as usize];
    for moment in moments {
        if let Some(count) = counts.get_mut((moment / window) as usize) {
            *count += 1.0;
        }
    }
    let squares: f64 = counts.windows(2).map(|pair: &[f64]| (pair[1] - pair[0]).powi(2)).sum();
    squares / 2.0 / counts.iter().sum::<f64>().max(1.0)
}
