//! The automatic limit against simulated services. These tests print the tables of docs/overload.md, which has the
//! command.

use fastrand::Rng;

use super::change::Why;
use super::limits::Priority;
use super::simulation::{Demand, OBJECTIVE, Request, Run, Scenario, simulate};
use crate::base::time::seconds;
use crate::testing::Shape;

/// The constants were tuned on seeds below 100.
const SEEDS: std::ops::Range<u64> = 100..140;
/// Each figure is a mean over as many runs as hold about this many requests, and at least two.
const REQUESTS: usize = 300_000;

type Draw = fn(&mut Rng) -> Demand;

#[derive(Clone, Copy)]
struct Service {
    name: &'static str,
    workers: usize,
    shares: bool,
    demand: Draw,
}

fn work(work: f64) -> Demand {
    Demand { work, ..Demand::default() }
}

fn exponential(mean: f64, random: &mut Rng) -> f64 {
    mean * Shape::Exponential.draw(random)
}

/// From half of the mean to one and a half times it.
fn around(mean: f64, random: &mut Rng) -> f64 {
    mean * (0.5 + random.f64())
}

const fn pool(name: &'static str, workers: usize, demand: Draw) -> Service {
    Service { name, workers, shares: false, demand }
}

const fn cores(name: &'static str, workers: usize, demand: Draw) -> Service {
    Service { name, workers, shares: true, demand }
}

const USUAL: Service = pool("4 workers, 20 ms", 4, |random| work(exponential(0.02, random)));

const SERVICES: [Service; 13] = [
    pool("1 worker, 20 ms", 1, |random| work(exponential(0.02, random))),
    USUAL,
    pool("32 workers, 40 ms, log-normal", 32, |random| work(0.04 * Shape::LogNormal.draw(random))),
    pool("256 workers, 80 ms", 256, |random| work(around(0.08, random))),
    cores("1 shared core, 5 ms, fixed", 1, |_| work(0.005)),
    cores("2 shared cores, 10 ms", 2, |random| work(exponential(0.01, random))),
    pool("60 ms, then a pool of 4", 4, |random| Demand {
        delay: around(0.06, random),
        ..work(exponential(0.014, random))
    }),
    pool("120 ms, then a pool of 4", 4, |random| Demand {
        delay: around(0.12, random),
        ..work(exponential(0.01, random))
    }),
    pool("Routes of 5 ms and 100 ms, 8 workers", 8, |random| {
        work(around(if random.u8(..5) == 0 { 0.1 } else { 0.005 }, random))
    }),
    pool("Half of the requests need no worker", 4, |random| match random.bool() {
        true => work(exponential(0.02, random)),
        false => Demand { delay: 0.002, ..Demand::default() },
    }),
    pool("4 workers, half the objective", 4, |random| work(0.1 + 0.05 * random.f64())),
    pool("16 workers, half the objective", 16, |random| work(around(0.125, random))),
    pool("64 workers, half the objective, fixed", 64, |_| work(0.125)),
];

impl Service {
    fn draws(&self) -> impl Iterator<Item = Demand> {
        let mut random = Rng::with_seed(1);
        (0..20_000).map(move |_| (self.demand)(&mut random))
    }

    /// Requests a second.
    fn capacity(&self) -> f64 {
        self.workers as f64 / mean(self.draws().map(|demand| demand.work))
    }

