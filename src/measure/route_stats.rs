//! One route's numbers, and the rules that make its honest view.

use std::collections::BTreeMap;

use super::histogram::{Buckets, Histogram};
use super::open::{Counted, InFlight, OpenStream};
use super::rules::{Judgement, Rules};
use super::sample::{Code, Kind, Mark, Method, Outcome, Phase, Reason, Sample};
use super::summary::{Summary, Tally};
use super::window::{Batch, PackedStep, Window, add_steps, summarise};
use crate::base::time::{Nanos, SECOND};

pub const TIMELINE_STEP: Nanos = 2 * SECOND;
const TIMELINE_STEPS: u64 = 150;
pub const TIMELINE_LENGTH: Nanos = TIMELINE_STEPS * TIMELINE_STEP;

/// The numbers that only grow, and the gauge of open streams.
#[derive(Clone, Debug, Default)]
pub struct RouteTotals {
    pub by_outcome: [Histogram; Outcome::ALL.len()],
    /// The honest view without its `ok` requests, which `by_outcome` has already.
    honest_others: Histogram,
    pub phase_nanos: [u128; Phase::ALL.len()],
    pub requests: BTreeMap<(Method, Code), u64>,
    pub failures: [u64; Reason::ALL.len()],
    pub objective_requests: u64,
    pub objective_misses: u64,
    /// The misses whose replies kept moving.
    pub objective_long_replies: u64,
    pub objective_excused: u64,
    pub would_shed: u64,
    pub streams_open: u64,
    pub streams: [u64; Outcome::ALL.len()],
    pub streams_broken: u64,
    pub stream_lengths: Histogram,
    /// Each stream's longest gap.
    pub stream_gaps: Histogram,
}

impl RouteTotals {
    pub fn honest(&self) -> Histogram {
        let mut honest = self.by_outcome[Outcome::Ok as usize].clone();
        honest.merge(&self.honest_others);
        honest
    }

    /// Counts what `counted` does not have yet, so that a request can be judged in flight and again at its end.
    pub(super) fn count_objective(&mut self, judgement: &Judgement, counted: &mut Counted) {
        if !counted.as_request {
            counted.as_request = judgement.is_missed || judgement.honest.is_some();
            self.objective_requests += u64::from(counted.as_request);
            self.objective_excused += u64::from(judgement.is_excused);
        }
        if judgement.is_missed && !counted.as_miss {
            self.objective_misses += 1;
            counted.as_miss = true;
        }
        if judgement.mark == Some(Mark::LongReply) && !counted.as_long_reply {
            self.objective_long_replies += 1;
            counted.as_long_reply = true;
        }
    }

    pub(super) fn rebucket(&mut self, from: &Buckets, to: &Buckets) {
        let others = [&mut self.honest_others, &mut self.stream_lengths, &mut self.stream_gaps];
        self.by_outcome.iter_mut().chain(others).for_each(|each| each.rebucket(from, to));
    }

    #[inline(never)]
    fn end_stream(&mut self, sample: &Sample, buckets: &Buckets) {
        self.streams_open = self.streams_open.saturating_sub(1);
        self.streams[sample.stream.map_or(sample.outcome(), |stream| stream.ending) as usize] += 1;
        self.streams_broken += u64::from(sample.is_broken_stream());
        self.stream_lengths.record(buckets.place(sample.phases.total()));
        if let Some(stream) = sample.stream {
            self.stream_gaps.record(buckets.place(stream.longest_gap));
        }
    }
}

#[derive(Debug)]
pub struct RouteStats {
    pub name: String,
    pub rules: Rules,
    pub pool: usize,
    pub probe: bool,
    pub totals: RouteTotals,
    /// When the service last ended or moved a reply.
    pub answered_at: Option<Nanos>,
    windows: Vec<Window>,
    /// This feeds the heat map and the findings.
    timeline: Window,
    batch: Batch,
    /// When the next step of any window begins. A batch must not reach across that.
    batch_ends: Nanos,
}

impl RouteStats {
    pub fn new(name: String, rules: Rules, windows: &[Nanos]) -> Self {
        let windows = windows.iter().map(|length| Window::new(*length)).collect();
        let timeline = Window::with_steps(TIMELINE_STEP, TIMELINE_STEPS);
        RouteStats {
            name,
            rules,
            pool: 0,
            probe: false,
            totals: RouteTotals::default(),
            answered_at: None,
            windows,
            timeline,
            batch: Batch::default(),
            batch_ends: 0,
        }
    }

