//! An HDR histogram of three significant digits, in microseconds.
//!
//! Its buckets are exactly those of the `hdrhistogram` crate, which we use to exchange it. That crate's
//! dense array takes 184 KiB, too much for each of the dozens of window steps of each route.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::counts::Counts;
use crate::base::time::{MICROSECOND, Nanos, seconds};

/// Each doubling of the value has 2^10 buckets, so none is wider than 0.1%.
const PRECISION_BITS: u32 = 10;
const COARSE_BITS: u32 = 6;

/// A percentile in thousandths, so that ranks are exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Percentile(u16);

impl Percentile {
    pub const P50: Self = Self(500);
    pub const P90: Self = Self(900);
    pub const P95: Self = Self(950);
    pub const P99: Self = Self(990);
    pub const P99_9: Self = Self(999);
    pub const MAX: Self = Self(1000);
    pub const ALL: [Self; 6] = [Self::P50, Self::P90, Self::P95, Self::P99, Self::P99_9, Self::MAX];

    pub fn label(self) -> String {
        (f64::from(self.0) / 10.0).to_string()
    }

    pub fn share(self) -> f64 {
        f64::from(self.0) / 1000.0
    }

    /// The nearest rank among `count` samples, from 1.
    pub fn rank(self, count: u64) -> u64 {
        (u128::from(count) * u128::from(self.0)).div_ceil(1000).max(1) as u64
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Totals {
    count: u64,
    sum: u128,
    max: Nanos,
}

impl Totals {
    fn merge(&mut self, other: Totals) {
        self.count = self.count.saturating_add(other.count);
        self.sum = self.sum.saturating_add(other.sum);
        self.max = self.max.max(other.max);
    }
}

#[derive(Clone, Debug, Default)]
pub struct Distribution {
    counts: Counts,
    totals: Totals,
}

impl Distribution {
    pub fn record(&mut self, time: Nanos) {
        self.record_many(time, 1);
    }

    pub fn record_many(&mut self, time: Nanos, count: u64) {
        self.counts.add(index_of(time), count);
        self.totals.merge(Totals { count, sum: u128::from(time) * u128::from(count), max: time });
    }

    pub fn merge(&mut self, other: &Packed) {
        other.buckets().for_each(|(index, count)| self.counts.add(index, count));
        self.totals.merge(other.totals);
    }

    /// These times without those of `part`. The mean and the maximum are then only as exact as the buckets.
    pub fn without(&self, part: &Distribution) -> Distribution {
        let mut rest = Distribution::default();
        for (index, count) in self.counts.iter() {
            let left = count.saturating_sub(part.counts.get(index));
            if left > 0 {
                rest.record_many(upper_end(index).min(self.totals.max), left);
            }
        }
        rest
    }

    /// Restores the exact mean and maximum of a distribution that was rebuilt from its buckets.
    pub fn with_exact(mut self, mean: Nanos, max: Nanos) -> Self {
        self.totals.sum = u128::from(mean) * u128::from(self.count());
        if index_of(max) == index_of(self.totals.max) {
            self.totals.max = max;
        }
        self
    }

    /// Whether a time from here is surely above the limit, and not just rounded up past it.
    pub fn exceeds(time: Nanos, limit: Nanos) -> bool {
        index_of(time) > index_of(limit)
    }

    pub fn count_above(&self, limit: Nanos) -> u64 {
        self.iter()
            .filter(|(time, _)| Self::exceeds(*time, limit))
            .fold(0, |sum, (_, count)| sum.saturating_add(count))
    }

    pub fn count(&self) -> u64 {
        self.totals.count
    }

    pub fn mean(&self) -> Option<Nanos> {
        self.totals.sum.checked_div(self.totals.count.into()).map(|mean| mean as Nanos)
    }

    /// Each used bucket's count, at its upper end: a reported time is never below the real one.
    pub fn iter(&self) -> impl Iterator<Item = (Nanos, u64)> {
        self.counts.iter().map(|(index, count)| (upper_end(index).min(self.totals.max), count))
    }

    pub fn percentile(&self, percentile: Percentile) -> Option<Nanos> {
        self.at_ranks([percentile.rank(self.count())]).map(|[time]| time)
    }

    /// The times at these rising ranks, in one pass. `None` where there are too few samples.
    pub fn at_ranks<const N: usize>(&self, ranks: [u64; N]) -> Option<[Nanos; N]> {
        let mut buckets = self.iter();
        let mut seen = 0u64;
        let mut time = 0;
        let mut times = [0; N];
        for (rank, found) in ranks.into_iter().zip(&mut times) {
            while seen < rank {
                let (end, count) = buckets.next()?;
                time = end;
                seen = seen.saturating_add(count);
            }
            *found = time;
        }
        Some(times)
    }

    pub fn pack(&self) -> Packed {
        Packed::of(self.counts.iter(), self.totals)
    }
}

impl FromIterator<Nanos> for Distribution {
    fn from_iter<I: IntoIterator<Item = Nanos>>(times: I) -> Self {
        let mut distribution = Distribution::default();
        times.into_iter().for_each(|time| distribution.record(time));
        distribution
    }
}

/// The seconds at each of `Percentile::ALL`. Each is `None` where there are no samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Percentiles(pub [Option<f64>; Percentile::ALL.len()]);

impl Percentiles {
    pub fn of(distribution: &Distribution) -> Self {
        let times = distribution.at_ranks(Percentile::ALL.map(|each| each.rank(distribution.count())));
        Percentiles(times.map_or_else(Default::default, |times| times.map(|time| Some(seconds(time)))))
    }

    pub fn get(&self, percentile: Percentile) -> Option<f64> {
        self.0[Percentile::ALL.iter().position(|each| *each == percentile)?]
    }
}

/// A distribution at rest: about two bytes for each used bucket, and cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Packed {
    bytes: Option<Arc<[u8]>>,
    totals: Totals,
}

impl Packed {
    /// `buckets` must rise. One that is given several times is added up.
    fn of(buckets: impl Iterator<Item = (u16, u64)>, totals: Totals) -> Self {
        if totals.count == 0 {
            return Packed::default();
        }
        let mut bytes = Vec::new();
        let mut previous = 0;
        let mut buckets = buckets.peekable();
        while let Some((index, mut count)) = buckets.next() {
            while let Some((_, more)) = buckets.next_if(|(next, _)| *next == index) {
                count = count.saturating_add(more);
            }
            bytes = postcard::to_extend(&(index - previous, count), bytes).expect("a vector grows as needed");
            previous = index;
        }
        Packed { bytes: Some(bytes.into()), totals }
    }

