use super::history::{History, MAX_NAMES};
use super::names::{Names, Place};
use super::pace::Pace;
use super::pool::PoolSize;
use super::reading::{Counters, Reading, ServiceWork, SocketState, Survey};
use super::simulation::{Scenario, Use, simulate};
use super::tracker::Tracker;
use super::usage::{Misfit, Sum};
use crate::base::time::{MILLISECOND, SECOND};

const USUAL: Scenario = Scenario {
    rate: 40.0,
    length: 60.0,
    usage: Use::Pool(10),
    calls: &[0.02],
    segments: (1, 1),
    acks_at_once: false,
    patience: 100.0,
    worker_waits: None,
};
const FULL: Scenario = Scenario { rate: 101.0, usage: Use::Pool(5), calls: &[0.05], ..USUAL };
const SLOW_AND_FULL: Scenario = Scenario { rate: 17.0, calls: &[0.3], acks_at_once: true, ..FULL };

#[test]
fn calls_are_counted_within_a_tenth_and_timed_within_15_percent() {
    let transaction = &[0.0002, 0.02, 0.0002];
    let cases = [
        ("20 ms", USUAL),
        ("5 ms", Scenario { calls: &[0.005], ..USUAL }),
        ("5 ms, twice a second", Scenario { rate: 2.0, calls: &[0.005], ..USUAL }),
        ("5 ms, once in five seconds", Scenario { rate: 0.2, length: 280.0, calls: &[0.005], ..USUAL }),
        ("5 ms, a thousand a second", Scenario { rate: 1000.0, length: 10.0, calls: &[0.005], ..USUAL }),
        ("2 s", Scenario { rate: 2.0, calls: &[2.0], acks_at_once: true, ..USUAL }),
        ("a transaction", Scenario { calls: transaction, ..USUAL }),
        ("a transaction, acknowledged at once", Scenario { calls: transaction, acks_at_once: true, ..USUAL }),
        ("one query for each row", Scenario { rate: 10.0, calls: &[0.005; 20], ..USUAL }),
        ("large replies", Scenario { segments: (1, 60), ..USUAL }),
        ("calls in two writes", Scenario { segments: (2, 1), ..USUAL }),
        ("both in two writes", Scenario { segments: (2, 2), calls: &[0.008], ..USUAL }),
        ("a full pool", FULL),
        ("a full pool with large replies", Scenario { segments: (1, 60), ..FULL }),
        ("a slow, full pool", SLOW_AND_FULL),
        ("a slow, full pool with large replies", Scenario { segments: (1, 60), ..SLOW_AND_FULL }),
        (
            "a large, slow query and a commit",
            Scenario { rate: 3.0, calls: &[0.3, 0.0002], segments: (1, 60), ..SLOW_AND_FULL },
        ),
        ("a pool that grows", Scenario { usage: Use::Growing(30), ..USUAL }),
        ("a thousand connections", Scenario { usage: Use::Pool(1000), ..USUAL }),
        ("beside a worker that awaits jobs", Scenario { worker_waits: Some(1.0), ..USUAL }),
    ];
    let mut wrong = Vec::new();
    for (name, scenario) in cases {
        for seed in 0..3 {
            let run = simulate(&scenario, seed);
            let usage = run.measured.windows[0];
            let calls = usage.calls_per_request().map(|calls| calls / scenario.calls.len() as f64);
            let time = usage.seconds_per_call().map(|seconds| seconds / run.seconds_per_call);
            if !calls.is_ok_and(|calls| (calls - 1.0).abs() <= 0.1)
                || !time.is_ok_and(|time| (time - 1.0).abs() <= 0.15)
            {
                wrong
                    .push(format!("{name}, seed {seed}: {calls:.2?} of the calls, {time:.2?} of their time"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_use_that_does_not_fit_gives_a_reason_and_no_figure() {
    let shared = Scenario { usage: Use::Multiplexed, calls: &[0.05], ..USUAL };
    let cases = [
        (Scenario { rate: 10.0, ..shared }, Misfit::Multiplexed),
        (shared, Misfit::Multiplexed),
        (Scenario { rate: 1000.0, length: 20.0, ..shared }, Misfit::Multiplexed),
        (Scenario { rate: 200.0, segments: (1, 30), ..shared }, Misfit::Multiplexed),
        (Scenario { usage: Use::OneWay, ..USUAL }, Misfit::OneWay),
        (Scenario { usage: Use::OneForEachCall, ..USUAL }, Misfit::ShortLived),
        (Scenario { usage: Use::OneForEachCall, rate: 5.0, calls: &[0.5], ..USUAL }, Misfit::ShortLived),
        (
            Scenario { usage: Use::Pool(1), calls: &[], worker_waits: Some(5.0), ..USUAL },
            Misfit::Subscription,
        ),
        (Scenario { rate: 200.0, patience: 0.03, ..FULL }, Misfit::Backlog),
    ];
    for (index, (scenario, misfit)) in cases.into_iter().enumerate() {
        let usage = simulate(&scenario, 1).measured.windows[0];
        assert_eq!(usage.seconds_per_request(), Err(misfit), "case {index}: {usage:?}");
    }
}

#[test]
fn a_pool_has_a_size_once_it_has_stopped_growing() {
    let size = |scenario| simulate(&scenario, 1).measured.pool;
    assert_eq!(size(USUAL), PoolSize::Known(10));
    assert_eq!(size(Scenario { usage: Use::Growing(30), ..USUAL }), PoolSize::Growing);
    assert_eq!(size(Scenario { usage: Use::Growing(5), rate: 110.0, ..FULL }), PoolSize::Known(5));
    assert_eq!(size(Scenario { usage: Use::Pool(1), rate: 1.0, ..USUAL }), PoolSize::Unknown);
}

#[test]
fn a_lock_keeps_the_pool_full_after_its_callers_have_left() {
    let locked = Scenario { calls: &[1000.0], patience: 1.0, acks_at_once: true, ..USUAL };
    let usage = simulate(&locked, 1).measured.windows[0];
    assert!(usage[Sum::FullSeconds] > 57.0 && usage[Sum::WaitingSeconds] > 570.0, "{usage:?}");
}

#[test]
fn addresses_and_names_are_bounded_and_a_given_name_keeps_its_label() {
    let (mut tracker, mut history) = (Tracker::default(), History::new(&[60 * SECOND]));
    history.set_names(Names(vec![(Place { host: None, port: 2050 }, "orders".to_owned())]));
    let reading = |id: u64| Reading {
        id,
        peer: ([10, 0, 0, 1], 2000 + id as u16).into(),
        state: SocketState::Open(Counters::default()),
    };
    tracker.begin_round(SECOND, ServiceWork::default());
    let readings: Vec<Reading> = (0..500).map(reading).collect();
    tracker.end_round(&readings, Some(&Survey::default()), &mut history);
    let seen = history.snapshot(SECOND, false);
    assert_eq!((seen.all.len(), seen.totals.len()), (65, MAX_NAMES + 1));
    assert_eq!((seen.totals["orders"].connections, seen.totals["other"].connections), (1, 480));

    let closed: Vec<Reading> =
        readings.iter().map(|each| Reading { state: SocketState::Closed, ..*each }).collect();
    tracker.begin_round(400 * SECOND, ServiceWork::default());
    tracker.end_round(&closed, Some(&Survey::default()), &mut history);
    assert!(history.snapshot(400 * SECOND, false).all.is_empty());
}

#[test]
fn dear_readings_come_less_often() {
    let mut pace = Pace::default();
    assert!(pace.is_survey_due(SECOND));
    pace.note_survey(SECOND, 220 * MILLISECOND);
    (0..50).for_each(|_| pace.note_round(SECOND, 10 * MILLISECOND));
    pace.note_requests(2 * SECOND);
    assert!(!pace.may_read(3900 * MILLISECOND) && pace.may_read(4 * SECOND));
    assert!(!pace.is_survey_due(12 * SECOND) && pace.is_survey_due(13 * SECOND));
}
