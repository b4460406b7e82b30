//! All numbers of the process, made by replaying the workers' events in order of time.

use std::collections::{BTreeMap, HashMap};

use super::histogram::{Buckets, Histogram};
use super::occupancy::Occupancy;
use super::open::{OpenRequest, Stage};
use super::route_stats::{RouteSnapshot, RouteStats, TIMELINE_STEP};
use super::rules::Rules;
use super::sample::{Kind, Phase, Reason, Sample};
use super::summary::Summary;
use super::traffic::{Stretch, Traffic};
use super::window::{Slot, Window, summarise};
use crate::time::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RouteId(u32);

impl RouteId {
    /// Routes are numbered from 0, without gaps.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolId(u32);

/// Names one request from its `Began` to its `Ended`. Its worker then uses the number again.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub worker: u32,
    pub number: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Began {
        route: RouteId,
        pool: PoolId,
        kind: Kind,
        started: Nanos,
    },
    Queued,
    /// It holds a slot of its pool, and is on its way to the service.
    Admitted,
    /// The service has taken more of the request, or sent more of the reply. `kept_moving` is as in a [`Sample`].
    ServiceMoved {
        kept_moving: bool,
    },
    /// A wait for the client has begun or ended. `so_far` is the sum of all that have ended.
    ClientWait {
        so_far: Nanos,
        goes_on: bool,
    },
    /// The service's answer has ended, and the slot is free.
    Answered,
    /// It has left the queue or its slot without an answer.
    GivenUp,
    /// This also leaves the queue or frees the slot, so that no path can leak either.
    Ended(Sample),
}

/// What all routes share.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub buckets: Buckets,
    /// Lengths, rising.
    pub windows: Vec<Nanos>,
    pub window_labels: Vec<String>,
}

impl Layout {
    /// How far back each window reaches at `now`.
    pub fn covered(&self, now: Nanos) -> impl Iterator<Item = Nanos> {
        self.windows.iter().map(move |length| Window::covered(*length, now))
    }
}

#[derive(Clone, Debug, Default)]
pub struct PoolStats {
    pub name: String,
    pub limit: Option<usize>,
    pub active: Occupancy,
    pub queued: Occupancy,
    pub phases: [Histogram; Phase::ALL.len()],
    /// When the service last made progress with any of the pool's requests.
    moved_at: Nanos,
}

#[derive(Clone, Copy, Debug)]
struct Open {
    route: RouteId,
    pool: PoolId,
    kind: Kind,
    request: OpenRequest,
}

#[derive(Debug)]
pub struct Snapshot {
    pub now: Nanos,
    pub answered_at: Option<Nanos>,
    pub layout: Layout,
    pub routes: Vec<RouteSnapshot>,
    pub pools: Vec<PoolStats>,
    /// One stretch a second, newest first.
    pub traffic: Vec<Stretch>,
}

/// The last five minutes, still packed, so that the ledger need not be held while they are read.
pub struct Timeline(BTreeMap<u64, Vec<Slot>>);

impl Timeline {
    /// The steps that had traffic, by their start.
    pub fn steps(&self) -> impl Iterator<Item = (Nanos, Summary)> {
        self.0.iter().map(|(number, slots)| (number * TIMELINE_STEP, summarise(slots, [])))
    }
}

#[derive(Debug)]
pub struct Ledger {
    now: Nanos,
    layout: Layout,
    routes: Vec<RouteStats>,
    route_ids: HashMap<String, RouteId>,
    pools: Vec<PoolStats>,
    traffic: Traffic,
    /// The open requests, by worker and ticket number.
    open: Vec<Vec<Option<Open>>>,
}

impl Ledger {
    pub fn new(layout: Layout) -> Self {
        Ledger {
            now: 0,
            layout,
            routes: Vec::new(),
            route_ids: HashMap::new(),
            pools: Vec::new(),
            traffic: Traffic::default(),
            open: Vec::new(),
        }
    }

    /// Adds a route, or gives new rules to the one of that name, which keeps its counts.
    pub fn define_route(&mut self, name: &str, rules: &Rules, pool: PoolId, probe: bool) -> RouteId {
        let id = *self.route_ids.entry(name.to_owned()).or_insert_with(|| {
            self.routes.push(RouteStats::new(name.to_owned(), rules.clone(), &self.layout.windows));
            RouteId(self.routes.len() as u32 - 1)
        });
        let route = &mut self.routes[id.0 as usize];
        route.rules = rules.clone();
        route.pool = pool.0 as usize;
        route.probe = probe;
        id
    }

    pub fn define_pool(&mut self, name: &str, limit: Option<usize>) -> PoolId {
        let index = self.pools.iter().position(|pool| pool.name == name).unwrap_or_else(|| {
            self.pools.push(PoolStats { name: name.to_owned(), ..PoolStats::default() });
            self.pools.len() - 1
        });
        self.pools[index].limit = limit;
        PoolId(index as u32)
    }

    /// How many routes and pools have been defined since the start.
    pub fn names(&self) -> usize {
        self.routes.len() + self.pools.len()
    }

