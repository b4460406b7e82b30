//! One request from its head to its response's head: admit it, send it, and relay or refuse.

use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Version, request, response};

use super::client::Lane;
use super::headers::{self, Facts};
use super::patience::Patience;
use super::provenance::parse_request_start;
use super::reply::{Relay, Reply};
use super::stopwatch::Stopwatch;
use super::tunnel::Tunnel;
use super::upload::Upload;
use super::{Clock, Route, Stage, failure, grpc};
use crate::admit::{Admission, Claim};
use crate::body::Inbound;
use crate::clock;
use crate::measure::{Code, Event, Kind, Phase, Reason};
use crate::net::Arrival;
use crate::runtime::or_abort;
use crate::time::Nanos;
use crate::upstream::{Lease, Protocol};

const MAX_ATTEMPTS: usize = 3;

pub struct Exchange {
    // First, so that it reports the slot as free before the slot is given to another.
    stopwatch: Box<Stopwatch>,
    claim: Option<Claim>,
    lane: Rc<Lane>,
    upload: Option<Rc<Upload>>,
    patience: Patience,
    version: Version,
    is_head: bool,
    upgrades: bool,
    /// Why it goes no further.
    refusal: Option<Reason>,
    arrival: Nanos,
    /// The clock's latest reading.
    now: Nanos,
    /// As the service will get it.
    head: request::Parts,
}

impl Exchange {
    /// Starts the stopwatch. This is no future, so that a request which is never polled is counted too.
    pub fn begin(
        lane: &Rc<Lane>,
        request: Request<Inbound>,
        arrival: Arrival,
        refusal: Option<Reason>,
    ) -> Box<Self> {
        let (now, client, (mut head, body)) = (clock::now(), &lane.client, request.into_parts());
        let route = lane.worker().routing().route(&head.method, head.uri.path());
        let facts = Facts::of(&head);
        let objection = facts.objection(&head, lane.worker().settings().max_head_size);
        let kind = match route.settings.clock {
            _ if route.settings.probe => Kind::Probe,
            _ if objection.is_some() => Kind::Stillborn,
            Clock::None => Kind::Unclocked,
            Clock::LastByte | Clock::Headers => Kind::Timed,
        };
        let timeout = (kind != Kind::Unclocked).then_some(route.settings.rules.timeout);
        let front = time_in_front(lane, &head, &route, now - arrival.at);
        let mut stopwatch = Stopwatch::start(client, route, kind, Some(&head), (arrival, front, now));
        stopwatch.trace = facts.trace;
        stopwatch.grpc = facts.is_grpc.then(|| grpc::Call::new(&head.headers, arrival.at));
        stopwatch.enter(Phase::Queue, now);

        let version = head.version;
        headers::forward_request(&mut head, &facts, client);
        let upload = Upload::new(lane, body, now);
        stopwatch.upload = upload.as_ref().map(|upload| upload.clock.clone());
        lane.interims
            .expect_continue(facts.expects_continue && upload.is_some() && version != Version::HTTP_10);
        lane.replying.set(true);
        Box::new(Exchange {
            patience: Patience { timeout, deadline: stopwatch.grpc.map_or(Nanos::MAX, |call| call.deadline) },
            stopwatch,
            claim: None,
            lane: lane.clone(),
            upload,
            version,
            is_head: head.method == Method::HEAD,
            upgrades: facts.upgrades,
            refusal: objection.or(refusal).or(client.seat.overflow.then_some(Reason::ConnectionLimit)),
            arrival: arrival.at,
            now,
            head,
        })
    }

    pub async fn run(mut self: Box<Self>) -> Response<Reply> {
        if let Err(reason) = self.admit().await {
            return self.refuse(reason);
        }
        match self.send().await {
            Ok((head, lease)) if head.status != StatusCode::SWITCHING_PROTOCOLS => self.relay(head, lease),
            Ok((head, lease)) if self.upgrades => Box::pin(self.switch_protocols(head, lease)).await,
            Ok(_) => self.refuse(Reason::InvalidReply),
            Err(reason) => self.refuse(reason),
        }
    }

    /// Takes a slot of the route's pool, and waits for one if it must.
    async fn admit(&mut self) -> Result<(), Reason> {
        if let Some(reason) = self.refusal.or(self.lane.interruption()) {
            return Err(reason);
        }
        if self.lane.client.was_seen_leaving() {
            return Err(Reason::ClientLeft);
        }
        if self.stopwatch.kind() == Kind::Timed {
            self.claim = match self.stopwatch.route.gate.enter(self.arrival) {
                Admission::Unlimited => None,
                Admission::Granted(claim) => Some(claim),
                Admission::Queued(claim) => Some(Box::pin(self.wait_in_queue(claim)).await?),
                Admission::Full => return Err(Reason::QueueFull),
            };
        }
        if self.now >= self.patience.deadline {
            return Err(Reason::Deadline);
        }
        self.stopwatch.note(Event::Admitted, self.now);
        Ok(())
    }

