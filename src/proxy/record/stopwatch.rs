//! Times one request, and records it exactly once.
//!
//! A stopwatch cannot be cloned, and only its `Drop` records. So however a request ends, by a reply, an
//! error or a dropped future, it is counted, and its gauges fall. Unless told otherwise it was abandoned.

use std::rc::Rc;
use std::sync::Arc;

use tracing::{Span, debug, debug_span};

use super::completed::CompletedRequest;
use super::connection::ConnectionRecorder;
use super::head::RecordedHead;
use super::pace::Pace;
use super::streaming::Streaming;
use super::waits::Waits;
use crate::base::time::{Nanos, seconds};
use crate::measure::{
    Code, Event, GrpcStatus, Kind, Method, Outcome, Phase, Phases, Reason, Sample, StreamTimes, Ticket, Trace,
};
use crate::proxy::route::Route;
use crate::sys::clock;
use crate::sys::net::Arrival;
use crate::wire::failure::Failure;

/// What is known of a request when its stopwatch starts.
pub struct Start {
    pub route: Arc<Route>,
    pub kind: Kind,
    pub head: Option<RecordedHead>,
    pub trace: Option<Trace>,
    pub arrival: Arrival,
    /// The time that the request spent before it reached this machine.
    pub front: Nanos,
    /// When the last bytes of its head reached the kernel.
    pub head_ended: Nanos,
}

pub struct Stopwatch {
    connection: Rc<ConnectionRecorder>,
    route: Arc<Route>,
    ticket: Ticket,
    kind: Kind,
    method: Method,
    /// This is kept only while the access log is on.
    head: Option<Box<RecordedHead>>,
    trace: Option<Trace>,
    /// This is set for a gRPC call. One that is given up from then on has run into its deadline.
    grpc_due: Option<Nanos>,
    waits: Rc<Waits>,
    /// This is set once the service's head has come, if that was within the objective.
    pace: Option<Pace>,
    phases: Phases,
    phase: Phase,
    phase_began: Nanos,
    code: Option<Code>,
    failure: Option<Failure>,
    is_caller_mistake: bool,
    streaming: Option<Box<Streaming>>,
    delivered: Option<Nanos>,
    span: Span,
}

impl Stopwatch {
    /// The stopwatch is boxed because it changes hands many times.
    pub fn start(connection: &Rc<ConnectionRecorder>, start: Start, now: Nanos) -> Box<Self> {
        let Start { route, kind, head, trace, arrival, front, head_ended } = start;
        let recorder = &connection.recorder;
        let ticket = recorder.journal.ticket();
        let started = arrival.at.saturating_sub(front);
        let logged_head = head.as_ref().filter(|_| recorder.is_logging()).cloned().map(Box::new);
        let identity = head.map(|head| head.identity);

        if arrival.is_estimated {
            recorder.count_estimated_arrival();
        }

        let mut phases = Phases::default();
        phases[Phase::Front] = front;
        phases[Phase::Kernel] = arrival.waited;
        let method = identity.as_ref().map_or(Method::Other, |identity| identity.method);
        let span = debug_span!(
            parent: connection.span(),
            "request",
            id = %connection.next_request_id(),
            method = method.label(),
            path = identity.as_ref().map(|identity| &*identity.path),
            route = route.settings.name,
        );
        debug!(parent: &span, ?kind, kernel_seconds = seconds(arrival.waited), "began");
        let began = Event::Began { route: route.id, pool: route.pool, kind, started, identity };
        recorder.journal.write(now, ticket, began);

        let first_read = arrival.at + arrival.waited;
        let waits = Waits::new(
            recorder.clone(),
            (kind == Kind::Timed).then_some(ticket),
            route.settings.rules.objective,
            head_ended.saturating_sub(first_read),
            now,
        );
        Box::new(Stopwatch {
            connection: connection.clone(),
            route,
            ticket,
            kind,
            method,
            head: logged_head,
            trace,
            grpc_due: None,
            waits: Rc::new(waits),
            pace: None,
            phases,
            phase: Phase::Read,
            phase_began: first_read,
            code: None,
            failure: None,
            is_caller_mistake: false,
            streaming: None,
            delivered: None,
            span,
        })
    }

