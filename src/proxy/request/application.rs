//! A request asks its pool for a slot, and waits for one if it must.

use std::future::poll_fn;
use std::hash::{Hash, Hasher};
use std::task::{Context, Poll};

use http::request;
use rustc_hash::FxHasher;

use super::context::RequestContext;
use super::timeouts::Timeouts;
use super::upload::Upload;
use crate::base::time::{Nanos, SECOND};
use crate::measure::{Caller, Event, Identity, Reason, Templates};
use crate::proxy::admit::{Admission, Applicant, Permit, Refusal, SLOW_CLIENT, Waiter};
use crate::proxy::record::{RecordedHead, Stopwatch};
use crate::sys::clock;
use crate::sys::runtime::or_abort;
use crate::wire::failure::Failure;

/// A request whose body has not begun after this long asks for its slot anyway.
const LONGEST_WAIT_FOR_BODY: Nanos = 5 * SECOND;

pub struct Application<'a> {
    pub context: &'a RequestContext,
    pub stopwatch: &'a Stopwatch,
    pub upload: Option<&'a Upload>,
    pub timeouts: &'a Timeouts,
    pub head: &'a request::Parts,
    pub caller: Caller,
    pub arrival: Nanos,
    /// The clock is read again only after a wait.
    pub now: Nanos,
}

impl Application<'_> {
    pub async fn ask(&mut self) -> Result<Permit, Failure> {
        let route = self.stopwatch.route();
        let mut endpoint = 0;
        if route.gate.is_automatic() {
            let (template, has_operations) = self.template();
            if let Some(upload) = self.upload.filter(|upload| upload.comes_unasked()) {
                // The body names the operation. Under a limit, a request without its body would also keep a slot idle.
                if has_operations {
                    let patience = if route.gate.is_limiting() { LONGEST_WAIT_FOR_BODY } else { SLOW_CLIENT };
                    Box::pin(self.wait_for_body(upload, patience)).await?;
                } else if route.gate.limits(template.finish()) {
                    Box::pin(self.wait_for_body(upload, LONGEST_WAIT_FOR_BODY)).await?;
                }
            }
            endpoint = self.endpoint(template);
        }
        let applicant = Applicant {
            arrival: self.arrival,
            objective: route.settings.rules.objective,
            priority: route.settings.priority,
            endpoint,
            caller: self.caller,
        };
        match route.gate.enter(&applicant, self.now) {
            Admission::Granted(permit) => Ok(permit),
            Admission::WouldShed(permit) => {
                self.stopwatch.note(Event::WouldShed, self.now);
                self.note_refusal();
                Ok(permit)
            }
            Admission::Queued(waiter) => Box::pin(self.wait_in_queue(waiter)).await,
            Admission::Full => {
                self.note_refusal();
                Err(Reason::QueueFull.into())
            }
        }
    }

    /// A hash of the method and the path's template, and whether that has operations behind it.
    fn template(&self) -> (FxHasher, bool) {
        let mut hasher = FxHasher::default();
        hasher.write(self.head.method.as_str().as_bytes());
        let mut hash = |templates: &Templates| {
            templates.hash(self.head.uri.path(), self.stopwatch.is_grpc(), &mut hasher)
        };
        let has_operations = match &*self.context.worker().recorder.templates(self.now) {
            Some(learnt) => hash(learnt),
            None => hash(&Templates::default()),
        };
        (hasher, has_operations)
    }

    fn endpoint(&self, mut template: FxHasher) -> u64 {
        self.context.call().inspect(|call| call.operation.label().hash(&mut template));
        template.finish()
    }

    async fn wait_for_body(&mut self, upload: &Upload, patience: Nanos) -> Result<(), Failure> {
        let until = self.now + patience.min(self.context.worker().settings().client_timeout);
        let overdue =
            |cx: &mut Context<'_>| self.timeouts.poll_until(cx, self.context, until, Reason::ClientTooSlow);
        let _ = or_abort(poll_fn(|cx| upload.poll_ahead(cx)), overdue).await;
        let before = std::mem::replace(&mut self.now, clock::now());
        upload.stop_waiting(self.now);
        // That time was the client's, and must not use up the time that the request may wait.
        self.arrival += self.now - before;
        self.context.interruption().map_or(Ok(()), Err)
    }

    async fn wait_in_queue(&mut self, mut waiter: Waiter) -> Result<Permit, Failure> {
        self.stopwatch.note(Event::Queued, self.now);
        let until = waiter.until;
        let client = self.context.client();
        let giving_up = |cx: &mut Context<'_>| match client.has_left() {
            true => Poll::Ready(Reason::ClientLeft.into()),
            false => self.timeouts.poll_until(cx, self.context, until, Reason::QueueTimeout),
        };
        let turn = or_abort(poll_fn(|cx| waiter.poll_turn(cx)), giving_up).await;
        self.now = clock::now();
        let failure: Failure = match turn {
            Err(failure) => failure,
            Ok(Err(Refusal::QueueFull)) => Reason::QueueFull.into(),
            Ok(Err(Refusal::TooLate)) => Reason::QueueTimeout.into(),
            Ok(Ok(_)) if client.has_left() => Reason::ClientLeft.into(),
            Ok(Ok(_)) if self.now > until => Reason::QueueTimeout.into(),
            Ok(Ok(permit)) => return Ok(permit),
        };
        if matches!(failure.reason, Reason::QueueFull | Reason::QueueTimeout) {
            self.note_refusal();
        }
        Err(failure)
    }

    #[cold]
    fn note_refusal(&self) {
        let recorded = RecordedHead::of(self.head, self.stopwatch.is_grpc(), None, self.caller, None);
        let request = Identity {
            operation: self.context.call().map(|call| call.operation.clone()),
            ..*recorded.identity
        };
        self.stopwatch.route().gate.note_refusal(self.endpoint(self.template().0), request, self.now);
    }
}
