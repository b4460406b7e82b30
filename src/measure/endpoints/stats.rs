//! One endpoint's numbers over the longest window. Hundreds of these must fit in a few MiB.

use std::collections::VecDeque;

use super::first_waits::FirstWaits;
use super::streams::{PendingStreams, StreamSummary};
use crate::base::time::{Nanos, from_seconds, seconds};
use crate::measure::distribution::Packed;
use crate::measure::open::InFlight;
use crate::measure::rules::Judgement;
use crate::measure::sample::{Mark, Outcome, Phase, StreamTimes};
use crate::measure::summary::{Summary, Tally};
use crate::measure::window::STEPS;

/// So many times are gathered before they are packed.
const MAX_PENDING: usize = 128;

/// What one request adds to its endpoint.
#[derive(Clone, Copy)]
pub enum Figures<'a> {
    Ended(&'a Ended<'a>),
    /// It is shown as if it had ended when its clock stopped.
    OpenStream(&'a Ended<'a>),
    InFlight(&'a InFlight),
}

pub struct Ended<'a> {
    pub at: Nanos,
    pub tally: &'a Tally,
    pub judgement: &'a Judgement,
    pub stream: Option<StreamTimes>,
}

#[derive(Clone, Debug, Default)]
pub struct EndpointSummary {
    pub tally: Tally,
    /// Its times are rounded up by at most a 64th.
    pub honest: Packed,
    pub in_flight: u64,
    /// The misses that are still in flight.
    pub overdue: u64,
    /// The age of the oldest request in flight.
    pub oldest: Nanos,
    pub misses: u64,
    /// The real time of the misses alone.
    pub miss_phase_seconds: [f64; Phase::ALL.len()],
    pub streams: Option<Box<StreamSummary>>,
    /// The longest time in which one of its very first requests was served, however long ago that was.
    pub first_wait: Option<Nanos>,
}

impl EndpointSummary {
    pub fn count(&self) -> u64 {
        self.tally.requests().saturating_add(self.in_flight)
    }

    /// An endpoint keeps no served view, so that is empty.
    pub fn to_summary(&self) -> Summary {
        Summary { honest: self.honest.unpack(), tally: self.tally, ..Summary::default() }
    }

    pub fn merge(&mut self, other: &EndpointSummary) {
        self.tally.merge(&other.tally);
        self.honest = self.honest.joined(&other.honest);
        self.in_flight = self.in_flight.saturating_add(other.in_flight);
        self.overdue = self.overdue.saturating_add(other.overdue);
        self.oldest = self.oldest.max(other.oldest);
        self.misses = self.misses.saturating_add(other.misses);
        self.add_miss_phases(&other.miss_phase_seconds);
        if let Some(theirs) = &other.streams {
            self.streams.get_or_insert_default().merge(theirs);
        }
        self.first_wait = self.first_wait.into_iter().chain(other.first_wait).min();
    }

    fn add_miss_phases(&mut self, seconds: &[f64; Phase::ALL.len()]) {
        self.miss_phase_seconds.iter_mut().zip(seconds).for_each(|(ours, theirs)| *ours += theirs);
    }

    /// The phase that took most of the misses' time, or of all requests' if there is no miss, and its share of that.
    pub fn longest_phase(&self) -> Option<(Phase, f64)> {
        let seconds = if self.misses > 0 { self.miss_phase_seconds } else { self.tally.clocked_seconds() };
        let (phase, most) = Phase::ALL.into_iter().zip(seconds).max_by(|a, b| a.1.total_cmp(&b.1))?;
        (most > 0.0).then(|| (phase, most / seconds.iter().sum::<f64>()))
    }
}

/// Slides in the same steps as the routes' longest window, so that the counts of both agree.
#[derive(Clone, Debug, Default)]
pub struct EndpointWindow {
    /// Each has the number of its step. They rise.
    slots: VecDeque<(u64, EndpointSummary)>,
    /// These belong to the last slot.
    pending: Vec<Nanos>,
    pending_streams: Option<Box<PendingStreams>>,
    first_waits: FirstWaits,
}

