//! Scores the search on simulated incidents. `--nocapture` prints the figures of docs/incidents.md.

use std::ops::Range;

use fastrand::Rng;

use super::announcer::{Announcer, News};
use super::course::{Course, Step};
use super::fleet::{Instance, of_fleet};
use super::incident::{Context, Incident, RouteShare, find};
use super::kind::Kind;
use super::scenarios::{SCENARIOS, Scenario, calm_world};
use super::simulation::{DATABASE, World, simulate};
use crate::measure::Reason;
use crate::measure::arrivals::Quantity;

/// The constants were tuned on seeds below 100.
const FIRST_SEED: u64 = 100;

fn incidents(course: &Course) -> Vec<Incident> {
    let routes = [RouteShare { name: "default".to_owned(), requests: 1.0, budget: 0.01 }];
    find(course, &Context { routes: &routes, budget: 0.01, estimate: None })
}

/// The load wavers by a fifth.
fn wavering(world: World, now: f64) -> World {
    World { rate: world.rate * (1.0 + 0.2 * (now / 11.0).sin()), ..world }
}

#[derive(Debug, Default)]
struct Score {
    right: u32,
    unknown: u32,
    wrong: u32,
    /// These count among the right.
    late: u32,
    split: u32,
}

fn score(scenario: &Scenario, seed: u64, score: &mut Score) {
    let mut random = Rng::with_seed(seed * 1000 + scenario.name.len() as u64);
    let calm = (scenario.prepare)(calm_world(scenario.lowest_rate, &mut random));
    let onset = 30.0 + 120.0 * random.f64();
    let end = onset + scenario.longest * (0.3 + 0.7 * random.f64());
    // A proxy that stalls cannot be asked meanwhile.
    let length = if random.bool() && scenario.kind != Kind::StalledProxy { end } else { end + 40.0 };
    let troubled = (scenario.trouble)(calm, end + if length == end { 1000.0 } else { 0.0 }, random.f64());
    let world_at = |now: f64| wavering(if (onset..end).contains(&now) { troubled } else { calm }, now);
    let (course, first_miss) = simulate(length, onset, world_at, &mut random);
    let found = incidents(&course);
    let is_wrong = |each: &Incident| each.kind != scenario.kind && !each.kind.is_unexplained();
    // With few requests, chance decides whether one endpoint stands out.
    let is_right = |each: &&Incident| {
        each.kind == scenario.kind || (each.kind.is_unexplained() && scenario.kind.is_unexplained())
    };
    let outcome = match found.iter().find(is_right) {
        _ if found.iter().any(is_wrong) => &mut score.wrong,
        None => &mut score.unknown,
        Some(right) if found.len() == 1 && (right.began as f64 - first_miss.unwrap()).abs() <= 5.0 => {
            return score.right += 1;
        }
        Some(_) => {
            score.right += 1;
            if found.len() == 1 { &mut score.late } else { &mut score.split }
        }
    };
    *outcome += 1;
    let found: Vec<_> = found.iter().map(|each| (each.kind, each.began, each.ended)).collect();
    println!(
        "{}, seed {seed}, {:.0}/s, from {onset:.0} to {end:.0} of {length:.0}: {found:?}",
        scenario.name, calm.rate
    );
}

fn assert_score(seeds: Range<u64>) {
    let mut all = Score::default();
    for seed in seeds {
        SCENARIOS.iter().for_each(|scenario| score(scenario, seed, &mut all));
    }
    println!("{all:?}");
    let count = all.right + all.unknown + all.wrong;
    assert!(
        10 * all.right >= 9 * count && 50 * all.wrong <= count && 10 * (all.late + all.split) <= count,
        "{all:?}"
    );
}

