//! Services whose pool is not the whole request, and estimates that outlive their evidence.

use fastrand::Rng;

use super::simulation::{Fate, Workers, record};
use super::*;
use crate::measure::Reason;
use crate::testing::Shape;

/// The thresholds were chosen on seeds below 10,000.
const SEEDS: std::ops::Range<u64> = 20_000..20_010;

#[derive(Clone, Copy)]
struct Service {
    name: &'static str,
    /// The mean seconds of other work before the pool.
    outside: f64,
    workers: usize,
    hold: f64,
    /// The workers divide their time among all requests.
    is_shared: bool,
    /// The other requests go to a second route, and wait 150 ms for a distant system.
    users: f64,
}

const DATABASE: Service = Service {
    name: "60 ms, then 4 connections",
    outside: 0.06,
    workers: 4,
    hold: 0.014,
    is_shared: false,
    users: 1.0,
};
const ONE_ROUTE: Service =
    Service { name: "4 workers for half of the requests", outside: 0.0, hold: 0.03, users: 0.5, ..DATABASE };
const ONE_CORE: Service = Service {
    name: "40 ms, then one core",
    outside: 0.04,
    workers: 1,
    hold: 0.005,
    is_shared: true,
    ..DATABASE
};
const TWO_CORES: Service =
    Service { name: "2 shared cores", outside: 0.0, workers: 2, hold: 0.01, ..ONE_CORE };
const WORKERS: Service = Service { name: "4 workers", outside: 0.0, hold: 0.02, ..DATABASE };

impl Service {
    fn capacity(&self) -> f64 {
        self.workers as f64 / self.hold / self.users
    }

    /// Poisson arrivals over these seconds.
    fn run(&self, seed: u64, shape: Shape, busy: f64, seconds: std::ops::Range<f64>) -> Vec<(f64, Fate)> {
        let random = &mut Rng::with_seed(seed);
        let draw = |mean: f64, random: &mut Rng| mean * shape.draw(random) * (0.9 + 0.2 * random.f64());
        let mut requests = Vec::new();
        let mut jobs = Vec::new();
        let mut now = seconds.start;
        while now < seconds.end {
            if random.f64() < self.users {
                jobs.push((now + draw(self.outside, random), draw(self.hold, random), requests.len()));
            }
            requests.push((now, Fate { route: 1, ..Fate::served_in(draw(0.15, random)) }));
            now += Shape::Exponential.draw(random) / (busy * self.capacity());
        }
        jobs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let ends = if self.is_shared { shared(&jobs, self.workers) } else { in_turn(&jobs, self.workers) };
        for (index, end) in ends {
            requests[index].1 = Fate::served_in(end - requests[index].0);
        }
        requests
    }
}

/// A job is its arrival at the pool, its work and its request's number.
type Job = (f64, f64, usize);

fn in_turn(jobs: &[Job], count: usize) -> Vec<(usize, f64)> {
    let mut workers = Workers::default();
    jobs.iter().map(|(at, work, index)| (*index, at + workers.wait(count, *at, *work) + work)).collect()
}

fn shared(jobs: &[Job], cores: usize) -> Vec<(usize, f64)> {
    let mut running: Vec<(f64, usize)> = Vec::new();
    let mut ends = Vec::new();
    let mut now = 0.0;
    for (at, work, index) in jobs.iter().copied().chain([(1e9, 0.0, 0)]) {
        while let Some((least, first)) = running.last().copied().filter(|_| now < at) {
            let speed = (cores as f64 / running.len() as f64).min(1.0);
            let done = least.min((at - now) * speed);
            running.iter_mut().for_each(|job| job.0 -= done);
            now = if done < least { at } else { now + done / speed };
            if done == least {
                running.pop();
                ends.push((first, now));
            }
        }
        now = at;
        running.insert(running.partition_point(|job| job.0 > work), (work, index));
    }
    ends
}

