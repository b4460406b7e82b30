//! Each scenario has one cause. It goes through the ledger and a snapshot's JSON, as a real one does.

use std::ops::Range;

use fastrand::Rng;

use super::*;
use crate::admin::export::snapshot;
use crate::admin::export::{Observation, ProxyStats, Series};
use crate::base::time::from_seconds;
use crate::diagnose::capacity::CpuLoad;
use crate::diagnose::capacity::simulation::{Fate, Run, Workers, pool, simulate};
use crate::measure::{ClientTime, Reason};
use crate::report::sources;
use crate::testing::Shape;

const LENGTH: f64 = 120.0;
/// The seeds take the shapes in turn, so these give each shape two runs.
const ALL_SEEDS: Range<u64> = 0..8;

fn findings(mut run: Run, cpu_load: Option<CpuLoad>) -> Vec<Finding> {
    let observation = Observation {
        snapshot: run.snapshot(),
        estimate: run.estimate(None),
        ceilings: Default::default(),
        dependencies: Default::default(),
        service_cpu: None,
        cpu_load,
        host: Default::default(),
        proxy_stats: ProxyStats { upstream_up: true, ..Default::default() },
        gates: Default::default(),
        classic_buckets: true,
        series: Series::Full,
        details: run.ledger.details(),
    };
    let mut document = snapshot::document(&observation, &run.ledger.timeline(None));
    // The simulated clock lies before the start of the real one, which the document's moments go by.
    document.time = document.timeline.iter().map(|each| each.start + each.seconds).max().unwrap() as f64;
    let json = serde_json::to_vec(&document).unwrap();
    let mut dataset = Dataset::default();
    sources::read(&mut dataset, "simulated", &json[..], &Default::default()).unwrap();
    find(&dataset, None)
}

fn kinds(seed: u64, rate: f64, fate: impl FnMut(f64, &mut Rng) -> Fate) -> Vec<FindingKind> {
    findings(simulate(seed, LENGTH, |_| rate, fate), None).iter().map(|each| each.kind).collect()
}

/// `scenario` is given the time, a usual 20 ms of work, and the run's workers.
#[track_caller]
fn assert_finds(
    seeds: &Range<u64>,
    expected: &[FindingKind],
    rate: f64,
    scenario: impl Fn(f64, f64, &mut Workers, &mut Rng) -> Fate,
) {
    for seed in seeds.clone() {
        let shape = Shape::ALL[seed as usize % Shape::ALL.len()];
        let mut workers = Workers::default();
        let found =
            kinds(seed, rate, |now, random| scenario(now, 0.02 * shape.draw(random), &mut workers, random));
        assert_eq!(found, expected, "{shape:?}, seed {seed}");
    }
}

fn waits_for_a_slot(now: f64, work: f64, slots: &mut Workers, _: &mut Rng) -> Fate {
    Fate { queue: slots.wait(4, now, work), ..Fate::served_in(work) }
}

fn waits_for_a_worker(now: f64, work: f64, workers: &mut Workers, _: &mut Rng) -> Fate {
    Fate::served_in(work + workers.wait(4, now, work))
}

/// One request in so many meets this fate, and the others are served as usual.
fn one_in(many: u8, fate: Fate) -> impl Fn(f64, f64, &mut Workers, &mut Rng) -> Fate {
    move |_, work, _, random| if random.u8(..many) == 0 { fate } else { Fate::served_in(work) }
}

fn a_saturated_pool(seeds: &Range<u64>) {
    assert_finds(seeds, &[FindingKind::SaturatedPool], 196.0, waits_for_a_slot);
}

fn a_hidden_queue(seeds: &Range<u64>) {
    assert_finds(seeds, &[FindingKind::HiddenQueue], 210.0, waits_for_a_worker);
}

fn a_slow_route(seeds: &Range<u64>) {
    assert_finds(seeds, &[FindingKind::SlowRoute], 50.0, |now, work, slots, random| {
        let (route, work) = if random.u8(..20) == 0 { (1, 1.0) } else { (0, work) };
        Fate { route, queue: slots.wait(4, now, work), ..Fate::served_in(work) }
    });
}

fn a_stalled_proxy(seeds: &Range<u64>) {
    assert_finds(seeds, &[FindingKind::StalledProxy], 100.0, |now, work, _, _| Fate {
        kernel: if now > 50.0 { (51.0 - now).max(0.0) } else { 0.0 },
        ..Fate::served_in(work)
    });
}

