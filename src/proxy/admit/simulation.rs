//! A seeded discrete-event simulation of callers, the real `Slots`, and a service. Times are in seconds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use fastrand::Rng;

use super::change::Change;
use super::limits::{Applicant, Concurrency, Limits, Priority, QueueOrder, SLOW_CLIENT};
use super::queue::Place;
use super::slots::{Claim, Reception, Slot, Slots, Turn};
use crate::base::time::{Nanos, SECOND, from_seconds, seconds};
use crate::measure::Caller;
use crate::testing::Shape;

pub const OBJECTIVE: f64 = 0.25;
const PATIENCE: f64 = 1.0;

/// A request first waits for something that any number can share, and then needs a worker.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    pub delay: f64,
    pub work: f64,
    pub priority: Priority,
    pub endpoint: u64,
    pub caller: u32,
    /// Which of the service's pools of workers it needs.
    pub pool: usize,
    /// Its body comes this long after its head, and its objective counts from then.
    pub body_after: f64,
    /// Only the body's end comes so late.
    pub is_split: bool,
    /// How often its caller tries again, after a refusal or when its patience has run out.
    pub retries: u8,
}

pub type DemandAt = Box<dyn Fn(f64, &mut Rng) -> Demand>;

pub struct Scenario {
    pub length: f64,
    /// Arrivals a second, at each time.
    pub rate: Box<dyn Fn(f64) -> f64>,
    /// The workers of the first pool at each time, and those of any others.
    pub workers: Box<dyn Fn(f64) -> usize>,
    pub other_pools: Vec<usize>,
    pub demand: DemandAt,
    /// Workers divide their time among all requests, as cores do, and do not serve them in turn.
    pub shares: bool,
    /// The service closes the connection when a caller leaves, and works on unseen.
    pub hides_abandoned: bool,
    /// So many more callers begin at 10 s, and each sends its next request when the last has ended.
    pub closed_loop: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Request {
    pub arrival: f64,
    pub demand: Demand,
    pub is_refused: bool,
    pub answered: Option<f64>,
    pub is_retry: bool,
    admitted: Nanos,
    slot: Option<Slot>,
    /// This is set once it has lent its slot.
    lent: Option<Claim>,
    is_looping: bool,
}

impl Request {
    pub fn is_in_time(&self) -> bool {
        self.answered.is_some_and(|answered| answered - self.arrival - self.demand.body_after <= OBJECTIVE)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Arrive,
    ArriveLooping,
    GiveUpWaiting(Place),
    Apply(usize),
    Lend(usize),
    Body(usize),
    NeedWorker(usize),
    Retry(usize),
    Leave(usize),
}

/// Workers that serve in turn, or share their time. Each job ends when `progress` reaches its mark.
#[derive(Default)]
struct Workers {
    running: BinaryHeap<Reverse<(Nanos, usize)>>,
    waiting: VecDeque<(f64, usize)>,
    progress: f64,
    speed: f64,
}

impl Workers {
    fn start_jobs(&mut self, count: usize, shares: bool) {
        while (shares || self.running.len() < count)
            && let Some((work, index)) = self.waiting.pop_front()
        {
            self.running.push(Reverse((from_seconds(self.progress + work), index)));
        }
        let share = (count as f64 / self.running.len().max(1) as f64).min(1.0);
        self.speed = if shares || count == 0 { share } else { 1.0 };
    }

