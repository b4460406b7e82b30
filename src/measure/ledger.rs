//! All numbers of the process, made by replaying the workers' events in order of time.

use std::collections::{BTreeMap, HashMap};

use super::details::{Details, OpenDetail};
use super::endpoints::{Endpoints, Figures, Templates, teaches};
use super::histogram::{Buckets, Histogram};
use super::identity::{Identity, sighting};
use super::notable::Notable;
use super::occupancy::Occupancy;
use super::open::{OpenRequest, Stage};
use super::route_stats::{RouteSnapshot, RouteStats, TIMELINE_STEP};
use super::rules::Rules;
use super::sample::{Kind, Phase, Reason, Sample};
use super::summary::{Summary, Tally};
use super::traffic::{Stretch, Traffic};
use super::visits::{Group, PastVisit, VisitLog};
use super::window::{PackedStep, step_of, summarise};
use crate::base::time::Nanos;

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

impl PoolId {
    fn index(self) -> usize {
        self.0 as usize
    }
}

/// Names one request from its `Began` to its `Ended`. Its worker then uses the number again.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub worker: u32,
    pub number: u32,
}

#[derive(Clone, Debug)]
pub enum Event {
    Began {
        route: RouteId,
        pool: PoolId,
        kind: Kind,
        started: Nanos,
        identity: Option<Identity>,
    },
    Queued,
    /// A limit would have shed it, if this were no dry run.
    WouldShed,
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
    /// The number of the longest window's present step.
    fn longest_step(&self, now: Nanos) -> u64 {
        now / self.windows.last().map_or(1, |length| step_of(*length))
    }

