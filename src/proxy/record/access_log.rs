//! Writes one line of JSON for each request. It has no query strings, and no header values but the ids and
//! the forwarded address.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use super::completed::CompletedRequest;
use crate::base::spool::{Sink, Spool};
use crate::base::time::seconds;
use crate::formats::access_entry::{
    ACCESS_LOG_VERSION, AccessEntry, AccessLogFilter, EntryKind, StreamEntry,
};
use crate::measure::{Caller, Kind, Mark, Operation, Outcome, Phase, Templates};

/// A reload can switch it on and off.
#[derive(Default)]
pub struct AccessLog {
    /// Its thread starts when the log is first switched on.
    spool: OnceLock<Arc<Spool>>,
    is_on: AtomicBool,
    is_only_slow: AtomicBool,
}

impl AccessLog {
    /// Later lines go to this sink.
    pub fn switch_on(&self, sink: Sink, filter: AccessLogFilter) -> io::Result<()> {
        match self.spool.get() {
            Some(spool) => spool.redirect(sink),
            None => _ = self.spool.set(Spool::start("access-log", sink)?),
        }
        self.is_only_slow.store(filter == AccessLogFilter::Slow, Relaxed);
        self.is_on.store(true, Relaxed);
        Ok(())
    }

    pub fn switch_off(&self) {
        self.is_on.store(false, Relaxed);
    }

    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    pub fn spool(&self) -> Option<&Arc<Spool>> {
        self.spool.get()
    }

    #[inline(never)]
    pub(super) fn write(&self, request: &CompletedRequest<'_>, templates: Option<&Templates>) {
        let filter =
            if self.is_only_slow.load(Relaxed) { AccessLogFilter::Slow } else { AccessLogFilter::All };
        let rules = &request.route.settings.rules;
        let sample = request.sample();
        let judgement = rules.judge(request.kind, &sample);
        let kind = match request.kind {
            Kind::Timed | Kind::Invalid => EntryKind::Request,
            Kind::Unclocked => EntryKind::Stream,
            Kind::Probe => EntryKind::Probe,
            Kind::Stream if judgement.is_missed => EntryKind::Stream,
            // The request that opened this stream has had its line.
            Kind::Stream => return,
        };
        let is_timed = kind == EntryKind::Request;
        let is_slow = is_timed && sample.latency() > rules.objective;
        if filter == AccessLogFilter::Slow && request.outcome() == Outcome::Ok && !is_slow {
            return;
        }
        let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        let protocol = request.head.map(|head| format!("{:?}", head.version));
        let identity = request.head.map(|head| &head.identity);
        let code = request.code.to_string();
        let trace_id = request.trace.map(|trace| trace.id.to_string());
        let key = identity.map(|identity| identity.caller).filter(|caller| matches!(caller, Caller::Key(_)));
        let key = key.map(|key| key.to_string());
        let entry = AccessEntry {
            version: ACCESS_LOG_VERSION,
            time: &time,
            kind,
            route: request.route.settings.name.as_str().into(),
            pool: request.route.pool_name.as_str().into(),
            method: Some(request.method.label()),
            path: identity.map(|identity| (*identity.path).into()),
            template: identity
                .zip(templates)
                .map(|(identity, templates)| templates.whole(&identity.path, identity.is_grpc).into()),
            operation: request.operation.map(Operation::label),
            protocol: protocol.as_deref(),
            client: Some(request.client),
            forwarded_client: request.head.and_then(|head| head.forwarded_client),
            caller: key.as_deref(),
            code: Some(&code),
            outcome: request.outcome().label(),
            reason: request.failure.map(|failure| failure.reason.label()),
            duration: Some(seconds(request.duration())),
            stream: request.stream.map(|stream| StreamEntry {
                latency: seconds(stream.latency),
                longest_gap: seconds(stream.longest_gap),
            }),
            honest: judgement.honest.map(seconds),
            client_time: seconds(judgement.client_time),
            missed: Some(judgement.is_missed),
            mark: judgement.mark.map(Mark::label),
            objective: seconds(rules.objective),
            objective_ratio: rules.objective_ratio,
            timeout: seconds(rules.timeout),
            phases: Phase::ALL.map(|phase| (phase.label(), seconds(request.phases[phase]))).into(),
            trace_id: trace_id.as_deref(),
            request_id: identity.and_then(|identity| identity.request_id.as_deref()).map(Into::into),
            filter,
            lines_lost: self.spool.get().map(|spool| spool.dropped()).filter(|lost| *lost > 0),
        };
        // Strings and numbers always serialize.
        if let (Ok(mut line), Some(spool)) = (serde_json::to_vec(&entry), self.spool.get()) {
            line.push(b'\n');
            spool.push(&line);
        }
    }
}
