//! Requests by the time of their arrival, with what the service did meanwhile.
//!
//! The windows count a request when it ends. So they show a lock only at its release, and cannot say when it began.

use std::collections::VecDeque;

use super::callers::{Caller, Callers};
use super::open::InFlight;
use super::rules::Judgement;
use super::sample::{Code, Mark, Outcome, Phase, Reason, labels};
use super::summary::Tally;
use super::sums::{Sums, vocabulary};
use super::visits::Group;
use crate::base::time::{Nanos, SECOND, from_seconds, seconds};

pub const SHORTEST_STEP: Nanos = 2 * SECOND;
/// Where there would be more steps than this, they become twice as long.
pub const MAX_STEPS: usize = 1 << 15;
const MAX_TRAITS: usize = 48;
/// So many routes have their requests counted in each step.
const COUNTED_ROUTES: usize = 64;

labels! {
    /// docs/incidents.md explains these.
    Quantity {
        Requests = "requests",
        Served = "served",
        Shed = "shed",
        Pending = "pending",
        Misses = "misses",
        Overdue = "overdue",
        QuickErrors = "quick_errors",
        BrokenStreams = "broken_streams",
        Seconds = "seconds",
        MissSeconds = "miss_seconds",
        FrontSeconds = "front_seconds",
        KernelSeconds = "kernel_seconds",
        QueueSeconds = "queue_seconds",
        WatchedSeconds = "watched_seconds",
        CpuSeconds = "cpu_seconds",
        CoreWaitSeconds = "core_wait_seconds",
        ThrottledSeconds = "throttled_seconds",
        CpuFullSeconds = "cpu_full_seconds",
        AcceptQueueSeconds = "accept_queue_seconds",
        PausedSeconds = "paused_seconds",
    }
}

vocabulary!(Quantity);

pub type Quantities = Sums<Quantity, { Quantity::ALL.len() }>;

/// What misses are counted by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trait {
    Route(usize),
    Endpoint(Group),
    Reason(Reason),
    Code(Code),
}

/// Where a request belongs, as far as its source says.
#[derive(Clone, Copy, Debug, Default)]
pub struct Belonging {
    pub route: Option<usize>,
    pub endpoint: Option<Group>,
    pub caller: Option<Caller>,
}

pub struct EndedRequest<'a> {
    pub tally: &'a Tally,
    pub judgement: &'a Judgement,
    pub objective: Nanos,
    pub reason: Option<Reason>,
    pub code: Option<Code>,
    pub belonging: Belonging,
}

#[derive(Clone, Debug, Default)]
pub struct ArrivalStep {
    pub sums: Quantities,
    pub misses: Vec<(Trait, u32)>,
    pub route_requests: Vec<u32>,
    pub callers: Callers,
}

impl ArrivalStep {
    fn count(&mut self, shared: Trait, count: u32) {
        match self.misses.iter().position(|(each, _)| *each == shared) {
            Some(index) => self.misses[index].1 = self.misses[index].1.saturating_add(count),
            None if self.misses.len() < MAX_TRAITS => self.misses.push((shared, count)),
            None => {}
        }
    }

    fn count_requests(&mut self, route: usize, count: u32) {
        if (self.route_requests.len()..COUNTED_ROUTES).contains(&route) {
            self.route_requests.resize(route + 1, 0);
        }
        if let Some(sum) = self.route_requests.get_mut(route) {
            *sum = sum.saturating_add(count);
        }
    }

    fn add(&mut self, belonging: Belonging, is_missed: bool, time: f64) {
        self.sums[Quantity::Requests] += 1.0;
        self.sums[Quantity::Seconds] += time;
        if let Some(route) = belonging.route {
            self.count_requests(route, 1);
        }
        if let Some(caller) = belonging.caller {
            self.callers.add(caller, is_missed, time);
        }
        if is_missed {
            self.sums[Quantity::Misses] += 1.0;
            self.sums[Quantity::MissSeconds] += time;
            let traits = [belonging.route.map(Trait::Route), belonging.endpoint.map(Trait::Endpoint)];
            traits.into_iter().flatten().for_each(|each| self.count(each, 1));
        }
    }

    #[cold]
    fn add_failure(&mut self, request: &EndedRequest<'_>, time: f64) {
        let is_error = request.tally.count(Outcome::Error) > 0 || request.tally.requests() == 0;
        if request.judgement.mark == Some(Mark::BrokenStream) {
            self.sums[Quantity::BrokenStreams] += 1.0;
        } else if is_error && time <= seconds(request.objective) {
            self.sums[Quantity::QuickErrors] += 1.0;
        }
        let code =
            request.code.filter(|_| request.reason.is_none_or(|reason| reason == Reason::ServiceStatus));
        let traits = [request.reason.map(Trait::Reason), code.map(Trait::Code)];
        traits.into_iter().flatten().for_each(|each| self.count(each, 1));
    }

