//! Each scenario has one cause. It goes through the ledger and a snapshot's JSON, as a real one does.

use fastrand::Rng;

use super::*;
use crate::admin::export::snapshot;
use crate::admin::export::{Observation, ProxyStats, Series};
use crate::base::time::{SECOND, from_seconds};
use crate::diagnose::capacity::CpuLoad;
use crate::diagnose::capacity::simulation::{Fate, Workers, estimate, simulate};
use crate::measure::{ClientTime, Ledger, Reason};
use crate::report::sources;
use crate::testing::Shape;

const LENGTH: u64 = 120;

fn findings(ledger: Ledger) -> Vec<Finding> {
    findings_with(ledger, None)
}

fn findings_with(mut ledger: Ledger, cpu_load: Option<CpuLoad>) -> Vec<Finding> {
    let observation = Observation {
        snapshot: ledger.snapshot(LENGTH * SECOND),
        estimate: estimate(&mut ledger, LENGTH as f64, None),
        service_cpu: None,
        cpu_load,
        host: Default::default(),
        proxy_stats: ProxyStats { upstream_up: true, ..Default::default() },
        gates: Default::default(),
        classic_buckets: true,
        series: Series::Full,
        details: ledger.details(),
    };
    let mut document = snapshot::document(&observation, &ledger.timeline(None));
    // The simulated clock lies before the start of the real one, which the document's moments go by.
    document.time = document.timeline.iter().map(|each| each.start + each.seconds).max().unwrap() as f64;
    let json = serde_json::to_vec(&document).unwrap();
    let mut dataset = Dataset::default();
    sources::read(&mut dataset, "simulated", &json[..], &Default::default()).unwrap();
    find(&dataset, None)
}

fn kinds(seed: u64, rate: f64, fate: impl FnMut(f64, &mut Rng) -> Fate) -> Vec<FindingKind> {
    findings(simulate(seed, LENGTH as f64, |_| rate, fate)).iter().map(|each| each.kind).collect()
}

/// `scenario` is given the time, a usual 20 ms of work, and the run's workers.
fn assert_finds(
    expected: &[FindingKind],
    rate: f64,
    scenario: impl Fn(f64, f64, &mut Workers, &mut Rng) -> Fate,
) {
    for (seed, shape) in (0..8).zip(Shape::ALL.into_iter().cycle()) {
        let mut workers = Workers::default();
        let found =
            kinds(seed, rate, |now, random| scenario(now, 0.02 * shape.draw(random), &mut workers, random));
        assert_eq!(found, expected, "{shape:?}, seed {seed}");
    }
}