fn a_slower_service(seeds: &Range<u64>) {
    for since in [45.0, 60.0, 95.0] {
        assert_finds(seeds, &[FindingKind::SlowerService], 100.0, |now, work, _, _| {
            Fate::served_in(if now > since { 3.0 * work } else { work })
        });
    }
}

fn a_rising_trend(seeds: &Range<u64>) {
    assert_finds(seeds, &[FindingKind::RisingTrend], 100.0, |now, work, _, _| {
        Fate::served_in(work * (1.0 + now / 30.0))
    });
}

fn one_spike_and_several(seeds: &Range<u64>) {
    let pause = |now: f64| if now > 50.0 { (51.0 - now).max(0.0) } else { 0.0 };
    assert_finds(seeds, &[FindingKind::Spike], 100.0, |now, work, _, _| Fate::served_in(work + pause(now)));
    assert_finds(seeds, &[FindingKind::RecurringSpikes], 100.0, |now, work, _, _| {
        Fate::served_in(work + pause(now % 25.0 + 40.0))
    });
}

fn shedding_giving_up_and_failing(seeds: &Range<u64>) {
    for (kind, fate) in [
        (FindingKind::Shedding, Fate::failed(Reason::QueueFull, 0.0)),
        (FindingKind::CallersGivingUp, Fate::failed(Reason::ClientLeft, 0.3)),
        (FindingKind::Rejections, Fate::failed(Reason::RateLimited, 0.001)),
        (FindingKind::FailingService, Fate::failed(Reason::ServiceStatus, 0.001)),
    ] {
        assert_finds(seeds, &[kind], 100.0, one_in(10, fate));
    }
}

fn a_hang(seeds: &Range<u64>) {
    assert_finds(seeds, &[FindingKind::HangingRequests], 100.0, |now, work, _, _| {
        Fate::served_in(if now > 110.0 { 99.0 } else { work })
    });
}

fn the_worst_comes_first(seeds: &Range<u64>) {
    assert_finds(
        seeds,
        &[FindingKind::FailingService, FindingKind::Shedding],
        100.0,
        |_, work, _, random| match random.u8(..100) {
            ..2 => Fate::failed(Reason::QueueFull, 0.0),
            2..20 => Fate::failed(Reason::ServiceStatus, work),
            _ => Fate::served_in(work),
        },
    );
}

fn misses_throughout_are_steady_even_with_a_spike_among_them(seeds: &Range<u64>) {
    assert_finds(seeds, &[FindingKind::SteadyMisses], 20.0, |now, work, _, random| {
        let pause = if now > 50.0 { (56.0 - now).max(0.0) } else { 0.0 };
        Fate::served_in(pause + if random.u8(..12) == 0 { 0.6 } else { work })
    });
}

fn failures_that_have_stopped_are_told_as_past(seeds: &Range<u64>) {
    assert_finds(seeds, &[FindingKind::Recovered], 100.0, |now, work, _, _| {
        if (10.0..30.0).contains(&now) { Fate::failed(Reason::Refused, 0.0) } else { Fate::served_in(work) }
    });
}

fn impatient_callers_are_no_finding(seeds: &Range<u64>) {
    assert_finds(seeds, &[], 100.0, one_in(3, Fate::failed(Reason::ClientLeft, 0.005)));
}

fn slow_clients_and_long_streams_are_told_from_a_slow_service(seeds: &Range<u64>) {
    let waited = from_seconds(0.7);
    let slow = Fate::served_in(0.72);
    for (kind, fate) in [
        (FindingKind::SlowUploads, Fate { client_time: ClientTime { sending: waited, reading: 0 }, ..slow }),
        (
            FindingKind::SlowDownloads,
            Fate { client_time: ClientTime { sending: 0, reading: waited }, ..slow },
        ),
        (FindingKind::LongReplies, Fate { kept_moving: true, ..slow }),
        (FindingKind::SteadyMisses, slow),
    ] {
        assert_finds(seeds, &[kind], 50.0, one_in(10, fate));
    }
}

fn assert_each_cause_is_found(seeds: &Range<u64>) {
    a_saturated_pool(seeds);
    a_hidden_queue(seeds);
    a_slow_route(seeds);
    a_stalled_proxy(seeds);
    a_slower_service(seeds);
    a_rising_trend(seeds);
    one_spike_and_several(seeds);
    shedding_giving_up_and_failing(seeds);
    a_hang(seeds);
    the_worst_comes_first(seeds);
    misses_throughout_are_steady_even_with_a_spike_among_them(seeds);
    failures_that_have_stopped_are_told_as_past(seeds);
    impatient_callers_are_no_finding(seeds);
    slow_clients_and_long_streams_are_told_from_a_slow_service(seeds);
}