    /// A second stopwatch, for the stream that follows this request's headers.
    pub fn open_stream(&self, now: Nanos) -> Box<Self> {
        let arrival = Arrival::exact(now, now);
        let start = Start {
            route: self.route.clone(),
            kind: Kind::Stream,
            head: None,
            trace: None,
            arrival,
            front: 0,
            head_ended: now,
        };
        let mut stream = Stopwatch::start(&self.connection, start, now);
        // We cannot tell whether a tunnel has ended well, and a request that has failed must not fail twice.
        let is_judged = self.code != Some(Code::Http(101)) && self.failure.is_none();
        stream.streaming =
            is_judged.then(|| Box::new(Streaming { latency: self.phases.total(), ..Streaming::default() }));
        stream.method = self.method;
        stream.head.clone_from(&self.head);
        stream.trace = self.trace;
        stream.code = self.code;
        stream.failure = self.failure.clone();
        stream.grpc_due = self.grpc_due;
        stream
    }

    /// The reply is a stream, and the clock stopped `at` that moment. The stopwatch runs on for the phases and the outcome.
    pub fn stop_clock(&mut self, at: Nanos, now: Nanos, is_subscription: bool) {
        self.end_phase(now);
        let mut phases = self.phases;
        phases.truncate(phases.total().saturating_sub(now.saturating_sub(at)));
        let latency = phases.total();
        let client_time = self.waits.end(now);
        debug!(parent: &self.span, seconds = seconds(latency), "the reply is a stream");
        let streaming = Streaming { latency, client_time, code: self.code, is_subscription, longest_gap: 0 };
        let sample = Sample {
            method: self.method,
            code: self.code.unwrap_or(Code::Http(200)),
            failure: self.reason(),
            phases,
            trace: None,
            client_time,
            kept_moving: false,
            looks_unserved: false,
            is_caller_mistake: self.is_caller_mistake,
            stream: Some(streaming.times(None)),
        };
        self.note(Event::BecameStream { sample: Box::new(sample), is_subscription }, now);
        let waited = latency.saturating_sub(client_time.total());
        self.connection.recorder.note_ending(self.route.id, None, waited, now);
        self.pace = None;
        self.streaming = Some(Box::new(streaming));
    }

    /// A stream's service has been silent for this long.
    pub fn note_gap(&mut self, gap: Nanos) {
        if let Some(streaming) = &mut self.streaming {
            streaming.longest_gap = streaming.longest_gap.max(gap);
        }
    }

    /// The body of a 200 says what a 4xx would.
    pub fn note_caller_mistake(&mut self) {
        self.is_caller_mistake = true;
    }

    /// The request is a gRPC call, whose deadline counts as passed from `due` on.
    pub fn mark_grpc(&mut self, due: Nanos) {
        self.grpc_due = Some(due);
    }

    pub fn waits(&self) -> &Rc<Waits> {
        &self.waits
    }

    /// The service's head has come. The stopwatch must have entered `transfer`.
    pub fn note_reply_head(&mut self, now: Nanos) {
        let rules = &self.route.settings.rules;
        let is_in_time = self.phases.total() - self.phases[Phase::Upload] <= rules.objective;
        self.pace = is_in_time.then(|| Pace::new(now));
        self.waits.note_progress(false, now);
    }

    /// A piece of the reply's body has come, and it is not the last.
    pub fn note_reply_piece(&mut self, now: Nanos) {
        if let Some(pace) = &mut self.pace {
            pace.note_piece(now);
        }
        self.waits.note_progress(self.kept_moving(now), now);
    }

    fn kept_moving(&self, now: Nanos) -> bool {
        self.pace.is_some_and(|pace| pace.is_steady(now))
    }

