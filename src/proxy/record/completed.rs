//! All that is known of a request once it has ended. The ledger and the logs are fed from this alone.

use std::net::IpAddr;

use super::head::RecordedHead;
use crate::base::time::Nanos;
use crate::measure::{
    ClientTime, Code, Kind, Method, Operation, Outcome, Phases, Sample, StreamTimes, Trace,
};
use crate::proxy::route::Route;
use crate::wire::failure::Failure;

pub struct CompletedRequest<'a> {
    pub kind: Kind,
    pub route: &'a Route,
    pub client: IpAddr,
    pub method: Method,
    /// This is `None` for a request without a usable head, or that began while the access log was off.
    pub head: Option<&'a RecordedHead>,
    pub operation: Option<&'a Operation>,
    pub code: Code,
    pub failure: Option<&'a Failure>,
    pub phases: Phases,
    pub trace: Option<Trace>,
    pub client_time: ClientTime,
    pub kept_moving: bool,
    pub looks_unserved: bool,
    pub is_caller_mistake: bool,
    pub stream: Option<StreamTimes>,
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
            is_caller_mistake: self.is_caller_mistake,
            stream: self.stream,
        }
    }
}