fn failed(reason: Reason, service: f64) -> Fate {
    Fate { failure: Some(reason), ..Fate::served_in(service) }
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn healthy_data_gives_none() {
    assert_finds(&[], 5.0, |_, work, _, _| Fate::served_in(work));
    assert_finds(&[], 300.0, |_, work, _, _| Fate::served_in(work));
    assert_finds(&[], 100.0, |now, work, workers, _| Fate::served_in(work + workers.wait(4, now, work)));
    assert_finds(&[], 100.0, |now, work, workers, _| Fate {
        queue: workers.wait(4, now, work),
        ..Fate::served_in(work)
    });
    assert_finds(&[], 100.0, |now, work, _, _| Fate::served_in(if now < 30.0 { 3.0 * work } else { work }));
    assert_finds(&[], 100.0, |_, work, _, random| {
        Fate::served_in(if random.u8(..200) == 0 { 1.0 } else { work })
    });
}

#[test]
fn a_saturated_pool() {
    assert_finds(&[FindingKind::SaturatedPool], 196.0, |now, work, slots, _| Fate {
        queue: slots.wait(4, now, work),
        ..Fate::served_in(work)
    });
}

#[test]
fn a_hidden_queue() {
    assert_finds(&[FindingKind::HiddenQueue], 210.0, |now, work, workers, _| {
        Fate::served_in(work + workers.wait(4, now, work))
    });
}

#[test]
fn a_slow_route() {
    assert_finds(&[FindingKind::SlowRoute], 50.0, |now, work, slots, random| {
        let (route, work) = if random.u8(..20) == 0 { (1, 1.0) } else { (0, work) };
        Fate { route, queue: slots.wait(4, now, work), ..Fate::served_in(work) }
    });
}

#[test]
fn a_stalled_proxy() {
    assert_finds(&[FindingKind::StalledProxy], 100.0, |now, work, _, _| Fate {
        kernel: if now > 50.0 { (51.0 - now).max(0.0) } else { 0.0 },
        ..Fate::served_in(work)
    });
}

#[test]
fn a_slower_service() {
    for since in [45.0, 60.0, 95.0] {
        assert_finds(&[FindingKind::SlowerService], 100.0, |now, work, _, _| {
            Fate::served_in(if now > since { 3.0 * work } else { work })
        });
    }
}

#[test]
fn a_rising_trend() {
    assert_finds(&[FindingKind::RisingTrend], 100.0, |now, work, _, _| {
        Fate::served_in(work * (1.0 + now / 30.0))
    });
}

#[test]
fn one_spike_and_several() {
    let pause = |now: f64| if now > 50.0 { (51.0 - now).max(0.0) } else { 0.0 };
    assert_finds(&[FindingKind::Spike], 100.0, |now, work, _, _| Fate::served_in(work + pause(now)));
    assert_finds(&[FindingKind::RecurringSpikes], 100.0, |now, work, _, _| {
        Fate::served_in(work + pause(now % 25.0 + 40.0))
    });
}

#[test]
fn shedding_giving_up_and_failing() {
    for (kind, fate) in [
        (FindingKind::Shedding, failed(Reason::QueueFull, 0.0)),
        (FindingKind::CallersGivingUp, failed(Reason::ClientLeft, 0.3)),
        (FindingKind::Rejections, failed(Reason::RateLimited, 0.001)),
        (FindingKind::FailingService, failed(Reason::ServiceStatus, 0.001)),
    ] {
        assert_finds(
            &[kind],
            100.0,
            |_, work, _, random| if random.u8(..10) == 0 { fate } else { Fate::served_in(work) },
        );
    }
}

#[test]
fn a_hang() {
    assert_finds(&[FindingKind::HangingRequests], 100.0, |now, work, _, _| {
        Fate::served_in(if now > 110.0 { 99.0 } else { work })
    });
}

#[test]
fn the_worst_comes_first() {
    assert_finds(&[FindingKind::FailingService, FindingKind::Shedding], 100.0, |_, work, _, random| {
        match random.u8(..100) {
            ..2 => failed(Reason::QueueFull, 0.0),
            2..20 => failed(Reason::ServiceStatus, work),
            _ => Fate::served_in(work),
        }
    });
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
fn misses_throughout_are_steady_even_with_a_spike_among_them() {
    assert_finds(&[FindingKind::SteadyMisses], 20.0, |now, work, _, random| {
        let pause = if now > 50.0 { (56.0 - now).max(0.0) } else { 0.0 };
        Fate::served_in(pause + if random.u8(..12) == 0 { 0.6 } else { work })
    });
}

#[test]
fn failures_that_have_stopped_are_told_as_past() {
    assert_finds(&[FindingKind::Recovered], 100.0, |now, work, _, _| {
        if (10.0..30.0).contains(&now) { failed(Reason::Refused, 0.0) } else { Fate::served_in(work) }
    });
}

#[test]
fn a_quiet_route_is_judged_by_its_own_traffic_and_its_reason_is_named() {
    let found = findings(simulate(
        1,
        LENGTH as f64,
        |_| 300.0,
        |_, random| match random.u16(..1000) {
            0 => Fate { route: 1, ..failed(Reason::NoReply, 0.01) },
            _ => Fate::served_in(0.02),
        },
    ));
    assert_eq!(found.len(), 1);
    assert_eq!(found[0].claim, "The service is failing on the route \"export\"");
    assert!(found[0].evidence.starts_with("The service closed the connection without a reply to all "));
}

#[test]
fn impatient_callers_are_no_finding() {
    assert_finds(&[], 100.0, |_, work, _, random| {
        if random.u8(..3) == 0 { failed(Reason::ClientLeft, 0.005) } else { Fate::served_in(work) }
    });
}

#[test]
fn slow_clients_and_long_streams_are_told_from_a_slow_service() {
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
        assert_finds(
            &[kind],
            50.0,
            |_, work, _, random| if random.u8(..10) == 0 { fate } else { Fate::served_in(work) },
        );
    }
}

#[test]
fn a_half_idle_pool_has_bursts_and_is_not_saturated() {
    let mut slots = Workers::default();
    let rate = |now: f64| if now % 2.0 < 0.3 { 500.0 } else { 20.0 };
    let mut ledger = simulate(1, LENGTH as f64, rate, |now, _| Fate {
        queue: slots.wait(4, now, 0.02),
        ..Fate::served_in(0.02)
    });
    ledger.define_pool("default", Some(4));
    assert_eq!(findings(ledger).iter().map(|each| each.kind).collect::<Vec<_>>(), [FindingKind::Bursts]);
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
        let mut workers = Workers::default();
        let full = simulate(
            1,
            LENGTH as f64,
            |_| 195.0,
            |now, random| {
                let work = 0.02 * Shape::Exponential.draw(random);
                Fate::served_in(work + workers.wait(4, now, work))
            },
        );
        let found = findings_with(full, Some(cpu));
        assert!(found[0].kind == kind && found[0].cause.contains(cause), "{found:?}");
        let healthy = simulate(1, LENGTH as f64, |_| 50.0, |_, _| Fate::served_in(0.02));
        assert!(findings_with(healthy, Some(cpu)).is_empty());
    }
}
