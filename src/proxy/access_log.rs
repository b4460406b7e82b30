//! One line of JSON for each request. It has no query strings and no header values but the trace id.

use std::sync::Arc;
use std::time::SystemTime;

use http::request::Parts;
use serde_json::{Map, Value, json};

use super::Route;
use super::client::Client;
use crate::measure::{Kind, Outcome, Phase, Reason, Sample};
use crate::spool::Spool;
use crate::time::seconds;

const VERSION: u32 = 1;
const MAX_PATH_LENGTH: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AccessLogFilter {
    All,
    /// Requests that were not `ok`, or slower than their objective.
    Slow,
}

pub struct AccessLog {
    pub spool: Arc<Spool>,
    pub filter: AccessLogFilter,
}

/// What the log needs of a request's head.
pub struct Subject {
    path: String,
    version: http::Version,
}

impl Subject {
    pub fn of(head: &Parts) -> Self {
        let path = head.uri.path();
        Subject { path: path[..path.floor_char_boundary(MAX_PATH_LENGTH)].to_owned(), version: head.version }
    }
}

impl AccessLog {
    pub(super) fn write(
        &self,
        kind: Kind,
        sample: &Sample,
        Route { settings: route, pool_name, .. }: &Route,
        client: &Client,
        subject: Option<&Subject>,
    ) {
        let (outcome, duration) = (sample.outcome(), sample.phases.total());
        let kind = match kind {
            Kind::Timed | Kind::Stillborn => "request",
            Kind::Unclocked => "stream",
            Kind::Probe => "probe",
            Kind::Stream => return,
        };
        let timed = kind == "request";
        let slow = timed && duration > route.rules.objective;
        if self.filter == AccessLogFilter::Slow && outcome == Outcome::Ok && !slow {
            return;
        }
        let phases: Map<String, Value> = Phase::ALL
            .into_iter()
            .map(|phase| (phase.label().to_owned(), seconds(sample.phases[phase]).into()))
            .collect();
        let entry = json!({
            "version": VERSION,
            "time": humantime::format_rfc3339_micros(SystemTime::now()).to_string(),
            "kind": kind,
            "route": route.name,
            "pool": pool_name,
            "method": sample.method.label(),
            "path": subject.map(|subject| &subject.path),
            "protocol": subject.map(|subject| format!("{:?}", subject.version)),
            "client": client.address.to_str().ok(),
            "code": sample.code.to_string(),
            "outcome": outcome.label(),
            "reason": sample.failure.map(Reason::label),
            "duration": seconds(duration),
            "honest": route.rules.honest_time(outcome, duration).filter(|_| timed).map(seconds),
            "objective": seconds(route.rules.objective),
            "objective_ratio": route.rules.objective_ratio,
            "timeout": seconds(route.rules.timeout),
            "phases": phases,
            "trace_id": sample.trace.map(|id| id.to_string()),
            "filter": if self.filter == AccessLogFilter::Slow { "slow" } else { "all" },
        });
        self.spool.push(format!("{entry}\n").as_bytes());
    }
}
