//! Sends the real arrivals through an imagined pool, and seeks the capacity at which its waits match the real times.

use super::peak::{WORKER_COUNTS, peak};
use super::sample::VisitSample;
use crate::diagnose::capacity::figure::Figure;

/// The imagined pool's load over its capacity.
const BUSY_RANGE: [f64; 2] = [0.3, 1.02];

#[derive(Clone, Copy, Debug)]
pub struct Replay {
    capacity: f64,
    pub workers: usize,
    /// The share of the variance of the real times that the imagined waits account for.
    pub explained: f64,
    /// The seconds of real time for each second of imagined wait.
    pub response: f64,
}

impl Replay {
    pub fn best(sample: &VisitSample) -> Self {
        let fits = WORKER_COUNTS.map(|workers| Replay::best_with(sample, workers));
        fits.into_iter().fold(fits[0], |best, fit| if fit.explained > best.explained { fit } else { best })
    }

    pub fn best_with(sample: &VisitSample, workers: usize) -> Self {
        let at = |busy: f64| Replay::at(sample, sample.rate() / busy, workers);
        at(peak(BUSY_RANGE, 9, |busy| at(busy).explained))
    }

    /// Each request holds one of the workers for the same time.
    pub fn at(sample: &VisitSample, capacity: f64, workers: usize) -> Self {
        let mut free_at = vec![0.0; workers];
        let hold = workers as f64 / capacity;
        let mut waits = 0.0;
        let mut wait_squares = 0.0;
        let mut products = 0.0;
        let mut real_squares = 0.0;
        for (arrivals, excesses) in sample.arrivals.chunks(workers).zip(sample.excess.chunks(workers)) {
            for ((arrival, excess), free_at) in arrivals.iter().zip(excesses).zip(&mut free_at) {
                let start = arrival.max(*free_at);
                *free_at = start + hold;
                let wait = start - arrival;
                waits += wait;
                wait_squares += wait * wait;
                products += wait * excess;
                real_squares += excess * excess;
            }
        }
        let spread = wait_squares - waits * waits / sample.count() as f64;
        Replay {
            capacity,
            workers,
            explained: (2.0 * products - spread) / real_squares,
            response: products / spread,
        }
    }

    /// A pool with varying times has longer queues than the imagined one, and so reads a few percent low. What is
    /// left unexplained tells how much that may matter.
    pub fn figure(&self) -> Figure {
        let unexplained = 1.0 - self.explained;
        Figure::around(self.capacity * (1.0 + 0.03 * unexplained), 0.03 + 0.05 * unexplained)
    }
}
