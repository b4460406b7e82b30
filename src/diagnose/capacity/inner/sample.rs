//! The visits that a fit is made from: those of the busiest times, put end to end.

use crate::base::time::{Nanos, seconds};
use crate::measure::{Group, PastVisit};

/// Time is kept or left out in blocks of this many mean visits, and of at least `SHORTEST_BLOCK` seconds.
const VISITS_PER_BLOCK: f64 = 60.0;
const SHORTEST_BLOCK: f64 = 1.0;
/// A block is quiet if it has less than this share of the arrivals that the busiest tenth have.
const QUIET: f64 = 0.5;
const MAX_UNSERVED_SHARE: f64 = 0.1;
/// The service has paused if nothing left it for as long as this many arrivals take.
const PAUSE: f64 = 30.0;
const MIN_VISITS: usize = 500;

/// Times are in seconds, and begin at 0. The first five lists have an entry for each visit, in order of arrival.
#[derive(Debug, Default)]
pub struct VisitSample {
    pub arrivals: Vec<f64>,
    pub groups: Vec<Group>,
    lengths: Vec<f64>,
    /// How much longer each visit took than the mean of its group.
    pub excess: Vec<f64>,
    /// Each visit's place by time within its group, from -0.5 for the quickest to 0.5 for the slowest.
    pub ranks: Vec<f64>,
    /// The moments at which visits ended, rising.
    pub departures: Vec<f64>,
    /// The group of each departure. With it, a part of the sample need not be sorted again.
    departing_groups: Vec<Group>,
    pub seconds: f64,
}

impl VisitSample {
    /// `visits` are in order of arrival. This is `None` where too few are of use.
    pub fn of(visits: &[PastVisit]) -> Option<Self> {
        let start = seconds(visits.first()?.began);
        let length = seconds(visits.last()?.began) - start;
        let block_seconds = (VISITS_PER_BLOCK * length / visits.len() as f64).max(SHORTEST_BLOCK);
        let number = |visit: &PastVisit| ((seconds(visit.began) - start) / block_seconds).floor();
        let mut blocks: Vec<&[PastVisit]> = visits.chunk_by(|a, b| number(a) == number(b)).collect();
        // The last block is not whole.
        blocks.pop();
        let mut sizes: Vec<usize> = blocks.iter().map(|block| block.len()).collect();
        sizes.sort_unstable();
        let busy = *sizes.get(sizes.len() * 9 / 10)? as f64;

        let pauses = pauses(visits, PAUSE * block_seconds / busy);
        let mut sample = VisitSample::default();
        for block in blocks {
            let from = start + number(&block[0]) * block_seconds;
            let unserved = block.iter().filter(|visit| !visit.is_served).count() as f64;
            let size = block.len() as f64;
            let has_pause = pauses.iter().any(|pause| pause[0] < from + block_seconds && pause[1] > from);
            if size >= QUIET * busy && unserved <= MAX_UNSERVED_SHARE * size && !has_pause {
                let shift = sample.seconds - from;
                sample.arrivals.extend(block.iter().map(|visit| seconds(visit.began) + shift));
                sample.groups.extend(block.iter().map(|visit| visit.group));
                sample.lengths.extend(block.iter().map(|visit| seconds(visit.length())));
                sample.seconds += block_seconds;
            }
        }
        sample.compare_within_groups();
        sample.sort_departures();
        (sample.count() >= MIN_VISITS).then_some(sample)
    }

    /// A page's burst of slow endpoints must not pass for a burst that made them slow.
    fn compare_within_groups(&mut self) {
        let mut order: Vec<Ranked> = (0..self.count())
            .map(|index| Ranked {
                group: self.groups[index],
                length: self.lengths[index],
                index: index as u32,
            })
            .collect();
        // Times that are not negative have the same order as their bits, and one number is quicker to compare than two.
        order
            .sort_unstable_by_key(|visit| u128::from(visit.group) << 64 | u128::from(visit.length.to_bits()));
        self.excess = vec![0.0; order.len()];
        self.ranks = vec![0.0; order.len()];
        for group in order.chunk_by(|a, b| a.group == b.group) {
            let count = group.len() as f64;
            let mean = group.iter().map(|visit| visit.length).sum::<f64>() / count;
            let mut below = 0.0;
            for equals in group.chunk_by(|a, b| a.length == b.length) {
                for visit in equals {
                    self.excess[visit.index as usize] = visit.length - mean;
                    self.ranks[visit.index as usize] = (below + equals.len() as f64 / 2.0) / count - 0.5;
                }
                below += equals.len() as f64;
            }
        }
    }