    fn time_to_next_end(&self) -> f64 {
        let next = self.running.peek().filter(|_| self.speed > 0.0);
        next.map_or(f64::INFINITY, |Reverse((mark, _))| {
            (seconds(*mark) - self.progress).max(0.0) / self.speed
        })
    }
}

#[derive(Default)]
pub struct Run {
    pub requests: Vec<Request>,
    pub changes: Vec<Change>,
    slots: Slots,
    queued: BTreeMap<Place, usize>,
    steps: BinaryHeap<Reverse<(Nanos, Step)>>,
    pools: Vec<Workers>,
    now: f64,
}

pub fn simulate(scenario: &Scenario, seed: u64) -> Run {
    simulate_with(Concurrency::Auto, scenario, seed)
}

/// One seed gives the same first attempts, whatever the limit.
pub fn simulate_with(max_concurrency: Concurrency, scenario: &Scenario, seed: u64) -> Run {
    let mut random = Rng::with_seed(seed);
    let mut run = Run::default();
    run.slots.set_limits(Limits {
        max_concurrency,
        max_queue: 1024,
        queue_timeout: 10 * SECOND,
        queue_order: QueueOrder::Adaptive,
        dry_run: false,
    });
    run.pools.resize_with(1 + scenario.other_pools.len(), Workers::default);
    run.plan(0.0, Step::Arrive);
    (0..scenario.closed_loop).for_each(|_| run.plan(10.0, Step::ArriveLooping));
    while run.now < scenario.length + PATIENCE {
        run.work_until_next_step(scenario);
        let Some(Reverse((_, step))) = run.steps.pop() else { break };
        run.take(step, scenario, &mut random);
        run.take_turns();
    }
    run.requests.retain(|request| request.arrival < scenario.length);
    run
}

impl Run {
    fn plan(&mut self, after: f64, step: Step) {
        self.steps.push(Reverse((from_seconds(self.now + after), step)));
    }

    fn work_until_next_step(&mut self, scenario: &Scenario) {
        while let Some(&Reverse((next, _))) = self.steps.peek() {
            let counts =
                [(scenario.workers)(self.now)].into_iter().chain(scenario.other_pools.iter().copied());
            self.pools
                .iter_mut()
                .zip(counts)
                .for_each(|(pool, count)| pool.start_jobs(count, scenario.shares));
            let available = (seconds(next) - self.now).max(0.0);
            let ends = self.pools.iter().map(Workers::time_to_next_end).enumerate();
            let first = ends.filter(|(_, time)| *time < available).min_by(|a, b| a.1.total_cmp(&b.1));
            let elapsed = first.map_or(available, |(_, time)| time);
            self.now += elapsed;
            self.pools.iter_mut().for_each(|pool| pool.progress += elapsed * pool.speed);
            let Some(Reverse((_, index))) = first.and_then(|(pool, _)| self.pools[pool].running.pop()) else {
                return;
            };
            self.answer(index);
            self.take_turns();
        }
    }

    fn take(&mut self, step: Step, scenario: &Scenario, random: &mut Rng) {
        match step {
            Step::Arrive | Step::ArriveLooping => {
                if step == Step::Arrive {
                    self.plan(Shape::Exponential.draw(random) / (scenario.rate)(self.now), Step::Arrive);
                }
                if scenario.hides_abandoned {
                    self.plan(PATIENCE, Step::Leave(self.requests.len()));
                }
                let demand = (scenario.demand)(self.now, random);
                self.arrive(Request {
                    demand,
                    is_looping: step == Step::ArriveLooping,
                    ..Request::default()
                });
            }
            Step::GiveUpWaiting(place) => {
                if let Some(index) = self.queued.remove(&place) {
                    self.slots.withdraw(place);
                    self.refuse(index);
                }
            }
            Step::Apply(index) => self.apply(index),
            Step::Lend(index) => {
                let slot = self.requests[index].slot.take().unwrap();
                self.requests[index].lent = Some(slot.claim);
                self.slots.lend(slot, from_seconds(self.now));
            }
            Step::Body(index) => match self.requests[index].lent {
                Some(claim) => {
                    let reception = self.slots.reclaim(claim, from_seconds(self.now));
                    self.receive(index, reception);
                }
                None => self.plan(self.requests[index].demand.delay, Step::NeedWorker(index)),
            },
            Step::Retry(index) => {
                let Request { demand, answered: None, .. } = self.requests[index] else { return };
                let demand = Demand { retries: demand.retries - 1, ..demand };
                self.arrive(Request { demand, is_retry: true, ..Request::default() });
            }
            Step::NeedWorker(index) => match self.requests[index].demand.work {
                0.0 => self.answer(index),
                work => self.pools[self.requests[index].demand.pool].waiting.push_back((work, index)),
            },
            Step::Leave(index) => {
                if let Some(slot) = self.requests[index].slot.take() {
                    self.slots.release(slot, from_seconds(self.now));
                }
            }
        }
    }

