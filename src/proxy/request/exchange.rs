//! One request from its head to its response's head: admit it, send it, and relay or refuse.

use std::pin::pin;
use std::rc::Rc;
use std::task::Context;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, HOST};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Version, request, response};

use super::application::Application;
use super::context::{RequestContext, Upgrade};
use super::forwarding::Forwarding;
use super::hold::Hold;
use super::outset::{hop_of, kind_of, lacks_memory, record_head, time_in_front, timeouts_of};
use super::relay::Relay;
use super::reply::Reply;
use super::timeouts::{Silence, Timeouts};
use super::upload::Upload;
use super::upload_watch::UploadWatch;
use super::watch::{Timing, Watch};
use crate::base::time::Nanos;
use crate::measure::{Caller, Code, Event, Kind, Outcome, Phase, Reason};
use crate::proxy::client::Client;
use crate::proxy::inspect::{Call, Question, Stop};
use crate::proxy::message::grpc::{self, Deadline};
use crate::proxy::message::request_start::set_request_start;
use crate::proxy::message::summary::HeadSummary;
use crate::proxy::message::{self, own_reply};
use crate::proxy::record::{Start, Stopwatch};
use crate::proxy::route::Clock;
use crate::proxy::upstream::{self, Connector, Lease, Protocol};
use crate::proxy::worker::DrainStage;
use crate::sys::clock;
use crate::sys::memory::Reservation;
use crate::sys::net::Arrival;
use crate::sys::runtime::or_abort;
use crate::wire::body::Inbound;
use crate::wire::failure::Failure;
use crate::wire::target::{self, VerbatimTarget};

pub struct Exchange {
    /// Fields are dropped in order. This one is first, so that the ledger hears that the slot is free before
    /// another request gets it.
    stopwatch: Box<Stopwatch>,
    hold: Option<Rc<Hold>>,
    _reservation: Reservation,
    context: Rc<RequestContext>,
    upload: Option<Rc<Upload>>,
    timeouts: Timeouts,
    client_version: Version,
    is_head: bool,
    has_messages: bool,
    upgrades: bool,
    /// Whether the fields of a `FirstHop` must be sent with the head.
    lacks_first_hop: bool,
    /// This is set if it was clear from the start that the request goes no further.
    refusal: Option<Failure>,
    caller: Caller,
    arrival: Nanos,
    /// The clock's latest reading.
    now: Nanos,
    /// The head as the service will get it.
    head: request::Parts,
}

impl Exchange {
    /// Starts the stopwatch. This is not `async`, so that a request is counted even if it is never polled.
    /// The connection gives a `refusal` for a request that must go no further.
    pub fn begin(
        context: &Rc<RequestContext>,
        request: Request<Inbound>,
        arrival: Arrival,
        refusal: Option<Failure>,
    ) -> Box<Self> {
        let now = clock::now();
        let client = context.client();
        let worker = context.worker();
        let (mut head, body) = request.into_parts();
        let route = worker.routing().route(&head.method, head.uri.path());
        let summary = HeadSummary::of(&head);
        let invalid = summary.validate(&head, worker.settings().max_head_size).err();
        let target_size = head.uri.path_and_query().map_or(0, |all| all.as_str().len());
        context.account().begin_request(target_size + summary.size, head.headers.len());
        let kind = kind_of(&route, invalid.is_some());
        let mut timeouts = timeouts_of(&route, kind);
        let reads_operations = route.settings.operations && kind != Kind::Probe;

        if !client.is_trusted {
            client.strip_claims(&mut head.headers);
        }
        if summary.signs_in_connection {
            client.keep_connections_private();
        }
        let front = time_in_front(worker, &head, &route, now - arrival.at);
        let head_ended = client.socket.arrival().at;
        let recorded = record_head(client, &head, &summary);
        let caller = recorded.identity.caller;
        let start =
            Start { route, kind, head: Some(recorded), trace: summary.trace, arrival, front, head_ended };
        let mut stopwatch = Stopwatch::start(&client.recorder, start, now);
        if summary.is_grpc {
            let deadline = Deadline::of(&head.headers, arrival.at);
            timeouts.deadline = deadline.at;
            stopwatch.mark_grpc(deadline.earliest);
        }
        stopwatch.enter(Phase::Queue, now);

        // An invalid head goes no further, and its map may have no room for the fields that are added below.
        if invalid.is_some() {
            head.headers.clear();
        }
        let client_version = head.version;
        let lacks_first_hop =
            message::request::forward(&mut head, &summary, &hop_of(client), !body.has_ended());
        if worker.settings().send_request_start {
            set_request_start(&mut head.headers, clock::to_wall(arrival.at.saturating_sub(front)));
        }

        let upload = (!body.has_ended()).then(|| {
            let expects_continue = summary.expects_continue && client_version != Version::HTTP_10;
            let watch = UploadWatch::of(&head, &summary, body.remaining().is_some(), reads_operations);
            let upload =
                Upload::new(context.clone(), stopwatch.waits().clone(), body, watch, expects_continue, now);
            if kind == Kind::Unclocked {
                upload.allow_quiet();
            }
            Rc::new(upload)
        });
        context.begin(stopwatch.waits().clone(), upload.is_some());
        if let Some(query) = head.uri.query().filter(|_| reads_operations && head.method == Method::GET)
            && let Some(call) = Call::in_query(query)
        {
            context.note_call(call, now);
        }

        let over_limit = client.guard.refusal.or_else(|| lacks_memory(kind).then_some(Reason::Memory));
        Box::new(Exchange {
            stopwatch,
            hold: None,
            _reservation: Reservation::for_reply(),
            context: context.clone(),
            upload,
            timeouts,
            client_version,
            is_head: head.method == Method::HEAD,
            has_messages: summary.envelope.is_some(),
            upgrades: summary.upgrades,
            lacks_first_hop,
            refusal: invalid.or(refusal).or(over_limit.map(Failure::from)),
            caller,
            arrival: arrival.at,
            now,
            head,
        })
    }

