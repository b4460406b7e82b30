//! What scrapes and watchers ask of the ledger. Each answer takes in the requests that are still open.

use std::collections::BTreeMap;

use super::{Ledger, Open};
use crate::base::time::Nanos;
use crate::measure::arrivals::{Quantities, Quantity};
use crate::measure::dependencies::ServiceWork;
use crate::measure::details::{Details, OpenDetail, StreamDetail};
use crate::measure::endpoints::{Endpoints, Templates};
use crate::measure::identity::sighting;
use crate::measure::open::Stage;
use crate::measure::pulse::Load;
use crate::measure::route_stats::TIMELINE_LENGTH;
use crate::measure::sample::{Kind, Phase};
use crate::measure::snapshot::{PackedTimeline, Snapshot};
use crate::measure::visits::PastVisit;
use crate::measure::window::PackedStep;

impl Ledger {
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
            let rules = &self.routes[route].rules;
            let identity = || open.identity.as_deref().cloned();
            // An endpoint that only streams or hangs would else have no name until one of its requests ends.
            let teaches = match &open.stream {
                Some(stream) => {
                    if stream.since >= since {
                        let judgement = rules.judge(Kind::Timed, &stream.sample);
                        streams.push(StreamDetail {
                            route,
                            identity: identity(),
                            stream: **stream,
                            judgement,
                        });
                    }
                    true
                }
                None => {
                    let request = open.request.at(self.now, rules, self.pools[open.pool.index()].moved_at);
                    let hangs = request.judgement.is_missed && request.phase == Phase::Upstream;
                    in_flight.push(OpenDetail { route, identity: identity(), request });
                    hangs
                }
            };
            if let Some(endpoints) = self.endpoints.as_mut().filter(|_| teaches && !open.has_taught) {
                endpoints.teach(step, sighting(open.identity.as_deref(), route));
                open.has_taught = true;
            }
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
