//! The last five minutes at the service, second by second: what the estimator needs, and no more.
//!
//! A *visit* is a request's stay at the service. Its *level* is how many others it found there.

use std::collections::VecDeque;

use crate::base::time::{Nanos, SECOND, seconds};

pub const MEMORY_SECONDS: u64 = 300;
/// Levels below 64 have a bin each, and each doubling above has 32.
const LEVEL_BITS: u32 = 5;

/// Count, sum and sum of squares.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    pub count: f64,
    pub sum: f64,
    squares: f64,
}

impl Moments {
    pub fn add(&mut self, value: f64) {
        self.merge(&Moments { count: 1.0, sum: value, squares: value * value });
    }

    pub fn merge(&mut self, other: &Moments) {
        self.count += other.count;
        self.sum += other.sum;
        self.squares += other.squares;
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count
    }

    /// The variance over the squared mean: 0 for fixed values, and 1 for exponential ones.
    pub fn variability(&self) -> f64 {
        (self.squares * self.count / self.sum.powi(2) - 1.0).max(0.0) * self.count / (self.count - 1.0)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Bin {
    /// The times, in seconds, of the answered visits that found this level.
    pub times: Moments,
    /// Seconds for which the service was at this level.
    pub dwell: f64,
}

/// A stretch of time. A visit's time belongs to the stretch in which it began.
#[derive(Clone, Debug, Default)]
pub struct Stretch {
    pub bins: Vec<Bin>,
    /// Seconds between arrivals, shed ones included.
    pub gaps: Moments,
    pub visits: u64,
    pub departures: u64,
    /// Answers that said no, and so may have cost the service nothing.
    pub refusals: u64,
    /// Requests that a limit made wait, or shed.
    pub held_back: u64,
    /// The most older visits that one answer overtook.
    pub overtaken: usize,
    /// The integral of the requests in flight, queued ones included.
    pub request_seconds: f64,
    pub ended: Moments,
}

impl Stretch {
    pub fn merge(&mut self, other: &Stretch) {
        self.bins.resize(self.bins.len().max(other.bins.len()), Bin::default());
        for (ours, theirs) in self.bins.iter_mut().zip(&other.bins) {
            ours.times.merge(&theirs.times);
            ours.dwell += theirs.dwell;
        }
        self.gaps.merge(&other.gaps);
        self.ended.merge(&other.ended);
        self.visits += other.visits;
        self.departures += other.departures;
        self.refusals += other.refusals;
        self.held_back += other.held_back;
        self.overtaken = self.overtaken.max(other.overtaken);
        self.request_seconds += other.request_seconds;
    }

    /// Each bin with its middle level, rising.
    pub fn levels(&self) -> impl Iterator<Item = (f64, &Bin)> + Clone {
        self.bins.iter().enumerate().map(|(index, bin)| {
            let shift = (index >> LEVEL_BITS).saturating_sub(1);
            let lowest = (index - (shift << LEVEL_BITS)) << shift;
            (lowest as f64 + ((1usize << shift) - 1) as f64 / 2.0, bin)
        })
    }

    pub fn length(&self) -> f64 {
        self.bins.iter().map(|bin| bin.dwell).sum()
    }

    /// The times of all answered visits.
    pub fn times(&self) -> Moments {
        self.times_below(f64::INFINITY)
    }

    /// The times of the answered visits that found a level below this one.
    pub fn times_below(&self, level: f64) -> Moments {
        let mut times = Moments::default();
        self.levels().take_while(|(at, _)| *at < level).for_each(|(_, bin)| times.merge(&bin.times));
        times
    }

    fn bin(&mut self, level: usize) -> &mut Bin {
        let shift = (level | 1).ilog2().saturating_sub(LEVEL_BITS) as usize;
        let index = (shift << LEVEL_BITS) + (level >> shift);
        if index >= self.bins.len() {
            self.bins.resize(index + 1, Bin::default());
        }
        &mut self.bins[index]
    }
}

impl<'a> FromIterator<&'a Stretch> for Stretch {
    fn from_iter<I: IntoIterator<Item = &'a Stretch>>(parts: I) -> Self {
        let mut whole = Stretch::default();
        parts.into_iter().for_each(|part| whole.merge(part));
        whole
    }
}

#[derive(Clone, Copy, Debug)]
pub struct OpenVisit {
    number: u64,
    level: u32,
    /// A wait for the client moves this later, so that the time since is the service's alone.
    pub began: Nanos,
    awaits_client_since: Option<Nanos>,
}

/// Time never goes back here, and begins with the first arrival.
#[derive(Debug, Default)]
pub struct Traffic {
    past: VecDeque<Stretch>,
    present: Stretch,
    present_ends: Nanos,
    now: Nanos,
    last_arrival: Option<Nanos>,
    in_flight: u64,
    /// The numbers of the open visits, rising.
    open: VecDeque<u64>,
    visits: u64,
}

impl Traffic {
    /// `age` is how long the request had waited before the proxy saw it.
    pub fn arrive(&mut self, now: Nanos, age: Nanos) {
        if self.last_arrival.is_none() {
            self.now = now;
            self.present_ends = now + SECOND;
        }
        self.advance(now);
        let gap = now - self.last_arrival.replace(now).unwrap_or(now);
        self.present.gaps.add(seconds(gap.min(SECOND)));
        self.present.request_seconds += seconds(age);
        self.in_flight += 1;
    }

