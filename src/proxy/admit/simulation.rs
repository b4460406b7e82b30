//! A seeded discrete-event simulation of callers, the real `Slots`, and a service. Times are in seconds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use fastrand::Rng;

use super::auto::Answer;
use super::change::Change;
use super::limits::{Applicant, Concurrency, Limits, Priority, QueueOrder};
use super::queue::Place;
use super::slots::{Reception, Slot, Slots, Turn};
use crate::base::time::{Nanos, SECOND, from_seconds, seconds};
use crate::testing::Shape;

pub const OBJECTIVE: f64 = 0.25;
const PATIENCE: f64 = 1.0;

/// A request first waits for something that any number can share, and then needs a worker.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    pub delay: f64,
    pub work: f64,
    pub priority: Priority,
}

type DemandAt = Box<dyn Fn(f64, &mut Rng) -> Demand>;

pub struct Scenario {
    pub length: f64,
    /// Arrivals a second, at each time.
    pub rate: Box<dyn Fn(f64) -> f64>,
    pub workers: Box<dyn Fn(f64) -> usize>,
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
    admitted: Nanos,
    slot: Option<Slot>,
    is_looping: bool,
}

impl Request {
    pub fn is_in_time(&self) -> bool {
        self.answered.is_some_and(|answered| answered - self.arrival <= OBJECTIVE)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Arrive,
    ArriveLooping,
    GiveUpWaiting(Place),
    NeedWorker(usize),
    Leave(usize),
}

/// Workers that serve in turn, or share their time. Each job ends when `progress` reaches its mark.
#[derive(Default)]
struct Workers {
    running: BinaryHeap<Reverse<(Nanos, usize)>>,
    waiting: VecDeque<(f64, usize)>,
    progress: f64,
}

#[derive(Default)]
pub struct Run {
    pub requests: Vec<Request>,
    pub changes: Vec<Change>,
    slots: Slots,
    queued: BTreeMap<Place, usize>,
    steps: BinaryHeap<Reverse<(Nanos, Step)>>,
    workers: Workers,
    now: f64,
}

pub fn simulate(scenario: &Scenario, seed: u64) -> Run {
    let mut random = Rng::with_seed(seed);
    let mut run = Run::default();
    run.slots.set_limits(Limits {
        max_concurrency: Concurrency::Auto,
        max_queue: 1024,
        queue_timeout: 10 * SECOND,
        queue_order: QueueOrder::Adaptive,
        dry_run: false,
    });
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
            let count = (scenario.workers)(self.now);
            let workers = &mut self.workers;
            while (scenario.shares || workers.running.len() < count)
                && let Some((work, index)) = workers.waiting.pop_front()
            {
                workers.running.push(Reverse((from_seconds(workers.progress + work), index)));
            }
            let share = (count as f64 / workers.running.len().max(1) as f64).min(1.0);
            let speed = if scenario.shares || count == 0 { share } else { 1.0 };
            let available = (seconds(next) - self.now).max(0.0);
            match workers.running.peek() {
                Some(&Reverse((mark, index))) if seconds(mark) < workers.progress + available * speed => {
                    workers.running.pop();
                    self.now += (seconds(mark) - workers.progress).max(0.0) / speed;
                    workers.progress = seconds(mark);
                    self.answer(index);
                    self.take_turns();
                }
                _ => {
                    workers.progress += available * speed;
                    self.now += available;
                    return;
                }
            }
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
                self.arrive((scenario.demand)(self.now, random), step == Step::ArriveLooping);
            }
            Step::GiveUpWaiting(place) => {
                if let Some(index) = self.queued.remove(&place) {
                    self.slots.withdraw(place);
                    self.refuse(index);
                }
            }
            Step::NeedWorker(index) => match self.requests[index].demand.work {
                0.0 => self.answer(index),
                work => self.workers.waiting.push_back((work, index)),
            },
            Step::Leave(index) => {
                if let Some(slot) = self.requests[index].slot.take() {
                    self.slots.release(slot, from_seconds(self.now));
                }
            }
        }
    }

    fn arrive(&mut self, demand: Demand, is_looping: bool) {
        let index = self.requests.len();
        self.requests.push(Request { arrival: self.now, demand, is_looping, ..Request::default() });
        let now = from_seconds(self.now);
        let applicant =
            Applicant { arrival: now, objective: from_seconds(OBJECTIVE), priority: demand.priority };
        match self.slots.enter(&applicant, now) {
            Reception::Granted(slot) => self.admit(index, slot),
            Reception::Queued { place, until } => {
                self.queued.insert(place, index);
                self.plan(seconds(until - now), Step::GiveUpWaiting(place));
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
        self.requests[index].slot = Some(slot);
        self.requests[index].admitted = from_seconds(self.now);
        self.plan(self.requests[index].demand.delay, Step::NeedWorker(index));
    }

    fn refuse(&mut self, index: usize) {
        self.requests[index].is_refused = true;
        self.loop_on(index);
    }

    fn answer(&mut self, index: usize) {
        let now = from_seconds(self.now);
        self.requests[index].answered = Some(self.now);
        if let Some(slot) = self.requests[index].slot.take() {
            let admitted = self.requests[index].admitted;
            let time = now.saturating_sub(admitted);
            self.slots.note_answer(Answer { admitted, time, objective: from_seconds(OBJECTIVE) }, now);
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