#[test]
fn each_cause_is_found_with_fixed_and_exponential_times() {
    assert_each_cause_is_found(&(0..2));
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn each_cause_is_found_with_times_of_every_shape() {
    assert_each_cause_is_found(&ALL_SEEDS);
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn healthy_data_gives_none() {
    assert_finds(&ALL_SEEDS, &[], 5.0, |_, work, _, _| Fate::served_in(work));
    assert_finds(&ALL_SEEDS, &[], 300.0, |_, work, _, _| Fate::served_in(work));
    assert_finds(&ALL_SEEDS, &[], 100.0, waits_for_a_worker);
    assert_finds(&ALL_SEEDS, &[], 100.0, waits_for_a_slot);
    assert_finds(&ALL_SEEDS, &[], 100.0, |now, work, _, _| {
        Fate::served_in(if now < 30.0 { 3.0 * work } else { work })
    });
    assert_finds(&ALL_SEEDS, &[], 100.0, one_in(200, Fate::served_in(1.0)));
}

#[test]
fn a_second_hang_is_found_although_the_first_lasted_longer() {
    let found = kinds(1, 100.0, |now, _| match now {
        20.0..60.0 => Fate::served_in(60.02 - now),
        115.0.. => Fate::served_in(99.0),
        _ => Fate::served_in(0.02),
    });
    assert_eq!(found[0], FindingKind::HangingRequests);
}

#[test]
fn the_backlog_of_a_hang_is_no_slower_service() {
    for end in [110.0, 116.0, 119.0] {
        let found = kinds(1, 100.0, |now, _| {
            Fate::served_in(0.02 + if now > 85.0 { (end - now).max(0.0) } else { 0.0 })
        });
        assert!(found.iter().all(|kind| *kind == FindingKind::Spike), "{end}: {found:?}");
    }
}

#[test]
fn a_quiet_route_is_judged_by_its_own_traffic_and_its_reason_is_named() {
    let run = simulate(
        1,
        LENGTH,
        |_| 300.0,
        |_, random| match random.u16(..1000) {
            0 => Fate { route: 1, ..Fate::failed(Reason::NoReply, 0.01) },
            _ => Fate::served_in(0.02),
        },
    );
    let found = findings(run, None);
    assert_eq!(found.len(), 1);
    assert_eq!(found[0].claim, "The service is failing on the route \"export\"");
    assert!(found[0].evidence.starts_with("The service closed the connection without a reply to all "));
}

#[test]
fn a_half_idle_pool_has_bursts_and_is_not_saturated() {
    let mut slots = Workers::default();
    let rate = |now: f64| if now % 2.0 < 0.3 { 500.0 } else { 20.0 };
    let mut run =
        simulate(1, LENGTH, rate, |now, _| Fate { queue: slots.wait(4, now, 0.02), ..Fate::served_in(0.02) });
    run.ledger.define_pool("default", Some(4));
    assert_eq!(findings(run, None).iter().map(|each| each.kind).collect::<Vec<_>>(), [FindingKind::Bursts]);
}

#[test]
fn a_full_service_is_told_apart_by_its_cpu() {
    let idle = CpuLoad {
        cores: 4.0,
        used_cores: 0.4,
        busiest_process_cores: 0.1,
        waiting_threads: Some(0.0),
        throttled_ratio: None,
        seconds_per_request: None,
        capacity_rps: None,
        usable_cores: None,
        resident_bytes: None,
    };
    for (cpu, kind, cause) in [
        (idle, FindingKind::HiddenQueue, "while the CPU idles"),
        (CpuLoad { used_cores: 3.8, ..idle }, FindingKind::OutOfCpu, "All its cores"),
        (
            CpuLoad { used_cores: 1.0, busiest_process_cores: 1.0, ..idle },
            FindingKind::OutOfCpu,
            "One process",
        ),
        (CpuLoad { waiting_threads: Some(3.0), ..idle }, FindingKind::OutOfCpu, "Other processes"),
        (CpuLoad { used_cores: 3.8, throttled_ratio: Some(0.4), ..idle }, FindingKind::Throttled, "quota"),
    ] {
        let full = simulate(1, LENGTH, |_| 195.0, pool(|_| 4, Shape::Exponential, 0.02));
        let found = findings(full, Some(cpu));
        assert!(found[0].kind == kind && found[0].cause.contains(cause), "{found:?}");
        let healthy = simulate(1, LENGTH, |_| 50.0, |_, _| Fate::served_in(0.02));
        assert!(findings(healthy, Some(cpu)).is_empty());
    }
}