    /// These times, rounded up to one of 64 in each doubling. The mean and the maximum stay exact.
    pub fn coarse(times: &mut [Nanos]) -> Self {
        let mut totals = Totals::default();
        for time in times.iter_mut() {
            totals.merge(Totals { count: 1, sum: u128::from(*time), max: *time });
            let micros = time.div_ceil(MICROSECOND);
            let rounded = micros | ((1 << (micros | 1).ilog2().saturating_sub(COARSE_BITS)) - 1);
            *time = rounded.saturating_mul(MICROSECOND);
        }
        times.sort_unstable();
        Packed::of(times.iter().map(|time| (index_of(*time), 1)), totals)
    }

    /// Both together, without unpacking either.
    pub fn joined(&self, other: &Packed) -> Packed {
        let mut totals = self.totals;
        totals.merge(other.totals);
        let mut ours = self.buckets().peekable();
        let mut theirs = other.buckets().peekable();
        let next = || match (ours.peek(), theirs.peek()) {
            (Some(our), Some(their)) if their < our => theirs.next(),
            _ => ours.next().or_else(|| theirs.next()),
        };
        Packed::of(std::iter::from_fn(next), totals)
    }

    pub fn count(&self) -> u64 {
        self.totals.count
    }

    pub fn unpack(&self) -> Distribution {
        let mut distribution = Distribution::default();
        distribution.merge(self);
        distribution
    }

    fn buckets(&self) -> impl Iterator<Item = (u16, u64)> {
        let mut bytes = self.bytes.as_deref().unwrap_or_default();
        let mut index = 0;
        std::iter::from_fn(move || {
            let ((step, count), rest) = postcard::take_from_bytes::<(u16, u64)>(bytes).ok()?;
            bytes = rest;
            index += step;
            Some((index, count))
        })
    }
}

fn index_of(time: Nanos) -> u16 {
    let micros = time.div_ceil(MICROSECOND);
    let shift = (micros | 1).ilog2().saturating_sub(PRECISION_BITS);
    ((u64::from(shift) << PRECISION_BITS) + (micros >> shift)) as u16
}

fn upper_end(index: u16) -> Nanos {
    let shift = (u64::from(index) >> PRECISION_BITS).saturating_sub(1);
    let leading = u64::from(index) - (shift << PRECISION_BITS);
    (((leading + 1) << shift) - 1).saturating_mul(MICROSECOND)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::measure::fixtures::{assert_agrees, times};
    use crate::testing::seeded;

    fn of(times: &[Nanos]) -> Distribution {
        times.iter().copied().collect()
    }

    proptest! {
        #![proptest_config(seeded(128))]

        #[test]
        fn percentiles_agree_with_sorted_samples(raw in prop::collection::vec(times(), 0..1200)) {
            assert_agrees(&of(&raw), raw);
        }

        #[test]
        fn merging_is_exact(parts in prop::collection::vec(prop::collection::vec(times(), 0..200), 0..6)) {
            let mut merged = Distribution::default();
            parts.iter().for_each(|part| merged.merge(&of(part).pack()));
            prop_assert_eq!(merged.pack(), of(&parts.concat()).pack());
        }

        #[test]
        fn coarse_times_join_and_are_at_most_a_64th_too_high(
            mut a in prop::collection::vec(times(), 1..200),
            mut b in prop::collection::vec(times(), 0..200),
        ) {
            let exact = of(&[&a[..], &b].concat());
            let joined = Packed::coarse(&mut a).joined(&Packed::coarse(&mut b)).unpack();
            prop_assert_eq!((joined.count(), joined.mean()), (exact.count(), exact.mean()));
            for percentile in Percentile::ALL {
                let real = exact.percentile(percentile).unwrap();
                prop_assert!((real..=real + real / 64 + MICROSECOND).contains(&joined.percentile(percentile).unwrap()));
            }
        }

        #[test]
        fn buckets_are_those_of_hdrhistogram(time in times()) {
            let reference = hdrhistogram::Histogram::<u64>::new(3).unwrap();
            prop_assert_eq!(upper_end(index_of(time)), reference.highest_equivalent(time.div_ceil(1000)) * 1000);
        }
    }

    #[test]
    fn the_largest_time_has_a_bucket() {
        assert_eq!(of(&[Nanos::MAX]).percentile(Percentile::P50), Some(Nanos::MAX));
    }
}