    /// Gives the service's response, or our own in its stead. A client that has left gets neither.
    pub async fn run(mut self: Box<Self>) -> Option<Response<Reply>> {
        if let Err(failure) = self.admit().await {
            return self.refuse(failure);
        }
        let protocol = self.protocol();
        let connector = connector(self.context.client(), &self.head, protocol);
        let mut forwarding = Forwarding {
            context: &self.context,
            stopwatch: &mut self.stopwatch,
            upload: self.upload.as_ref(),
            hold: self.hold.as_deref(),
            timeouts: &self.timeouts,
            client_version: self.client_version,
            lacks_first_hop: self.lacks_first_hop,
            now: self.now,
        };
        let sent = upstream::send(connector, protocol, &mut self.head, &mut forwarding, self.now).await;
        self.now = clock::now();
        match sent {
            Ok((head, lease)) if head.status != StatusCode::SWITCHING_PROTOCOLS => self.relay(head, lease),
            Ok((head, lease)) if self.upgrades => Box::pin(self.switch_protocols(head, lease)).await,
            Ok(_) => self
                .refuse(Failure::new(Reason::InvalidReply, "it switches protocols, and nobody asked it to")),
            Err(failure) => {
                // If the client's body broke, that is why the service gave no reply.
                let failure = self.context.interruption().unwrap_or(failure);
                self.refuse(failure)
            }
        }
    }

    /// Takes a slot of the route's pool, and waits for one if it must.
    async fn admit(&mut self) -> Result<(), Failure> {
        if let Some(failure) = self.refusal.clone().or_else(|| self.context.interruption()) {
            return Err(failure);
        }
        if self.stopwatch.kind() == Kind::Timed && self.stopwatch.route().gate.is_limited() {
            let mut application = Application {
                context: &self.context,
                stopwatch: &self.stopwatch,
                upload: self.upload.as_deref(),
                timeouts: &self.timeouts,
                head: &self.head,
                caller: self.caller,
                arrival: self.arrival,
                now: self.now,
            };
            let permit = application.ask().await;
            let has_waited = std::mem::replace(&mut self.now, application.now) != self.now;
            if has_waited {
                grpc::update_timeout(&mut self.head.headers, self.timeouts.deadline, self.now);
            }
            let timeout = self.stopwatch.route().settings.rules.timeout;
            let worker = self.context.client().worker.clone();
            self.hold = Some(Hold::new(worker, permit?, timeout, self.stopwatch.waits()));
        }
        if self.now >= self.timeouts.deadline {
            return Err(Reason::Deadline.into());
        }
        self.stopwatch.note(Event::Admitted, self.now);
        Ok(())
    }

