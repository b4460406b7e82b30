//! A seeded discrete-event simulation of a service, whose requests go through the real ledger.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;

use super::estimate::Estimate;
use super::estimator::Estimator;
use crate::base::time::{MILLISECOND, SECOND, from_seconds};
use crate::measure::{
    Buckets, ClientTime, Event, Kind, Layout, Ledger, Phase, Phases, Reason, Rules, Sample, Snapshot, Ticket,
    fixtures,
};
use crate::testing::Shape;

/// Workers that serve in order of arrival. Times are in seconds.
#[derive(Default)]
pub struct Workers(BinaryHeap<Reverse<u64>>);

impl Workers {
    /// How long a request that arrives at `now` waits for one of `count` workers.
    pub fn wait(&mut self, count: usize, now: f64, work: f64) -> f64 {
        let start = self.next_free(count, now);
        self.0.push(Reverse(start + from_seconds(work)));
        (start - from_seconds(now)) as f64 / 1e9
    }

    /// When such a request gets its worker, where its work is not known before that. `free_at` must follow.
    pub fn take(&mut self, count: usize, now: f64) -> f64 {
        (self.next_free(count, now) as f64 / 1e9).max(now)
    }

    pub fn free_at(&mut self, time: f64) {
        self.0.push(Reverse(from_seconds(time)));
    }

    fn next_free(&mut self, count: usize, now: f64) -> u64 {
        let mut start = from_seconds(now);
        while self.0.len() >= count {
            start = start.max(self.0.pop().unwrap().0);
        }
        start
    }
}

/// A service with `count(now)` workers, whose times have this shape and this mean.
pub fn pool(count: impl Fn(f64) -> usize, shape: Shape, mean: f64) -> impl FnMut(f64, &mut Rng) -> Fate {
    let mut workers = Workers::default();
    move |now, random| {
        let work = mean * shape.draw(random);
        Fate::served_in(workers.wait(count(now), now, work) + work)
    }
}

/// What becomes of one request, in seconds.
#[derive(Clone, Copy, Default)]
pub struct Fate {
    pub route: usize,
    pub kernel: f64,
    pub queue: f64,
    pub service: f64,
    pub failure: Option<Reason>,
    /// The part of `service` that was spent waiting for the client.
    pub client_time: ClientTime,
    pub kept_moving: bool,
}

impl Fate {
    pub fn served_in(service: f64) -> Self {
        Fate { service, ..Fate::default() }
    }

    pub fn failed(reason: Reason, service: f64) -> Self {
        Fate { failure: Some(reason), ..Fate::served_in(service) }
    }
}

const ROUTES: [&str; 2] = ["default", "export"];

/// The ledger after `length` seconds of a simulation.
pub struct Run {
    pub ledger: Ledger,
    length: f64,
}

impl Run {
    pub fn snapshot(&mut self) -> Snapshot {
        self.ledger.snapshot(from_seconds(self.length))
    }

    /// The estimate of an estimator that remembers nothing.
    pub fn estimate(&mut self, service_workers: Option<u32>) -> Option<Estimate> {
        Estimator::default().update(&self.snapshot(), &self.ledger.visits(), service_workers)
    }

    /// The share of the first route's requests that missed the objective.
    pub fn missed_share(&mut self) -> f64 {
        let totals = &self.snapshot().routes[0].totals;
        totals.objective_misses as f64 / totals.objective_requests as f64
    }
}

/// Poisson arrivals at `rate(now)`, from time 0 until `length`.
pub fn simulate(
    seed: u64,
    length: f64,
    rate: impl Fn(f64) -> f64,
    mut fate: impl FnMut(f64, &mut Rng) -> Fate,
) -> Run {
    let mut random = Rng::with_seed(seed);
    let mut requests = Vec::new();
    let mut now = 0.0;
    loop {
        now += Shape::Exponential.draw(&mut random) / rate(now);
        if now >= length {
            return record(&requests, length);
        }
        requests.push((now, fate(now, &mut random)));
    }
}

/// Gives a ledger the events of these requests, up to `length`. Each request is its arrival and its fate.
pub fn record(requests: &[(f64, Fate)], length: f64) -> Run {
    let buckets = Buckets { bounds: vec![SECOND], native_schema: 0 };
    let mut ledger = Ledger::new(Layout {
        buckets,
        windows: vec![10 * SECOND, 300 * SECOND],
        window_labels: vec!["10s".into(), "5m".into()],
    });
    let rules = Rules { objective: 200 * MILLISECOND, ..fixtures::rules() };
    let pool = ledger.define_pool("default", None);
    let routes = ROUTES.map(|name| ledger.define_route(name, &rules, pool, false));
    let mut events = Vec::new();
    for (number, (now, fate)) in (0..).zip(requests.iter().copied()) {
        let mut phases = Phases::default();
        let mut at = from_seconds(now);
        let began =
            Event::Began { route: routes[fate.route], pool, kind: Kind::Timed, started: at, identity: None };
        let mut after = |phase: Phase, time: f64, event: Option<Event>| {
            phases[phase] += from_seconds(time);
            at += from_seconds(time);
            events.extend(event.map(|event| (at, number, event)));
        };
        after(Phase::Kernel, fate.kernel, Some(began));
        after(Phase::Queue, 0.0, (fate.queue > 0.0).then_some(Event::Queued));
        after(Phase::Queue, fate.queue, (fate.service > 0.0).then_some(Event::Admitted));
        let answered = matches!(fate.failure, None | Some(Reason::ServiceStatus));
        after(Phase::Upstream, fate.service, answered.then_some(Event::Answered));
        let sample = Sample {
            client_time: fate.client_time,
            kept_moving: fate.kept_moving,
            ..Sample::of(fate.failure, phases)
        };
        events.push((at, number, Event::Ended(Box::new(sample))));
    }
    let mut order: Vec<(u64, usize)> = events.iter().map(|event| event.0).zip(0..).collect();
    order.sort();
    for (at, index) in order.into_iter().take_while(|(at, _)| *at < from_seconds(length)) {
        ledger.apply(at, Ticket { worker: 0, number: events[index].1 }, events[index].2.clone());
    }
    Run { ledger, length }
}
