//! A seeded model of callers, a proxy, a service with one busy thread, and its database. Times are in seconds.
//!
//! Its requests go through the real `Arrivals`, and its CPU through the real `Pulse`.

use fastrand::Rng;

use super::course::{Course, Names};
use crate::base::time::{Nanos, from_seconds};
use crate::diagnose::capacity::simulation::Workers;
use crate::measure::arrivals::{Arrivals, Belonging, EndedRequest};
use crate::measure::dependencies::{Sum, Usage};
use crate::measure::host::ServiceCpu;
use crate::measure::pulse::{KernelLook, Load, Look, Pulse};
use crate::measure::{
    Caller, Code, Endpoint, InFlight, Judgement, Mark, Method, Outcome, Phase, Phases, Reason, Tally,
};
use crate::testing::Shape;

pub const OBJECTIVE: f64 = 0.5;
pub const DATABASE: &str = "postgres (10.0.0.7:5432)";
const TICK: f64 = 0.25;
const TICKS_A_STEP: usize = 8;

/// How things are at one moment. Half of the requests are for `/orders`, which alone calls the database.
#[derive(Clone, Copy, Debug)]
pub struct World {
    pub rate: f64,
    /// This share of the requests is one caller's.
    pub greedy: f64,
    pub patience: f64,
    pub limit: usize,
    pub workers: usize,
    pub cpu: f64,
    /// The service waits for a core, or is throttled, for so many times as long as it runs.
    pub core_wait: f64,
    pub throttling: f64,
    pub pool: usize,
    pub calls: u32,
    pub call: f64,
    pub is_unacknowledged: bool,
    pub refuses_connections: bool,
    /// Waits that cannot be seen, of all requests and of `/orders` alone.
    pub unseen: f64,
    pub unseen_of_orders: f64,
    /// Until then the proxy, the service or the database does nothing.
    pub stalled_until: f64,
    pub paused_until: f64,
    pub locked_until: f64,
    /// This share of the requests fails at once.
    pub failing: (f64, Reason),
    /// This share is slow for no reason.
    pub outliers: f64,
}

/// Something's amount in each tick.
#[derive(Clone)]
struct Series(Vec<f64>);

impl Series {
    fn spread(&mut self, from: f64, to: f64, weight: f64) {
        let ticks = self.0.iter_mut().enumerate().skip((from / TICK) as usize);
        for (index, sum) in ticks.take_while(|(index, _)| (*index as f64) * TICK < to) {
            *sum += weight * (to.min((index + 1) as f64 * TICK) - from.max(index as f64 * TICK));
        }
    }

    fn add(&mut self, at: f64, amount: f64) {
        self.0.get_mut((at / TICK) as usize).into_iter().for_each(|sum| *sum += amount);
    }
}

#[derive(Clone, Copy)]
enum Measured {
    Inside,
    Answers,
    AcceptQueue,
    Cpu,
    CoreWait,
    Throttled,
    Calls,
    Waiting,
    Full,
    Unacknowledged,
    FailedOpens,
}

struct Machine {
    series: Vec<Series>,
    slots: Workers,
    workers: Workers,
    connections: Workers,
    cpu_free_at: f64,
    full_until: f64,
}

impl Machine {
    fn series(&mut self, measured: Measured) -> &mut Series {
        &mut self.series[measured as usize]
    }

    /// Gives when the service answers a request that it gets at `sent`.
    fn serve(&mut self, sent: f64, is_order: bool, world: &World, shape: Shape, random: &mut Rng) -> f64 {
        let accepted = self.workers.take(world.workers, sent).max(world.paused_until);
        self.series(Measured::AcceptQueue).spread(sent, accepted, 1.0);
        let began = accepted.max(self.cpu_free_at);
        let stretch = 1.0 + world.core_wait + world.throttling;
        let mut now = began + world.cpu * shape.draw(random) * stretch;
        self.cpu_free_at = now;
        for (measured, part) in [
            (Measured::Cpu, 1.0),
            (Measured::CoreWait, world.core_wait),
            (Measured::Throttled, world.throttling),
        ] {
            self.series(measured).spread(began, now, part / stretch);
        }
        if is_order {
            now = self.query(now, world, shape, random);
        }
        let outlier = if random.f64() < world.outliers { 1.0 } else { 0.0 };
        now += outlier
            + (world.unseen + if is_order { world.unseen_of_orders } else { 0.0 })
                * (0.8 + 0.4 * random.f64());
        self.workers.free_at(now);
        now
    }

