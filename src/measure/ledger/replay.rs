//! Applies the workers' events to the ledger, in order of time.

use super::{Ledger, Open};
use crate::base::time::Nanos;
use crate::measure::arrivals::{Belonging, EndedRequest};
use crate::measure::endpoints::{Ended, Figures, teaches};
use crate::measure::event::{Event, Ticket};
use crate::measure::identity::sighting;
use crate::measure::open::{OpenRequest, OpenStream, Stage};
use crate::measure::sample::{Kind, Phase, Reason, Sample};
use crate::measure::summary::Tally;
use crate::measure::visits::{Group, PastVisit};

impl Ledger {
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
}

/// This takes only the table, so that the ledger's other fields can be changed while the request is borrowed.
fn find(open: &mut [Vec<Option<Open>>], ticket: Ticket) -> Option<&mut Open> {
    open.get_mut(ticket.worker as usize)?.get_mut(ticket.number as usize)?.as_mut()
}