    pub fn set_bounds(&mut self, bounds: &[Nanos]) {
        let from = &self.layout.buckets;
        let to = Buckets { bounds: bounds.to_vec(), native_schema: from.native_schema };
        self.routes.iter_mut().for_each(|route| route.totals.rebucket(from, &to));
        self.pools.iter_mut().flat_map(|pool| &mut pool.phases).for_each(|each| each.rebucket(from, &to));
        self.layout.buckets = to;
    }

    pub fn apply(&mut self, at: Nanos, ticket: Ticket, event: &Event) {
        // An event can be stamped just before a snapshot and written just after it.
        self.now = self.now.max(at);
        match event {
            &Event::Began { route, pool, kind, started } => {
                match kind {
                    Kind::Timed => self.traffic.arrive(self.now, at.saturating_sub(started)),
                    Kind::Stream | Kind::Unclocked => self.routes[route.0 as usize].totals.streams_open += 1,
                    Kind::Invalid | Kind::Probe => {}
                }
                *self.entry(ticket) =
                    Some(Open { route, pool, kind, request: OpenRequest::new(started, self.now) });
            }
            &Event::ServiceMoved { kept_moving } => self.note_progress(ticket, kept_moving),
            &Event::ClientWait { so_far, goes_on } => {
                let now = self.now;
                if let Some(open) = self.entry(ticket) {
                    open.request.note_client(now, so_far, goes_on);
                }
            }
            Event::Queued | Event::Admitted | Event::Answered | Event::GivenUp => self.step(ticket, event),
            Event::Ended(sample) => {
                self.step(ticket, event);
                if let Some(open) = self.entry(ticket).take() {
                    self.end(&open, sample);
                }
            }
        }
    }

    fn entry(&mut self, ticket: Ticket) -> &mut Option<Open> {
        let worker = ticket.worker as usize;
        let number = ticket.number as usize;
        if worker >= self.open.len() {
            self.open.resize(worker + 1, Vec::new());
        }
        let table = &mut self.open[worker];
        if number >= table.len() {
            table.resize(number + 1, None);
        }
        &mut table[number]
    }

    fn note_progress(&mut self, ticket: Ticket, kept_moving: bool) {
        let now = self.now;
        let Some(open) = self.entry(ticket) else { return };
        open.request.note_progress(now, kept_moving);
        let Open { route, pool, .. } = *open;
        self.routes[route.0 as usize].answered_at = Some(now);
        self.pools[pool.0 as usize].moved_at = now;
    }

    /// Takes a request out of the stage that it is in, and into the one that `event` begins.
    fn step(&mut self, ticket: Ticket, event: &Event) {
        let table = self.open.get_mut(ticket.worker as usize);
        let Some(Some(open)) = table.and_then(|table| table.get_mut(ticket.number as usize)) else { return };
        let pool = &mut self.pools[open.pool.0 as usize];
        match open.request.stage {
            Stage::Outside => {}
            Stage::Queued => pool.queued.leave(self.now),
            Stage::Active(visit) => {
                pool.active.leave(self.now);
                self.traffic.end_visit(self.now, visit, matches!(event, Event::Answered));
            }
        }
        open.request.stage = match event {
            Event::Queued => {
                pool.queued.enter(self.now);
                Stage::Queued
            }
            Event::Admitted => {
                pool.active.enter(self.now);
                open.request.note_progress(self.now, false);
                Stage::Active(self.traffic.begin_visit(self.now))
            }
            Event::Answered => {
                pool.moved_at = self.now;
                self.routes[open.route.0 as usize].answered_at = Some(self.now);
                Stage::Outside
            }
            _ => Stage::Outside,
        };
    }

    fn end(&mut self, open: &Open, sample: &Sample) {
        if open.kind == Kind::Timed {
            let refused = matches!(sample.failure, Some(Reason::ServiceStatus | Reason::RateLimited));
            self.traffic.end(self.now, sample.phases.total(), refused);
        }
        let buckets = &self.layout.buckets;
        self.routes[open.route.0 as usize].record(self.now, open.kind, sample, open.request.counted, buckets);
        if matches!(open.kind, Kind::Timed | Kind::Invalid) {
            for (histogram, phase) in self.pools[open.pool.0 as usize].phases.iter_mut().zip(Phase::ALL) {
                histogram.record(buckets.place(sample.phases[phase]));
            }
        }
    }

    /// When the service last ended or moved a reply to a timed request.
    pub fn answered_at(&self) -> Option<Nanos> {
        self.routes.iter().filter_map(|route| route.answered_at).max()
    }

    /// The timeline of one route, or of all together.
    pub fn timeline(&mut self, route: Option<&str>) -> Timeline {
        let mut steps = BTreeMap::<u64, Vec<Slot>>::new();
        let chosen = self.routes.iter_mut().filter(|each| route.is_none_or(|name| name == each.name));
        for slot in chosen.flat_map(|route| route.timeline(self.now)) {
            steps.entry(slot.number).or_default().push(slot);
        }
        Timeline(steps)
    }

