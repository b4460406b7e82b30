//! A sliding window over one route's ended requests.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::distribution::{Distribution, Packed};
use super::remarks::Remarks;
use super::rules::Judgement;
use super::sample::{Outcome, Reason};
use super::summary::{Summary, Tally};
use crate::base::time::Nanos;

pub const STEPS: u64 = 10;
const BATCH_SIZE: usize = 128;

/// The requests that ended during one step. A request is in at most one of the two distributions, and the
/// honest view is their sum.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Ended<D> {
    served: D,
    others: D,
    tally: Tally,
    remarks: Remarks<D>,
}

impl Ended<Distribution> {
    fn add(&mut self, batch: &Batch, round: impl Fn(Nanos) -> Nanos) {
        self.tally.merge(&batch.tally);
        batch.served.iter().for_each(|time| self.served.record(round(*time)));
        batch.others.iter().for_each(|time| self.others.record(round(*time)));
        for (reason, judgement) in &batch.remarkable {
            self.remarks.record(*reason, judgement, &round);
        }
    }
}

/// One step at rest. A route has nearly 200, and most of their counts are small or zero. Serialised, those take a
/// byte or two, and a snapshot can share the whole.
#[derive(Clone, Debug)]
pub struct PackedStep {
    pub number: u64,
    pub requests: u64,
    ended: Arc<[u8]>,
}

impl PackedStep {
    fn new(number: u64, ended: &Ended<Distribution>) -> Self {
        let packed = Ended {
            served: ended.served.pack(),
            others: ended.others.pack(),
            tally: ended.tally,
            remarks: ended.remarks.pack(),
        };
        let bytes = postcard::to_allocvec(&packed).expect("numbers and lists of known length can be written");
        PackedStep { number, requests: ended.tally.requests(), ended: bytes.into() }
    }

    /// A step of no window, for requests that have not ended.
    pub fn of_batch(batch: &Batch) -> Self {
        let mut ended = Ended::default();
        ended.add(batch, |time| time);
        PackedStep::new(0, &ended)
    }

    fn ended(&self) -> Ended<Packed> {
        postcard::from_bytes(&self.ended).expect("only `PackedStep::new` writes these bytes")
    }
}

/// Requests on their way into a route's windows. With many routes, counting each at once misses the CPU's cache.
#[derive(Debug, Default)]
pub struct Batch {
    pub since: Nanos,
    tally: Tally,
    served: Vec<Nanos>,
    others: Vec<Nanos>,
    /// The requests that were not plainly served in time.
    remarkable: Vec<(Option<Reason>, Judgement)>,
}

impl Batch {
    /// `tally` is that of one request.
    pub fn push(&mut self, tally: &Tally, reason: Option<Reason>, judgement: &Judgement) {
        self.tally.merge(tally);
        let times = if tally.count(Outcome::Ok) > 0 { &mut self.served } else { &mut self.others };
        times.extend(judgement.honest);
        if reason.is_some() || judgement.mark.is_some() || judgement.is_missed || judgement.client_time > 0 {
            self.remarkable.push((reason, *judgement));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tally.requests() == 0 && self.remarkable.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.served.len() + self.others.len() + self.remarkable.len() >= BATCH_SIZE
    }

    pub fn clear(&mut self) {
        self.tally = Tally::default();
        self.served.clear();
        self.others.clear();
        self.remarkable.clear();
    }
}

/// The step by which a window of this length slides.
pub fn step_of(length: Nanos) -> Nanos {
    (length / STEPS).max(1)
}

/// It covers at least its length, and at most a tenth more.
#[derive(Debug)]
pub struct Window {
    step: Nanos,
    steps: u64,
    /// The requests of the step that ends at `open_until`.
    open: Option<Ended<Distribution>>,
    open_until: Nanos,
    closed: VecDeque<PackedStep>,
}

impl Window {
    pub fn new(length: Nanos) -> Self {
        Window::with_steps(step_of(length), STEPS)
    }