    fn query(&mut self, ready: f64, world: &World, shape: Shape, random: &mut Rng) -> f64 {
        let mut now = self.connections.take(world.pool, ready);
        let from = ready.max(self.full_until);
        if now > from {
            // Readings find a full pool between two calls now and then.
            self.series(Measured::Full).spread(from, now, 0.85);
            self.full_until = now;
        }
        for _ in 0..world.calls {
            let answered = now.max(world.locked_until) + world.call * shape.draw(random);
            self.series(Measured::Calls).add(now, 1.0);
            self.series(Measured::Waiting).spread(now, answered, 0.7 + 0.6 * random.f64());
            self.series(Measured::Unacknowledged).spread(
                now,
                answered,
                0.9 * f64::from(world.is_unacknowledged),
            );
            now = answered;
        }
        self.connections.free_at(now);
        now
    }
}

/// What the proxy knows after `length` seconds, and when the first request arrived that missed from `onset` on.
pub fn simulate(
    length: f64,
    onset: f64,
    world_at: impl Fn(f64) -> World,
    random: &mut Rng,
) -> (Course, Option<f64>) {
    let mut machine = Machine {
        series: vec![Series(vec![0.0; (length / TICK) as usize]); Measured::FailedOpens as usize + 1],
        slots: Workers::default(),
        workers: Workers::default(),
        connections: Workers::default(),
        cpu_free_at: 0.0,
        full_until: 0.0,
    };
    let shape = Shape::ALL[random.usize(..3)];
    let mut arrivals = Arrivals::default();
    let mut first_miss = None;
    let mut at = 0.0;
    while at < length {
        let world = world_at(at);
        let is_missed = request(at, length, &world, shape, &mut machine, &mut arrivals, random);
        first_miss = first_miss.or((is_missed && at >= onset).then_some(at));
        at += Shape::Exponential.draw(random) / world.rate;
    }
    take_pulse(&machine.series, &mut arrivals);
    (course(&machine.series, &arrivals, length), first_miss)
}

/// Gives whether it missed.
fn request(
    at: f64,
    length: f64,
    world: &World,
    shape: Shape,
    machine: &mut Machine,
    arrivals: &mut Arrivals,
    random: &mut Rng,
) -> bool {
    let is_order = random.bool();
    let caller = Caller::Key(if random.f64() < world.greedy { 0 } else { random.u32(1..50) });
    let belonging = Belonging { route: Some(0), endpoint: Some(is_order.into()), caller: Some(caller) };
    let read = at.max(world.stalled_until);
    let is_refused = is_order && world.refuses_connections;
    let mut reason = (random.f64() < world.failing.0)
        .then_some(world.failing.1)
        .or(is_refused.then_some(Reason::ServiceStatus));
    machine.series(Measured::FailedOpens).add(at, f64::from(is_refused) * 0.3);
    let (mut sent, mut ended) = (read, read + 0.001);
    if reason.is_none() {
        sent = machine.slots.take(world.limit, read);
        ended = if sent > at + world.patience {
            sent
        } else {
            machine.serve(sent, is_order, world, shape, random)
        };
        machine.slots.free_at(ended);
        reason = (ended > at + world.patience).then_some(Reason::ClientLeft);
        ended = ended.min(at + world.patience);
        sent = sent.min(ended);
        machine.series(Measured::Inside).spread(sent, ended, 1.0);
    }
    machine.series(Measured::Answers).add(ended, f64::from(reason != Some(Reason::ClientLeft)));

    let time = ended.min(length) - at;
    let is_missed = time > OBJECTIVE || (reason.is_some() && ended <= length);
    let mark = (reason == Some(Reason::CutReply)).then_some(Mark::BrokenStream);
    let judgement = Judgement { honest: Some(from_seconds(time)), is_missed, mark, ..Judgement::default() };
    if ended > length {
        let phase = if sent > length { Phase::Queue } else { Phase::Upstream };
        let open = InFlight {
            age: from_seconds(time),
            phase,
            queued: from_seconds(sent.min(length) - read),
            is_stuck: is_missed,
            judgement,
        };
        arrivals.add_open(from_seconds(length), &open, belonging);
        return is_missed;
    }
    let mut phases = Phases::default();
    for (phase, from, to) in
        [(Phase::Kernel, at, read), (Phase::Queue, read, sent), (Phase::Upstream, sent, ended)]
    {
        phases[phase] = from_seconds((to.min(ended) - from).max(0.0));
    }
    let tally = &Tally::of(reason.map_or(Outcome::Ok, Reason::outcome), &phases);
    let objective = from_seconds(OBJECTIVE);
    let ended_request = EndedRequest {
        tally,
        judgement: &judgement,
        objective,
        reason,
        code: Some(Code::Http(503)),
        belonging,
    };
    arrivals.add(from_seconds(ended), &ended_request);
    is_missed
}

