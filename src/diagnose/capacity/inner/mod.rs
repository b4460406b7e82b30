//! A pool that a request needs for only a part of its time, such as a database's connections or a core.
//!
//! Its workers cannot be counted from outside, but its capacity can be found. `clumps.rs` decides whether there is
//! such a pool at all. `replay.rs` measures it where the other work takes a steady time, and `throughput.rs` where
//! that varies too much.

mod clumps;
mod peak;
mod replay;
mod sample;
mod throughput;
mod users;

use self::replay::Replay;
pub use self::sample::VisitSample;
use self::throughput::Throughput;
pub use self::users::find_users;
use super::figure::Figure;

/// The evidence from clumps, in standard errors, that leaves no doubt.
const CERTAIN: f64 = 4.5;
/// Weaker evidence will do where the throughput's curve bends only slightly. A pool that bends it more also gives more
/// evidence, and a wavering dependency gives none. So the evidence that is asked for begins at the first figure, and
/// rises by the second times the root of the gain in log-likelihood.
const FAINTEST: f64 = 1.8;
const STRENGTH_FOR_GAIN: f64 = 0.13;
/// Further below its capacity, a pool makes too few requests wait to be measured.
const LEAST_BUSY: f64 = 0.4;
/// A replay is trusted once it explains this share of the variance of the times.
const TRUSTED_REPLAY: f64 = 0.03;
/// A replay tells worker counts apart only if it leaves at most this share unexplained.
const TELLING_REPLAY: f64 = 0.75;
/// Fewer workers fit better if their replay leaves less than this share of the variance that the larger count leaves
/// unexplained. Where the larger count is real, that share is about 1.
const CLEARLY_BETTER: f64 = 0.88;
/// The least gain in log-likelihood over a service without a pool.
const LEAST_GAIN: f64 = 5.0;
/// The real waits must be at least this share of those that a replay at the same capacity gives.
const LEAST_RESPONSE: f64 = 0.05;

#[derive(Clone, Copy, Debug)]
pub struct InnerPool {
    pub capacity: Figure,
    /// The count that fits best. Others fit nearly as well, so it serves only to work out the knee.
    pub likely_workers: usize,
    /// The squared coefficient of variation of the times for which the pool is held.
    pub variability: f64,
    /// Whether the evidence is too strong for chance, however often one looks.
    pub is_certain: bool,
}

impl InnerPool {
    pub fn find(sample: &VisitSample) -> Option<Self> {
        let strength = clumps::strength(sample);
        if strength < FAINTEST {
            return None;
        }
        let replay = Replay::best(sample);
        let throughput = Throughput::best(sample);
        // A dependency that wavers bends the throughput's curve too, and the waits then do not follow the arrivals.
        let is_credible = throughput.gain >= LEAST_GAIN
            && strength >= (FAINTEST + STRENGTH_FOR_GAIN * throughput.gain.sqrt()).min(CERTAIN)
            && Replay::at(sample, throughput.capacity, 1).response >= LEAST_RESPONSE;
        let is_certain = strength >= CERTAIN;
        let (capacity, likely_workers) = if is_certain && replay.explained >= TRUSTED_REPLAY {
            (replay.figure(), replay.workers)
        } else if is_credible {
            (throughput.figure(), throughput.workers)
        } else {
            return None;
        };
        let pool = InnerPool { capacity, likely_workers, variability: throughput.variability, is_certain };
        (sample.rate() >= LEAST_BUSY * capacity.value).then_some(pool)
    }
}

/// With steady times, other work and then a few workers keep their turns just as many workers do. Only the exact
/// waits tell the two apart.
pub fn fits_better_than(sample: &VisitSample, workers: usize) -> bool {
    let unexplained = 1.0 - Replay::best_with(sample, workers).explained;
    if unexplained > TELLING_REPLAY {
        return false;
    }
    let best = Replay::best(sample);
    2 * best.workers <= workers && 1.0 - best.explained < CLEARLY_BETTER * unexplained
}
