//! Writes one line of JSON for each request. It has no query strings, and no header values but the trace id.

use std::sync::Arc;
use std::time::SystemTime;

use super::access_entry::{ACCESS_LOG_VERSION, AccessEntry, AccessLogFilter, EntryKind};
use super::completed::CompletedRequest;
use crate::measure::{Kind, Mark, Outcome, Phase};
use crate::spool::Spool;
use crate::time::seconds;

pub struct AccessLog {
    pub spool: Arc<Spool>,
    pub filter: AccessLogFilter,
}

impl AccessLog {
    pub(super) fn write(&self, request: &CompletedRequest<'_>) {
        let kind = match request.kind {
            Kind::Timed | Kind::Invalid => EntryKind::Request,
            Kind::Unclocked => EntryKind::Stream,
            Kind::Probe => EntryKind::Probe,
            // The request that opened this stream has had its line.
            Kind::Stream => return,
        };
        let rules = &request.route.settings.rules;
        let is_timed = kind == EntryKind::Request;
        let is_slow = is_timed && request.duration() > rules.objective;
        if self.filter == AccessLogFilter::Slow && request.outcome() == Outcome::Ok && !is_slow {
            return;
        }
        let judgement = rules.judge(request.kind, &request.sample());
        let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        let protocol = request.line.map(|line| format!("{:?}", line.version));
        let code = request.code.to_string();
        let trace_id = request.trace.map(|trace| trace.id.to_string());
        let entry = AccessEntry {
            version: ACCESS_LOG_VERSION,
            time: &time,
            kind,
            route: request.route.settings.name.as_str().into(),
            pool: request.route.pool_name.as_str().into(),
            method: Some(request.method.label()),
            path: request.line.map(|line| line.path.as_str().into()),
            protocol: protocol.as_deref(),
            client: Some(request.client),
            code: Some(&code),
            outcome: request.outcome().label(),
            reason: request.failure.map(|failure| failure.reason.label()),
            duration: Some(seconds(request.duration())),
            honest: judgement.honest.map(seconds),
            client_time: seconds(judgement.client_time),
            missed: Some(judgement.is_missed),
            mark: judgement.mark.map(Mark::label),
            objective: seconds(rules.objective),
            objective_ratio: rules.objective_ratio,
            timeout: seconds(rules.timeout),
            phases: Phase::ALL.map(|phase| (phase.label(), seconds(request.phases[phase]))).into(),
            trace_id: trace_id.as_deref(),
            filter: self.filter,
        };
        // Strings and numbers always serialize.
        if let Ok(mut line) = serde_json::to_vec(&entry) {
            line.push(b'\n');
            self.spool.push(&line);
        }
    }
}
