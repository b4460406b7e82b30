//! The unit in which the whole crate counts time. `clock` reads the time, and this module only converts it.

use std::time::Duration;

/// A length of time, or a moment on the process's monotonic clock.
pub type Nanos = u64;

pub const MICROSECOND: Nanos = 1_000;
pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;

pub fn seconds(nanos: Nanos) -> f64 {
    nanos as f64 / 1e9
}

/// The conversion saturates, so a negative number or NaN gives 0.
pub fn from_seconds(seconds: f64) -> Nanos {
    (seconds * 1e9).round() as Nanos
}

pub fn from_duration(duration: Duration) -> Nanos {
    duration.as_secs().saturating_mul(SECOND).saturating_add(duration.subsec_nanos().into())
}
