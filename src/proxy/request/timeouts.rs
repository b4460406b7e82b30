//! Decides when a request has waited too long, and for whom.

use std::task::{Context, Poll};

use http::HeaderMap;

use super::context::RequestContext;
use super::hold::Hold;
use super::upload::Upload;
use crate::base::time::{Nanos, SECOND};
use crate::measure::Reason;
use crate::wire::failure::Failure;

/// How long the service may ignore `Expect: 100-continue` before we let the client go on.
const CONTINUE_AFTER: Nanos = SECOND;

/// What follows when the service makes no progress for the route's `timeout`.
#[derive(Clone, Copy, PartialEq)]
pub enum Silence {
    /// The request is cut.
    Fails,
    /// The request loses its slot, and goes on for as long as its client waits.
    IsBorne,
    /// The same, and the client may be quiet too, because this is a stream.
    IsExpected,
}

/// Each wait also ends at an interruption, and at the caller's deadline.
#[derive(Clone, Copy)]
pub struct Timeouts {
    /// The route's `timeout`.
    pub idle: Nanos,
    pub silence: Silence,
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
        hold: Option<&Hold>,
        since: Nanos,
        reason: Reason,
    ) -> Poll<Failure> {
        let timer = &context.task().timer;
        if let Some(upload) = upload
            && upload.awaits_continue()
            && timer.poll(cx, since + CONTINUE_AFTER).is_ready()
        {
            upload.send_continue(&HeaderMap::new());
        }
        if let Some(upload) = upload
            && let Some(waiting_since) = upload.awaited_since()
        {
            let may_be_quiet = self.silence == Silence::IsExpected || upload.is_between_messages();
            let until = waiting_since.max(since) + context.worker().settings().client_timeout;
            return self.poll_until(
                cx,
                context,
                if may_be_quiet { Nanos::MAX } else { until },
                Reason::ClientTooSlow,
            );
        }
        let until = upload.map_or(since, |upload| upload.moved_at().max(since)) + self.idle;
        // A client that has closed its sending side may as well be gone, and nothing else would end its request.
        let may_be_gone = self.silence == Silence::IsBorne && context.client().recorder.is_half_closed();
        if self.silence == Silence::Fails || may_be_gone {
            return self.poll_until(cx, context, until, reason);
        }
        if let Some(hold) = hold.filter(|hold| hold.has_permit())
            && timer.poll(cx, until).is_ready()
        {
            hold.expire();
            // The timer has fired, so the task's other deadlines must be polled again.
            context.task().wake();
        }
        self.poll_until(cx, context, Nanos::MAX, reason)
    }
}