/// In a quiet time the load may double, and calls take longer, within what the service can carry.
fn assert_quiet(seeds: Range<u64>) {
    for seed in seeds {
        let mut random = Rng::with_seed(seed);
        let calm = calm_world(0.5, &mut random);
        let (change, factor) = (300.0 * random.f64(), 0.3 + 1.7 * random.f64());
        let changed = World { rate: calm.rate * factor, call: calm.call * 1.4, pool: 200, ..calm };
        let (course, _) =
            simulate(300.0, 0.0, |now| wavering(if now < change { calm } else { changed }, now), &mut random);
        let found: Vec<_> = incidents(&course)
            .iter()
            .map(|each| (each.kind, each.began, each.ended, each.misses()))
            .collect();
        assert!(found.is_empty(), "seed {seed}, {calm:?}: {found:?}");
    }
}

#[test]
fn incidents_get_their_kind_and_quiet_times_none() {
    assert_score(FIRST_SEED..FIRST_SEED + 3);
    assert_quiet(FIRST_SEED..FIRST_SEED + 84);
}

#[test]
#[ignore = "a long sweep, which `cargo sweeps` runs"]
fn many_more_incidents_get_their_kind_and_quiet_times_none() {
    assert_score(FIRST_SEED..FIRST_SEED + 20);
    assert_quiet(FIRST_SEED..FIRST_SEED + 560);
}

fn usual() -> World {
    World {
        rate: 50.0,
        pool: 200,
        patience: 1000.0,
        outliers: 0.0,
        failing: (0.0, Reason::ServiceStatus),
        ..calm_world(2.0, &mut Rng::with_seed(1))
    }
}

fn run(length: f64, world_at: impl Fn(f64) -> World) -> Course {
    simulate(length, 0.0, world_at, &mut Rng::with_seed(7)).0
}

fn outline(found: &[Incident]) -> Vec<(Kind, i64, Option<i64>)> {
    found.iter().map(|each| (each.kind, each.began, each.ended)).collect()
}

fn slow_then_failing(now: f64) -> World {
    match now {
        40.0..80.0 => World { call: 2.0, ..usual() },
        80.0..120.0 => World { failing: (0.5, usual().failing.1), ..usual() },
        _ => usual(),
    }
}

#[test]
fn a_lull_between_some_failures_and_a_full_pool_does_not_hide_the_cause() {
    let calm = World { pool: 4, calls: 1, call: 0.02, ..usual() };
    let mut course = run(50.0, |now| match now {
        ..38.0 => calm,
        ..40.0 => World { failing: (0.3, calm.failing.1), ..calm },
        _ => World { call: 0.6, ..calm },
    });
    let later = course.steps.split_off(&40);
    course.steps.extend(later.into_iter().map(|(start, step)| (start + 60, step)));
    course.until = course.until.map(|until| until + 60.0);
    assert_eq!(incidents(&course).last().unwrap().kind, Kind::SlowDependency);
}

#[test]
fn two_causes_one_after_the_other_are_two_incidents() {
    let found = incidents(&run(150.0, slow_then_failing));
    assert_eq!(
        outline(&found),
        [(Kind::SlowDependency, 40, Some(80)), (Kind::FailingService, 80, Some(120))]
    );
    assert_eq!(
        (found[0].endpoint.as_deref(), found[0].cause.dependency.as_deref()),
        (Some("GET /orders"), Some(DATABASE))
    );
}

#[test]
fn an_end_shows_within_five_seconds() {
    let world_at = |now| if (40.0..60.0).contains(&now) { World { unseen: 0.8, ..usual() } } else { usual() };
    assert_eq!(outline(&incidents(&run(60.0, world_at))), [(Kind::SlowerService, 40, None)]);
    assert_eq!(outline(&incidents(&run(65.0, world_at))), [(Kind::SlowerService, 40, Some(60))]);
}

#[test]
fn without_a_calm_time_a_large_term_is_no_cause_and_a_lasting_miss_hides_no_incident() {
    let found = incidents(&run(60.0, |_| World { call: 1.0, unseen: 0.6, ..usual() }));
    assert!(outline(&found) == [(Kind::SteadyMisses, 0, None)] && found[0].calm.is_none());
    let found = incidents(&run(100.0, |now| World {
        outliers: 0.08,
        call: if now > 70.0 { 2.0 } else { 0.01 },
        ..usual()
    }));
    assert_eq!(outline(&found), [(Kind::SteadyMisses, 0, None), (Kind::SlowDependency, 70, None)]);
}

