//! A cumulative Prometheus histogram, with classic and native buckets both counted from the recorded time.

use std::collections::{BTreeMap, BTreeSet};

use super::counts::Counts;
use super::sample::TraceId;
use crate::base::time::{MICROSECOND, MILLISECOND, Nanos, seconds};

/// Native indices begin below zero: one nanosecond is 2^-29.9 seconds.
const OCTAVES_BELOW_A_SECOND: f64 = 30.0;

/// The bucket layout that every histogram shares, so that any of them can be summed.
#[derive(Clone, Debug, PartialEq)]
pub struct Buckets {
    /// Rising, inclusive upper bounds, without the infinite one.
    pub bounds: Vec<Nanos>,
    pub native_schema: i8,
}

/// Where one time falls in a layout.
#[derive(Clone, Copy)]
pub struct BucketPlace {
    time: Nanos,
    classic: usize,
    native: u16,
}

impl Buckets {
    /// Eight bounds a decade up to twice `longest_wait`, and then three up to ten times it, with each of `exact`
    /// among them. A quantile cannot lie above the last bound, and a request can outlast every timeout: it waits in
    /// the queue first, and a body that moves has no limit.
    pub fn default_bounds(longest_wait: Nanos, exact: impl IntoIterator<Item = Nanos>) -> Vec<Nanos> {
        let shortest = [100, 250, 500, 750].map(|micros| micros * MICROSECOND);
        let fine = decades(&[10, 15, 20, 25, 30, 40, 50, 75], longest_wait.saturating_mul(2));
        rising(shortest.into_iter().chain(fine).chain(far_bounds(longest_wait)).chain(exact))
    }

    /// The same reach, with four bounds a decade.
    pub fn lean_bounds(longest_wait: Nanos, exact: impl IntoIterator<Item = Nanos>) -> Vec<Nanos> {
        rising(decades(&[10, 20, 30, 50], longest_wait).chain(far_bounds(longest_wait)).chain(exact))
    }

    pub fn place(&self, time: Nanos) -> BucketPlace {
        if time == 0 {
            return BucketPlace { time, classic: 0, native: 0 };
        }
        let position = seconds(time).log2() * self.per_octave();
        // This rounds up. `ceil` would be a call into the C library.
        let whole = position as i32;
        let native = whole + i32::from(position > f64::from(whole)) + self.native_offset();
        BucketPlace { time, classic: self.classic_index(time), native: native as u16 }
    }

    fn classic_index(&self, time: Nanos) -> usize {
        // Most phases are shorter than any bound.
        if self.bounds.first().is_some_and(|first| time <= *first) {
            return 0;
        }
        self.bounds.partition_point(|bound| *bound < time)
    }

    fn per_octave(&self) -> f64 {
        f64::from(1u32 << (self.native_schema + 4)) / 16.0
    }

    fn native_offset(&self) -> i32 {
        (OCTAVES_BELOW_A_SECOND * self.per_octave()) as i32 + 1
    }
}

/// These tenths of each decade from a millisecond on.
fn decades(tenths: &'static [Nanos], until: Nanos) -> impl Iterator<Item = Nanos> {
    let decades = std::iter::successors(Some(MILLISECOND), |decade| decade.checked_mul(10));
    let all = decades.flat_map(move |decade| tenths.iter().map(move |n| (decade / 10).saturating_mul(*n)));
    all.take_while(move |bound| *bound <= until)
}

fn far_bounds(longest_wait: Nanos) -> impl Iterator<Item = Nanos> {
    decades(&[10, 20, 50], longest_wait.saturating_mul(10))
}

fn rising(bounds: impl Iterator<Item = Nanos>) -> Vec<Nanos> {
    bounds.collect::<BTreeSet<Nanos>>().into_iter().collect()
}

/// A request that stands for its bucket.
#[derive(Clone, Copy, Debug)]
pub struct Exemplar {
    pub trace: TraceId,
    pub time: Nanos,
    pub ended: Nanos,
}

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// These counts are not cumulative, and reach only to the highest bucket in use.
    classic: Vec<u64>,
    native: Counts,
    zeros: u64,
    sum: u128,
    exemplars: BTreeMap<usize, Exemplar>,
}

impl Histogram {
    #[inline]
    pub fn record(&mut self, place: BucketPlace) {
        self.add_classic(place.classic, 1);
        match place.time {
            0 => self.zeros += 1,
            _ => self.native.add(place.native, 1),
        }
        self.sum += u128::from(place.time);
    }

    pub fn record_traced(&mut self, place: BucketPlace, trace: Option<TraceId>, ended: Nanos) {
        self.record(place);
        if let Some(trace) = trace {
            self.exemplars.insert(place.classic, Exemplar { trace, time: place.time, ended });
        }
    }

