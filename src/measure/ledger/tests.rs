use crate::base::time::{MILLISECOND, Nanos, SECOND};
use crate::measure::fixtures::{ended, ledger};
use crate::measure::*;

const TICKET: Ticket = Ticket { worker: 0, number: 0 };

fn objective(snapshot: &Snapshot) -> (u64, u64) {
    (snapshot.routes[0].totals.objective_requests, snapshot.routes[0].totals.objective_misses)
}

#[test]
fn each_ending_is_judged_by_the_honest_rules() {
    let quick = MILLISECOND;
    let slow = 2 * SECOND;
    let charge = Some(60 * SECOND);
    for (failure, time, honest, counts) in [
        (None, quick, Some(quick), (1, 0)),
        (None, slow, Some(slow), (1, 1)),
        (Some(Reason::QueueFull), quick, charge, (1, 1)),
        (Some(Reason::BodyTimeout), 90 * SECOND, Some(90 * SECOND), (1, 1)),
        (Some(Reason::ClientLeft), quick, None, (0, 0)),
        (Some(Reason::ClientLeft), slow, charge, (1, 1)),
        (Some(Reason::RateLimited), quick, None, (0, 0)),
        (Some(Reason::RateLimited), slow, None, (1, 1)),
    ] {
        let (mut ledger, began) = ledger();
        ledger.apply(0, TICKET, began);
        ledger.apply(time, TICKET, ended(failure, time));
        let snapshot = ledger.snapshot(time);
        let window = snapshot.routes[0].windows().next().unwrap();
        assert_eq!(window.honest.percentile(Percentile::MAX), honest, "{failure:?} after {time}");
        assert_eq!(snapshot.routes[0].totals.honest().count(), u64::from(honest.is_some()));
        assert_eq!(objective(&snapshot), counts, "{failure:?} after {time}");
    }
}

fn stuck(ledger: &mut Ledger, now: Nanos) -> usize {
    ledger.snapshot(now).routes[0].stuck().count()
}

#[test]
fn a_reply_that_moves_is_overdue_and_not_stuck() {
    let (mut ledger, began) = ledger();
    ledger.apply(0, TICKET, began);
    ledger.apply(0, TICKET, Event::Admitted);
    for now in [2, 3] {
        ledger.apply(now * SECOND, TICKET, Event::ServiceMoved { kept_moving: true });
        assert_eq!(stuck(&mut ledger, now * SECOND + 400 * MILLISECOND), 0);
    }
    assert_eq!(stuck(&mut ledger, 4 * SECOND), 1);
    let snapshot = ledger.snapshot(4 * SECOND);
    assert_eq!((objective(&snapshot), snapshot.routes[0].totals.objective_long_replies), ((1, 1), 1));
}

#[test]
fn a_request_that_waits_for_its_client_is_neither_overdue_nor_stuck() {
    let (mut ledger, began) = ledger();
    ledger.apply(0, TICKET, began);
    ledger.apply(0, TICKET, Event::Admitted);
    ledger.apply(MILLISECOND, TICKET, Event::ClientWait { so_far: 0, goes_on: true });
    let waiting = ledger.snapshot(9 * SECOND);
    let window = waiting.routes[0].windows().next().unwrap();
    assert_eq!(objective(&waiting), (0, 0));
    assert_eq!(window.honest.percentile(Percentile::MAX), Some(9 * SECOND));
    assert_eq!(window.judged().percentile(Percentile::MAX), Some(MILLISECOND));
    ledger.apply(10 * SECOND, TICKET, Event::ClientWait { so_far: 9999 * MILLISECOND, goes_on: false });
    assert_eq!([10_400, 10_600].map(|millis| stuck(&mut ledger, millis * MILLISECOND)), [0, 1]);
}

#[test]
fn a_queue_is_stuck_only_while_its_pool_answers_nobody() {
    let (mut ledger, began) = ledger();
    let ahead = Ticket { number: 1, ..TICKET };
    for (ticket, event) in
        [(ahead, began.clone()), (ahead, Event::Admitted), (TICKET, began), (TICKET, Event::Queued)]
    {
        ledger.apply(0, ticket, event);
    }
    assert_eq!(stuck(&mut ledger, SECOND), 2);
    ledger.apply(2 * SECOND, ahead, Event::Answered);
    assert_eq!(stuck(&mut ledger, 2 * SECOND), 0);
}

#[test]
fn a_hanging_request_shows_at_once_and_counts_once() {
    let (mut ledger, began) = ledger();
    ledger.apply(0, TICKET, began);
    ledger.apply(0, TICKET, Event::Queued);
    assert_eq!(objective(&ledger.snapshot(400 * MILLISECOND)), (0, 0));
    ledger.apply(SECOND, TICKET, Event::Admitted);
    for now in [3, 4] {
        let during = ledger.snapshot(now * SECOND);
        assert_eq!((objective(&during), during.routes[0].oldest_in_flight()), ((1, 1), now * SECOND));
        let pool = &during.pools[0];
        assert_eq!((pool.queued.request_seconds(), pool.active.request_seconds()), (1.0, now as f64 - 1.0));
    }
    // Stamped before the last snapshot: nothing that it showed may be taken back.
    ledger.apply(2 * SECOND, TICKET, ended(None, MILLISECOND));
    let after = ledger.snapshot(9 * SECOND);
    assert_eq!((objective(&after), after.pools[0].active.request_seconds()), ((1, 1), 3.0));
}