#[test]
fn no_incident_lasts_through_a_gap_in_the_data() {
    let failing = World { failing: (0.5, usual().failing.1), ..usual() };
    let mut course = run(60.0, |now| if now < 40.0 { usual() } else { failing });
    let later = run(60.0, |now| if now < 20.0 { failing } else { usual() });
    later.steps.iter().for_each(|(start, step)| course.add(start + 7200, step));
    let found = outline(&incidents(&course));
    assert!(found.len() == 2 && found[0].2 < Some(70) && found[1].1 == 7200, "{found:?}");
}

#[test]
fn a_routes_burst_within_its_objective_is_no_incident() {
    let mut course = Course::default();
    for second in (0..600).step_by(2) {
        let (requests, misses) = if (300..320).contains(&second) { (2000.0, 10.0) } else { (1.0, 0.0) };
        let mut step = Step::default();
        step.sums[Quantity::Requests] = 100.0 + requests;
        step.sums[Quantity::Misses] = misses;
        step.routes.insert("batch".to_owned(), misses);
        step.route_requests.insert("batch".to_owned(), requests);
        course.add(second, &step);
    }
    let route = |name: &str, requests| RouteShare { name: name.to_owned(), requests, budget: 0.01 };
    let routes = [route("default", 1e6), route("batch", 2e4)];
    assert!(find(&course, &Context { routes: &routes, budget: 0.01, estimate: None }).is_empty());
}

#[test]
fn a_greedy_caller_is_named_and_a_crowd_is_not() {
    let caller = |greedy| {
        let calm = World { pool: 2, calls: 1, call: 0.04, ..usual() };
        incidents(&run(80.0, |now| if now > 50.0 { World { rate: 200.0, greedy, ..calm } } else { calm }))
            .remove(0)
            .caller
    };
    assert_eq!([caller(0.75), caller(0.0)], [Some("#00000000".to_owned()), None]);
}

#[test]
fn one_instance_of_three_is_named_unless_all_suffer() {
    let bad = run(100.0, slow_then_failing);
    let kinds = |courses: [&Course; 3]| {
        let mut merged = Course::default();
        courses.iter().for_each(|course| merged.merge(course));
        let all = courses.map(|course| Instance::new(course, incidents(course), None));
        let found = of_fleet(&[("a", &all[0]), ("b", &all[1]), ("c", &all[2])], incidents(&merged));
        found.into_iter().map(|each| (each.kind, each.source.map(|(name, _)| name))).collect::<Vec<_>>()
    };
    let well = run(100.0, |_| usual());
    assert_eq!(kinds([&well, &bad, &well]), vec![(Kind::BadInstance, Some("b".to_owned())); 2]);
    assert_eq!(kinds([&bad, &bad, &bad]), [(Kind::SlowDependency, None), (Kind::FailingService, None)]);
}

#[test]
fn an_incident_is_told_twice_and_keeps_its_cause_after_its_calm_time_has_slid_away() {
    let whole =
        run(600.0, |now| if (40.0..520.0).contains(&now) { World { call: 2.0, ..usual() } } else { usual() });
    let mut announcer = Announcer::default();
    let mut told = Vec::new();
    for now in (10..600).step_by(2) {
        let steps = whole.steps.range(now - 300..now).map(|(start, step)| (*start, step.clone())).collect();
        let course =
            Course { steps, baseline: announcer.baseline(), until: Some(now as f64), step_seconds: 2 };
        let news = announcer.update(incidents(&course), now);
        told.extend(news.into_iter().map(|(news, each)| (news, each.kind, each.began, each.ended)));
        assert_eq!(announcer.open_kinds().len(), usize::from((44..=520).contains(&now)), "{now}");
    }
    assert_eq!(
        told,
        [(News::Began, Kind::SlowDependency, 40, None), (News::Ended, Kind::SlowDependency, 40, Some(520))]
    );
}
