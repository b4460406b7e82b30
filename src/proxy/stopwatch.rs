//! Times one request, and records it exactly once.
//!
//! A stopwatch cannot be cloned, and only its `Drop` records. So however a request ends, by a reply, an
//! error or a dropped future, it is counted, and its gauges fall. Unless told otherwise it was abandoned.

use std::rc::Rc;
use std::sync::Arc;

use http::request::Parts;

use super::access_log::Subject;
use super::client::Client;
use super::provenance::Trace;
use super::upload::UploadClock;
use super::{Route, failure, grpc};
use crate::clock;
use crate::measure::{Code, Event, GrpcStatus, Kind, Method, Outcome, Phase, Phases, Reason, Sample, Ticket};
use crate::net::Arrival;
use crate::time::Nanos;

pub struct Stopwatch {
    client: Rc<Client>,
    pub route: Arc<Route>,
    ticket: Ticket,
    kind: Kind,
    method: Method,
    phases: Phases,
    phase: Phase,
    phase_began: Nanos,
    code: Option<Code>,
    failure: Option<Reason>,
    delivered: Option<Nanos>,
    subject: Option<Box<Subject>>,
    pub grpc: Option<grpc::Call>,
    pub trace: Option<Trace>,
    pub upload: Option<Rc<UploadClock>>,
}

impl Stopwatch {
    /// Boxed, because it changes hands many times. `front` is the time that the request spent before it reached this machine.
    pub fn start(
        client: &Rc<Client>,
        route: Arc<Route>,
        kind: Kind,
        head: Option<&Parts>,
        (arrival, front, now): (Arrival, Nanos, Nanos),
    ) -> Box<Self> {
        let (worker, mut phases) = (&client.worker, Phases::default());
        (phases[Phase::Front], phases[Phase::Kernel]) = (front, arrival.waited);
        let ticket = worker.journal.ticket();
        let started = arrival.at.saturating_sub(front);
        worker.journal.write(now, ticket, Event::Began { route: route.id, pool: route.pool, kind, started });
        Box::new(Stopwatch {
            client: client.clone(),
            route,
            ticket,
            kind,
            method: head.and_then(|head| Method::from_label(head.method.as_str())).unwrap_or(Method::Other),
            phases,
            phase: Phase::Read,
            phase_began: arrival.at + arrival.waited,
            code: None,
            failure: None,
            delivered: None,
            subject: head
                .filter(|_| worker.shared.access_log.is_some())
                .map(|head| Box::new(Subject::of(head))),
            grpc: None,
            trace: None,
            upload: None,
        })
    }

    /// For a request that ended before it had a whole head.
    pub fn stillborn(client: &Rc<Client>, arrival: Arrival, reason: Reason) -> Box<Self> {
        let route = client.worker.routing().default_route();
        let mut stopwatch =
            Stopwatch::start(client, route, Kind::Stillborn, None, (arrival, 0, clock::now()));
        stopwatch.fail(reason);
        stopwatch
    }

    /// A second stopwatch, for the stream that follows this request's headers.
    pub fn open_stream(&self, now: Nanos) -> Box<Self> {
        let times = (Arrival { at: now, waited: 0 }, 0, now);
        let mut stream = Stopwatch::start(&self.client, self.route.clone(), Kind::Stream, None, times);
        (stream.code, stream.failure, stream.grpc) = (self.code, self.failure, self.grpc);
        stream
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn phases(&self) -> &Phases {
        &self.phases
    }

    pub fn has_status(&self) -> bool {
        self.code.is_some()
    }

    /// Ends the present phase, and begins `next`.
    pub fn enter(&mut self, next: Phase, now: Nanos) {
        let elapsed = now.saturating_sub(self.phase_began);
        let uploading = match (&self.upload, self.phase) {
            (Some(upload), Phase::Upstream) => upload.take_waited(now).min(elapsed),
            _ => 0,
        };
        self.phases[Phase::Upload] += uploading;
        self.phases[self.phase] += elapsed - uploading;
        (self.phase, self.phase_began) = (next, self.phase_began + elapsed);
    }

    /// Tells the pool's gauges of a step.
    pub fn note(&self, event: Event, now: Nanos) {
        if self.kind == Kind::Timed {
            self.client.worker.journal.write(now, self.ticket, event);
        }
    }

    /// The service's verdict.
    pub fn set_status(&mut self, code: Code) {
        let lacks_grpc_status = self.grpc.is_some() && matches!(code, Code::Http(status) if status >= 300);
        let failure = code.failure(&self.route.settings.error_codes);
        self.failure = self.failure.or(failure).or(lacks_grpc_status.then_some(Reason::ServiceStatus));
        self.code = Some(code);
    }

    /// The first failure stands.
    pub fn fail(&mut self, reason: Reason) {
        if self.failure.is_some() {
            return;
        }
        self.failure = Some(reason);
        if self.grpc.is_some() {
            self.code = Some(Code::Grpc(failure::grpc_status(reason)));
        } else if self.code.is_none() || reason.outcome() == Outcome::Abandoned {
            self.code = Some(Code::Http(failure::status(reason).as_u16()));
        }
    }

    /// The reply's last byte is in the client's socket.
    pub fn deliver(mut self: Box<Self>, now: Nanos) {
        self.delivered = Some(now);
    }

    /// When a gRPC deadline passes, the caller, the service and the proxy all act on it. Whoever is first,
    /// the call has timed out.
    fn blame_deadline(&mut self, ended: Nanos) {
        let gave_up = matches!(self.failure, Some(Reason::ClientLeft | Reason::NoReply | Reason::CutReply))
            || matches!(self.code, Some(Code::Grpc(GrpcStatus::DeadlineExceeded | GrpcStatus::Cancelled)));
        if gave_up && self.grpc.is_some_and(|call| call.is_about_due(ended)) {
            self.failure = None;
            self.fail(Reason::Deadline);
        }
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        let now = self.delivered.unwrap_or_else(clock::now);
        if self.delivered.is_none() {
            self.fail(self.client.default_failure());
        }
        self.enter(Phase::Transfer, now);
        // After a stall we notice late. The client waited only until it left.
        let left = if self.failure == Some(Reason::ClientLeft) { self.client.departure() } else { None };
        let ended = left.map_or(now, |left| left.min(now));
        if ended < now {
            self.phases.truncate(self.phases.total().saturating_sub(now - ended));
        }
        self.blame_deadline(ended);
        let sample = Sample {
            method: self.method,
            code: self.code.unwrap_or(Code::Http(200)),
            failure: self.failure,
            phases: self.phases,
            trace: self.trace.filter(|trace| trace.sampled).map(|trace| trace.id),
        };
        let worker = &self.client.worker;
        worker.journal.write(now, self.ticket, Event::Ended(sample));
        if let Some(log) = &worker.shared.access_log {
            let trace = self.trace.map(|trace| trace.id);
            log.write(
                self.kind,
                &Sample { trace, ..sample },
                &self.route,
                &self.client,
                self.subject.as_deref(),
            );
        }
    }
}