/// Prints a row of the table in docs/capacity.md for each shape, and gives the estimates.
fn sweep(service: Service) -> Vec<Estimate> {
    let capacity = service.capacity();
    let error = |estimate: &Estimate| (estimate.capacity_rps.value / capacity - 1.0).abs();
    let mut all = Vec::new();
    for shape in [Shape::Fixed, Shape::Exponential, Shape::LogNormal] {
        let cells = [0.75, 0.9].map(|busy| {
            let run = |seed| record(&service.run(seed, shape, busy, 0.0..120.0), 120.0).estimate(None);
            let found: Vec<Estimate> = SEEDS.filter_map(run).collect();
            let close = found.iter().filter(|estimate| error(estimate) <= 0.15).count();
            let cell =
                format!("{} ({:.0}%)", found.len(), 100.0 * found.iter().map(error).fold(0.0, f64::max));
            all.extend(found);
            (cell, close)
        });
        println!("| {} | {shape:?} | {} | {} |", service.name, cells[0].0, cells[1].0);
        assert!(cells.iter().all(|(_, close)| *close >= 9), "{cells:?}");
    }
    let covered =
        all.iter().filter(|each| (each.capacity_rps.low..=each.capacity_rps.high).contains(&capacity));
    let covered = covered.count();
    println!("{}: the range held the truth in {covered} of {}", service.name, all.len());
    assert!(covered * 10 >= all.len() * 9);
    all
}