    /// How far back each window reaches at `now`.
    pub fn covered(&self, now: Nanos) -> impl Iterator<Item = Nanos> {
        self.windows.iter().map(move |length| length + now % step_of(*length))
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

#[derive(Clone, Debug)]
struct Open {
    route: RouteId,
    pool: PoolId,
    kind: Kind,
    request: OpenRequest,
    identity: Option<Identity>,
    /// Its path was learnt while it hung, and must not count as seen twice.
    has_taught: bool,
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

impl Snapshot {
    /// All routes but the probes.
    pub fn timed_routes(&self) -> impl Iterator<Item = &RouteSnapshot> {
        self.routes.iter().filter(|route| !route.probe)
    }
}

/// The last five minutes, still packed, so that the ledger need not be held while they are read.
pub struct PackedTimeline(BTreeMap<u64, Vec<PackedStep>>);

impl PackedTimeline {
    /// The steps that had traffic, by their start.
    pub fn steps(&self) -> impl Iterator<Item = (Nanos, Summary)> {
        self.0.iter().map(|(number, steps)| (number * TIMELINE_STEP, summarise(steps, [])))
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
    visits: VisitLog,
    endpoints: Option<Endpoints>,
    notable: Notable,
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
            visits: VisitLog::default(),
            endpoints: None,
            notable: Notable::default(),
            open: Vec::new(),
        }
    }

    pub fn learn_endpoints(&mut self) {
        self.endpoints.get_or_insert_default();
    }

    /// Adds a route, or gives new rules to the one of that name, which keeps its counts.
    pub fn define_route(&mut self, name: &str, rules: &Rules, pool: PoolId, probe: bool) -> RouteId {
        let id = *self.route_ids.entry(name.to_owned()).or_insert_with(|| {
            self.routes.push(RouteStats::new(name.to_owned(), rules.clone(), &self.layout.windows));
            RouteId(self.routes.len() as u32 - 1)
        });
        let route = &mut self.routes[id.index()];
        route.rules = rules.clone();
        route.pool = pool.index();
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

    pub fn apply(&mut self, at: Nanos, ticket: Ticket, event: Event) {
        // An event can be stamped just before a snapshot and written just after it.
        self.now = self.now.max(at);
        match event {
            Event::Began { route, pool, kind, started, identity } => {
                match kind {
                    Kind::Timed => self.traffic.arrive(self.now, at.saturating_sub(started)),
                    Kind::Stream | Kind::Unclocked => self.routes[route.index()].totals.streams_open += 1,
                    Kind::Invalid | Kind::Probe => {}
                }
                let request = OpenRequest::new(started, self.now);
                *self.entry(ticket) = Some(Open { route, pool, kind, request, identity, has_taught: false });
            }
            Event::WouldShed => {
                if let Some(open) = find(&mut self.open, ticket) {
                    self.routes[open.route.index()].totals.would_shed += 1;
                }
            }
            Event::ServiceMoved { kept_moving } => self.note_progress(ticket, kept_moving),
            Event::ClientWait { so_far, goes_on } => self.note_client(ticket, so_far, goes_on),
            Event::Queued | Event::Admitted | Event::Answered | Event::GivenUp => self.step(ticket, &event),
            Event::Ended(ref sample) => {
                self.step(ticket, &event);
                if let Some(open) = self.entry(ticket).take() {
                    self.end(open, sample);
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
        let Some(open) = find(&mut self.open, ticket) else { return };
        open.request.note_progress(self.now, kept_moving);
        self.routes[open.route.index()].answered_at = Some(self.now);
        self.pools[open.pool.index()].moved_at = self.now;
    }

    fn note_client(&mut self, ticket: Ticket, so_far: Nanos, goes_on: bool) {
        let Some(open) = find(&mut self.open, ticket) else { return };
        open.request.note_client(self.now, so_far, goes_on);
        if let Stage::Active(visit) = &mut open.request.stage {
            self.traffic.await_client(self.now, visit, goes_on);
        }
    }

    /// Takes a request out of the stage that it is in, and into the one that `event` begins.
    fn step(&mut self, ticket: Ticket, event: &Event) {
        let Some(open) = find(&mut self.open, ticket) else { return };
        let pool = &mut self.pools[open.pool.index()];
        let left = match open.request.stage {
            Stage::Queued => {
                pool.queued.leave(self.now);
                Stage::Outside
            }
            Stage::Active(mut visit) => {
                pool.active.leave(self.now);
                self.traffic.end_visit(self.now, &mut visit, matches!(event, Event::Answered));
                Stage::Back { began: visit.began, ended: self.now }
            }
            outside => outside,
        };
        open.request.stage = match event {
            Event::Queued => {
                self.traffic.hold_back(self.now);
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
                self.routes[open.route.index()].answered_at = Some(self.now);
                left
            }
            _ => left,
        };
    }

    fn end(&mut self, open: Open, sample: &Sample) {
        if open.kind == Kind::Timed {
            let refused = matches!(sample.failure, Some(Reason::ServiceStatus | Reason::RateLimited));
            self.traffic.end(self.now, sample.phases.total(), refused);
            if sample.failure == Some(Reason::QueueFull) {
                self.traffic.hold_back(self.now);
            }
        }
        let buckets = &self.layout.buckets;
        let route = open.route.index();
        let tally = &Tally::of(sample.outcome(), &sample.phases);
        let judgement =
            self.routes[route].record(self.now, open.kind, sample, tally, open.request.counted, buckets);
        if !matches!(open.kind, Kind::Timed | Kind::Invalid) {
            return;
        }
        for (histogram, phase) in self.pools[open.pool.index()].phases.iter_mut().zip(Phase::ALL) {
            histogram.record(buckets.place(sample.phases[phase]));
        }
        let is_missed = judgement.is_missed;
        let mut group = route as Group;
        if let Some(endpoints) = &mut self.endpoints {
            group = endpoints.record(
                self.layout.longest_step(self.now),
                sighting(open.identity.as_ref(), route),
                !open.has_taught && teaches(sample.code, sample.failure, is_missed),
                Figures::Ended { tally, honest: judgement.honest, is_missed },
            );
        }
        if let Stage::Back { began, ended } = open.request.stage {
            let micros = u32::try_from((ended - began) / 1000).unwrap_or(u32::MAX);
            self.visits.push(PastVisit { began, micros, group, is_served: sample.failure.is_none() });
        }
        if let Some(identity) = open.identity {
            self.notable.offer(self.now, route, identity, sample, is_missed);
        }
    }

    /// The latest visits to the service, in order of arrival.
    pub fn visits(&mut self) -> Vec<PastVisit> {
        self.visits.recent(self.now)
    }

    /// How many timed requests the service has served since the start.
    pub fn served(&self) -> u64 {
        self.visits.served
    }

    /// Whether any request is open that is no stream.
    pub fn has_open_requests(&self) -> bool {
        self.open.iter().flatten().flatten().any(|open| open.kind == Kind::Timed)
    }

    pub fn templates(&self) -> Option<Templates> {
        self.endpoints.as_ref().map(Endpoints::templates)
    }

    /// The endpoints and single requests, as of the last event or snapshot.
    pub fn details(&mut self) -> Details {
        let step = self.layout.longest_step(self.now);
        let mut in_flight = Vec::new();
        for open in self.open.iter_mut().flatten().flatten().filter(|open| open.kind == Kind::Timed) {
            let route = open.route.index();
            let moved_at = self.pools[open.pool.index()].moved_at;
            let request = open.request.at(self.now, &self.routes[route].rules, moved_at);
            // An endpoint that only ever hangs would else have no name until its requests time out.
            let hangs = request.judgement.is_missed && request.phase == Phase::Upstream;
            if let Some(endpoints) = self.endpoints.as_mut().filter(|_| hangs && !open.has_taught) {
                endpoints.teach(step, sighting(open.identity.as_ref(), route));
                open.has_taught = true;
            }
            in_flight.push(OpenDetail { route, identity: open.identity.clone(), request });
        }
        Details { in_flight, notable: self.notable.all(self.now), endpoints: self.endpoints.clone(), step }
    }

    /// When the service last ended or moved a reply to a timed request.
    pub fn answered_at(&self) -> Option<Nanos> {
        self.routes.iter().filter_map(|route| route.answered_at).max()
    }

    /// The timeline of one route, or of all together.
    pub fn timeline(&mut self, route: Option<&str>) -> PackedTimeline {
        let mut steps = BTreeMap::<u64, Vec<PackedStep>>::new();
        let chosen = self.routes.iter_mut().filter(|each| route.is_none_or(|name| name == each.name));
        for step in chosen.flat_map(|route| route.timeline(self.now)) {
            steps.entry(step.number).or_default().push(step);
        }
        PackedTimeline(steps)
    }

    /// Everything as of `now`, with what is still in flight: overdue requests become misses here.
    pub fn snapshot(&mut self, now: Nanos) -> Snapshot {
        self.now = self.now.max(now);
        let mut in_flight = vec![Vec::new(); self.routes.len()];
        for open in self.open.iter_mut().flatten().flatten().filter(|open| open.kind == Kind::Timed) {
            let route = &mut self.routes[open.route.index()];
            let request = open.request.at(self.now, &route.rules, self.pools[open.pool.index()].moved_at);
            if request.judgement.is_missed {
                route.totals.count_objective(&request.judgement, &mut open.request.counted);
            }
            in_flight[open.route.index()].push(request);
        }
        for pool in &mut self.pools {
            pool.active.advance(self.now);
            pool.queued.advance(self.now);
        }
        let routes = self.routes.iter_mut().zip(in_flight);
        let routes = routes.map(|(route, open)| route.snapshot(self.now, open)).collect();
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

/// This takes only the table, so that the ledger's other fields can be changed while the request is borrowed.
fn find(open: &mut [Vec<Option<Open>>], ticket: Ticket) -> Option<&mut Open> {
    open.get_mut(ticket.worker as usize)?.get_mut(ticket.number as usize)?.as_mut()
}
