//! All numbers of the process, made by replaying the workers' events in order of time.

use std::collections::{BTreeMap, HashMap};

use super::arrivals::{Arrivals, Belonging, EndedRequest, Quantities, Quantity};
use super::dependencies::ServiceWork;
use super::details::{Details, OpenDetail, StreamDetail};
use super::endpoints::{Ended, Endpoints, Figures, Templates, teaches};
use super::event::{Event, PoolId, RouteId, Ticket};
use super::histogram::Buckets;
use super::identity::{Identity, sighting};
use super::misses::MissLog;
use super::notable::Notable;
use super::open::{OpenRequest, OpenStream, Stage};
use super::pulse::Load;
use super::route_stats::{RouteStats, TIMELINE_LENGTH};
use super::rules::Rules;
use super::sample::{Kind, Phase, Reason, Sample};
use super::snapshot::{Layout, PackedTimeline, PoolStats, Snapshot};
use super::summary::Tally;
use super::traffic::Traffic;
use super::visits::{Group, PastVisit, VisitLog};
use super::window::PackedStep;
use crate::base::time::Nanos;

#[derive(Clone, Debug)]
struct Open {
    route: RouteId,
    pool: PoolId,
    kind: Kind,
    request: OpenRequest,
    identity: Option<Box<Identity>>,
    /// Its path was learnt while it hung, and must not count as seen twice.
    has_taught: bool,
    stream: Option<Box<OpenStream>>,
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
    /// This is set only where spans are wanted.
    pub misses: Option<MissLog>,
    arrivals: Arrivals,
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
            misses: None,
            arrivals: Arrivals::default(),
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
                *self.entry(ticket) =
                    Some(Open { route, pool, kind, request, identity, has_taught: false, stream: None });
            }
            Event::Named(operation) => {
                if let Some(identity) = find(&mut self.open, ticket).and_then(|open| open.identity.as_mut()) {
                    identity.operation = Some(operation);
                }
            }
            Event::BecameStream { sample, is_subscription } => {
                self.open_stream(ticket, OpenStream { since: self.now, sample: *sample, is_subscription });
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
                open.request.leave_queue(self.now);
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

    /// The objective's counters take a stream at once, since it may stay open for days.
    #[inline(never)]
    fn open_stream(&mut self, ticket: Ticket, stream: OpenStream) {
        self.step(ticket, &Event::Answered);
        let Some(open) = find(&mut self.open, ticket) else { return };
        self.traffic.end(self.now, stream.sample.latency(), false);
        let route = &mut self.routes[open.route.index()];
        route.totals.streams_open += 1;
        route
            .totals
            .count_objective(&route.rules.judge(Kind::Timed, &stream.sample), &mut open.request.counted);
        open.stream = Some(Box::new(stream));
    }

    fn end(&mut self, open: Open, sample: &Sample) {
        if open.kind == Kind::Timed && open.stream.is_none() {
            let refused = matches!(sample.failure, Some(Reason::ServiceStatus | Reason::RateLimited));
            self.traffic.end(self.now, sample.phases.total(), refused);
            if sample.failure == Some(Reason::QueueFull) {
                self.traffic.hold_back(self.now);
            }
        }
        let buckets = &self.layout.buckets;
        let route = open.route.index();
        let tally = &Tally::of_sample(sample);
        let judgement =
            self.routes[route].record(self.now, open.kind, sample, tally, open.request.counted, buckets);
        let mut ended = EndedRequest {
            tally,
            judgement: &judgement,
            objective: self.routes[route].rules.objective,
            reason: sample.failure,
            code: Some(sample.code),
            belonging: Belonging {
                route: Some(route),
                endpoint: None,
                caller: open.identity.as_ref().map(|each| each.caller),
            },
        };
        if !matches!(open.kind, Kind::Timed | Kind::Invalid) {
            if judgement.mark.is_some() {
                self.arrivals.add(self.now, &EndedRequest { tally: &Tally::default(), ..ended });
            }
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
                sighting(open.identity.as_deref(), route),
                !open.has_taught && teaches(sample.code, sample.failure, &judgement),
                Figures::Ended(&Ended { at: self.now, tally, judgement: &judgement, stream: sample.stream }),
            );
            ended.belonging.endpoint = Some(group);
        }
        self.arrivals.add(self.now, &ended);
        if let Stage::Back { began, ended } = open.request.stage {
            let micros = u32::try_from((ended - began) / 1000).unwrap_or(u32::MAX);
            self.visits.push(PastVisit { began, micros, group, is_served: sample.failure.is_none() });
        }
        if let Some(identity) = open.identity {
            if let Some(misses) = self.misses.as_mut().filter(|_| is_missed) {
                misses.offer(self.now, route, &identity, sample);
            }
            self.notable.offer(self.now, route, identity, group, sample, is_missed);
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

    /// What the service has at `now`, and what has left it since this was last asked.
    pub fn take_service_work(&mut self, now: Nanos) -> ServiceWork {
        let (ended, failed) = self.visits.take_latest();
        let inside = self.pools.iter().map(|pool| pool.active.level()).sum();
        let began = |open: &Open| match open.request.stage {
            Stage::Active(visit) => Some(visit.began),
            _ => None,
        };
        let oldest = (inside > 0).then(|| self.open.iter().flatten().flatten().filter_map(began).min());
        ServiceWork { inside, oldest: oldest.flatten().unwrap_or(now), ended, failed }
    }

    pub fn load(&mut self, now: Nanos) -> Load {
        self.now = self.now.max(now);
        let mut load = Load::default();
        for pool in &mut self.pools {
            pool.active.advance(self.now);
            load.inside += pool.active.level();
            load.request_seconds += pool.active.request_seconds();
            load.answered_at = load.answered_at.max(pool.moved_at);
        }
        load
    }

    pub fn add_vitals(&mut self, vitals: &Quantities) {
        self.arrivals.forget_before(self.now.saturating_sub(TIMELINE_LENGTH));
        if !vitals.is_empty() {
            self.arrivals.add_vitals(self.now, vitals);
        }
    }

    /// The misses among the requests that have arrived in this last time, and all that are overdue.
    pub fn misses_within(&self, time: Nanos) -> u64 {
        let steps = self.arrivals.steps().rev().take_while(|(start, _)| start + time >= self.now);
        let ended: f64 = steps.map(|(_, step)| step.sums[Quantity::Misses]).sum();
        let is_overdue = |open: &&Open| {
            let rules = &self.routes[open.route.index()].rules;
            open.kind == Kind::Timed
                && open.stream.is_none()
                && open.request.at(self.now, rules, 0).judgement.is_missed
        };
        ended as u64 + self.open.iter().flatten().flatten().filter(is_overdue).count() as u64
    }

    /// Whether any request is open that will end by itself, as a subscription or a tunnel does not.
    pub fn has_open_requests(&self) -> bool {
        let mut timed = self.open.iter().flatten().flatten().filter(|open| open.kind == Kind::Timed);
        timed.any(|open| open.stream.as_ref().is_none_or(|stream| !stream.is_subscription))
    }

    pub fn templates(&self) -> Option<Templates> {
        self.endpoints.as_ref().map(Endpoints::templates)
    }

    /// The endpoints and single requests, as of the last event or snapshot.
    pub fn details(&mut self) -> Details {
        let step = self.layout.longest_step(self.now);
        let since = self.now.saturating_sub(self.layout.covered(self.now).last().unwrap_or(0));
        self.arrivals.forget_before(self.now.saturating_sub(TIMELINE_LENGTH));
        let mut in_flight = Vec::new();
        let mut streams = Vec::new();
        for open in self.open.iter_mut().flatten().flatten().filter(|open| open.kind == Kind::Timed) {
            let route = open.route.index();
            if let Some(stream) = &open.stream {
                if let Some(endpoints) = self.endpoints.as_mut().filter(|_| !open.has_taught) {
                    endpoints.teach(step, sighting(open.identity.as_deref(), route));
                    open.has_taught = true;
                }
                if stream.since >= since {
                    let judgement = self.routes[route].rules.judge(Kind::Timed, &stream.sample);
                    streams.push(StreamDetail {
                        route,
                        identity: open.identity.as_deref().cloned(),
                        stream: **stream,
                        judgement,
                    });
                }
                continue;
            }
            let moved_at = self.pools[open.pool.index()].moved_at;
            let request = open.request.at(self.now, &self.routes[route].rules, moved_at);
            // An endpoint that only ever hangs would else have no name until its requests time out.
            let hangs = request.judgement.is_missed && request.phase == Phase::Upstream;
            if let Some(endpoints) = self.endpoints.as_mut().filter(|_| hangs && !open.has_taught) {
                endpoints.teach(step, sighting(open.identity.as_deref(), route));
                open.has_taught = true;
            }
            in_flight.push(OpenDetail { route, identity: open.identity.as_deref().cloned(), request });
        }
        Details {
            in_flight,
            streams,
            notable: self.notable.all(self.now),
            endpoints: self.endpoints.clone(),
            arrivals: self.arrivals.clone(),
            now: self.now,
            step,
        }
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
        let mut streams = vec![Vec::new(); self.routes.len()];
        for open in self.open.iter_mut().flatten().flatten().filter(|open| open.kind == Kind::Timed) {
            if let Some(stream) = &open.stream {
                streams[open.route.index()].push(&**stream);
                continue;
            }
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
        let routes = self.routes.iter_mut().zip(in_flight).zip(streams);
        let routes =
            routes.map(|((route, open), streams)| route.snapshot(self.now, open, &streams)).collect();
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