    fn arrive(&mut self, request: Request) {
        let index = self.requests.len();
        self.requests.push(Request { arrival: self.now, ..request });
        let Demand { retries, body_after, is_split, .. } = request.demand;
        if retries > 0 {
            self.plan(body_after + PATIENCE, Step::Retry(index));
        }
        if self.slots.limits(request.demand.endpoint) && body_after > 0.0 && !is_split {
            self.plan(body_after, Step::Apply(index));
        } else {
            self.apply(index);
        }
    }

    fn apply(&mut self, index: usize) {
        let Demand { priority, endpoint, caller, .. } = self.requests[index].demand;
        let now = from_seconds(self.now);
        let objective = from_seconds(OBJECTIVE);
        let applicant =
            Applicant { arrival: now, objective, priority, endpoint, caller: Caller::Key(caller) };
        let reception = self.slots.enter(&applicant, now);
        self.receive(index, reception);
    }

    fn receive(&mut self, index: usize, reception: Reception) {
        match reception {
            Reception::Granted(slot) | Reception::WouldShed(slot) => self.admit(index, slot),
            Reception::Queued { place, until } => {
                self.queued.insert(place, index);
                self.plan(seconds(until) - self.now, Step::GiveUpWaiting(place));
            }
            Reception::Full => self.refuse(index),
        }
    }

    fn take_turns(&mut self) {
        while let Some((place, turn)) = self.slots.next_turn(from_seconds(self.now)) {
            let index = self.queued.remove(&place).unwrap();
            match turn {
                Turn::Granted(slot) => self.admit(index, slot),
                Turn::Expired | Turn::Displaced => self.refuse(index),
            }
        }
        if self.slots.last_change() != self.changes.last().copied() {
            self.changes.extend(self.slots.last_change());
        }
    }

    fn admit(&mut self, index: usize, slot: Slot) {
        let request = &mut self.requests[index];
        request.slot = Some(slot);
        let Request { arrival, demand, lent, .. } = *request;
        if lent.is_some() {
            return self.plan(demand.delay, Step::NeedWorker(index));
        }
        request.admitted = from_seconds(self.now);
        let wait = (arrival + demand.body_after - self.now).max(0.0);
        let grace = seconds(SLOW_CLIENT);
        if wait > grace {
            self.plan(grace, Step::Lend(index));
        }
        self.plan(wait, Step::Body(index));
    }

    fn refuse(&mut self, index: usize) {
        if let Some(claim) = self.requests[index].lent {
            let slot = self.slots.take(claim, from_seconds(self.now));
            return self.admit(index, slot);
        }
        self.requests[index].is_refused = true;
        self.loop_on(index);
    }

    fn answer(&mut self, index: usize) {
        let now = from_seconds(self.now);
        self.requests[index].answered = Some(self.now);
        if let Some(slot) = self.requests[index].slot.take() {
            let Request { admitted, arrival, demand, .. } = self.requests[index];
            let client_time = from_seconds(arrival + demand.body_after).saturating_sub(admitted);
            self.slots.note_answer(slot.claim, admitted, client_time, now);
            self.slots.release(slot, now);
        }
        self.loop_on(index);
    }

    fn loop_on(&mut self, index: usize) {
        if self.requests[index].is_looping {
            self.plan(0.0001, Step::ArriveLooping);
        }
    }
}
