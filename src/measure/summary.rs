//! What a set of requests amounts to. Summaries merge exactly; their percentiles are taken last.

use serde::{Deserialize, Serialize};

use super::distribution::{Distribution, Packed};
use super::remarks::Remarks;
use super::sample::{Mark, Outcome, Phase, Phases, Sample};
use crate::base::time::{Nanos, seconds};

/// Ended requests by outcome, and their real time by phase.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub outcomes: [u64; Outcome::ALL.len()],
    pub phase_seconds: [f64; Phase::ALL.len()],
    /// The part of `transfer` for which streams went on after their clocks had stopped.
    pub streamed_seconds: f64,
}

impl Tally {
    pub fn of(outcome: Outcome, phases: &Phases) -> Self {
        let mut outcomes = [0; Outcome::ALL.len()];
        outcomes[outcome as usize] = 1;
        let phase_seconds = Phase::ALL.map(|phase| phases[phase] as f64 * 1e-9);
        Tally { outcomes, phase_seconds, streamed_seconds: 0.0 }
    }

    pub fn of_sample(sample: &Sample) -> Self {
        let streamed =
            sample.stream.map_or(0.0, |stream| seconds(sample.phases.total().saturating_sub(stream.latency)));
        Tally { streamed_seconds: streamed, ..Tally::of(sample.outcome(), &sample.phases) }
    }

    /// As a client sees a request: all its time is spent upstream.
    pub fn of_time(outcome: Outcome, time: Nanos) -> Self {
        let mut phases = Phases::default();
        phases[Phase::Upstream] = time;
        Tally::of(outcome, &phases)
    }

    pub fn merge(&mut self, other: &Tally) {
        self.outcomes
            .iter_mut()
            .zip(other.outcomes)
            .for_each(|(ours, theirs)| *ours = ours.saturating_add(theirs));
        self.phase_seconds.iter_mut().zip(other.phase_seconds).for_each(|(ours, theirs)| *ours += theirs);
        self.streamed_seconds += other.streamed_seconds;
    }

    pub fn count(&self, outcome: Outcome) -> u64 {
        self.outcomes[outcome as usize]
    }

    pub fn requests(&self) -> u64 {
        self.outcomes.into_iter().fold(0, u64::saturating_add)
    }

    pub fn spent(&self, phase: Phase) -> f64 {
        self.phase_seconds[phase as usize]
    }

    /// The time by phase until the requests' clocks stopped.
    pub fn clocked_seconds(&self) -> [f64; Phase::ALL.len()] {
        let mut clocked = self.phase_seconds;
        clocked[Phase::Transfer as usize] = (self.spent(Phase::Transfer) - self.streamed_seconds).max(0.0);
        clocked
    }

    /// The requests that ended in any of these outcomes.
    pub fn count_any(&self, outcomes: &[Outcome]) -> u64 {
        outcomes.iter().fold(0, |sum, outcome| sum.saturating_add(self.count(*outcome)))
    }

    /// The requests that failed through no fault of their client.
    pub fn failed(&self) -> u64 {
        self.count_any(&[Outcome::Error, Outcome::Timeout, Outcome::Shed])
    }

    /// The sum of the requests' latencies.
    pub fn seconds(&self) -> f64 {
        self.clocked_seconds().iter().sum()
    }

    pub fn mean(&self) -> Option<f64> {
        (self.requests() > 0).then(|| self.seconds() / self.requests() as f64)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Summary<D = Distribution> {
    pub served: D,
    pub honest: D,
    pub tally: Tally,
    pub remarks: Remarks<D>,
}

impl Summary {
    /// `tally` is that of one request, and `honest` is what the honest view counts for it, if anything.
    pub fn record(&mut self, tally: &Tally, honest: Option<Nanos>) {
        self.tally.merge(tally);
        if let Some(time) = honest {
            self.honest.record(time);
            if tally.count(Outcome::Ok) > 0 {
                self.served.record(time);
            }
        }
    }

    pub fn merge(&mut self, other: &Summary<Packed>) {
        self.served.merge(&other.served);
        self.honest.merge(&other.honest);
        self.tally.merge(&other.tally);
        self.remarks.merge(&other.remarks);
    }

    /// All requests that ended, those of routes without a clock included.
    pub fn ended(&self) -> u64 {
        let unclocked = [Mark::UnclockedOk, Mark::UnclockedFailed].map(|mark| self.remarks.marks.get(mark));
        unclocked.into_iter().fold(self.tally.requests(), u64::saturating_add)
    }

    /// The requests of the honest view that were not served. In a window, those in flight are among them.
    pub fn unserved(&self) -> u64 {
        self.honest.count().saturating_sub(self.served.count())
    }

    /// The served requests that were slower than `limit`, and not just through their client.
    pub fn served_late(&self, limit: Nanos) -> u64 {
        let Remarks { with_client_time, without_client_time, .. } = &self.remarks;
        let excused =
            with_client_time.count_above(limit).saturating_sub(without_client_time.count_above(limit));
        self.served.count_above(limit).saturating_sub(excused)
    }

    /// The honest view without the time spent waiting for clients. The objective is about this.
    pub fn judged(&self) -> Distribution {
        if self.remarks.with_client_time.count() == 0 {
            return self.honest.clone();
        }
        let mut judged = self.honest.without(&self.remarks.with_client_time);
        judged.merge(&self.remarks.without_client_time.pack());
        judged
    }

    pub fn pack(&self) -> Summary<Packed> {
        Summary {
            served: self.served.pack(),
            honest: self.honest.pack(),
            tally: self.tally,
            remarks: self.remarks.pack(),
        }
    }
}

impl<'a> FromIterator<&'a Summary> for Summary {
    fn from_iter<I: IntoIterator<Item = &'a Summary>>(parts: I) -> Self {
        let mut whole = Summary::default();
        parts.into_iter().for_each(|part| whole.merge(&part.pack()));
        whole
    }
}
