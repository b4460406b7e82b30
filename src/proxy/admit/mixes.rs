//! The automatic limit against mixed traffic: the cases that a single limit for all gets wrong, and random mixes.
//! These tests print the figures of docs/overload.md.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;

use super::limits::Concurrency;
use super::simulation::{Demand, DemandAt, Request, Run, Scenario, simulate, simulate_with};
use crate::testing::Shape;

/// The constants were tuned on seeds below 3,000.
const FIRST_SEED: u64 = 3000;

/// Some of the traffic: its requests a second at each time, and what each asks for.
struct Stream {
    rate: Box<dyn Fn(f64) -> f64>,
    demand: DemandAt,
}

fn stream(rate: impl Fn(f64) -> f64 + 'static, demand: impl Fn(f64, &mut Rng) -> Demand + 'static) -> Stream {
    Stream { rate: Box::new(rate), demand: Box::new(demand) }
}

fn mix(length: f64, pools: &[usize], streams: Vec<Stream>) -> Scenario {
    let streams = Rc::new(streams);
    let all = streams.clone();
    let first_pool = pools[0];
    let demand = move |now: f64, random: &mut Rng| {
        let mut rest = random.f64() * streams.iter().map(|each| (each.rate)(now)).sum::<f64>();
        let chosen = streams.iter().find(|each| {
            rest -= (each.rate)(now);
            rest < 0.0
        });
        (chosen.unwrap_or(&streams[0]).demand)(now, random)
    };
    Scenario {
        length,
        rate: Box::new(move |now| all.iter().map(|each| (each.rate)(now)).sum()),
        workers: Box::new(move |_| first_pool),
        other_pools: pools[1..].to_vec(),
        demand: Box::new(demand),
        shares: false,
        hides_abandoned: false,
        closed_loop: 0,
    }
}

/// A rate that changes after 10 s.
fn step(before: f64, after: f64) -> impl Fn(f64) -> f64 + Copy {
    move |now| if now < 10.0 { before } else { after }
}

/// Four workers carry 200 a second of these.
fn work(_: f64, random: &mut Rng) -> Demand {
    Demand { work: 0.02 * Shape::Exponential.draw(random), ..Demand::default() }
}

const HEALTHY: u64 = 1;

fn healthy(delay: f64) -> Demand {
    Demand { endpoint: HEALTHY, delay, ..Demand::default() }
}

fn share(run: &Run, from: f64, is_meant: impl Fn(&Demand) -> bool, has: impl Fn(&Request) -> bool) -> f64 {
    let meant = || run.requests.iter().filter(|each| each.arrival >= from && is_meant(&each.demand));
    meant().filter(|each| has(each)).count() as f64 / meant().count() as f64
}

fn healthy_refused(run: &Run) -> f64 {
    share(run, 0.0, |each| each.endpoint == HEALTHY, |each| each.is_refused)
}

/// From 16 s until 40 s, as a share of what four workers can do.
fn goodput(run: &Run) -> f64 {
    let good = |each: &&Request| each.arrival >= 16.0 && each.demand.work > 0.0 && each.is_in_time();
    run.requests.iter().filter(good).count() as f64 / 24.0 / 200.0
}

/// Prints and checks the mean of a figure over ten runs.
fn expect(
    name: &str,
    scenario: &Scenario,
    figure: impl Fn(&Run) -> f64,
    range: std::ops::RangeInclusive<f64>,
) {
    let mean =
        (FIRST_SEED..FIRST_SEED + 10).map(|seed| figure(&simulate(scenario, seed))).sum::<f64>() / 10.0;
    println!("| {name} | {:.1}% |", 100.0 * mean);
    assert!(range.contains(&mean), "{name}: {mean}");
}

#[test]
fn an_endpoint_that_needs_no_database_is_spared() {
    let orders = stream(|_| 36.0, |now, _| Demand { work: step(0.01, 1.0)(now), ..Demand::default() });
    let scenario = mix(45.0, &[5], vec![orders, stream(|_| 24.0, |_, _| healthy(0.003))]);
    expect("A slow query: the healthy endpoint refused", &scenario, healthy_refused, 0.0..=0.001);
    assert!(simulate(&scenario, FIRST_SEED).requests.iter().any(|each| each.is_refused));
}