fn take_pulse(series: &[Series], arrivals: &mut Arrivals) {
    let mut pulse = Pulse::default();
    let mut totals = vec![0.0; series.len()];
    let mut answered_at: Nanos = 0;
    for tick in 0..series[0].0.len() {
        totals.iter_mut().zip(series).for_each(|(total, series)| *total += series.0[tick]);
        let (total, level) = (
            |of: Measured| totals[of as usize],
            |of: Measured| (series[of as usize].0[tick] / TICK).round() as u64,
        );
        let at = from_seconds((tick + 1) as f64 * TICK) - 1;
        answered_at = if level(Measured::Answers) > 0 { at } else { answered_at };
        let load =
            Load { inside: level(Measured::Inside), request_seconds: total(Measured::Inside), answered_at };
        let cpu = ServiceCpu {
            seconds: total(Measured::Cpu),
            busiest_lane_seconds: total(Measured::Cpu),
            waiting_seconds: Some(total(Measured::CoreWait)),
            throttled_seconds: Some(total(Measured::Throttled)),
            cores: 2.0,
            sleeps_only_if_paused: true,
            ..ServiceCpu::default()
        };
        let kernel = Some(KernelLook { cpu: Some(cpu), accept_queue: level(Measured::AcceptQueue) });
        let kernel = kernel.filter(|_| tick % 4 == 0 || pulse.is_silent(&load));
        let look = Look { at, load, waiting_seconds: total(Measured::Waiting), unread_seconds: 0.0, kernel };
        arrivals.add_vitals(at, &pulse.add(look));
    }
}

fn course(series: &[Series], arrivals: &Arrivals, length: f64) -> Course {
    let endpoint = |(group, template): (u16, &str)| Endpoint {
        method: Method::Get,
        template: template.to_owned(),
        operation: None,
        route: Some(0),
        group: Some(group),
        summary: Default::default(),
    };
    let names =
        Names { routes: &["default".to_owned()], endpoints: &[(0, "/cart"), (1, "/orders")].map(endpoint) };
    let mut course = Course { until: Some(length), ..Course::of(arrivals, &names, 0) };
    let sums = [
        (Measured::Calls, Sum::Calls),
        (Measured::Waiting, Sum::WaitingSeconds),
        (Measured::Full, Sum::FullSeconds),
        (Measured::Unacknowledged, Sum::UnacknowledgedSeconds),
        (Measured::FailedOpens, Sum::FailedOpens),
    ];
    for (measured, sum) in sums {
        for (start, ticks) in (0..).step_by(2).zip(series[measured as usize].0.chunks(TICKS_A_STEP)) {
            let usage: &mut Usage =
                course.steps.entry(start).or_default().dependencies.entry(DATABASE.to_owned()).or_default();
            usage[sum] = ticks.iter().sum();
        }
    }
    course
}
