use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};

use proptest::prelude::*;

use super::*;
use crate::base::time::{MILLISECOND, Nanos, SECOND};
use crate::measure::Caller;
use crate::sys::clock;

const HOUR: Nanos = 3600 * SECOND;

enum Request {
    Holding(#[expect(dead_code)] Permit),
    Waiting(Waiter),
    Refused(Refusal),
}

impl Request {
    fn poll(&mut self) -> &Self {
        if let Request::Waiting(waiter) = self
            && let Poll::Ready(turn) = waiter.poll_turn(&mut Context::from_waker(Waker::noop()))
        {
            *self = turn.map_or_else(Request::Refused, Request::Holding);
        }
        self
    }

    fn is_granted(&mut self) -> bool {
        matches!(self.poll(), Request::Holding(_))
    }

    fn was_displaced(&mut self) -> bool {
        matches!(self.poll(), Request::Refused(Refusal::QueueFull))
    }
}

fn fixed(limit: usize, max_queue: usize) -> Limits {
    Limits { max_concurrency: Concurrency::Fixed(limit), max_queue, queue_timeout: HOUR, ..Limits::default() }
}

fn gate(limits: Limits) -> Arc<Gate> {
    let gate = Arc::new(Gate::new("default"));
    gate.set_limits(limits, 0);
    gate
}

fn applicant(arrival: Nanos, objective: Nanos, priority: Priority) -> Applicant {
    Applicant { arrival, objective, priority, endpoint: 0, caller: Caller::Key(0) }
}

fn enter(gate: &Arc<Gate>, arrival: Nanos, priority: Priority) -> Request {
    static BEGAN: LazyLock<Nanos> = LazyLock::new(clock::now);
    let arrival = *BEGAN + arrival;
    match gate.enter(&applicant(arrival, HOUR, priority), clock::now()) {
        Admission::Granted(permit) => Request::Holding(permit),
        Admission::Queued(waiter) => Request::Waiting(waiter),
        _ => Request::Refused(Refusal::QueueFull),
    }
}

#[test]
fn the_earliest_arrival_goes_first_and_a_raised_limit_admits_the_rest() {
    let gate = gate(fixed(1, 2));
    let [holder, mut late, mut early] = [1, 9, 5].map(|arrival| enter(&gate, arrival, Priority::Normal));
    drop(holder);
    assert!(early.is_granted() && !late.is_granted());
    gate.set_limits(Limits::default(), clock::now());
    assert!(late.is_granted());
}

#[test]
fn a_higher_priority_goes_first_and_takes_a_lower_ones_place_in_a_full_queue() {
    let gate = gate(fixed(1, 2));
    let [holder, mut low, mut normal, mut critical, mut another] =
        [Priority::Low, Priority::Low, Priority::Normal, Priority::Critical, Priority::Normal]
            .map(|priority| enter(&gate, 1, priority));
    assert!(low.was_displaced() && another.was_displaced());
    drop(holder);
    assert!(critical.is_granted() && !normal.is_granted());
    drop(critical);
    assert!(normal.is_granted());
}

#[test]
fn an_adaptive_queue_serves_the_newest_once_it_stands_and_nobody_too_late() {
    let gate = gate(Limits { queue_order: QueueOrder::Adaptive, ..fixed(1, 10) });
    let at = |hours: f64| (hours * HOUR as f64) as Nanos;
    let apply = |now| gate.enter(&applicant(now, HOUR, Priority::Normal), now);
    let Admission::Granted(mut holder) = apply(0) else { panic!() };
    let [mut first, mut second, mut third] = [0.0, 0.1, 0.2].map(|hours| match apply(at(hours)) {
        Admission::Queued(waiter) => Request::Waiting(waiter),
        _ => panic!(),
    });
    let raise_limit = |limit, hours| {
        gate.set_limits(Limits { queue_order: QueueOrder::Adaptive, ..fixed(limit, 10) }, at(hours));
    };
    raise_limit(2, 0.3);
    assert!(first.is_granted() && !second.is_granted());
    raise_limit(3, 0.5);
    assert!(third.is_granted() && !second.is_granted());
    holder.lend(at(1.2));
    assert!(matches!(second.poll(), Request::Refused(Refusal::TooLate)));
}

#[test]
fn a_lent_slot_may_come_back_after_its_endpoint_has_been_forgotten() {
    let gate = gate(Limits { max_concurrency: Concurrency::Auto, ..fixed(1, 10) });
    let take = |endpoint, now| {
        let applicant = Applicant { endpoint, ..applicant(now, SECOND, Priority::Normal) };
        let Admission::Granted(permit) = gate.enter(&applicant, now) else { panic!() };
        permit
    };
    let mut lent = Vec::from_iter((0..200).map(|endpoint| take(endpoint, 0)));
    lent.iter_mut().for_each(|permit| permit.lend(0));
    for second in 1..60 {
        gate.status(second * SECOND);
    }
    lent.iter_mut().for_each(|permit| permit.reclaim(None, 60 * SECOND));
    let others = Vec::from_iter((200..400).map(|endpoint| take(endpoint, 60 * SECOND)));
    drop((lent, others));
    gate.set_limits(fixed(1, 10), 61 * SECOND);
    assert!(gate.is_empty());
}

/// What a dry run would shed of so many requests a second for 10 s, each of which ends at `end_of` its number.
fn would_shed(limits: Limits, rate: u64, end_of: impl Fn(u64) -> Nanos) -> u64 {
    let gate = gate(Limits { dry_run: true, ..limits });
    let mut inside = std::collections::VecDeque::<(Nanos, Permit)>::new();
    let mut shed = 0;
    for number in 0..10 * rate {
        let now = number * SECOND / rate;
        while let Some((end, permit)) = inside.pop_front_if(|(end, _)| *end <= now) {
            permit.answered(0, end);
        }
        let applicant = applicant(now, 250 * MILLISECOND, Priority::Normal);
        let admission = gate.enter(&applicant, now);
        shed += u64::from(matches!(admission, Admission::WouldShed(_)));
        let (Admission::Granted(permit) | Admission::WouldShed(permit)) = admission else { panic!() };
        inside.push_back((end_of(number), permit));
    }
    assert_eq!(gate.status(10 * SECOND).limit(), None);
    shed
}

#[test]
fn a_dry_run_counts_the_excess_and_lets_everything_through() {
    let adaptive = Limits { queue_order: QueueOrder::Adaptive, ..fixed(6, 1024) };
    let auto = Limits { max_concurrency: Concurrency::Auto, ..adaptive };
    let at_200_a_second = |number| (number + 4) * 5 * MILLISECOND;
    let in_350_ms = |number| (number * 5 + 350) * MILLISECOND;
    for limits in [adaptive, auto] {
        assert_eq!(would_shed(limits, 200, at_200_a_second), 0);
        let shed = would_shed(limits, 400, at_200_a_second);
        assert!((1750..2250).contains(&shed), "2,000 were too many, and {limits:?} would shed {shed}");
    }
    assert_eq!(would_shed(auto, 200, in_350_ms), 0);
    // Six slots carry 17 a second of these.
    assert!((1750..1900).contains(&would_shed(adaptive, 200, in_350_ms)));
}

proptest! {
    #![proptest_config(crate::testing::seeded(64))]

    #[test]
    fn it_is_fair_and_leaks_nothing_under_random_cancellation(
        limit in 1..5usize,
        max_queue in 0..6usize,
        steps in prop::collection::vec((any::<bool>(), any::<bool>(), any::<prop::sample::Index>()), 0..200),
    ) {
        let gate = gate(fixed(limit, max_queue));
        let mut requests = Vec::new();
        for (now, (enters, look, which)) in (0..).zip(steps) {
            if enters || requests.is_empty() {
                let new = Some(enter(&gate, now, Priority::Normal)).filter(|new| !matches!(new, Request::Refused(_)));
                prop_assert_eq!(new.is_some(), requests.len() < limit + max_queue);
                requests.extend(new);
            } else {
                requests.remove(which.index(requests.len()));
            }
            // Only some are polled, so that some are dropped after their grant and before they learn of it.
            for (index, request) in requests.iter_mut().enumerate().filter(|_| look) {
                prop_assert_eq!(request.is_granted(), index < limit);
            }
        }
        drop(requests);
        prop_assert!(gate.is_empty());
    }
}
