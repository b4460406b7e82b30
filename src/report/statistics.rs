//! What a distribution can and cannot tell.

use serde::Serialize;

use crate::base::text::time;
use crate::base::time::{Nanos, seconds};
use crate::diagnose::verdict::Charge;
use crate::measure::{Distribution, Percentile};

/// A percentile with fewer samples above it than this is marked.
const FEW: u64 = 10;
/// The chance that is left out at each end of a range of 95% confidence.
const TAIL: f64 = 0.025;
/// The most stand-ins that are made for one bucket. Beyond that, each stands for several.
const MAX_STAND_INS: u64 = 2000;

/// A percentile that rests on few samples, and the range that holds the true one at least 19 times in 20.
#[derive(Debug, Serialize)]
pub struct Doubt {
    pub percentile: String,
    pub samples_above: u64,
    pub low: f64,
    /// `None` where it may be above every sample.
    pub high: Option<f64>,
}

impl std::fmt::Display for Doubt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let low = time(self.low);
        let above = self.samples_above;
        let range = self.high.map_or(format!("{low} or more"), |high| format!("{low} to {}", time(high)));
        write!(
            f,
            "~ The p{} has fewer than {FEW} samples above it ({above}). With 95% confidence it is {range}.",
            self.percentile
        )
    }
}

fn is_thin(count: u64, percentile: Percentile) -> bool {
    percentile != Percentile::MAX
        && count.checked_sub(percentile.rank(count)).is_some_and(|above| above < FEW)
}

/// A percentile's time, with a `~` where it rests on few samples.
pub fn marked(seconds: f64, count: u64, percentile: Percentile, charge: Charge) -> String {
    format!(
        "{}{}",
        if is_thin(count, percentile) && !charge.is(seconds) { "~" } else { "" },
        charge.show(seconds)
    )
}

/// The seconds that the sample of this rank took, if there is such a sample.
pub fn at_rank(times: &Distribution, rank: u64) -> Option<f64> {
    times.at_ranks([rank]).map(|[time]| seconds(time))
}

pub fn doubt(times: &Distribution, percentile: Percentile) -> Option<Doubt> {
    let count = Some(times.count()).filter(|count| is_thin(*count, percentile))?;
    let samples_above = count - percentile.rank(count);
    // How many samples lie above the true percentile is binomial.
    let n = count as f64;
    let beyond = 1.0 - percentile.share();
    let mut chance = (1.0 - beyond).powf(n);
    let mut sum = 0.0;
    let mut fewest = 0;
    let mut most = 0;
    for above in 0..=count {
        sum += chance;
        fewest += u64::from(sum <= TAIL);
        most = above;
        if sum >= 1.0 - TAIL {
            break;
        }
        chance *= (n - above as f64) / (above as f64 + 1.0) * beyond / (1.0 - beyond);
    }
    Some(Doubt {
        percentile: percentile.label(),
        samples_above,
        low: at_rank(times, count - most)?,
        high: at_rank(times, count + 1 - fewest),
    })
}

/// The chance that at least one of so many independent calls is above this percentile.
pub fn chance_of_meeting(percentile: Percentile, calls: u32) -> f64 {
    1.0 - percentile.share().powf(calls.into())
}

/// Adds the requests that a closed-loop tester, sending one every `interval`, left out while it waited.
pub fn corrected(times: &Distribution, interval: Nanos) -> Distribution {
    let mut all = times.clone();
    for (time, count) in times.iter() {
        let omitted = (time / interval).saturating_sub(1);
        let stride = omitted.div_ceil(MAX_STAND_INS).max(1);
        for first in (1..=omitted).step_by(stride as usize) {
            all.record_many(time - first * interval, count.saturating_mul(stride.min(omitted + 1 - first)));
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::MILLISECOND;

    #[test]
    fn the_correction_is_that_of_hdrhistogram() {
        let raw = [vec![1; 1000], vec![1000, 35]].concat();
        let mut reference = hdrhistogram::Histogram::<u64>::new(3).unwrap();
        raw.iter().for_each(|time| reference.record_correct(*time, 10).unwrap());
        let ours = corrected(&raw.iter().map(|time| time * MILLISECOND).collect(), 10 * MILLISECOND);
        assert_eq!(ours.count(), reference.len());
        assert_eq!(
            ours.percentile(Percentile::P99).unwrap() / MILLISECOND,
            reference.value_at_quantile(0.99)
        );
    }

    #[test]
    fn only_a_thin_tail_is_doubted_and_its_range_holds_the_truth() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut sample =
            |count| (0..count).map(|_| random.u64(..1000 * MILLISECOND)).collect::<Distribution>();
        assert!(doubt(&sample(1000), Percentile::P99).is_none());
        assert!(doubt(&sample(100), Percentile::P99).unwrap().high.is_none());
        let ranges = (0..400).map(|_| doubt(&sample(800), Percentile::P99).unwrap());
        let held = ranges.filter(|range| (range.low..=range.high.unwrap()).contains(&0.99)).count();
        assert!((372..400).contains(&held), "{held}");
    }
}
