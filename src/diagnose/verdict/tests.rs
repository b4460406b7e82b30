use super::*;
use crate::base::time::{MILLISECOND, SECOND};
use crate::measure::fixtures::{rules, sample};
use crate::measure::{ClientTime, Kind, Reason, Sample, Summary, Tally};

/// One route, fed ten requests a second.
struct Case {
    route: RouteFacts,
    timeline: Timeline,
    requests: i64,
    down: Vec<&'static str>,
    unreachable: Vec<String>,
}

impl Case {
    fn new() -> Self {
        Case {
            route: RouteFacts::new(Objective::USUAL),
            timeline: Timeline::default(),
            requests: 0,
            down: Vec::new(),
            unreachable: Vec::new(),
        }
    }

    fn then_of(mut self, kind: Kind, count: usize, request: Sample) -> Self {
        let judgement = rules().judge(kind, &request);
        let tally = if kind == Kind::Unclocked {
            Tally::default()
        } else {
            Tally::of(request.outcome(), &request.phases)
        };
        for _ in 0..count {
            for summary in [&mut self.route.summary, self.timeline.at(self.requests / 10)] {
                summary.record(&tally, judgement.honest);
                summary.remarks.record(request.failure, &judgement, |time| time);
            }
            self.requests += 1;
        }
        self
    }

    fn then(self, count: usize, failure: Option<Reason>) -> Self {
        self.then_of(Kind::Timed, count, sample(failure, MILLISECOND))
    }

    fn assert_is(&self, state: State, words: &str) {
        let targets = [Target::of(Some("shop"), self.route.objective, &self.route.summary, 0, Some(60.0))];
        let verdict = decide(&Facts {
            lacks_statuses: false,
            unreachable: &self.unreachable,
            down: self.down.clone(),
            sources: 1,
            routes: vec![("shop", &self.route)],
            total: &self.route.summary,
            targets: &targets,
            timeline: &self.timeline,
        });
        assert!(verdict.state == state && verdict.sentence.ends_with(words), "{verdict:?}");
    }
}

fn healthy() -> Case {
    Case::new().then(1000, None)
}

#[test]
fn served_requests_are_well_even_among_slow_clients_and_impatient_ones() {
    let upload =
        Sample { client_time: ClientTime { sending: 9 * SECOND, reading: 0 }, ..sample(None, 9 * SECOND) };
    healthy()
        .then(500, Some(Reason::ClientLeft))
        .then_of(Kind::Timed, 500, upload)
        .assert_is(State::Well, "is met.");
}

#[test]
fn a_fine_percentile_does_not_make_an_outage_well() {
    Case { down: vec!["a"], ..healthy() }.assert_is(State::Unwell, "accepts no connections.");
    let mut hung = healthy();
    hung.route.stuck = Stuck { count: 2, oldest_seconds: 3.0, silent_seconds: 3.0 };
    hung.assert_is(State::Unwell, "with 2 requests stuck.");
    hung.route.stuck.silent_seconds = 0.01;
    hung.assert_is(State::Well, "is met.");
    Case::new()
        .then(5, None)
        .then(95, Some(Reason::RateLimited))
        .assert_is(State::Unwell, "rejected: 95 of 100.");
    let failed = sample(Some(Reason::ServiceStatus), 0);
    Case::new().then_of(Kind::Unclocked, 9, failed).assert_is(State::Unwell, "\"shop\" failed.");
}

#[test]
fn the_shortest_window_shows_that_everyone_has_begun_to_leave() {
    let mut case = healthy().then(50, Some(Reason::ClientLeft));
    case.route.latest = Some(Case::new().then(50, Some(Reason::ClientLeft)).route.summary);
    case.assert_is(State::Unwell, "abandoned: 50 of 50.");
}

#[test]
fn what_was_not_seen_is_unknown() {
    Case::new().assert_is(State::Unknown, "no requests to judge.");
    Case { unreachable: vec!["b".into()], ..healthy() }.assert_is(State::Unknown, "among them b.");
    Case::new()
        .then(1, None)
        .then(50, Some(Reason::Malformed))
        .assert_is(State::Unknown, "broken: 50 of 51.");
}

#[test]
fn trouble_has_ended_only_once_requests_are_served_again() {
    let failing = healthy().then(200, Some(Reason::Refused));
    failing.assert_is(State::Unwell, "too many unserved requests.");
    let mut recovered = failing.then(200, None);
    recovered.assert_is(State::Unwell, "The trouble ended at 2:00 from the start.");
    recovered.route.latest = Some(Summary::default());
    recovered.assert_is(State::Unwell, "too many unserved requests.");
}
