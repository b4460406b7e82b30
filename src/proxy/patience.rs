//! Decides when a request has waited too long, and for whom.

use std::task::{Context, Poll};

use http::{HeaderMap, StatusCode};

use super::client::Lane;
use super::upload::Upload;
use crate::measure::Reason;
use crate::time::{Nanos, SECOND};

/// How long the service may ignore `Expect: 100-continue` before we let the client go on.
const CONTINUE_AFTER: Nanos = SECOND;

#[derive(Clone, Copy)]
pub struct Patience {
    /// Without progress. A stream has none.
    pub timeout: Option<Nanos>,
    /// The caller's own, or `Nanos::MAX`.
    pub deadline: Nanos,
}

impl Patience {
    /// For a wait that ends at `until`, whatever moves meanwhile.
    pub fn poll_until(
        &self,
        cx: &mut Context<'_>,
        lane: &Lane,
        until: Nanos,
        reason: Reason,
    ) -> Poll<Reason> {
        if let Some(reason) = lane.interruption() {
            return Poll::Ready(reason);
        }
        let (until, reason) =
            if self.deadline <= until { (self.deadline, Reason::Deadline) } else { (until, reason) };
        lane.alarm.poll(cx, until).map(|()| reason)
    }

    /// For a wait on the service that began at `since`. While the service itself waits for the client's body,
    /// the time is the client's.
    pub fn poll(
        &self,
        cx: &mut Context<'_>,
        lane: &Lane,
        upload: Option<&Upload>,
        since: Nanos,
        slow: Reason,
    ) -> Poll<Reason> {
        if lane.interims.awaits_continue() && lane.alarm.poll(cx, since + CONTINUE_AFTER).is_ready() {
            lane.interims.push(StatusCode::CONTINUE, &HeaderMap::new());
        }
        let Some(timeout) = self.timeout else { return self.poll_until(cx, lane, Nanos::MAX, slow) };
        let (until, reason) = match upload.map(|upload| (upload.clock.waiting_since(), upload.moved_at())) {
            Some((Some(waiting), _)) => {
                (waiting.max(since) + lane.worker().settings().client_timeout, Reason::ClientTooSlow)
            }
            Some((None, moved)) => (moved.max(since) + timeout, slow),
            None => (since + timeout, slow),
        };
        self.poll_until(cx, lane, until, reason)
    }
}
