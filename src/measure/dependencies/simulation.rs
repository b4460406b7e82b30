//! A seeded model of a service, its connections to one dependency, and what the kernel would say of them.

use fastrand::Rng;

use super::history::{Dependency, History};
use super::pace::Pace;
use super::reading::{Counters, Reading, ServiceWork, SocketState, Survey};
use super::tracker::Tracker;
use crate::base::time::{MICROSECOND, MILLISECOND, Nanos, SECOND, from_seconds, seconds};
use crate::testing::Shape;

const START: Nanos = 1000 * SECOND;
const TICK: Nanos = 4 * MILLISECOND;
const DELAYED_ACK: Nanos = 40 * MILLISECOND;
/// What the service does between a reply and its next call.
const TURNAROUND: Nanos = 80 * MICROSECOND;

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Pool(usize),
    /// It opens connections as it needs them, up to this many.
    Growing(usize),
    Multiplexed,
    OneForEachCall,
    OneWay,
}

#[derive(Clone, Copy)]
pub struct Scenario {
    pub rate: f64,
    pub length: f64,
    pub usage: Use,
    /// The mean seconds of each of a request's calls.
    pub calls: &'static [f64],
    /// The segments of a call, and of its reply.
    pub segments: (u32, u32),
    pub acks_at_once: bool,
    pub patience: f64,
    /// One more connection waits for jobs, for this many seconds at a time.
    pub worker_waits: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Open,
    Receive(u32),
    Send(u32),
    Ack,
    Close,
}

#[derive(Default)]
struct Socket {
    /// The latest is first, once the run has been planned.
    steps: Vec<(Nanos, Step)>,
    free_at: Nanos,
    is_open: bool,
    counters: Counters,
    sent_at: Nanos,
    received_at: Nanos,
    acked_at: Nanos,
}

struct Request {
    began: Nanos,
    ended: Nanos,
    is_served: bool,
}

pub struct Run {
    pub measured: Dependency,
    pub seconds_per_call: f64,
}

impl Socket {
    fn opened(at: Nanos) -> Self {
        Socket { steps: vec![(at, Step::Open)], free_at: at, ..Socket::default() }
    }

    fn call(&mut self, at: Nanos, time: Nanos, scenario: &Scenario) {
        self.steps.push((at, Step::Send(scenario.segments.0)));
        let ack = if scenario.acks_at_once { 20 * MICROSECOND } else { DELAYED_ACK };
        self.steps.extend((ack < time || scenario.usage == Use::OneWay).then_some((at + ack, Step::Ack)));
        self.steps.extend(
            (scenario.usage != Use::OneWay).then_some((at + time, Step::Receive(scenario.segments.1))),
        );
    }

    fn read(&mut self, now: Nanos) -> SocketState {
        let counters = &mut self.counters;
        while let Some((at, step)) = self.steps.pop_if(|(at, _)| *at <= now) {
            match step {
                Step::Open => {
                    (self.is_open, self.sent_at, self.received_at, self.acked_at) = (true, at, at, at)
                }
                Step::Close => self.is_open = false,
                Step::Send(segments) => {
                    counters.sent.segments += segments;
                    (self.sent_at, counters.has_unacknowledged) = (at, true);
                }
                Step::Ack => {
                    counters.bare_acks += 1;
                    (self.acked_at, counters.has_unacknowledged) = (at, false);
                }
                Step::Receive(segments) => {
                    counters.received.segments += segments;
                    (self.received_at, self.acked_at, counters.has_unacknowledged) = (at, at, false);
                }
            }
        }
        let age = |at: Nanos| (now / TICK - at / TICK) * TICK;
        (counters.sent.age, counters.received.age) = (age(self.sent_at), age(self.received_at));
        (counters.ack_age, counters.segment_size) = (age(self.acked_at), 1448);
        counters.sent.bytes = 100 * u64::from(counters.sent.segments);
        counters.received.bytes = 100 * u64::from(counters.received.segments);
        if self.is_open { SocketState::Open(*counters) } else { SocketState::Closed }
    }
}

