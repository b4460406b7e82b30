//! All that is known of a request once it has ended. The ledger and the logs are fed from this alone.

use std::net::IpAddr;

use http::Version;
use http::request::Parts;

use crate::failure::Failure;
use crate::measure::{ClientTime, Code, Kind, Method, Outcome, Phases, Sample, Trace};
use crate::route::Route;
use crate::time::Nanos;

const MAX_PATH_LENGTH: usize = 2048;

/// What the logs show of a request's head. The query is left out, because it may hold secrets.
pub struct RequestLine {
    pub path: String,
    pub version: Version,
}

impl RequestLine {
    pub fn of(head: &Parts) -> Self {
        let path = head.uri.path();
        RequestLine {
            path: path[..path.floor_char_boundary(MAX_PATH_LENGTH)].to_owned(),
            version: head.version,
        }
    }
}

pub struct CompletedRequest<'a> {
    pub kind: Kind,
    pub route: &'a Route,
    pub client: IpAddr,
    pub method: Method,
    /// This is kept only for the access log, and only for a request that had a whole head.
    pub line: Option<&'a RequestLine>,
    pub code: Code,
    pub failure: Option<&'a Failure>,
    pub phases: Phases,
    pub trace: Option<Trace>,
    pub client_time: ClientTime,
    pub kept_moving: bool,
    pub looks_unserved: bool,
}

impl CompletedRequest<'_> {
    pub fn outcome(&self) -> Outcome {
        self.failure.map_or(Outcome::Ok, |failure| failure.reason.outcome())
    }

    pub fn duration(&self) -> Nanos {
        self.phases.total()
    }

    /// The part that the ledger keeps.
    pub fn sample(&self) -> Sample {
        Sample {
            method: self.method,
            code: self.code,
            failure: self.failure.map(|failure| failure.reason),
            phases: self.phases,
            trace: self.trace.filter(|trace| trace.sampled).map(|trace| trace.id),
            client_time: self.client_time,
            kept_moving: self.kept_moving,
            looks_unserved: self.looks_unserved,
        }
    }
}