    fn merge(&mut self, other: &ArrivalStep) {
        self.sums += &other.sums;
        other.misses.iter().for_each(|(shared, count)| self.count(*shared, *count));
        other.route_requests.iter().enumerate().for_each(|(route, count)| self.count_requests(route, *count));
        self.callers.merge(&other.callers);
    }
}

#[derive(Clone, Debug)]
pub struct Arrivals {
    pub step: Nanos,
    /// Each with its start, oldest first.
    steps: VecDeque<(Nanos, ArrivalStep)>,
    /// What arrived earlier than this is not kept.
    horizon: Nanos,
}

impl Default for Arrivals {
    fn default() -> Self {
        Arrivals { step: SHORTEST_STEP, steps: VecDeque::new(), horizon: 0 }
    }
}

impl Arrivals {
    /// The step for this moment. Nearly all requests belong to the last.
    #[inline]
    fn at(&mut self, moment: Nanos) -> Option<&mut ArrivalStep> {
        let is_last = self.steps.back().is_some_and(|(start, _)| moment.wrapping_sub(*start) < self.step);
        let index = if is_last { self.steps.len() - 1 } else { self.place(moment)? };
        self.steps.get_mut(index).map(|(_, step)| step)
    }

    #[cold]
    fn place(&mut self, moment: Nanos) -> Option<usize> {
        if self.steps.len() >= MAX_STEPS {
            self.double_steps();
        }
        let start = Some(moment - moment % self.step).filter(|start| *start >= self.horizon)?;
        Some(self.steps.binary_search_by_key(&start, |(start, _)| *start).unwrap_or_else(|index| {
            self.steps.insert(index, (start, ArrivalStep::default()));
            index
        }))
    }

    fn double_steps(&mut self) {
        while self.steps.len() >= MAX_STEPS {
            self.step = self.step.saturating_mul(2);
            for (start, step) in std::mem::take(&mut self.steps) {
                let start = start - start % self.step;
                match self.steps.back_mut().filter(|(last, _)| *last == start) {
                    Some((_, last)) => last.merge(&step),
                    None => self.steps.push_back((start, step)),
                }
            }
        }
    }

    pub fn forget_before(&mut self, moment: Nanos) {
        self.horizon = moment - moment % self.step;
        while self.steps.pop_front_if(|(start, _)| *start < self.horizon).is_some() {}
    }

    /// Adds a request that ended at `ended`. A stream that broke counts when it did.
    pub fn add(&mut self, ended: Nanos, request: &EndedRequest<'_>) {
        let EndedRequest { tally, judgement, .. } = *request;
        let is_broken = judgement.mark == Some(Mark::BrokenStream);
        let latency = tally.seconds();
        let age = if is_broken { 0 } else { from_seconds(latency + tally.streamed_seconds) };
        let Some(step) = self.at(ended.saturating_sub(age)) else { return };
        // A reply that began in time and kept coming is no incident.
        let is_missed = match judgement.mark {
            Some(Mark::LongReply) => false,
            Some(Mark::UnclockedFailed) => true,
            _ => judgement.is_missed,
        };
        let time = (latency - seconds(judgement.client_time)).max(0.0);
        step.add(request.belonging, is_missed, time);
        step.sums[Quantity::Served] += tally.count(Outcome::Ok) as f64;
        step.sums[Quantity::Shed] += tally.count(Outcome::Shed) as f64;
        step.sums[Quantity::FrontSeconds] += tally.spent(Phase::Front);
        step.sums[Quantity::KernelSeconds] += tally.spent(Phase::Kernel);
        step.sums[Quantity::QueueSeconds] += tally.spent(Phase::Queue);
        if is_missed && tally.count(Outcome::Ok) == 0 {
            step.add_failure(request, time);
        }
    }

    /// Adds a request that is still in flight at `now`. One that is older than all steps counts in the first.
    pub fn add_open(&mut self, now: Nanos, request: &InFlight, belonging: Belonging) {
        let Some(step) = self.at(now.saturating_sub(request.age).max(self.horizon)) else { return };
        let Judgement { is_missed, mark, client_time, .. } = request.judgement;
        let is_overdue = is_missed && mark.is_none();
        let time = seconds(request.age.saturating_sub(client_time));
        step.add(belonging, is_overdue, time);
        step.sums[Quantity::Overdue] += f64::from(is_overdue);
        step.sums[Quantity::Pending] += f64::from(!is_missed && client_time == 0);
        step.sums[Quantity::QueueSeconds] += seconds(request.queued).min(time);
    }

    /// Adds what was measured of the service up to `now`.
    pub fn add_vitals(&mut self, now: Nanos, vitals: &Quantities) {
        if let Some(step) = self.at(now) {
            step.sums += vitals;
        }
    }

    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &(Nanos, ArrivalStep)> {
        self.steps.iter()
    }
}
