use fastrand::Rng;

use super::simulation::{Fate, pool, simulate};
use super::*;
use crate::measure::Reason;
use crate::testing::Shape;

const SERVICE_TIME: f64 = 0.02;

fn is_near(found: f64, expected: f64, tolerance: f64) -> bool {
    (found / expected - 1.0).abs() <= tolerance
}

/// Prints a row of the table in docs/capacity.md for each shape.
fn sweep(workers: usize, length: f64) {
    let capacity = workers as f64 / SERVICE_TIME;
    let runs = 10;
    let mut shortfalls = Vec::new();
    let mut given_in_all = 0;
    let mut covered = 0;
    for shape in Shape::ALL {
        let cells = [0.5, 0.7, 0.85, 0.95, 1.2].map(|busy| {
            let run =
                |seed| simulate(seed, length, |_| busy * capacity, pool(|_| workers, shape, SERVICE_TIME));
            let estimates: Vec<Estimate> = (0..runs).filter_map(|seed| run(seed).estimate(None)).collect();
            let errors = estimates.iter().map(|each| (each.capacity_rps.value / capacity - 1.0).abs());
            let given = estimates.len() as u64;
            let close = errors.clone().filter(|error| *error <= 0.15).count() as u64;
            if close * 10 < given * 9 || (workers <= 16 && busy >= 0.85 && given < runs) {
                shortfalls.push(format!("{shape:?} at {busy}: {given} given, {close} close"));
            }
            given_in_all += given;
            covered += estimates
                .iter()
                .filter(|each| (each.capacity_rps.low..=each.capacity_rps.high).contains(&capacity))
                .count() as u64;
            errors.reduce(f64::max).map_or("0".to_owned(), |worst| format!("{given} ({:.0}%)", 100.0 * worst))
        });
        println!("| {workers} | {shape:?} | {} |", cells.join(" | "));
    }
    assert!(shortfalls.is_empty(), "{shortfalls:#?}");
    assert!(covered * 10 >= given_in_all * 9, "the range held the truth in {covered} of {given_in_all}");
}

