//! What is settled about a request from its head alone, before anything is waited for.

use std::sync::atomic::Ordering;

use aws_lc_rs::digest::{SHA256, digest};
use http::request;

use super::timeouts::{Silence, Timeouts};
use crate::base::time::Nanos;
use crate::measure::{Caller, Kind};
use crate::proxy::client::Client;
use crate::proxy::message::request::Hop;
use crate::proxy::message::request_start::parse_request_start;
use crate::proxy::message::summary::HeadSummary;
use crate::proxy::record::RecordedHead;
use crate::proxy::route::{Clock, Route};
use crate::proxy::worker::Worker;
use crate::sys::clock;
use crate::sys::memory::{self, Pressure};

pub fn kind_of(route: &Route, is_invalid: bool) -> Kind {
    match route.settings.clock {
        _ if route.settings.probe => Kind::Probe,
        _ if is_invalid => Kind::Invalid,
        Clock::None => Kind::Unclocked,
        Clock::Auto | Clock::LastByte | Clock::Headers => Kind::Timed,
    }
}

/// What the ledger and the logs keep of a head. It is taken before the head is rewritten for the service.
pub fn record_head(client: &Client, head: &request::Parts, summary: &HeadSummary) -> RecordedHead {
    let settings = client.worker.settings();
    let is_forwarded = client.is_trusted && summary.has_earlier_hop;
    let forwarded_client =
        is_forwarded.then(|| settings.trusted_proxies.client_behind(&head.headers)).flatten();
    let caller = match settings.caller_header.as_ref().and_then(|name| head.headers.get(name)) {
        Some(key) => Caller::Key(hash(key.as_bytes())),
        None => Caller::Address(forwarded_client.unwrap_or(client.recorder.client)),
    };
    let id_header = settings.request_id_header.as_ref();
    RecordedHead {
        forwarded_client,
        ..RecordedHead::of(head, summary.is_grpc, summary.trace, caller, id_header)
    }
}

/// The value may be a secret. Its hash is the same at every instance, so that a fleet's callers merge.
#[inline(never)]
fn hash(key: &[u8]) -> u32 {
    digest(&SHA256, key).as_ref().first_chunk().map_or(0, |bytes| u32::from_be_bytes(*bytes))
}

pub fn hop_of(client: &Client) -> Hop<'_> {
    Hop {
        client_address: &client.address,
        is_secure: client.is_secure,
        is_trusted: client.is_trusted,
        service: &client.worker.shared.service.address.authority,
    }
}

/// The time between a load balancer's stamp and the request's arrival here, which was `age` ago.
pub fn time_in_front(worker: &Worker, head: &request::Parts, route: &Route, age: Nanos) -> Nanos {
    let Some(value) = worker.settings().request_start_header.as_ref().and_then(|name| head.headers.get(name))
    else {
        return 0;
    };
    let oldest = age + route.settings.rules.timeout;
    let Some(whole_age) = parse_request_start(value.as_bytes(), clock::wall(), oldest) else {
        worker.shared.request_starts_ignored.fetch_add(1, Ordering::Relaxed);
        return 0;
    };
    whole_age.saturating_sub(age)
}

/// A failed probe would get the service restarted, so probes are shed last.
pub fn lacks_memory(kind: Kind) -> bool {
    memory::pressure_on_arrival() >= if kind == Kind::Probe { Pressure::Exhausted } else { Pressure::Full }
}

pub fn timeouts_of(route: &Route, kind: Kind) -> Timeouts {
    let silence = match kind {
        Kind::Unclocked => Silence::IsExpected,
        _ if route.settings.cuts_at_timeout => Silence::Fails,
        _ => Silence::IsBorne,
    };
    Timeouts { idle: route.settings.rules.timeout, silence, deadline: Nanos::MAX }
}
