//! Logs why requests fail, without letting an outage flood the log.
//!
//! The first failure for a reason is logged at once. For the next ten seconds that reason's failures are only
//! counted, and the next line for it says how many were left out.

use std::net::IpAddr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tracing::{info, warn};

use super::completed::CompletedRequest;
use crate::base::time::{Nanos, SECOND, seconds};
use crate::measure::{Outcome, Reason};
use crate::wire::failure::Failure;

const INTERVAL: Nanos = 10 * SECOND;
/// While failures go on, the next of them brings the count. A count goes alone only if none comes this soon.
const FLUSH_DELAY: Nanos = SECOND;
/// A peer chooses part of some causes, such as the text of an HTTP/2 GOAWAY.
const MAX_CAUSE_LENGTH: usize = 500;

/// What a client did is information. What the service or the proxy did is a warning.
macro_rules! log_for {
    ($reason:expr, $($fields:tt)+) => {
        match $reason.outcome() {
            Outcome::Abandoned | Outcome::Rejected => info!($($fields)+),
            _ => warn!($($fields)+),
        }
    };
}

#[derive(Default)]
pub struct FailureLog {
    throttles: [Throttle; Reason::ALL.len()],
}

impl FailureLog {
    #[cold]
    pub(super) fn write(&self, request: &CompletedRequest<'_>, failure: &Failure, now: Nanos) {
        let reason = failure.reason;
        let Some(left_out) = self.throttles[reason as usize].admit(now) else { return };
        log_for!(
            reason,
            reason = reason.label(),
            cause = short_cause(failure),
            route = request.route.settings.name,
            method = request.method.label(),
            code = %request.code,
            seconds = seconds(request.duration()),
            client = %request.client,
            trace_id = request.trace.map(|trace| display(trace.id)),
            left_out,
            "a request failed: {failure}",
        );
    }

    /// Logs a connection that failed before any request could be read from it.
    #[cold]
    pub fn write_for_connection(&self, client: IpAddr, failure: &Failure, now: Nanos) {
        let reason = failure.reason;
        let Some(left_out) = self.throttles[reason as usize].admit(now) else { return };
        log_for!(reason, reason = reason.label(), cause = short_cause(failure), %client, left_out, "a connection failed: {failure}");
    }

    /// Logs the counts that no later failure has reported. With `Nanos::MAX` it logs all of them.
    pub fn flush(&self, now: Nanos) {
        for (reason, throttle) in Reason::ALL.into_iter().zip(&self.throttles) {
            if let Some(left_out) = throttle.take_overdue(now) {
                log_for!(
                    reason,
                    reason = reason.label(),
                    left_out,
                    "more requests failed: {}",
                    reason.description()
                );
            }
        }
    }
}

fn short_cause(failure: &Failure) -> Option<String> {
    let mut text = failure.cause_text()?;
    text.truncate(text.floor_char_boundary(MAX_CAUSE_LENGTH));
    Some(text)
}

/// One reason's limit. All workers share it, and none waits for another.
#[derive(Default)]
struct Throttle {
    quiet_until: AtomicU64,
    left_out: AtomicU64,
}

impl Throttle {
    /// If this failure is to be logged, gives the number of those that were left out before it.
    fn admit(&self, now: Nanos) -> Option<u64> {
        let next_interval = |quiet_until: Nanos| (now >= quiet_until).then_some(now + INTERVAL);
        if self.quiet_until.fetch_update(Relaxed, Relaxed, next_interval).is_ok() {
            return Some(self.left_out.swap(0, Relaxed));
        }
        self.left_out.fetch_add(1, Relaxed);
        None
    }

    fn take_overdue(&self, now: Nanos) -> Option<u64> {
        if now < self.quiet_until.load(Relaxed) + FLUSH_DELAY {
            return None;
        }
        Some(self.left_out.swap(0, Relaxed)).filter(|count| *count > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failure_is_logged_or_counted_once() {
        let throttle = Throttle::default();
        let logged: Vec<_> =
            (0..25).filter_map(|second| Some((second, throttle.admit(second * SECOND)?))).collect();
        assert_eq!(logged, [(0, 0), (10, 9), (20, 9)]);
        let flushed = [30, 31, 32].map(|second| throttle.take_overdue(second * SECOND));
        assert_eq!(flushed, [None, Some(4), None]);
        assert_eq!(throttle.admit(33 * SECOND), Some(0));
    }
}