    pub fn merge(&mut self, other: &Histogram) {
        other.classic.iter().enumerate().for_each(|(index, count)| self.add_classic(index, *count));
        self.native.merge(&other.native);
        self.zeros += other.zeros;
        self.sum += other.sum;
        for (index, theirs) in &other.exemplars {
            let ours = self.exemplars.entry(*index).or_insert(*theirs);
            if theirs.ended > ours.ended {
                *ours = *theirs;
            }
        }
    }

    /// Moves to other classic bounds. A bound in both layouts keeps its cumulative count. Where a new bound
    /// splits a bucket, what that bucket held goes to the slower side.
    pub fn rebucket(&mut self, from: &Buckets, to: &Buckets) {
        for (index, count) in std::mem::take(&mut self.classic).into_iter().enumerate() {
            self.add_classic(to.classic_index(from.bounds.get(index).copied().unwrap_or(Nanos::MAX)), count);
        }
        self.exemplars = self.exemplars.values().map(|each| (to.classic_index(each.time), *each)).collect();
    }

    fn add_classic(&mut self, index: usize, count: u64) {
        if index >= self.classic.len() {
            self.classic.resize(index + 1, 0);
        }
        self.classic[index] += count;
    }

    pub fn count(&self) -> u64 {
        self.classic.iter().sum()
    }

    pub fn sum_seconds(&self) -> f64 {
        self.sum as f64 / 1e9
    }

    /// Each classic bucket's bound in seconds and its own count, ending with the infinite one.
    pub fn classic(&self, buckets: &Buckets) -> Vec<(f64, u64)> {
        let bounds = buckets.bounds.iter().map(|bound| seconds(*bound)).chain([f64::INFINITY]);
        bounds.zip(self.classic.iter().copied().chain(std::iter::repeat(0))).collect()
    }

    /// The used native buckets, by Prometheus's index.
    pub fn native(&self, buckets: &Buckets) -> impl Iterator<Item = (i32, u64)> {
        let offset = buckets.native_offset();
        self.native.iter().map(move |(index, count)| (i32::from(index) - offset, count))
    }

    pub fn zeros(&self) -> u64 {
        self.zeros
    }

    /// The newest exemplar of each classic bucket, by the bucket's index.
    pub fn exemplars(&self) -> &BTreeMap<usize, Exemplar> {
        &self.exemplars
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::time::SECOND;
    use crate::measure::fixtures::times;
    use crate::testing::seeded;

    fn layout(exact: &[Nanos], native_schema: i8) -> Buckets {
        Buckets { bounds: Buckets::default_bounds(60 * SECOND, exact.iter().copied()), native_schema }
    }

    fn of(times: &[Nanos], buckets: &Buckets) -> Histogram {
        let mut histogram = Histogram::default();
        times.iter().for_each(|time| histogram.record(buckets.place(*time)));
        histogram
    }

    fn at_most(histogram: &Histogram, buckets: &Buckets, bound: Nanos) -> usize {
        histogram
            .classic(buckets)
            .iter()
            .filter(|(le, _)| *le <= seconds(bound))
            .map(|(_, n)| *n as usize)
            .sum()
    }

    #[test]
    fn upper_bounds_are_inclusive() {
        let buckets = layout(&[], 5);
        let histogram = of(&[SECOND, SECOND + 1, SECOND / 2], &buckets);
        assert_eq!(at_most(&histogram, &buckets, SECOND), 2);
        assert_eq!(histogram.native(&buckets).collect::<Vec<_>>(), [(-32, 1), (0, 1), (1, 1)]);
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn counts_are_exact_through_merging_and_new_bounds(
            a in prop::collection::vec(times(), 0..200),
            b in prop::collection::vec(times(), 0..200),
        ) {
            let before = layout(&[137 * MILLISECOND], 5);
            let after = layout(&[333 * MILLISECOND], 5);
            let mut histogram = of(&a, &before);
            histogram.merge(&of(&b, &before));
            histogram.rebucket(&before, &after);
            for bound in layout(&[], 5).bounds {
                let real = a.iter().chain(&b).filter(|time| **time <= bound).count();
                prop_assert_eq!(at_most(&histogram, &after, bound), real);
            }
            let native: u64 = histogram.native(&after).map(|(_, count)| count).sum();
            prop_assert_eq!(native + histogram.zeros(), histogram.count());
        }

        #[test]
        fn a_native_bucket_holds_its_time(time in times(), schema in -4..=8i8) {
            let buckets = layout(&[], schema);
            let (index, _) = of(&[time + 1], &buckets).native(&buckets).next().unwrap();
            let bound = |index: i32| (f64::from(index) / 2f64.powi(schema.into())).exp2();
            prop_assert!(bound(index - 1) < seconds(time + 1) && seconds(time + 1) <= bound(index));
        }
    }
}