    /// `load` gives the arrivals at each time, as a share of the capacity.
    fn under(self, length: f64, load: impl Fn(f64) -> f64 + 'static) -> Scenario {
        let capacity = self.capacity();
        Scenario {
            length,
            rate: Box::new(move |now| capacity * load(now)),
            workers: Box::new(move |_| self.workers),
            other_pools: Vec::new(),
            demand: Box::new(move |_, random| (self.demand)(random)),
            shares: self.shares,
            hides_abandoned: false,
            closed_loop: 0,
        }
    }
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

fn between(run: &Run, start: f64, end: f64) -> impl Iterator<Item = &Request> {
    run.requests.iter().filter(move |request| (start..end).contains(&request.arrival))
}

/// Replies in time a second, as a share of the capacity.
fn goodput(run: &Run, capacity: f64, start: f64, end: f64) -> f64 {
    between(run, start, end).filter(|request| request.is_in_time()).count() as f64 / (end - start) / capacity
}

fn refused(run: &Run, start: f64, end: f64) -> f64 {
    mean(between(run, start, end).map(|request| f64::from(request.is_refused)))
}

fn over_seeds(scenario: &Scenario, figure: impl Fn(&Run) -> f64) -> f64 {
    let first = simulate(scenario, SEEDS.start);
    let runs = (REQUESTS / first.requests.len()).max(2);
    let others = SEEDS.take(runs).skip(1).map(|seed| figure(&simulate(scenario, seed)));
    mean(others.chain([figure(&first)]))
}

/// Half busy, and from 10 s on at `load`.
fn surge(load: f64) -> impl Fn(f64) -> f64 {
    move |now| if now < 10.0 { 0.5 } else { load }
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn every_service_keeps_its_goodput_in_an_overload_and_loses_nothing_below_one() {
    let mut failed = Vec::new();
    for service in SERVICES {
        let capacity = service.capacity();
        let goodputs = [1.3, 3.0, 10.0].map(|load| {
            over_seeds(&service.under(70.0, surge(load)), |run| goodput(run, capacity, 40.0, 70.0))
        });
        let ordinary = over_seeds(&service.under(120.0, |_| 0.8), |run| refused(run, 0.0, 120.0));
        let crowd = service.under(30.0, |now| if now < 10.0 { 0.05 } else { 0.8 });
        let crowd = over_seeds(&crowd, |run| refused(run, 0.0, 30.0));
        let [mild, threefold, tenfold] = goodputs.map(|goodput| 100.0 * goodput);
        println!(
            "| {} | {mild:.0}% | {threefold:.0}% | {tenfold:.0}% | {:.2}% | {:.2}% |",
            service.name,
            100.0 * ordinary,
            100.0 * crowd
        );
        if goodputs.iter().any(|goodput| *goodput < 0.9) || ordinary.max(crowd) > 0.001 {
            failed.push(service.name);
        }
    }
    assert!(failed.is_empty(), "{failed:?}");
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn it_is_right_within_seconds_and_stands_down_afterwards() {
    for service in SERVICES {
        let scenario = service.under(100.0, |now| if (10.0..30.0).contains(&now) { 3.0 } else { 0.6 });
        let capacity = service.capacity();
        let early = over_seeds(&scenario, |run| {
            let last = run.changes.last().unwrap();
            assert!(last.why == Why::Over && seconds(last.at) < 90.0, "{}: {last:?}", service.name);
            goodput(run, capacity, 15.0, 30.0)
        });
        assert!(early >= 0.9, "{}: {early}", service.name);
    }
}

#[test]
fn the_end_of_a_burst_is_not_taken_for_the_lack_of_a_pool() {
    let mut mistaken = Vec::new();
    for service in [SERVICES[0], USUAL, SERVICES[2], SERVICES[5]] {
        for (length, load) in [(0.5, 10.0), (1.0, 5.0), (2.0, 3.0), (3.0, 2.0)] {
            let burst = move |now: f64| if (10.0..10.0 + length).contains(&now) { load } else { 0.1 };
            for seed in SEEDS.take(5) {
                let run = simulate(&service.under(30.0, burst), seed);
                if run.changes.iter().any(|change| change.why == Why::NoPool) {
                    mistaken.push((service.name, length, seed));
                }
            }
        }
    }
    assert!(mistaken.is_empty(), "{} of 80: {mistaken:?}", mistaken.len());
}

#[test]
fn a_slow_dependency_is_no_overload() {
    type Delay = fn(f64, &mut Rng) -> f64;
    let delays: [(&str, Delay); 7] = [
        ("350 ms", |_, random| around(0.35, random)),
        ("600 ms, exponential", |_, random| exponential(0.6, random)),
        ("3 s", |_, random| around(3.0, random)),
        ("3 s for a third of the requests", |_, random| if random.u8(..3) == 0 { 3.0 } else { 0.02 }),
        ("Rising to 700 ms over 20 s", |since, random| around(0.02 + 0.034 * since.min(20.0), random)),
        ("Rising to 700 ms over 4 s", |since, random| around(0.02 + 0.17 * since.min(4.0), random)),
        ("Between 20 and 500 ms, in waves of 10 s", |since, random| {
            around(0.26 - 0.24 * (since * std::f64::consts::TAU / 10.0).cos(), random)
        }),
    ];
    for (name, delay) in delays {
        let demand = move |now: f64, random: &mut Rng| Demand {
            delay: if now < 10.0 { around(0.02, random) } else { delay(now - 10.0, random) },
            ..Demand::default()
        };
        let scenario = Scenario { demand: Box::new(demand), ..USUAL.under(60.0, |_| 1.0) };
        let share = over_seeds(&scenario, |run| refused(run, 0.0, 60.0));
        println!("| {name} | {:.1}% |", 100.0 * share);
        assert!(share <= 0.02, "{name}");
    }
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn it_follows_whatever_happens_in_an_overload() {
    let overload = || USUAL.under(50.0, surge(3.0));
    let with_workers = |workers: fn(f64) -> usize| Scenario { workers: Box::new(workers), ..overload() };
    let losing = |is_lost: fn(f64, &mut Rng) -> bool| Scenario {
        demand: Box::new(move |now, random| Demand {
            delay: if is_lost(now, random) { 60.0 } else { 0.0 },
            ..(USUAL.demand)(random)
        }),
        ..overload()
    };
    let cases = [
        ("It starts inside the overload", 200.0, USUAL.under(50.0, |_| 3.0)),
        ("8 workers become 2", 100.0, with_workers(|now| if now < 25.0 { 8 } else { 2 })),
        ("2 workers become 10", 500.0, with_workers(|now| if now < 25.0 { 2 } else { 10 })),
        (
            "The service pauses for 10 s",
            200.0,
            with_workers(|now| if (15.0..25.0).contains(&now) { 0 } else { 4 }),
        ),
        ("For 10 s, every request hangs for good", 200.0, losing(|now, _| (15.0..25.0).contains(&now))),
        ("One request in 50 hangs for good", 200.0, losing(|_, random| random.u8(..50) == 0)),
        (
            "The service hides the work of callers who left",
            200.0,
            Scenario { hides_abandoned: true, ..overload() },
        ),
        (
            "200 callers in a closed loop",
            200.0,
            Scenario { closed_loop: 200, ..USUAL.under(50.0, |_| 0.001) },
        ),
    ];
    for (name, capacity, scenario) in cases {
        let share = over_seeds(&scenario, |run| goodput(run, capacity, 30.0, 50.0));
        println!("| {name} | {:.0}% |", 100.0 * share);
        assert!(share >= 0.9, "{name}");
    }
}

#[test]
fn critical_requests_are_shed_last_and_low_ones_first() {
    let demand = |_: f64, random: &mut Rng| {
        let priority = match random.u8(..10) {
            0 => Priority::Critical,
            1..4 => Priority::Normal,
            _ => Priority::Low,
        };
        Demand { priority, ..(USUAL.demand)(random) }
    };
    let scenario = Scenario { demand: Box::new(demand), ..USUAL.under(40.0, surge(3.0)) };
    let [critical, normal, low] = [Priority::Critical, Priority::Normal, Priority::Low].map(|priority| {
        over_seeds(&scenario, |run| {
            let chosen = between(run, 14.0, 40.0).filter(|request| request.demand.priority == priority);
            mean(chosen.map(|request| f64::from(request.is_in_time())))
        })
    });
    assert!(
        critical >= 0.985 && normal >= 0.6 && low <= 0.1,
        "{critical} {normal} {low} within {OBJECTIVE} s"
    );
}
