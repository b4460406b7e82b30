//! What happened to requests, turned into numbers.
//!
//! This module is pure: time is always an argument, and it has no locks and no formats. The [`Ledger`] applies
//! [`Event`]s, and a [`Snapshot`] is a consistent copy of it.

pub mod arrivals;
mod callers;
mod counts;
pub mod dependencies;
mod details;
mod distribution;
mod endpoints;
mod event;
#[cfg(test)]
pub mod fixtures;
mod histogram;
pub mod host;
mod identity;
mod leavers;
mod ledger;
mod limits;
mod misses;
mod notable;
mod occupancy;
mod open;
mod operation;
pub mod pulse;
mod remarks;
mod route_stats;
mod rules;
mod sample;
mod snapshot;
mod summary;
mod sums;
mod traffic;
mod visits;
mod window;

pub use callers::{Caller, Callers};
pub use details::{Details, OpenDetail, Sorted};
pub use distribution::{Distribution, Packed, Percentile, Percentiles};
pub use endpoints::{
    Ended, Endpoint, EndpointSummary, Endpoints, Figures, OTHER, RARE, Sighting, StreamSummary, Templates,
    is_keyword, teaches,
};
pub use event::{Event, PoolId, RouteId, Ticket};
pub use histogram::{Buckets, Exemplar, Histogram};
pub use identity::Identity;
pub use leavers::RecentEndings;
pub use ledger::Ledger;
pub use limits::{MAX_KNOWN_ROUTES, MAX_NAME_LENGTH, MAX_ROUTES};
pub use misses::{Miss, MissLog, Misses};
pub use notable::NotableRequest;
#[cfg(test)]
pub use open::InFlight;
pub use operation::Operation;
pub use remarks::{Counter, Remarks};
pub use route_stats::{RouteSnapshot, TIMELINE_LENGTH, TIMELINE_STEP, coarsen};
pub use rules::{Judgement, Rules, honest_time};
pub(crate) use sample::labels;
pub use sample::{
    ClientTime, Code, GrpcStatus, Kind, Mark, Method, Outcome, Phase, Phases, Reason, Sample, StreamTimes,
    Trace, TraceId,
};
pub use snapshot::{Layout, PackedTimeline, PoolStats, Snapshot};
pub use summary::{Summary, Tally};
pub use traffic::{Moments, Stretch};
pub use visits::{Group, PastVisit, history_of};