/// Gives the sockets, the requests, and the time of each call.
fn plan(scenario: &Scenario, random: &mut Rng) -> (Vec<Socket>, Vec<Request>, Vec<Nanos>) {
    let ready = match scenario.usage {
        Use::Pool(size) => size,
        Use::Multiplexed | Use::OneWay => 1,
        Use::Growing(_) | Use::OneForEachCall => 0,
    };
    let mut sockets: Vec<Socket> = (0..ready).map(|_| Socket::opened(0)).collect();
    let (mut requests, mut times) = (Vec::new(), Vec::new());
    let end = START + from_seconds(scenario.length);
    let mut began = START + SECOND;
    while began < end {
        let is_taken = sockets.iter().all(|socket| socket.free_at > began);
        match scenario.usage {
            Use::Growing(most) if is_taken && sockets.len() < most => sockets.push(Socket::opened(began)),
            Use::OneForEachCall => sockets.push(Socket::opened(began)),
            _ => {}
        }
        let socket = sockets.iter_mut().min_by_key(|socket| socket.free_at).unwrap();
        let is_shared = matches!(scenario.usage, Use::Multiplexed | Use::OneWay);
        let mut at = if is_shared { began } else { began.max(socket.free_at) };
        for mean in scenario.calls {
            let time = from_seconds(mean * (0.7 + 0.6 * random.f64()));
            socket.call(at + TURNAROUND, time, scenario);
            at += TURNAROUND + time;
            times.push(time);
        }
        socket.free_at = at;
        if scenario.usage == Use::OneForEachCall {
            socket.steps.push((at + TURNAROUND, Step::Close));
            socket.free_at = Nanos::MAX;
        }
        let given_up = began + from_seconds(scenario.patience);
        requests.push(Request { began, ended: given_up.min(at + MILLISECOND), is_served: at < given_up });
        began += from_seconds(Shape::Exponential.draw(random) / scenario.rate);
    }
    if let Some(time) = scenario.worker_waits.map(from_seconds) {
        let mut worker = Socket::opened(0);
        (START..end).step_by((time + TURNAROUND) as usize).for_each(|at| worker.call(at, time, scenario));
        sockets.push(worker);
    }
    sockets.iter_mut().for_each(|socket| socket.steps.sort_by(|a, b| b.cmp(a)));
    (sockets, requests, times)
}

fn work_between(requests: &[Request], last: Nanos, now: Nanos) -> ServiceWork {
    let inside = requests.iter().filter(|each| (each.began..each.ended).contains(&now));
    let ended = requests.iter().filter(|each| last < each.ended && each.ended <= now);
    let failed = ended.clone().filter(|each| !each.is_served).map(|each| each.began..each.ended);
    ServiceWork {
        inside: inside.clone().count() as u64,
        oldest: inside.map(|each| each.began).min().unwrap_or(now),
        ended: ended.count() as u64,
        failed: failed.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)),
    }
}

pub fn simulate(scenario: &Scenario, seed: u64) -> Run {
    let mut random = Rng::with_seed(seed);
    let (mut sockets, requests, times) = plan(scenario, &mut random);
    let (mut tracker, mut pace, mut history) =
        (Tracker::default(), Pace::default(), History::new(&[300 * SECOND]));
    let mut known: Vec<u64> = Vec::new();
    let (mut last, mut now) = (0, START);
    while now < START + from_seconds(scenario.length) {
        let survey = pace.is_survey_due(now).then(|| Survey { is_first: last == 0, ..Survey::default() });
        if tracker.begin_round(now, work_between(&requests, last, now)) {
            pace.note_requests(now);
        }
        let mut due = tracker.due();
        if survey.is_some() {
            pace.note_survey(now, 0);
            let count = sockets.len() as u64;
            let is_open = |id: &u64| matches!(sockets[*id as usize].read(now), SocketState::Open(_));
            let found: Vec<u64> = (0..count).filter(|id| !known.contains(id)).filter(is_open).collect();
            known.extend(found);
            due.clone_from(&known);
        }
        due.sort_unstable();
        let peer = "10.0.0.7:5432".parse().unwrap();
        let readings: Vec<Reading> =
            due.into_iter().map(|id| Reading { id, peer, state: sockets[id as usize].read(now) }).collect();
        known.retain(|id| sockets[*id as usize].is_open);
        tracker.end_round(&readings, survey.as_ref(), &mut history);
        (last, now) = (now, now + random.u64(1..2 * pace.pause(now)));
    }
    Run {
        measured: history.snapshot(now, false).all.remove(0),
        seconds_per_call: seconds(times.iter().sum()) / times.len() as f64,
    }
}