    pub fn route(&self) -> &Route {
        &self.route
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn is_grpc(&self) -> bool {
        self.grpc_due.is_some()
    }

    pub fn phases(&self) -> &Phases {
        &self.phases
    }

    pub fn has_status(&self) -> bool {
        self.code.is_some()
    }

    pub fn span(&self) -> &Span {
        &self.span
    }

    /// Ends the present phase, and begins `next`.
    pub fn enter(&mut self, next: Phase, now: Nanos) {
        self.end_phase(now);
        self.phase = next;
        debug!(parent: &self.span, phase = next.label(), "entered a phase");
    }

    #[inline]
    fn end_phase(&mut self, now: Nanos) {
        let elapsed = now.saturating_sub(self.phase_began);
        let may_upload = matches!(self.phase, Phase::Queue | Phase::Upstream);
        let uploading = if may_upload { self.waits.take_uploading(now).min(elapsed) } else { 0 };
        self.phases[Phase::Upload] += uploading;
        let held = self.waits.take_held().min(elapsed - uploading);
        self.phases[Phase::Queue] += held;
        self.phases[self.phase] += elapsed - uploading - held;
        self.phase_began += elapsed;
    }

    /// Tells the pool's gauges of a step.
    pub fn note(&self, event: Event, now: Nanos) {
        if self.kind == Kind::Timed && self.streaming.is_none() {
            self.connection.recorder.journal.write(now, self.ticket, event);
        }
    }

    /// Takes the status that the service gave.
    pub fn set_status(&mut self, code: Code) {
        debug!(parent: &self.span, %code, "the service gave its status");
        let lacks_grpc_status = self.is_grpc() && matches!(code, Code::Http(300..));
        let reason = code.failure(&self.route.settings.error_codes);
        if let Some(reason) = reason.or(lacks_grpc_status.then_some(Reason::ServiceStatus)) {
            self.failure.get_or_insert(reason.into());
        }
        self.code = Some(code);
    }

    /// The first failure stands, and later ones are ignored.
    #[cold]
    pub fn fail(&mut self, failure: Failure) {
        if self.failure.is_some() {
            return;
        }
        let reason = failure.reason;
        self.failure = Some(failure);
        if self.is_grpc() {
            self.code = Some(Code::Grpc(reason.grpc_status()));
        } else if self.code.is_none() || reason.outcome() == Outcome::Abandoned {
            self.code = Some(Code::Http(reason.http_status().as_u16()));
        }
    }

    /// The reply's last byte is in the client's socket.
    pub fn deliver(mut self: Box<Self>, now: Nanos) {
        self.delivered = Some(now);
    }

    fn reason(&self) -> Option<Reason> {
        self.failure.as_ref().map(|failure| failure.reason)
    }

    /// After a stall we notice late that a client has left. It waited only until then, so the rest is cut off.
    /// Gives the moment at which the request ended for its client.
    fn stop_at_departure(&mut self, now: Nanos) -> Nanos {
        let departure =
            if self.reason() == Some(Reason::ClientLeft) { self.connection.departure() } else { None };
        let Some(left) = departure.filter(|left| *left < now) else { return now };
        self.phases.truncate(self.phases.total().saturating_sub(now - left));
        left
    }

    /// When a gRPC deadline passes, the caller, the service and the proxy all act on it. Whoever is first,
    /// the call has timed out.
    fn blame_deadline(&mut self, ended: Nanos) {
        let gave_up = matches!(self.reason(), Some(Reason::ClientLeft | Reason::NoReply | Reason::CutReply))
            || matches!(self.code, Some(Code::Grpc(GrpcStatus::DeadlineExceeded | GrpcStatus::Cancelled)));
        if gave_up && self.grpc_due.is_some_and(|due| ended >= due) {
            self.failure = None;
            self.fail(Reason::Deadline.into());
        }
    }

    /// Takes back a failure that is just the way in which a stream ends.
    #[inline(never)]
    fn end_stream(&mut self, streaming: &Streaming) -> StreamTimes {
        let times = streaming.times(self.reason());
        if self.kind == Kind::Timed && self.reason().is_some_and(|reason| streaming.is_served_despite(reason))
        {
            self.failure = None;
            self.code = streaming.code.or(self.code);
        }
        times
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        let now = self.delivered.unwrap_or_else(clock::now);
        if self.delivered.is_none() {
            self.fail(self.connection.default_failure());
        }
        self.end_phase(now);
        let ended = self.stop_at_departure(now);
        self.blame_deadline(ended);
        let streaming = self.streaming.take();
        let stream = streaming.as_ref().map(|streaming| self.end_stream(streaming));
        let client_time = streaming.map_or_else(|| self.waits.end(now), |streaming| streaming.client_time);
        let kept_moving = self.kept_moving(now);
        // A caller who leaves a reply that is moving has not been waiting in vain.
        let is_telling =
            self.kind == Kind::Timed && stream.is_none() && !(kept_moving && self.failure.is_some());
        let waited = self.phases.total().saturating_sub(client_time.total());
        let looks_unserved =
            is_telling && self.connection.recorder.note_ending(self.route.id, self.reason(), waited, now);
        let request = CompletedRequest {
            kind: self.kind,
            route: &self.route,
            client: self.connection.client,
            method: self.method,
            head: self.head.as_deref(),
            operation: self.waits.operation(),
            code: self.code.unwrap_or(Code::Http(200)),
            failure: self.failure.as_ref(),
            phases: self.phases,
            trace: self.trace,
            client_time,
            kept_moving,
            looks_unserved,
            is_caller_mistake: self.is_caller_mistake,
            stream,
        };
        debug!(
            parent: &self.span,
            outcome = request.outcome().label(),
            reason = self.reason().map(Reason::label),
            cause = request.failure.and_then(Failure::cause_text),
            code = %request.code,
            seconds = seconds(request.duration()),
            "ended",
        );
        self.connection.recorder.complete(self.ticket, &request, now);
    }
}
