//! What happened to requests, turned into numbers. Pure: time is always an argument.
//!
//! Workers append [`Event`]s to a [`Journal`]. The [`Ledger`] replays them, and a [`Snapshot`] is a
//! consistent copy of the ledger.

mod counts;
mod distribution;
mod exchange;
mod histogram;
mod ledger;
mod occupancy;
mod recorder;
mod route_stats;
mod sample;
mod summary;
mod traffic;
mod window;

pub use distribution::{Distribution, Packed, Percentile};
pub use exchange::{Percentiles, decode};
pub use histogram::{Buckets, Exemplar, Histogram};
pub use ledger::{Event, Layout, Ledger, PoolId, PoolStats, RouteId, Snapshot, Ticket, Timeline};
pub use recorder::{Journal, Recorder};
pub use route_stats::{RouteSnapshot, Rules, TIMELINE_STEP};
pub use sample::{Code, GrpcStatus, Kind, Method, Outcome, Phase, Phases, Reason, Sample, TraceId};
pub use summary::{Summary, Tally};
pub use traffic::{Moments, Stretch};

/// A length of time, or a moment on the process's monotonic clock.
pub type Nanos = u64;

pub const MICROSECOND: Nanos = 1_000;
pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;

pub fn seconds(nanos: Nanos) -> f64 {
    nanos as f64 / 1e9
}

/// Saturates: a negative number or NaN gives 0.
pub fn from_seconds(seconds: f64) -> Nanos {
    (seconds * 1e9).round() as Nanos
}

/// The seed of every property test, so that a failure repeats.
#[cfg(test)]
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(99);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