    fn protocol(&self) -> Protocol {
        let worker = self.context.worker();
        match worker.connector.service.usual_protocol() {
            _ if self.upgrades => Protocol::Http1,
            _ if self.stopwatch.is_grpc() => Protocol::Http2,
            // Servers sign in only HTTP/1 connections.
            Protocol::Either if self.context.client().private_connector().is_some() => Protocol::Http1,
            Protocol::Either if worker.settings().preserve_header_case => Protocol::Http1,
            usual => usual,
        }
    }

    /// Passes the service's head on, and hands the stopwatch and the slot to the reply's body.
    fn relay(mut self: Box<Self>, mut head: response::Parts, lease: Lease) -> Option<Response<Reply>> {
        let is_grpc = self.stopwatch.is_grpc();
        let service_closes = self.upload.is_some() && message::response::announces_close(&head.headers);
        if let Err(failure) = message::response::forward(&mut head, self.client_version, is_grpc) {
            return self.refuse(failure);
        }
        match is_grpc.then(|| grpc::status(&head.headers)).flatten() {
            Some(status) => self.stopwatch.set_status(Code::Grpc(status)),
            // This call's status comes in the trailers.
            None if is_grpc && head.status.is_success() => {}
            None => self.stopwatch.set_status(Code::Http(head.status.as_u16())),
        }
        self.context.account().add_head(&head.headers);
        self.context.account().set_from_service(lease.holder());
        let upload_wanted = head.status.is_success();
        self.finish_head(&mut head, upload_wanted && !service_closes);
        self.stopwatch.note_reply_head(self.now);
        let bodiless =
            self.is_head || matches!(head.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        let watch = if bodiless { None } else { self.watch(&head, &lease) };
        let Exchange { stopwatch, hold, context, upload, timeouts, client_version, now, .. } = *self;
        let relay = Relay {
            lease,
            hold,
            upload,
            upload_wanted,
            watch,
            timeouts,
            client_version,
            waiting_since: Some(now),
        };
        Some(Response::from_parts(head, Reply::relay(context, stopwatch, relay, bodiless, now)))
    }

    /// Decides where the clock stops, as far as the reply's head tells, and what must be looked for in its body.
    fn watch(&mut self, head: &response::Parts, lease: &Lease) -> Option<Box<Watch>> {
        let timing = match self.stopwatch.route().settings.clock {
            _ if lease.has_ended() => Timing::Fixed,
            Clock::Auto if self.stopwatch.kind() == Kind::Timed => {
                if lease.remaining().is_none() {
                    Timing::Open
                } else {
                    Timing::Fixed
                }
            }
            clock if clock == Clock::Headers || message::response::is_event_stream(&head.headers) => {
                self.end_at_headers();
                Timing::Stopped
            }
            _ => Timing::Fixed,
        };
        let call = self.context.call();
        if !head.status.is_success() || (timing == Timing::Fixed && call.is_none() && !self.has_messages) {
            return None;
        }
        let question = Question { method: &self.head.method, uri: &self.head.uri, call };
        let mut watch = Watch::of(&question, &head.headers, timing)?;
        watch.note_fields(&head.headers, &mut self.stopwatch);
        if watch.stop() == Stop::AtFirstToken {
            self.timeouts.silence = Silence::IsExpected;
        }
        Some(watch)
    }

    /// Ends the request at its headers, and frees the slot. What follows has a stopwatch of its own.
    #[cold]
    fn end_at_headers(&mut self) {
        self.timeouts.silence = Silence::IsExpected;
        if self.stopwatch.kind() == Kind::Timed {
            self.stopwatch.note(Event::Answered, self.now);
            if let Some(hold) = self.hold.take() {
                hold.answered(self.now);
            }
            let stream = self.stopwatch.open_stream(self.now);
            let request = std::mem::replace(&mut self.stopwatch, stream);
            self.context.await_delivery(request);
        }
    }

    async fn switch_protocols(
        mut self: Box<Self>,
        mut head: response::Parts,
        mut lease: Lease,
    ) -> Option<Response<Reply>> {
        // RFC 9110, 7.8: a client that waits for a 100 must get it first, since its body comes before the switch.
        if let Some(upload) = &self.upload {
            upload.send_continue(&HeaderMap::new());
        }
        let until = self.now + self.stopwatch.route().settings.rules.timeout;
        let overdue =
            |cx: &mut Context<'_>| self.timeouts.poll_until(cx, &self.context, until, Reason::ReplyTimeout);
        let sent = or_abort(pin!(lease.sent()), overdue).await;
        if let Err(failure) = sent {
            self.now = clock::now();
            return self.refuse(failure);
        }
        let Some((service, unread)) = lease.into_stream() else {
            return self.refuse(Failure::new(Reason::InvalidReply, "HTTP/2 cannot switch protocols"));
        };
        if let Err(failure) = message::response::forward(&mut head, self.client_version, false) {
            return self.refuse(failure);
        }
        self.stopwatch.set_status(Code::Http(head.status.as_u16()));
        self.finish_head(&mut head, true);
        self.end_at_headers();
        self.context.switch_protocols(Upgrade { service, unread, stopwatch: self.stopwatch });
        Some(Response::from_parts(head, Reply::own(self.context, None, Bytes::new())))
    }

    /// Answers in the service's stead.
    #[cold]
    fn refuse(mut self: Box<Self>, failure: Failure) -> Option<Response<Reply>> {
        let reason = failure.reason;
        // A request may go on after its client has left. If it then fails, the departure came first, and is what counts.
        let had_left = self.context.client().has_left()
            && !matches!(reason.outcome(), Outcome::Abandoned | Outcome::Rejected);
        self.stopwatch.fail(if had_left { Reason::ClientLeft.into() } else { failure });
        self.stopwatch.note(Event::GivenUp, self.now);
        self.context.note_sent(Some(self.now));
        if let Some(hold) = self.hold.take().filter(|_| reason.outcome() != Outcome::Abandoned) {
            hold.release();
        }
        if self.context.client().has_left() || reason.outcome() == Outcome::Abandoned {
            return None;
        }
        // On a new connection, a load balancer may find an instance whose service is there.
        if reason == Reason::Refused {
            self.context.client().send_away();
        }
        let (mut head, text) = own_reply::response(reason, self.stopwatch.is_grpc()).into_parts();
        self.finish_head(&mut head, false);
        if self.client_version != Version::HTTP_2 && own_reply::ends_connection(reason) {
            head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
        } else if let Some(upload) = self.upload.filter(|upload| !upload.has_ended()) {
            upload.detach(None);
        }
        let text = if self.is_head { Bytes::new() } else { text };
        Some(Response::from_parts(head, Reply::own(self.context, Some(self.stopwatch), text)))
    }

    /// Takes the last steps for any response's head, and decides whether the client's connection ends with it.
    fn finish_head(&mut self, head: &mut response::Parts, upload_wanted: bool) {
        self.stopwatch.enter(Phase::Transfer, self.now);
        let worker = self.context.worker();
        if worker.settings().server_timing {
            message::response::add_server_timing(&mut head.headers, self.stopwatch.phases());
        }
        let mut closes = worker.stage() > DrainStage::Serving || self.context.client().is_sent_away();
        if let Some(upload) = &self.upload {
            closes |= !upload.keeps_connection(upload_wanted);
            upload.note_response();
        }
        if closes && self.client_version != Version::HTTP_2 && head.status != StatusCode::SWITCHING_PROTOCOLS
        {
            head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        // Otherwise hyper would add "keep-alive" to a reply that ends the connection.
        if self.client_version == Version::HTTP_10 && (closes || !head.headers.contains_key(CONTENT_LENGTH)) {
            head.version = Version::HTTP_10;
        }
    }
}

fn connector<'a>(client: &'a Client, head: &request::Parts, protocol: Protocol) -> &'a Connector {
    let is_odd = || {
        head.extensions.get::<VerbatimTarget>().is_some()
            || head.headers.get(HOST).is_some_and(|host| target::is_odd_host(host.as_bytes()))
    };
    match client.private_connector() {
        Some(private) => private,
        None if protocol != Protocol::Http1 && is_odd() => &client.worker.verbatim_connector,
        None => &client.worker.connector,
    }
}
