//! Each scenario goes through the ledger and a snapshot's JSON, as a real one does.

use fastrand::Rng;

use super::*;
use crate::admin::export::snapshot;
use crate::admin::export::{Observation, ProxyStats, Series};
use crate::base::time::from_seconds;
use crate::diagnose::capacity::simulation::{Fate, Run, Workers, pool, simulate};
use crate::diagnose::verdict::State;
use crate::measure::{ClientTime, Reason};
use crate::report::sources::{self, Options};
use crate::testing::Shape;

const LENGTH: f64 = 120.0;

fn dataset(mut run: Run, objective: Option<Objective>) -> Dataset {
    let observation = Observation {
        snapshot: run.snapshot(),
        estimate: run.estimate(None),
        ceilings: Default::default(),
        dependencies: Default::default(),
        open_incidents: Vec::new(),
        baseline: None,
        service_cpu: None,
        cpu_load: None,
        host: Default::default(),
        proxy_stats: ProxyStats { upstream_up: true, ..Default::default() },
        gates: Default::default(),
        classic_buckets: true,
        series: Series::Full,
        details: run.ledger.details(),
    };
    let mut document = snapshot::document(&observation, &run.ledger.timeline(None));
    // The simulated clock lies before the start of the real one, which the document's moments go by.
    document.time = document.course.as_ref().unwrap().until.unwrap();
    let json = serde_json::to_vec(&document).unwrap();
    let mut dataset = Dataset::default();
    sources::read(&mut dataset, "simulated", &json[..], &Options { objective, ..Options::default() })
        .unwrap();
    dataset
}

fn findings(rate: f64, fate: impl FnMut(f64, &mut Rng) -> Fate) -> Vec<Finding> {
    find(&dataset(simulate(1, LENGTH, |_| rate, fate), None), None)
}

/// Each finding's kind, and whether it goes on.
fn outline(findings: &[Finding]) -> Vec<(Kind, bool)> {
    findings.iter().map(|each| (each.kind, each.goes_on())).collect()
}

/// One request in so many meets this fate, and the others are served as usual.
fn one_in(many: u8, fate: Fate) -> impl Fn(f64, &mut Rng) -> Fate {
    move |_, random| if random.u8(..many) == 0 { fate } else { Fate::served_in(0.02) }
}

#[test]
fn each_fate_has_its_one_finding() {
    let waited = from_seconds(0.7);
    let slow = Fate::served_in(0.72);
    for (kind, fate) in [
        (Kind::SaturatedPool, Fate::failed(Reason::QueueFull, 0.0)),
        (Kind::Shedding, Fate::failed(Reason::Memory, 0.0)),
        (Kind::Rejections, Fate::failed(Reason::RateLimited, 0.001)),
        (Kind::FailingService, Fate::failed(Reason::ServiceStatus, 0.001)),
        (Kind::SlowUploads, Fate { client_time: ClientTime { sending: waited, reading: 0 }, ..slow }),
        (Kind::SlowDownloads, Fate { client_time: ClientTime { sending: 0, reading: waited }, ..slow }),
        (Kind::LongReplies, Fate { kept_moving: true, ..Fate::served_in(0.21) }),
        (Kind::SteadyMisses, slow),
    ] {
        let found = findings(50.0, one_in(10, fate));
        assert!(found.len() == 1 && found[0].kind == kind, "{kind:?}: {found:#?}");
    }
    assert!(findings(100.0, one_in(3, Fate::failed(Reason::ClientLeft, 0.005))).is_empty());
    assert!(findings(100.0, one_in(200, Fate::served_in(1.0))).is_empty());
}

#[test]
fn callers_who_time_out_are_no_hang_and_requests_that_stay_open_are() {
    let from = |since: f64, fate: Fate| {
        findings(100.0, move |now, _| if now > since { fate } else { Fate::served_in(0.02) })
    };
    assert_eq!(outline(&from(100.0, Fate::failed(Reason::ClientLeft, 2.0))), [(Kind::SlowerService, true)]);
    assert_eq!(outline(&from(100.0, Fate::served_in(3.0))), [(Kind::SlowerService, true)]);
    assert_eq!(outline(&from(110.0, Fate::served_in(99.0))), [(Kind::HangingRequests, true)]);
}

#[test]
fn what_goes_on_comes_first_and_leads_the_verdict() {
    let fate = |now: f64, random: &mut Rng| match now {
        20.0..60.0 => Fate::failed(Reason::Refused, 0.0),
        110.0.. => one_in(4, Fate::failed(Reason::ServiceStatus, 0.001))(now, random),
        _ => Fate::served_in(0.02),
    };
    let dataset = dataset(simulate(1, LENGTH, |_| 100.0, fate), None);
    let found = find(&dataset, None);
    assert_eq!(outline(&found), [(Kind::FailingService, true), (Kind::ServiceDown, false)]);
    let total = dataset.total();
    let verdict = lead_with(dataset.verdict(&total, &dataset.targets(&total, None)), &found, true);
    assert!(
        verdict.state == State::Unwell && verdict.sentence.starts_with("The service fails"),
        "{verdict:?}"
    );
    assert!(!verdict.sentence.contains("default") && !verdict.sentence.contains("p99"), "{verdict:?}");
}

#[test]
fn a_stall_that_keeps_coming_back_is_one_finding() {
    let found = findings(100.0, |now, _| Fate {
        kernel: if now % 25.0 > 20.0 { (22.0 - now % 25.0).max(0.0) } else { 0.0 },
        ..Fate::served_in(0.02)
    });
    assert_eq!(outline(&found), [(Kind::StalledProxy, false)]);
    assert!(found[0].impact.contains("3 more times"), "{found:?}");
}

#[test]
fn a_quiet_route_is_judged_by_its_own_traffic_and_its_reason_is_named() {
    let found = findings(300.0, |_, random| match random.u16(..1000) {
        0 => Fate { route: 1, ..Fate::failed(Reason::NoReply, 0.01) },
        _ => Fate::served_in(0.02),
    });
    assert_eq!(found.len(), 1, "{found:#?}");
    assert_eq!(found[0].claim, "The route \"export\" fails: no reply");
    assert!(found[0].evidence.starts_with("The service closed the connection without a reply to "));
}

#[test]
fn a_queue_is_told_from_more_load_by_whether_there_was_a_calm_time() {
    let full = simulate(1, LENGTH, |_| 210.0, pool(|_| 4, Shape::Exponential, 0.02));
    assert_eq!(find(&dataset(full, None), None)[0].kind, Kind::HiddenQueue);
    let mut slots = Workers::default();
    let rate = |now: f64| if now < 90.0 { 100.0 } else { 240.0 };
    let queued =
        simulate(1, LENGTH, rate, |now, _| Fate { queue: slots.wait(4, now, 0.02), ..Fate::served_in(0.02) });
    assert_eq!(outline(&find(&dataset(queued, None), None)), [(Kind::MoreLoad, true)]);
}

#[test]
fn an_objective_that_is_given_decides_what_is_an_incident() {
    let by = |seconds: f64| {
        let given = Some(Objective { seconds, ratio: 0.99 });
        let run =
            simulate(1, LENGTH, |_| 100.0, |now, _| Fate::served_in(if now > 90.0 { 0.1 } else { 0.02 }));
        outline(&find(&dataset(run, given), given))
    };
    assert_eq!([by(0.05), by(0.2), by(1.0)], [vec![(Kind::SlowerService, true)], vec![], vec![]]);
}