    async fn wait_in_queue(&mut self, mut claim: Claim) -> Result<Claim, Reason> {
        self.stopwatch.note(Event::Queued, self.now);
        let until = self.arrival + self.stopwatch.route.queue_timeout;
        // Behind a body that nobody reads yet, hyper cannot see the client close.
        let (granted, mut leaving) = (poll_fn(|cx| claim.poll_granted(cx)), pin!(self.lane.client.leaving()));
        let giving_up = |cx: &mut Context<'_>| match leaving.as_mut().poll(cx) {
            Poll::Ready(()) => Poll::Ready(Reason::ClientLeft),
            Poll::Pending => self.patience.poll_until(cx, &self.lane, until, Reason::QueueTimeout),
        };
        or_abort(granted, giving_up).await?;
        self.now = clock::now();
        if self.lane.client.departure().is_some() {
            return Err(Reason::ClientLeft);
        }
        if self.now > until {
            return Err(Reason::QueueTimeout);
        }
        if let Some(call) = &self.stopwatch.grpc {
            call.update_timeout(&mut self.head.headers, self.now);
        }
        Ok(claim)
    }

    /// Sends the request, again if a connection was stale and that is safe, and waits for the response's head.
    async fn send(&mut self) -> Result<(response::Parts, Lease), Reason> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let mut lease = self.lease(attempt).await?;
            self.stopwatch.enter(Phase::Upstream, self.now);
            let (lane, upload) = (&*self.lane, self.upload.as_deref());
            let response =
                lease.send(&mut self.head, Upload::reader(self.upload.as_ref()), |status, headers| {
                    if self.version != Version::HTTP_10 {
                        lane.interims.push(status, headers);
                    }
                });
            let response =
                or_abort(response, |cx| self.patience.poll(cx, lane, upload, self.now, Reason::ReplyTimeout))
                    .await?;
            self.now = clock::now();
            let failure = match response {
                Ok(head) => return Ok((head, lease)),
                Err(failure) => failure,
            };
            let is_safe = lease.allows_retry(failure, &self.head.method);
            let again = is_safe && attempt < MAX_ATTEMPTS && upload.is_none_or(Upload::can_replay);
            if let Some(reason) = lane.interruption().or((!again).then_some(failure.reason)) {
                return Err(reason);
            }
            lane.worker().upstream.service.stats.retries.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// An idle connection for a first attempt, if there is one, and else a new one.
    async fn lease(&mut self, attempt: usize) -> Result<Lease, Reason> {
        self.stopwatch.enter(Phase::Connect, self.now);
        let (upstream, settings) = (&self.lane.worker().upstream, self.lane.worker().settings());
        let protocol = match upstream.service.usual_protocol() {
            _ if self.upgrades => Protocol::Http1,
            _ if self.stopwatch.grpc.is_some() => Protocol::Http2,
            Protocol::Either if settings.preserve_header_case => Protocol::Http1,
            usual => usual,
        };
        if attempt == 1
            && let Some(lease) = upstream.reuse(protocol, self.now)
        {
            return Ok(lease);
        }
        let until = self.now + self.stopwatch.route.settings.rules.timeout;
        let connecting = Box::pin(upstream.connect(protocol));
        let lease = or_abort(connecting, |cx| {
            self.patience.poll_until(cx, &self.lane, until, Reason::ConnectTimeout)
        })
        .await?;
        self.now = clock::now();
        lease
    }

    fn relay(mut self: Box<Self>, mut head: response::Parts, lease: Lease) -> Response<Reply> {
        let is_grpc = self.stopwatch.grpc.is_some();
        let service_closes = self.upload.is_some() && headers::announces_close(&head.headers);
        if let Err(reason) = headers::forward_response(&mut head, self.version, is_grpc) {
            return self.refuse(reason);
        }
        match is_grpc.then(|| grpc::status(&head.headers)).flatten() {
            Some(status) => self.stopwatch.set_status(Code::Grpc(status)),
            // Its status comes in the trailers.
            None if is_grpc && head.status.is_success() => {}
            None => self.stopwatch.set_status(Code::Http(head.status.as_u16())),
        }
        let upload_wanted = head.status.is_success();
        self.close_head(&mut head, upload_wanted && !service_closes);
        let bodiless =
            self.is_head || matches!(head.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        let stops_here =
            self.stopwatch.route.settings.clock == Clock::Headers || headers::is_event_stream(&head.headers);
        if stops_here && !bodiless && !lease.has_ended() {
            self.become_stream();
        }
        let Exchange { stopwatch, claim, lane, upload, patience, version, now, .. } = *self;
        let relay = Relay {
            lease,
            claim,
            upload,
            upload_wanted,
            patience,
            client_version: version,
            waiting_since: Some(now),
        };
        Response::from_parts(head, Reply::relay(lane, stopwatch, relay, bodiless, now))
    }

    /// Stops the clock at the headers, and frees the slot. What follows is metered on its own.
    fn become_stream(&mut self) {
        self.patience.timeout = None;
        if self.stopwatch.kind() == Kind::Timed {
            self.stopwatch.note(Event::Answered, self.now);
            self.claim = None;
            let stream = self.stopwatch.open_stream(self.now);
            self.lane.written.borrow_mut().push(std::mem::replace(&mut self.stopwatch, stream));
        }
    }

    async fn switch_protocols(
        mut self: Box<Self>,
        mut head: response::Parts,
        mut lease: Lease,
    ) -> Response<Reply> {
        // RFC 9110, 7.8: a client that waits for a 100 must get it first, since its body comes before the switch.
        self.lane.interims.push(StatusCode::CONTINUE, &HeaderMap::new());
        let until = self.now + self.stopwatch.route.settings.rules.timeout;
        let overdue =
            |cx: &mut Context<'_>| self.patience.poll_until(cx, &self.lane, until, Reason::ReplyTimeout);
        if let Err(reason) = or_abort(lease.sent(), overdue).await {
            return self.refuse(reason);
        }
        let Some((service, unread)) = lease.into_stream() else { return self.refuse(Reason::InvalidReply) };
        if let Err(reason) = headers::forward_response(&mut head, self.version, false) {
            return self.refuse(reason);
        }
        self.stopwatch.set_status(Code::Http(head.status.as_u16()));
        self.close_head(&mut head, true);
        self.become_stream();
        self.lane.tunnel.set(Some(Box::new(Tunnel { service, unread, stopwatch: self.stopwatch })));
        Response::from_parts(head, Reply::own(self.lane, None, Bytes::new()))
    }

    /// Answers in the service's stead.
    fn refuse(mut self: Box<Self>, reason: Reason) -> Response<Reply> {
        // One that was never queued has spent no time there.
        if reason != Reason::QueueFull && self.refusal.is_none() {
            self.now = clock::now();
        }
        self.stopwatch.fail(reason);
        self.stopwatch.note(Event::GivenUp, self.now);
        let (mut head, text) = failure::response(reason, self.stopwatch.grpc.is_some()).into_parts();
        self.close_head(&mut head, false);
        if self.version != Version::HTTP_2 && failure::ends_connection(reason) {
            head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
        } else if let Some(upload) = self.upload.filter(|upload| !upload.has_ended()) {
            upload.see_through(None);
        }
        let text = if self.is_head { Bytes::new() } else { text };
        Response::from_parts(head, Reply::own(self.lane, Some(self.stopwatch), text))
    }

    /// The last steps for any response's head.
    fn close_head(&mut self, head: &mut response::Parts, upload_wanted: bool) {
        self.stopwatch.enter(Phase::Transfer, self.now);
        let worker = self.lane.worker();
        if worker.settings().server_timing {
            headers::add_server_timing(&mut head.headers, self.stopwatch.phases());
        }
        let mut closes = worker.stage() > Stage::Serving;
        if let Some(upload) = &self.upload {
            closes |= self.lane.interims.awaits_continue() || !(upload_wanted || upload.is_discardable());
            upload.abandon_retries();
        }
        if closes && self.version != Version::HTTP_2 && head.status != StatusCode::SWITCHING_PROTOCOLS {
            head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        // Otherwise hyper would add "keep-alive" to a reply that ends the connection.
        if self.version == Version::HTTP_10 && (closes || !head.headers.contains_key(CONTENT_LENGTH)) {
            head.version = Version::HTTP_10;
        }
    }
}

/// The time between a load balancer's stamp and the request's arrival here, `age` ago.
fn time_in_front(lane: &Lane, head: &request::Parts, route: &Route, age: Nanos) -> Nanos {
    let shared = &lane.worker().shared;
    let Some(value) = shared.settings.request_start_header.as_ref().and_then(|name| head.headers.get(name))
    else {
        return 0;
    };
    let Some(whole_age) =
        parse_request_start(value.as_bytes(), clock::wall(), age + route.settings.rules.timeout)
    else {
        shared.request_starts_ignored.fetch_add(1, Ordering::Relaxed);
        return 0;
    };
    whole_age.saturating_sub(age)
}