    /// Everything as of `now`, with what is still in flight: overdue requests become misses here.
    pub fn snapshot(&mut self, now: Nanos) -> Snapshot {
        self.now = self.now.max(now);
        let mut in_flight = vec![Vec::new(); self.routes.len()];
        for open in self.open.iter_mut().flatten().flatten().filter(|open| open.kind == Kind::Timed) {
            let route = &mut self.routes[open.route.0 as usize];
            let request = open.request.at(self.now, &route.rules, self.pools[open.pool.0 as usize].moved_at);
            if request.judgement.is_missed {
                route.totals.count_objective(&request.judgement, &mut open.request.counted);
            }
            in_flight[open.route.0 as usize].push(request);
        }
        for pool in &mut self.pools {
            pool.active.advance(self.now);
            pool.queued.advance(self.now);
        }
        let mut routes: Vec<RouteSnapshot> =
            self.routes.iter_mut().map(|route| route.snapshot(self.now)).collect();
        routes.iter_mut().zip(in_flight).for_each(|(route, open)| route.in_flight = open);
        Snapshot {
            now: self.now,
            answered_at: self.answered_at(),
            layout: self.layout.clone(),
            routes,
            pools: self.pools.clone(),
            traffic: self.traffic.history(self.now),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::Percentile;
    use crate::measure::fixtures::{ended, ledger};
    use crate::time::{MILLISECOND, SECOND};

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
            ledger.apply(0, TICKET, &began);
            ledger.apply(time, TICKET, &ended(failure, time));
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
        ledger.apply(0, TICKET, &began);
        ledger.apply(0, TICKET, &Event::Admitted);
        for now in [2, 3] {
            ledger.apply(now * SECOND, TICKET, &Event::ServiceMoved { kept_moving: true });
            assert_eq!(stuck(&mut ledger, now * SECOND + 400 * MILLISECOND), 0);
        }
        assert_eq!(stuck(&mut ledger, 4 * SECOND), 1);
        let snapshot = ledger.snapshot(4 * SECOND);
        assert_eq!((objective(&snapshot), snapshot.routes[0].totals.objective_long_replies), ((1, 1), 1));
    }

    #[test]
    fn a_request_that_waits_for_its_client_is_neither_overdue_nor_stuck() {
        let (mut ledger, began) = ledger();
        ledger.apply(0, TICKET, &began);
        ledger.apply(0, TICKET, &Event::Admitted);
        ledger.apply(MILLISECOND, TICKET, &Event::ClientWait { so_far: 0, goes_on: true });
        let waiting = ledger.snapshot(9 * SECOND);
        let window = waiting.routes[0].windows().next().unwrap();
        assert_eq!(objective(&waiting), (0, 0));
        assert_eq!(window.honest.percentile(Percentile::MAX), Some(9 * SECOND));
        assert_eq!(window.judged().percentile(Percentile::MAX), Some(MILLISECOND));
        ledger.apply(10 * SECOND, TICKET, &Event::ClientWait { so_far: 9999 * MILLISECOND, goes_on: false });
        assert_eq!([10_400, 10_600].map(|millis| stuck(&mut ledger, millis * MILLISECOND)), [0, 1]);
    }

    #[test]
    fn a_queue_is_stuck_only_while_its_pool_answers_nobody() {
        let (mut ledger, began) = ledger();
        let ahead = Ticket { number: 1, ..TICKET };
        for (ticket, event) in
            [(ahead, began), (ahead, Event::Admitted), (TICKET, began), (TICKET, Event::Queued)]
        {
            ledger.apply(0, ticket, &event);
        }
        assert_eq!(stuck(&mut ledger, SECOND), 2);
        ledger.apply(2 * SECOND, ahead, &Event::Answered);
        assert_eq!(stuck(&mut ledger, 2 * SECOND), 0);
    }

    #[test]
    fn a_hanging_request_shows_at_once_and_counts_once() {
        let (mut ledger, began) = ledger();
        ledger.apply(0, TICKET, &began);
        ledger.apply(0, TICKET, &Event::Queued);
        assert_eq!(objective(&ledger.snapshot(400 * MILLISECOND)), (0, 0));
        ledger.apply(SECOND, TICKET, &Event::Admitted);
        for now in [3, 4] {
            let during = ledger.snapshot(now * SECOND);
            assert_eq!((objective(&during), during.routes[0].oldest_in_flight()), ((1, 1), now * SECOND));
            let pool = &during.pools[0];
            assert_eq!(
                (pool.queued.request_seconds(), pool.active.request_seconds()),
                (1.0, now as f64 - 1.0)
            );
        }
        // Stamped before the last snapshot: nothing that it showed may be taken back.
        ledger.apply(2 * SECOND, TICKET, &ended(None, MILLISECOND));
        let after = ledger.snapshot(9 * SECOND);
        assert_eq!((objective(&after), after.pools[0].active.request_seconds()), ((1, 1), 3.0));
    }
}