#[test]
fn more_slow_requests_are_no_overload() {
    type Slow = (&'static str, fn(f64) -> f64, fn(&mut Rng) -> f64);
    let cases: [Slow; 3] = [
        ("A 5 s endpoint grows: refused", |now| 2.0 + 3.0 * now, |_| 5.0),
        ("400 long polls join: refused", |now| if now < 10.0 { 0.0 } else { 400.0 / 20.0 }, |_| 20.0),
        (
            "The same, of any length: refused",
            |now| if now < 10.0 { 0.0 } else { 400.0 / 15.0 },
            |random| 30.0 * random.f64(),
        ),
    ];
    for (name, rate, delay) in cases {
        let slow = stream(rate, move |_, random| Demand { delay: delay(random), ..Demand::default() });
        let scenario = mix(60.0, &[4], vec![stream(|_| 40.0, |_, _| healthy(0.005)), slow]);
        expect(name, &scenario, |run| share(run, 0.0, |_| true, |each| each.is_refused), 0.0..=0.001);
    }
}

#[test]
fn long_polls_are_spared_in_an_overload_and_do_not_spoil_it() {
    let delays: [fn(&mut Rng) -> f64; 3] = [
        |_| 8.0,
        |random| 8.0 * Shape::Exponential.draw(random),
        |random| if random.bool() { 0.005 } else { 16.0 },
    ];
    for delay in delays {
        let polls = stream(|_| 5.0, move |_, random| healthy(delay(random)));
        let scenario = mix(40.0, &[4], vec![stream(step(100.0, 480.0), work), polls]);
        expect("40 long polls in an overload: goodput", &scenario, goodput, 0.9..=1.1);
        expect("The polls refused", &scenario, healthy_refused, 0.0..=0.01);
    }
}

#[test]
fn an_overload_is_found_however_it_is_spread_over_endpoints() {
    for (endpoints, load) in
        [(10, 260.0), (10, 600.0), (100, 260.0), (100, 600.0), (100, 2000.0), (1000, 600.0)]
    {
        let any = move |now: f64, random: &mut Rng| Demand {
            endpoint: random.u64(..endpoints),
            ..work(now, random)
        };
        let scenario = mix(40.0, &[4], vec![stream(step(100.0, load), any)]);
        expect(&format!("{load} a second to {endpoints} endpoints: goodput"), &scenario, goodput, 0.9..=1.1);
    }
}

#[test]
fn a_slow_endpoint_that_takes_all_workers_is_limited() {
    let report =
        |_: f64, random: &mut Rng| Demand { endpoint: 2, work: 0.5 + random.f64(), ..Demand::default() };
    let scenario = mix(60.0, &[16], vec![stream(|_| 100.0, work), stream(step(3.0, 40.0), report)]);
    let in_time = |run: &Run| share(run, 30.0, |each| each.endpoint == 0, Request::is_in_time);
    expect("A 1 s endpoint takes all workers: the quick one in time", &scenario, in_time, 0.85..=1.0);
}

#[test]
fn late_bodies_do_not_get_past_the_limit() {
    let cases = [
        ("Bodies come after 200 ms: goodput", 0.2, false),
        ("Bodies come after 3 s: goodput", 3.0, false),
        ("Their ends come after 200 ms: goodput", 0.2, true),
    ];
    for (name, body_after, is_split) in cases {
        let late = move |now: f64, random: &mut Rng| Demand { body_after, is_split, ..work(now, random) };
        let scenario = mix(50.0, &[4], vec![stream(step(100.0, 480.0), late)]);
        let in_time = |run: &Run| {
            let chosen = run.requests.iter().filter(|each| (25.0..45.0).contains(&each.arrival));
            chosen.filter(|each| each.is_in_time()).count() as f64 / 20.0 / 200.0
        };
        expect(name, &scenario, in_time, 0.85..=1.1);
    }
}

#[test]
fn neither_a_greedy_caller_nor_a_flood_of_invented_names_pushes_out_the_others() {
    const GREEDY: u32 = 66;
    type Flood = (&'static str, fn(&mut Rng) -> (u32, u64));
    let floods: [Flood; 5] = [
        ("One caller sends eight times as much", |_| (GREEDY, 0)),
        ("A flood from invented addresses", |random| (random.u32(GREEDY..), 0)),
        ("A flood from 250 addresses", |random| (GREEDY + random.u32(..250), 0)),
        ("A flood to invented paths", |random| (GREEDY, random.u64(2..))),
        ("A flood with both invented", |random| (random.u32(GREEDY..), random.u64(2..))),
    ];
    for (name, names) in floods {
        let polite = stream(|_| 60.0, |now, random| Demand { caller: random.u32(..5), ..work(now, random) });
        let flood = stream(step(0.0, 500.0), move |now, random| {
            let (caller, endpoint) = names(random);
            Demand { caller, endpoint, ..work(now, random) }
        });
        let scenario = mix(40.0, &[4], vec![polite, flood]);
        let in_time = |run: &Run| share(run, 16.0, |each| each.caller < GREEDY, Request::is_in_time);
        expect(&format!("{name}: the others in time"), &scenario, in_time, 0.96..=1.0);
        expect(&format!("{name}: goodput"), &scenario, goodput, 0.9..=1.1);
    }
}

/// Up to three pools and eight endpoints, some of them slow by nature, or long polls. At 15 s, up to two things change.
fn random_mix(seed: u64) -> Scenario {
    let mut random = Rng::with_seed(seed);
    let between = |random: &mut Rng, least: f64, most: f64| least * (most / least).powf(random.f64());
    let pools: Vec<usize> = (0..random.usize(1..=3)).map(|_| 1 << random.usize(1..=4)).collect();
    let count = random.u64(2..=8);
    let victims = [random.u64(..count), random.u64(..2 * count)];
    let end = if random.bool() { 60.0 } else { between(&mut random, 18.0, 45.0) };
    let retries = if random.u8(..4) == 0 { 2 } else { 0 };
    let callers = between(&mut random, 1.0, 5000.0) as u32;
    let mut streams = Vec::new();
    for endpoint in 0..count {
        let pool = random.usize(..pools.len());
        let shape = Shape::ALL[random.usize(..4)];
        let (delay, work) = match random.u8(..10) {
            0 => (between(&mut random, 5.0, 30.0), 0.0),
            1 => (0.0, between(&mut random, 0.3, 2.0)),
            2 | 3 => (between(&mut random, 0.002, 0.1), 0.0),
            _ => (between(&mut random, 0.001, 0.03), between(&mut random, 0.003, 0.04)),
        };
        let busy = 0.9 * random.f64() * (pools.len() as f64 / count as f64).min(1.0);
        let rate = if work > 0.0 {
            (busy * pools[pool] as f64 / work).min(150.0)
        } else {
            between(&mut random, 1.0, 60.0)
        };
        let body_after = if random.u8(..8) == 0 { between(&mut random, 0.05, 1.0) } else { 0.0 };
        // It gets more requests, or one greedy caller's; or its work or its wait takes longer.
        let change = victims.contains(&endpoint).then(|| (random.u8(..4), between(&mut random, 2.0, 20.0)));
        let factor = move |now: f64, kinds: &[u8]| match change {
            Some((kind, factor)) if kinds.contains(&kind) && (15.0..end).contains(&now) => factor,
            _ => 1.0,
        };
        streams.push(stream(
            move |now| rate * factor(now, &[0, 1]),
            move |now, random| Demand {
                endpoint,
                pool,
                body_after,
                is_split: endpoint % 2 == 0,
                work: work * shape.draw(random) * factor(now, &[2]),
                delay: delay * (0.5 + random.f64()) * if delay < 1.0 { factor(now, &[3]) } else { 1.0 },
                caller: if random.f64() * factor(now, &[1]) > 1.0 { u32::MAX } else { random.u32(..callers) },
                retries: if delay + work < 0.3 { retries } else { 0 },
                ..Demand::default()
            },
        ));
    }
    Scenario { shares: random.u8(..4) == 0, ..mix(60.0, &pools, streams) }
}

/// Each endpoint's first attempts, and those of them that were in time.
fn by_endpoint(run: &Run) -> BTreeMap<u64, (f64, f64)> {
    let mut counts = BTreeMap::<u64, (f64, f64)>::new();
    for request in run.requests.iter().filter(|request| !request.is_retry) {
        let (all, in_time) = counts.entry(request.demand.endpoint).or_default();
        *all += 1.0;
        *in_time += f64::from(request.is_in_time());
    }
    counts
}

/// No endpoint that was within its objective without a limit may lose more than 1%, nor all together more than 2%.
fn assert_never_worse(count: u64) {
    let (mut kept, mut limited, mut better) = (0, 0, 0);
    for seed in FIRST_SEED..FIRST_SEED + count {
        let scenario = random_mix(seed);
        let run = simulate(&scenario, seed);
        let (with, without) =
            (by_endpoint(&run), by_endpoint(&simulate_with(Concurrency::Unlimited, &scenario, seed)));
        let total =
            |counts: &BTreeMap<u64, (f64, f64)>| counts.values().map(|(_, in_time)| in_time).sum::<f64>();
        let loser =
            without.iter().find(|(id, (all, good))| *good >= 0.99 * all && with[id].1 < good - 0.01 * all);
        match loser.is_none() && total(&with) >= 0.98 * total(&without) {
            true => kept += 1,
            false => println!("seed {seed}, without a limit {without:?}, and with one {with:?}"),
        }
        limited += u64::from(!run.changes.is_empty());
        better += u64::from(total(&with) >= 1.1 * total(&without));
    }
    println!("{kept} of {count} keep the rule; {limited} had a limit, and {better} gained a tenth or more");
    assert!(100 * kept >= 97 * count && 10 * better >= count);
}

#[test]
fn the_automatic_limit_is_never_worse_than_none() {
    assert_never_worse(40);
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn it_is_never_worse_in_many_more_mixes() {
    assert_never_worse(500);
}