    pub fn hold_back(&mut self, now: Nanos) {
        self.advance(now);
        self.present.held_back += 1;
    }

    pub fn begin_visit(&mut self, now: Nanos) -> OpenVisit {
        self.advance(now);
        self.visits += 1;
        self.present.visits += 1;
        let level = self.open.len() as u32;
        self.open.push_back(self.visits);
        OpenVisit { number: self.visits, level, began: now, awaits_client_since: None }
    }

    /// While a visit waits for its client, it is not at the service.
    pub fn await_client(&mut self, now: Nanos, visit: &mut OpenVisit, is_awaited: bool) {
        self.advance(now);
        let place = self.open.partition_point(|number| *number < visit.number);
        match (visit.awaits_client_since, is_awaited) {
            (None, true) => {
                self.open.remove(place);
                visit.awaits_client_since = Some(now);
            }
            (Some(since), false) => {
                self.open.insert(place, visit.number);
                visit.began += now - since;
                visit.awaits_client_since = None;
            }
            _ => {}
        }
    }

    pub fn end_visit(&mut self, now: Nanos, visit: &mut OpenVisit, answered: bool) {
        if visit.awaits_client_since.is_some() {
            self.await_client(now, visit, false);
        }
        self.advance(now);
        let older = self.open.partition_point(|number| *number < visit.number);
        self.open.remove(older);
        self.present.departures += 1;
        if !answered {
            return;
        }
        self.present.overtaken = self.present.overtaken.max(older);
        let stretch = match ((self.present_ends - 1 - visit.began) / SECOND) as usize {
            0 => Some(&mut self.present),
            ago => self.past.get_mut(ago - 1),
        };
        if let Some(stretch) = stretch {
            stretch.bin(visit.level as usize).times.add(seconds(now - visit.began));
        }
    }

    pub fn end(&mut self, now: Nanos, time: Nanos, refused_by_service: bool) {
        self.advance(now);
        self.in_flight = self.in_flight.saturating_sub(1);
        self.present.ended.add(seconds(time));
        self.present.refusals += u64::from(refused_by_service);
    }

    /// The whole seconds up to `now`, newest first.
    pub fn history(&mut self, now: Nanos) -> Vec<Stretch> {
        if self.last_arrival.is_some() {
            self.advance(now);
        }
        self.past.iter().cloned().collect()
    }

    fn advance(&mut self, now: Nanos) {
        while now >= self.present_ends {
            self.dwell_until(self.present_ends);
            self.past.push_front(std::mem::take(&mut self.present));
            self.past.truncate(MEMORY_SECONDS as usize);
            // Skips what would be forgotten at once.
            self.now += ((now - self.now) / SECOND).saturating_sub(MEMORY_SECONDS) * SECOND;
            self.present_ends = self.now + SECOND;
        }
        self.dwell_until(now);
    }

    fn dwell_until(&mut self, until: Nanos) {
        if until > self.now {
            let elapsed = seconds(until - std::mem::replace(&mut self.now, until));
            self.present.bin(self.open.len()).dwell += elapsed;
            self.present.request_seconds += elapsed * self.in_flight as f64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bin_stands_for_its_levels_within_two_percent() {
        for level in (0..200).chain([1000, 4095, 4096, 100_000]) {
            let mut stretch = Stretch::default();
            stretch.bin(level).dwell = 1.0;
            let middle = stretch.levels().last().unwrap().0;
            assert!((middle - level as f64).abs() <= (level / 64) as f64, "{middle} for {level}");
        }
    }

    #[test]
    fn a_wait_for_the_client_is_neither_time_nor_level_at_the_service() {
        let mut traffic = Traffic::default();
        traffic.arrive(0, 0);
        let mut upload = traffic.begin_visit(0);
        traffic.await_client(SECOND, &mut upload, true);
        let mut other = traffic.begin_visit(2 * SECOND);
        traffic.end_visit(4 * SECOND, &mut other, true);
        traffic.await_client(8 * SECOND, &mut upload, false);
        traffic.end_visit(9 * SECOND, &mut upload, true);
        let all: Stretch = traffic.history(10 * SECOND).iter().collect();
        let alone = all.times_below(1.0);
        assert_eq!((alone.count, alone.mean(), all.bins[1].dwell), (2.0, 2.0, 4.0));
    }

    #[test]
    fn a_hang_is_integrated_while_it_lasts_and_history_is_bounded() {
        let mut traffic = Traffic::default();
        traffic.arrive(7 * SECOND, 0);
        let mut visit = traffic.begin_visit(7 * SECOND);
        let during: Stretch = traffic.history(12 * SECOND).iter().collect();
        assert_eq!((during.request_seconds, during.bins[1].dwell), (5.0, 5.0));
        let year = 365 * 86_400 * SECOND;
        traffic.end_visit(year, &mut visit, true);
        assert_eq!(traffic.history(year).iter().collect::<Stretch>().length(), 300.0);
    }
}
