//! The visits that a fit is made from: those of the busiest times, put end to end.

use crate::measure::{Group, PastVisit};
use crate::time::seconds;

/// Time is kept or left out in blocks of this many mean visits, and of at least `SHORTEST_BLOCK` seconds.
const VISITS_PER_BLOCK: f64 = 60.0;
const SHORTEST_BLOCK: f64 = 1.0;
/// A block is quiet if it has less than this share of the arrivals that the busiest tenth have.
const QUIET: f64 = 0.5;
const MAX_UNSERVED_SHARE: f64 = 0.1;
/// The service has paused if nothing left it for as long as this many arrivals take.
const PAUSE: f64 = 30.0;
const MIN_VISITS: usize = 500;

/// Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Visit {
    pub began: f64,
    pub seconds: f64,
    pub group: Group,
}

impl Visit {
    pub fn ended(&self) -> f64 {
        self.began + self.seconds
    }
}

#[derive(Debug, Default)]
pub struct Sample {
    /// They are in order of arrival, and time begins at 0.
    pub visits: Vec<Visit>,
    /// How much longer each visit took than the mean of its group.
    pub excess: Vec<f64>,
    /// Each visit's place by time within its group, from -0.5 for the quickest to 0.5 for the slowest.
    pub ranks: Vec<f64>,
    pub seconds: f64,
}

impl Sample {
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

        let departures = sorted(visits.iter().map(|visit| seconds(visit.ended())));
        let pauses: Vec<&[f64]> =
            departures.windows(2).filter(|pair| pair[1] - pair[0] > PAUSE * block_seconds / busy).collect();
        let mut sample = Sample { visits: Vec::with_capacity(visits.len()), ..Sample::default() };
        for block in blocks {
            let from = start + number(&block[0]) * block_seconds;
            let unserved = block.iter().filter(|visit| !visit.is_served).count() as f64;
            let size = block.len() as f64;
            let has_pause = pauses.iter().any(|pause| pause[0] < from + block_seconds && pause[1] > from);
            if size >= QUIET * busy && unserved <= MAX_UNSERVED_SHARE * size && !has_pause {
                let shift = sample.seconds - from;
                sample.visits.extend(block.iter().map(|visit| Visit {
                    began: seconds(visit.began) + shift,
                    seconds: seconds(visit.length()),
                    group: visit.group,
                }));
                sample.seconds += block_seconds;
            }
        }
        sample.compare_within_groups();
        (sample.visits.len() >= MIN_VISITS).then_some(sample)
    }

    /// A page's burst of slow endpoints must not pass for a burst that made them slow.
    fn compare_within_groups(&mut self) {
        let visits = &self.visits;
        let visit = |index: &u32| &visits[*index as usize];
        let mut order: Vec<u32> = (0..visits.len() as u32).collect();
        // Times that are not negative have the same order as their bits.
        order.sort_unstable_by_key(|index| (visit(index).group, visit(index).seconds.to_bits()));
        self.excess = vec![0.0; visits.len()];
        self.ranks = vec![0.0; visits.len()];
        for group in order.chunk_by(|a, b| visit(a).group == visit(b).group) {
            let count = group.len() as f64;
            let mean = group.iter().map(|index| visit(index).seconds).sum::<f64>() / count;
            let mut below = 0.0;
            for equals in group.chunk_by(|a, b| visit(a).seconds == visit(b).seconds) {
                for index in equals {
                    self.excess[*index as usize] = visit(index).seconds - mean;
                    self.ranks[*index as usize] = (below + equals.len() as f64 / 2.0) / count - 0.5;
                }
                below += equals.len() as f64;
            }
        }
    }

    /// The visits of some groups alone, over the same time.
    pub fn of_groups(&self, is_chosen: impl Fn(Group) -> bool) -> Sample {
        let mut part = Sample { seconds: self.seconds, ..Sample::default() };
        for (index, visit) in self.visits.iter().enumerate().filter(|(_, visit)| is_chosen(visit.group)) {
            part.visits.push(*visit);
            part.excess.push(self.excess[index]);
            part.ranks.push(self.ranks[index]);
        }
        part
    }

    pub fn rate(&self) -> f64 {
        self.visits.len() as f64 / self.seconds
    }

    pub fn mean_seconds(&self) -> f64 {
        self.visits.iter().map(|visit| visit.seconds).sum::<f64>() / self.visits.len() as f64
    }

    pub fn arrivals(&self) -> Vec<f64> {
        self.visits.iter().map(|visit| visit.began).collect()
    }

    /// The moments at which visits ended, rising.
    pub fn departures(&self) -> Vec<f64> {
        sorted(self.visits.iter().map(Visit::ended))
    }
}

fn sorted(times: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut times: Vec<f64> = times.collect();
    times.sort_unstable_by(f64::total_cmp);
    times
}

/// For each of `moments`, how many `events` came before it, once it is moved by `shift`. Both lists rise.
pub fn count_before(events: &[f64], moments: &[f64], shift: f64) -> impl Iterator<Item = usize> {
    moments.iter().scan(0, move |count, moment| {
        *count += events[*count..].iter().take_while(|event| **event < moment + shift).count();
        Some(*count)
    })
}