impl EndpointWindow {
    pub fn record(&mut self, step: u64, figures: Figures<'_>) {
        if self.slots.back().is_none_or(|(number, _)| *number < step) {
            self.pack_pending();
            while self.slots.pop_front_if(|(number, _)| *number + STEPS < step).is_some() {}
            self.slots.reserve_exact(1);
            self.slots.push_back((step, EndpointSummary::default()));
        }
        let Some((_, slot)) = self.slots.back_mut() else { return };
        match figures {
            Figures::Ended(request) | Figures::OpenStream(request) => {
                let Ended { at, tally, judgement, stream } = *request;
                slot.tally.merge(tally);
                self.pending.extend(judgement.honest);
                if judgement.is_missed {
                    slot.misses += 1;
                    slot.add_miss_phases(&tally.clocked_seconds());
                }
                if let Some(stream) = stream {
                    self.note_stream(request, stream, matches!(figures, Figures::Ended(_)));
                } else if let Some(time) = judgement.honest.filter(|_| tally.count(Outcome::Ok) > 0) {
                    self.first_waits.note_answer(at, time.saturating_sub(judgement.client_time));
                }
            }
            Figures::InFlight(request) => {
                slot.in_flight += 1;
                slot.oldest = slot.oldest.max(request.age);
                self.pending.push(request.age);
                if request.judgement.is_missed {
                    slot.misses += 1;
                    slot.overdue += 1;
                    slot.miss_phase_seconds[request.phase as usize] += seconds(request.age);
                }
            }
        }
        if self.pending.len() >= MAX_PENDING {
            self.pack_pending();
        }
    }

    #[inline(never)]
    fn note_stream(&mut self, request: &Ended<'_>, stream: StreamTimes, has_ended: bool) {
        let pending = self.pending_streams.get_or_insert_default();
        pending.first.push(stream.latency);
        if has_ended {
            pending.longest_gap.push(stream.longest_gap);
            pending.length.push(stream.latency + from_seconds(request.tally.streamed_seconds));
            pending.broken += u64::from(request.judgement.mark == Some(Mark::BrokenStream));
        }
        if pending.first.len() >= MAX_PENDING {
            self.pack_pending();
        }
    }

    fn pack_pending(&mut self) {
        let Some((_, slot)) = self.slots.back_mut() else { return };
        if !self.pending.is_empty() {
            slot.honest = slot.honest.joined(&Packed::coarse(&mut self.pending));
            self.pending.clear();
        }
        if let Some(streams) = self.pending_streams.take() {
            slot.streams.get_or_insert_default().merge(&streams.pack());
        }
    }

    pub fn merge(&mut self, mut other: EndpointWindow) {
        self.pack_pending();
        other.pack_pending();
        self.first_waits.merge(other.first_waits);
        for (number, theirs) in other.slots {
            match self.slots.binary_search_by_key(&number, |(number, _)| *number) {
                Ok(index) => self.slots[index].1.merge(&theirs),
                Err(index) => self.slots.insert(index, (number, theirs)),
            }
        }
        let newest = self.slots.back().map_or(0, |(number, _)| *number);
        self.slots.retain(|(number, _)| number + STEPS >= newest);
    }

    fn slots_at(&self, step: u64) -> impl Iterator<Item = &EndpointSummary> {
        self.slots.iter().filter(move |(number, _)| number + STEPS >= step).map(|(_, slot)| slot)
    }

    /// How much it is worth keeping. A miss is what people come to look for.
    pub fn weight(&self, step: u64) -> u64 {
        self.slots_at(step).map(|slot| slot.count() + 4 * slot.misses).sum()
    }

    pub fn into_summary(mut self, step: u64) -> EndpointSummary {
        self.pack_pending();
        let mut whole =
            EndpointSummary { first_wait: self.first_waits.longest(), ..EndpointSummary::default() };
        self.slots_at(step).for_each(|slot| whole.merge(slot));
        whole
    }
}
