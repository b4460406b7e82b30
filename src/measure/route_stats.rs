//! One route's numbers, and the rules that make its honest view.

use std::collections::BTreeMap;

use super::histogram::{Buckets, Histogram};
use super::window::{Slot, Tally, Window, WindowSummary};
use super::{Code, Kind, Method, Nanos, Outcome, Phase, Reason, Sample};

/// How a route's requests are judged.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub timeout: Nanos,
    pub objective: Nanos,
    pub objective_ratio: f64,
    pub unserved: Vec<Outcome>,
    pub abandon_grace: Nanos,
}

impl Rules {
    /// What the honest view counts for a request, if it counts it at all.
    pub fn honest_time(&self, outcome: Outcome, real: Nanos) -> Option<Nanos> {
        match outcome {
            Outcome::Ok => Some(real),
            Outcome::Rejected => None,
            Outcome::Abandoned if real <= self.abandon_grace => None,
            _ if self.unserved.contains(&outcome) => Some(real.max(self.timeout)),
            _ => Some(real),
        }
    }
}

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
    pub streams_open: u64,
    pub streams: [u64; Outcome::ALL.len()],
}

impl RouteTotals {
    pub fn honest(&self) -> Histogram {
        let mut honest = self.by_outcome[Outcome::Ok as usize].clone();
        honest.merge(&self.honest_others);
        honest
    }

    pub(super) fn count_objective(&mut self, missed: bool) {
        self.objective_requests += 1;
        self.objective_misses += u64::from(missed);
    }

    pub(super) fn rebucket(&mut self, from: &Buckets, to: &Buckets) {
        self.by_outcome.iter_mut().chain([&mut self.honest_others]).for_each(|each| each.rebucket(from, to));
    }
}

#[derive(Debug)]
pub struct RouteStats {
    pub name: String,
    pub rules: Rules,
    pub probe: bool,
    pub totals: RouteTotals,
    windows: Vec<Window>,
}

impl RouteStats {
    pub fn new(name: String, rules: Rules, windows: &[Nanos]) -> Self {
        let windows = windows.iter().map(|length| Window::new(*length)).collect();
        RouteStats { name, rules, probe: false, totals: RouteTotals::default(), windows }
    }

    /// `judged` says that the objective counters took this request when it became overdue.
    pub fn record(&mut self, now: Nanos, kind: Kind, sample: &Sample, judged: bool, buckets: &Buckets) {
        if kind != Kind::Stream {
            *self.totals.requests.entry((sample.method, sample.code)).or_default() += 1;
        }
        if let (Some(reason), Kind::Timed | Kind::Stillborn | Kind::Unclocked) = (sample.failure, kind) {
            self.totals.failures[reason as usize] += 1;
        }
        match kind {
            Kind::Timed | Kind::Stillborn => {
                self.record_time(now, sample, buckets);
                if !judged {
                    self.judge(kind, sample);
                }
            }
            Kind::Stream | Kind::Unclocked => {
                self.totals.streams_open = self.totals.streams_open.saturating_sub(1);
                self.totals.streams[sample.outcome() as usize] += 1;
            }
            Kind::Probe => {}
        }
    }

    fn record_time(&mut self, now: Nanos, sample: &Sample, buckets: &Buckets) {
        let (outcome, real, totals) = (sample.outcome(), sample.phases.total(), &mut self.totals);
        let honest = self.rules.honest_time(outcome, real);
        totals.by_outcome[outcome as usize].record_traced(buckets.place(real), sample.trace, now);
        if let Some(time) = honest.filter(|_| outcome != Outcome::Ok) {
            totals.honest_others.record_traced(buckets.place(time), sample.trace, now);
        }
        for phase in Phase::ALL {
            totals.phase_nanos[phase as usize] += u128::from(sample.phases[phase]);
        }
        let tally = Tally::of(outcome, &sample.phases);
        self.windows.iter_mut().for_each(|window| window.record(now, &tally, honest));
    }

    fn judge(&mut self, kind: Kind, sample: &Sample) {
        let (outcome, real) = (sample.outcome(), sample.phases.total());
        let slow = real > self.rules.objective;
        // A request that was overdue in flight is a miss however it ends, whether or not a scrape saw it.
        if (slow && kind == Kind::Timed) || self.rules.honest_time(outcome, real).is_some() {
            self.totals.count_objective(slow || self.rules.unserved.contains(&outcome));
        }
    }

    pub fn snapshot(&mut self, now: Nanos) -> RouteSnapshot {
        RouteSnapshot {
            name: self.name.clone(),
            rules: self.rules.clone(),
            probe: self.probe,
            totals: self.totals.clone(),
            in_flight_ages: Vec::new(),
            windows: self.windows.iter_mut().map(|window| window.slots(now)).collect(),
        }
    }
}

#[derive(Debug)]
pub struct RouteSnapshot {
    pub name: String,
    pub rules: Rules,
    pub probe: bool,
    pub totals: RouteTotals,
    pub in_flight_ages: Vec<Nanos>,
    windows: Vec<Vec<Slot>>,
}

impl RouteSnapshot {
    /// In the order of the layout's windows. Each is unpacked only when it is asked for.
    pub fn windows(&self) -> impl Iterator<Item = WindowSummary> {
        self.windows.iter().map(|slots| WindowSummary::of(slots, &self.in_flight_ages))
    }

    pub fn oldest_in_flight(&self) -> Nanos {
        self.in_flight_ages.iter().copied().max().unwrap_or(0)
    }
}