    pub fn with_steps(step: Nanos, steps: u64) -> Self {
        Window { step, steps, open: None, open_until: 0, closed: VecDeque::new() }
    }

    /// The batch's requests must all have ended within one step, which is no earlier than that of the last batch.
    pub fn add(&mut self, batch: &Batch, round: impl Fn(Nanos) -> Nanos) {
        self.slide(batch.since);
        self.open.get_or_insert_default().add(batch, round);
    }

    /// The earliest moment that it covers at `now`.
    pub fn start(&self, now: Nanos) -> Nanos {
        (now / self.step).saturating_sub(self.steps) * self.step
    }

    pub fn end_of_step(&self, now: Nanos) -> Nanos {
        (now / self.step + 1) * self.step
    }

    pub fn packed_steps(&mut self, now: Nanos) -> Vec<PackedStep> {
        self.slide(now);
        self.closed.iter().cloned().chain(self.open_step()).collect()
    }

    fn open_step(&self) -> Option<PackedStep> {
        self.open.as_ref().map(|ended| PackedStep::new(self.open_until / self.step - 1, ended))
    }

    fn slide(&mut self, now: Nanos) {
        if now < self.open_until {
            return;
        }
        self.closed.extend(self.open_step());
        self.open = None;
        self.open_until = self.end_of_step(now);
        let number = now / self.step;
        while self.closed.pop_front_if(|step| step.number + self.steps < number).is_some() {}
    }
}

/// Both views of some steps. `in_flight` has what would be made of each open request, were it served now.
pub fn summarise(steps: &[PackedStep], in_flight: impl IntoIterator<Item = Judgement>) -> Summary {
    let mut summary = Summary::default();
    add_steps(&mut summary, steps, in_flight);
    summary
}

pub fn add_steps(
    summary: &mut Summary,
    steps: &[PackedStep],
    in_flight: impl IntoIterator<Item = Judgement>,
) {
    for ended in steps.iter().map(PackedStep::ended) {
        summary.served.merge(&ended.served);
        summary.honest.merge(&ended.served);
        summary.honest.merge(&ended.others);
        summary.tally.merge(&ended.tally);
        summary.remarks.merge(&ended.remarks);
    }
    for judgement in in_flight {
        summary.honest.record(judgement.honest.unwrap_or(0));
        summary.remarks.record(None, &judgement, |time| time);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::time::SECOND;
    use crate::measure::Phases;
    use crate::measure::fixtures::{assert_agrees, times};
    use crate::testing::seeded;

    fn counted(time: Nanos) -> Judgement {
        Judgement { honest: Some(time), ..Judgement::default() }
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn both_views_agree_with_the_sorted_samples_of_the_last_ten_seconds(
            requests in prop::collection::vec((0..SECOND / 5, times(), any::<bool>()), 0..400),
            ages in prop::collection::vec(times(), 0..5),
            silence in 0..12 * SECOND,
        ) {
            let mut window = Window::new(10 * SECOND);
            let mut now = 100 * SECOND;
            let mut log = Vec::new();
            for (gap, time, served) in requests {
                now += gap;
                let outcome = if served { Outcome::Ok } else { Outcome::Shed };
                let mut batch = Batch { since: now, ..Batch::default() };
                batch.push(&Tally::of(outcome, &Phases::default()), None, &counted(time));
                window.add(&batch, |time| time);
                log.push((now, time, served));
            }
            now += silence;
            log.retain(|(ended, ..)| *ended >= (now / SECOND - 10) * SECOND);
            let steps = window.packed_steps(now);
            prop_assert!(steps.len() <= 11);
            let summary = summarise(&steps, ages.iter().copied().map(counted));
            assert_agrees(&summary.served, log.iter().filter(|each| each.2).map(|each| each.1).collect());
            assert_agrees(&summary.honest, log.iter().map(|each| each.1).chain(ages).collect());
        }
    }
}