#[test]
fn one_worker_is_found_when_busy_and_when_overloaded() {
    for (shape, rate) in Shape::ALL.into_iter().zip([42.5, 60.0, 42.5, 60.0]) {
        let estimate = simulate(1, 120.0, |_| rate, pool(|_| 1, shape, SERVICE_TIME)).estimate(None);
        assert!(is_near(estimate.unwrap().capacity_rps.value, 1.0 / SERVICE_TIME, 0.15), "{shape:?}");
    }
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn one_worker_is_found() {
    sweep(1, 120.0);
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn four_workers_are_found() {
    sweep(4, 60.0);
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn sixteen_workers_are_found() {
    sweep(16, 30.0);
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn sixty_four_workers_are_found_or_not_claimed() {
    sweep(64, 20.0);
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn a_service_without_a_pool_is_not_given_one() {
    let pause =
        |every: f64, length: f64| move |now: f64, time: f64| time + (length - (now + time) % every).max(0.0);
    let slow = |every: f64, factor: f64| {
        move |now: f64, time: f64| if now % every > 0.7 * every { factor * time } else { time }
    };
    type Trouble<'a> = &'a dyn Fn(f64, f64) -> f64;
    let troubles: [(&str, Trouble); 8] = [
        ("steady", &|_, time| time),
        ("long pauses", &pause(11.0, 2.0)),
        ("pauses", &pause(3.3, 0.4)),
        ("short pauses", &pause(0.7, 0.08)),
        ("slow for a while", &slow(25.0, 8.0)),
        ("often slow", &slow(6.0, 4.0)),
        ("ever slower", &|now, time| time * (1.0 + now / 5.0)),
        ("waves of load", &|_, time| time),
    ];
    let mut claims = Vec::new();
    for (name, trouble) in troubles {
        for seed in 0..48 {
            let shape = Shape::ALL[seed as usize % 4];
            let mean_rate = [30.0, 100.0, 300.0][seed as usize % 3];
            let rate = |now: f64| {
                if name == "waves of load" { mean_rate * (1.0 + 0.8 * now.sin()) } else { mean_rate }
            };
            let fate =
                |now, random: &mut Rng| Fate::served_in(trouble(now, SERVICE_TIME * shape.draw(random)));
            let mut run = simulate(seed, [25.0, 90.0][seed as usize / 24], rate, fate);
            claims.extend(run.estimate(None).map(|_| (name, seed)));
        }
    }
    println!("{} of {} runs claimed a pool", claims.len(), troubles.len() * 48);
    assert!(claims.len() * 100 <= troubles.len() * 48, "{claims:?}");
}

#[test]
fn the_first_answer_comes_after_twenty_seconds_and_names_the_pool() {
    let after =
        |length| simulate(1, length, |_| 140.0, pool(|_| 4, Shape::Exponential, SERVICE_TIME)).estimate(None);
    assert!(after(15.0).is_none());
    let estimate = after(20.0).unwrap();
    assert_eq!(estimate.workers.unwrap().value, 4.0);
    assert!(is_near(estimate.service_seconds.unwrap().value, SERVICE_TIME, 0.1), "{estimate:?}");
    assert!(is_near(estimate.utilization_ratio.value, 0.7, 0.1), "{estimate:?}");
    // Erlang C gives a mean queue of 1.0.
    assert!(is_near(estimate.hidden_queue.unwrap().value, 1.0, 0.4), "{estimate:?}");
}

#[test]
fn the_objective_holds_below_the_predicted_knee_and_fails_above() {
    for shape in [Shape::Fixed, Shape::Exponential] {
        let at = |rate: f64| simulate(3, 290.0, |_| rate, pool(|_| 4, shape, SERVICE_TIME));
        let knee = at(130.0).estimate(None).unwrap().knee_rps.unwrap().value;
        let misses = |rate: f64| at(rate).missed_share();
        assert!(misses(0.93 * knee) < 0.01 && misses(1.07 * knee) > 0.01, "{shape:?}: {knee}");
    }
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn it_follows_a_service_that_is_scaled() {
    for (before, after, rate_after) in
        [(4, 8, 320.0), (8, 4, 150.0), (8, 4, 230.0), (4, 8, 150.0), (4, 64, 150.0)]
    {
        for seed in 0..5 {
            let rate = |now| if now < 200.0 { 37.5 * before as f64 } else { rate_after };
            let count = |now| if now < 200.0 { before } else { after };
            let mut run = simulate(seed, 235.0, rate, pool(count, Shape::Exponential, SERVICE_TIME));
            let capacity = after as f64 / SERVICE_TIME;
            let found = run.estimate(None);
            let is_right = found
                .as_ref()
                .map_or(rate_after < 0.5 * capacity, |each| is_near(each.capacity_rps.value, capacity, 0.15));
            assert!(is_right, "{before} to {after} at {rate_after}: {found:?}");
        }
    }
}

#[test]
fn twenty_connections_held_for_50_ms_serve_400_a_second() {
    let mut idle = simulate(1, 20.0, |_| 10.0, pool(|_| 20, Shape::Fixed, 0.05));
    assert!(idle.estimate(None).is_none());
    assert!(is_near(idle.estimate(Some(20)).unwrap().capacity_rps.value, 400.0, 0.01));
}

#[test]
fn shed_requests_count_as_load_and_quick_errors_not_as_capacity() {
    let mut serve = pool(|_| 4, Shape::Exponential, SERVICE_TIME);
    let mut run = simulate(
        1,
        90.0,
        |_| 300.0,
        |now, random| match random.bool() {
            true => Fate::failed(Reason::QueueFull, 0.0),
            false if now > 60.0 => Fate::failed(Reason::ServiceStatus, 1e-4),
            false => serve(now, random),
        },
    );
    for configured in [None, Some(4)] {
        assert!(is_near(run.estimate(configured).unwrap().utilization_ratio.value, 1.5, 0.1));
    }
}

#[test]
fn work_that_goes_on_after_its_client_left_adds_no_capacity() {
    let mut serve = pool(|_| 4, Shape::Exponential, SERVICE_TIME);
    let mut run = simulate(
        1,
        120.0,
        |now| if now < 40.0 { 150.0 } else { 400.0 },
        |now, random| match serve(now, random) {
            fate if fate.service > 0.5 => Fate::failed(Reason::ClientLeft, 0.5),
            fate => fate,
        },
    );
    assert!(is_near(run.estimate(None).unwrap().capacity_rps.value, 200.0, 0.15));
}

#[test]
fn littles_law_holds_when_steady_and_is_flagged_in_a_hang() {
    let little = |hang_from: f64| {
        let fate = |now, _: &mut Rng| Fate::served_in(if now < hang_from { 0.25 } else { 100.0 });
        Little::of(&simulate(1, 40.0, |_| 400.0, fate).snapshot().traffic).unwrap()
    };
    let steady = little(99.0);
    let hanging = little(35.0);
    assert!(
        steady.steady
            && is_near(steady.measured_in_flight, 100.0, 0.03)
            && is_near(steady.predicted_in_flight, 100.0, 0.03)
    );
    assert!(!hanging.steady && hanging.measured_in_flight > 1.5 * hanging.predicted_in_flight, "{hanging:?}");
}