    /// `tally` is the sample's. `counted` is what the objective's counters took of this request while it was in flight.
    pub fn record(
        &mut self,
        now: Nanos,
        kind: Kind,
        sample: &Sample,
        tally: &Tally,
        mut counted: Counted,
        buckets: &Buckets,
    ) -> Judgement {
        if kind != Kind::Stream {
            *self.totals.requests.entry((sample.method, sample.code)).or_default() += 1;
        }
        let judgement = self.rules.judge(kind, sample);
        let counts_failure = !matches!(kind, Kind::Probe | Kind::Stream) || judgement.is_missed;
        if let Some(reason) = sample.failure.filter(|_| counts_failure) {
            self.totals.failures[reason as usize] += 1;
        }
        if sample.stream.is_some() || matches!(kind, Kind::Stream | Kind::Unclocked) {
            self.totals.end_stream(sample, buckets);
        }
        match kind {
            Kind::Timed | Kind::Invalid => {
                self.record_time(now, sample, judgement.honest, buckets);
                self.totals.count_objective(&judgement, &mut counted);
                self.batch_at(now).push(tally, sample.failure, &judgement);
            }
            Kind::Stream | Kind::Unclocked if judgement.mark.is_some() => {
                // A request whose headers were late has had its miss.
                self.totals.objective_misses +=
                    u64::from(judgement.is_missed && sample.latency() <= self.rules.objective);
                self.batch_at(now).push(&Tally::default(), sample.failure, &judgement);
            }
            Kind::Stream | Kind::Unclocked | Kind::Probe => {}
        }
        judgement
    }

    fn record_time(&mut self, now: Nanos, sample: &Sample, honest: Option<Nanos>, buckets: &Buckets) {
        let outcome = sample.outcome();
        let real = sample.latency();
        let totals = &mut self.totals;

        totals.by_outcome[outcome as usize].record_traced(buckets.place(real), sample.trace, now);
        if let Some(time) = honest.filter(|_| outcome != Outcome::Ok) {
            totals.honest_others.record_traced(buckets.place(time), sample.trace, now);
        }
        for phase in Phase::ALL {
            totals.phase_nanos[phase as usize] += u128::from(sample.phases[phase]);
        }
    }

    /// The batch for a request that ends at `now`.
    fn batch_at(&mut self, now: Nanos) -> &mut Batch {
        if now >= self.batch_ends || self.batch.is_full() {
            self.empty_batch();
            self.batch.since = now;
            self.batch_ends = self
                .windows
                .iter()
                .map(|window| window.end_of_step(now))
                .fold(self.timeline.end_of_step(now), Nanos::min);
        }
        &mut self.batch
    }

    fn empty_batch(&mut self) {
        if !self.batch.is_empty() {
            self.windows.iter_mut().for_each(|window| window.add(&self.batch, |time| time));
            self.timeline.add(&self.batch, coarsen);
            self.batch.clear();
        }
    }

    pub fn timeline(&mut self, now: Nanos) -> Vec<PackedStep> {
        self.empty_batch();
        self.timeline.packed_steps(now)
    }

    pub fn snapshot(
        &mut self,
        now: Nanos,
        in_flight: Vec<InFlight>,
        streams: &[&OpenStream],
    ) -> RouteSnapshot {
        self.empty_batch();
        let steps = |window: &mut Window| {
            let mut opened = Batch::default();
            for OpenStream { sample, .. } in streams.iter().filter(|stream| stream.since >= window.start(now))
            {
                opened.push(
                    &Tally::of_sample(sample),
                    sample.failure,
                    &self.rules.judge(Kind::Timed, sample),
                );
            }
            let mut steps = window.packed_steps(now);
            steps.extend((!opened.is_empty()).then(|| PackedStep::of_batch(&opened)));
            steps
        };
        RouteSnapshot {
            name: self.name.clone(),
            rules: self.rules.clone(),
            pool: self.pool,
            probe: self.probe,
            totals: self.totals.clone(),
            answered_at: self.answered_at,
            in_flight,
            windows: self.windows.iter_mut().map(steps).collect(),
        }
    }
}

/// Rounds up to one of eight times in each doubling, so that a step of the timeline takes a few dozen bytes.
pub fn coarsen(time: Nanos) -> Nanos {
    time | ((1 << (time | 1).ilog2().saturating_sub(3)) - 1)
}

#[derive(Debug)]
pub struct RouteSnapshot {
    pub name: String,
    pub rules: Rules,
    /// The index of the route's pool among the snapshot's pools.
    pub pool: usize,
    pub probe: bool,
    pub totals: RouteTotals,
    pub answered_at: Option<Nanos>,
    pub in_flight: Vec<InFlight>,
    windows: Vec<Vec<PackedStep>>,
}

impl RouteSnapshot {
    /// The summaries, in the order of the layout's windows. Each is unpacked only when it is asked for.
    pub fn windows(&self) -> impl Iterator<Item = Summary> {
        self.windows.iter().map(|steps| summarise(steps, self.in_flight.iter().map(|each| each.judgement)))
    }

    /// Adds one of its windows to a summary of several routes.
    pub fn add_window(&self, index: usize, summary: &mut Summary) {
        add_steps(summary, &self.windows[index], self.in_flight.iter().map(|each| each.judgement));
    }

    /// How many requests ended in the longest window.
    pub fn recent_requests(&self) -> u64 {
        self.windows.last().into_iter().flatten().map(|step| step.requests).sum()
    }

    pub fn stuck(&self) -> impl Iterator<Item = &InFlight> {
        self.in_flight.iter().filter(|each| each.is_stuck)
    }

    pub fn oldest_in_flight(&self) -> Nanos {
        self.in_flight.iter().map(|each| each.age).max().unwrap_or(0)
    }
}