    fn sort_departures(&mut self) {
        let ends = self.arrivals.iter().zip(&self.lengths).map(|(arrival, length)| arrival + length);
        let mut departures: Vec<(f64, Group)> = ends.zip(self.groups.iter().copied()).collect();
        departures.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        (self.departures, self.departing_groups) = departures.into_iter().unzip();
    }

    /// The visits of some groups alone, over the same time.
    pub fn of_groups(&self, chosen: &[Group]) -> VisitSample {
        let places = |groups: &[Group]| -> Vec<usize> {
            (0..groups.len()).filter(|place| chosen.contains(&groups[*place])).collect()
        };
        let arriving = places(&self.groups);
        let departing = places(&self.departing_groups);
        VisitSample {
            arrivals: pick(&self.arrivals, &arriving),
            groups: pick(&self.groups, &arriving),
            lengths: pick(&self.lengths, &arriving),
            excess: pick(&self.excess, &arriving),
            ranks: pick(&self.ranks, &arriving),
            departures: pick(&self.departures, &departing),
            departing_groups: pick(&self.departing_groups, &departing),
            seconds: self.seconds,
        }
    }

    pub fn count(&self) -> usize {
        self.arrivals.len()
    }

    pub fn rate(&self) -> f64 {
        self.count() as f64 / self.seconds
    }

    pub fn mean_seconds(&self) -> f64 {
        self.lengths.iter().sum::<f64>() / self.count() as f64
    }
}

struct Ranked {
    group: Group,
    length: f64,
    index: u32,
}

fn pick<T: Copy>(values: &[T], places: &[usize]) -> Vec<T> {
    places.iter().map(|place| values[*place]).collect()
}

/// The starts and ends of the times, longer than `shortest` seconds, in which nothing left the service.
fn pauses(visits: &[PastVisit], shortest: f64) -> Vec<[f64; 2]> {
    let mut ends: Vec<Nanos> = visits.iter().map(PastVisit::ended).collect();
    ends.sort_unstable();
    let gaps = ends.windows(2).map(|pair| [seconds(pair[0]), seconds(pair[1])]);
    gaps.filter(|[start, end]| end - start > shortest).collect()
}

/// For each of `moments`, how many `events` came before it, once it is moved by `shift`. Both lists rise.
pub fn count_before(events: &[f64], moments: &[f64], shift: f64) -> impl Iterator<Item = usize> {
    // How many events lie between two moments is chance, so a branch for each would mostly be guessed wrong.
    const AT_ONCE: usize = 4;
    moments.iter().scan(0, move |count, moment| {
        let is_before = |event: &&f64| **event < moment + shift;
        loop {
            let rest = &events[*count..];
            let passed = match rest.first_chunk::<AT_ONCE>() {
                Some(next) => next.iter().filter(is_before).count(),
                None => rest.iter().filter(is_before).count(),
            };
            *count += passed;
            if passed < AT_ONCE {
                return Some(*count);
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn events_are_counted_however_they_clump(
            lists in prop::array::uniform2(prop::collection::vec(0..20u8, 0..60)),
            shift in -3..3i8,
        ) {
            let [events, moments] = lists.map(|mut list| {
                list.sort();
                list.into_iter().map(f64::from).collect::<Vec<_>>()
            });
            let shift = f64::from(shift);
            let expected = moments.iter().map(|moment| events.partition_point(|event| *event < moment + shift));
            prop_assert!(count_before(&events, &moments, shift).eq(expected));
        }
    }
}
