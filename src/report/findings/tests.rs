//! Each scenario has one cause. It goes through the ledger and a snapshot's JSON, as a real one does.

use fastrand::Rng;

use super::*;
use crate::capacity::simulation::{Fate, Shape, Workers, simulate};
use crate::export::Observation;
use crate::export::document::Document;
use crate::measure::Reason;
use crate::report::sources;
use crate::time::SECOND;

const LENGTH: u64 = 120;

fn kinds(seed: u64, rate: f64, fate: impl FnMut(f64, &mut Rng) -> Fate) -> Vec<FindingKind> {
    let mut ledger = simulate(seed, LENGTH as f64, |_| rate, fate);
    let snapshot = ledger.snapshot(LENGTH * SECOND);
    let (service_workers, host, proxy_stats) = Default::default();
    let observation = Observation { snapshot, service_workers, host, proxy_stats, classic_buckets: true };
    let json = serde_json::to_vec(&Document::of(&observation, &ledger.timeline(None))).unwrap();
    let mut dataset = Dataset::default();
    sources::read(&mut dataset, "simulated", &json[..], &Default::default()).unwrap();
    find(&dataset, Objective { seconds: 0.2, ratio: 0.99 }).iter().map(|each| each.kind).collect()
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
        Fate::served_in(if random.u8(..100) == 0 { 1.0 } else { work })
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