fn assert_pool_is_inside(estimates: &[Estimate]) {
    let claims: Vec<_> = estimates.iter().filter_map(|estimate| estimate.workers).collect();
    // Varied work and then a small pool can look just like many workers, so a rare run counts them.
    assert!(claims.len() * 50 <= estimates.len(), "{claims:?}");
    let inside = estimates.iter().filter(|estimate| estimate.inner_pool.is_some()).count();
    assert!(inside * 10 >= estimates.len() * 9, "{inside}");
    assert!(estimates.iter().all(|estimate| estimate.used_by.is_none()));
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn a_database_pool_inside_the_request_is_found() {
    assert_pool_is_inside(&sweep(DATABASE));
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn a_core_inside_the_request_is_found() {
    assert_pool_is_inside(&sweep(ONE_CORE));
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn shared_cores_are_found_and_not_taken_for_workers() {
    assert_pool_is_inside(&sweep(TWO_CORES));
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn a_pool_that_one_route_uses_is_found_with_its_users() {
    for estimate in sweep(ONE_ROUTE) {
        assert!((estimate.used_by.unwrap().share - 0.5).abs() < 0.03);
        assert_eq!(estimate.workers.unwrap().value, 4.0);
    }
}

#[test]
fn the_objective_holds_below_an_inner_pools_knee_and_fails_above() {
    let service = Service { outside: 0.02, ..DATABASE };
    for shape in [Shape::Fixed, Shape::Exponential] {
        let at = |busy| record(&service.run(SEEDS.start, shape, busy, 0.0..200.0), 200.0);
        let knee = at(0.75).estimate(None).unwrap().knee_rps.unwrap().value / service.capacity();
        let misses = |busy| at(busy).missed_share();
        assert!(misses(0.9 * knee) < 0.01 && misses(1.1 * knee) > 0.01, "{shape:?}: {knee}");
    }
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn a_wavering_dependency_is_no_pool() {
    let mut claims = Vec::new();
    let runs = 300;
    for seed in SEEDS.start..SEEDS.start + runs {
        let random = &mut Rng::with_seed(seed);
        let shape = Shape::ALL[random.usize(..4)];
        let rate = [60.0, 200.0][random.usize(..2)];
        let mean = [0.02, 0.08][random.usize(..2)];
        let lasts = [0.1, 0.3, 1.0, 5.0][random.usize(..4)];
        let waves = [0.0, 0.7][random.usize(..2)];
        let mut requests = Vec::new();
        let mut now: f64 = 0.0;
        let mut slowness = 1.0;
        let mut changes_at = 0.0;
        while now < 60.0 {
            if now >= changes_at {
                changes_at = now + lasts * Shape::Exponential.draw(random);
                slowness = 0.5 + 1.5 * random.f64();
            }
            // Only the second route's dependency wavers in every other run.
            let route = random.usize(..2);
            let factor = if route == 1 || seed % 2 == 0 { slowness } else { 1.0 };
            requests.push((now, Fate { route, ..Fate::served_in(mean * factor * shape.draw(random)) }));
            now += Shape::Exponential.draw(random) / (rate * (1.0 + waves * (0.8 * now).sin()));
        }
        claims.extend(record(&requests, 60.0).estimate(None).map(|each| (seed, lasts, each.to_string())));
    }
    println!("{} of {runs} runs with a wavering dependency claimed a pool", claims.len());
    assert!(claims.len() as u64 * 100 <= runs, "{claims:#?}");
}

/// The estimate after a peak of two minutes that was looked at every 20 s, and then `later` until `at`.
fn after_a_peak(service: Service, later: Vec<(f64, Fate)>, at: f64) -> Option<Estimate> {
    let requests = [service.run(SEEDS.start, Shape::Exponential, 0.8, 0.0..120.0), later].concat();
    let mut estimator = Estimator::default();
    let looks = (1..=24).map(|look| f64::from(look) * 20.0).filter(|look| *look < at).chain([at]);
    let update = |look| {
        let mut run = record(&requests, look);
        estimator.update(&run.snapshot(), &run.ledger.visits(), None)
    };
    looks.map(update).collect::<Vec<_>>().pop().unwrap()
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn an_estimate_is_remembered_for_a_day_while_the_service_stays_the_same() {
    for service in [WORKERS, DATABASE, ONE_ROUTE] {
        let quiet = |service: Service, busy, at: f64| {
            service.run(7, Shape::Exponential, busy, (at - 400.0).max(120.0)..at)
        };
        for at in [300.0, 480.0, 80_000.0] {
            let estimate = after_a_peak(service, quiet(service, 0.2, at), at)
                .unwrap_or_else(|| panic!("{} at {at}", service.name));
            assert!((estimate.capacity_rps.value / service.capacity() - 1.0).abs() < 0.1, "{estimate:?}");
            assert!((estimate.utilization_ratio.value - 0.2).abs() < 0.05, "{estimate:?}");
            assert!((estimate.age_seconds - (at - 120.0)).abs() < 15.0, "{estimate:?}");
        }
        assert!(after_a_peak(service, quiet(service, 0.2, 87_000.0), 87_000.0).is_none());
        let slower = Service { hold: 3.0 * service.hold, workers: 64, ..service };
        assert!(after_a_peak(service, quiet(slower, 0.02, 1000.0), 1000.0).is_none(), "{}", service.name);
        let larger = Service { workers: 64, ..service };
        assert!(after_a_peak(service, quiet(larger, 0.06, 1000.0), 1000.0).is_none(), "{}", service.name);
    }
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn under_a_limit_that_is_always_reached_the_rate_served_is_the_capacity() {
    let shed = Fate::failed(Reason::QueueFull, 0.0);
    let admitted = Fate { queue: 0.1, ..Fate::served_in(0.02) };
    let full = |from: u32| {
        (from * 600..(from + 400) * 600)
            .map(|each| (f64::from(each) / 600.0, if each % 3 == 0 { admitted } else { shed }))
    };
    let from_the_start = record(&Vec::from_iter(full(0)), 30.0).estimate(None).unwrap();
    let known = after_a_peak(WORKERS, full(600).collect(), 1000.0).unwrap();
    for estimate in [&from_the_start, &known] {
        assert!(
            (estimate.utilization_ratio.value - 3.0).abs() < 0.05 && estimate.age_seconds == 0.0,
            "{estimate:?}"
        );
    }
    assert!(
        from_the_start.workers.is_none() && known.workers.unwrap().value == 4.0 && known.knee_rps.is_some()
    );
}
