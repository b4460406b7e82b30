//! Decides when a request has waited too long, and for whom.

use std::task::{Context, Poll};

use http::HeaderMap;

use super::context::RequestContext;
use super::upload::Upload;
use crate::base::time::{Nanos, SECOND};
use crate::measure::Reason;
use crate::wire::failure::Failure;

/// How long the service may ignore `Expect: 100-continue` before we let the client go on.
const CONTINUE_AFTER: Nanos = SECOND;

/// Each wait also ends at an interruption, and at the caller's deadline.
#[derive(Clone, Copy)]
pub struct Timeouts {
    /// How long the service may make no progress. A stream has no such limit.
    pub idle: Option<Nanos>,
    /// The caller's own deadline, or `Nanos::MAX`.
    pub deadline: Nanos,
}

impl Timeouts {
    /// Ends a wait at `until` with `reason`, whatever moves meanwhile.
    pub fn poll_until(
        &self,
        cx: &mut Context<'_>,
        context: &RequestContext,
        until: Nanos,
        reason: Reason,
    ) -> Poll<Failure> {
        if let Some(failure) = context.interruption() {
            return Poll::Ready(failure);
        }
        let reason = if self.deadline <= until { Reason::Deadline } else { reason };
        context.task().timer.poll(cx, until.min(self.deadline)).map(|()| reason.into())
    }

    /// Ends a wait for the service that began at `since`. While the service itself waits for the client's body,
    /// the time is the client's, and so is the limit.
    pub fn poll_service(
        &self,
        cx: &mut Context<'_>,
        context: &RequestContext,
        upload: Option<&Upload>,
        since: Nanos,
        reason: Reason,
    ) -> Poll<Failure> {
        if let Some(upload) = upload
            && upload.awaits_continue()
            && context.task().timer.poll(cx, since + CONTINUE_AFTER).is_ready()
        {
            upload.send_continue(&HeaderMap::new());
        }
        let Some(idle) = self.idle else { return self.poll_until(cx, context, Nanos::MAX, reason) };
        if let Some(waiting_since) = upload.and_then(Upload::awaited_since) {
            let until = waiting_since.max(since) + context.worker().settings().client_timeout;
            return self.poll_until(cx, context, until, Reason::ClientTooSlow);
        }
        let moved_at = upload.map_or(since, |upload| upload.moved_at().max(since));
        self.poll_until(cx, context, moved_at + idle, reason)
    }
}
