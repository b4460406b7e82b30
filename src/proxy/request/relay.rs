//! The service's side of a reply's body: the wait for each piece, and what that piece means for the clock.

use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::Version;
use http_body::Frame;

use super::context::RequestContext;
use super::hold::Hold;
use super::timeouts::{Silence, Timeouts};
use super::upload::Upload;
use super::watch::Watch;
use crate::base::time::Nanos;
use crate::measure::Reason;
use crate::proxy::record::Stopwatch;
use crate::proxy::upstream::Lease;
use crate::sys::clock;
use crate::wire::failure::Failure;

/// The service's body, and all that is held until it ends.
pub struct Relay {
    pub lease: Lease,
    pub hold: Option<Rc<Hold>>,
    pub upload: Option<Rc<Upload>>,
    /// This is false where the service has turned the request down, so that it needs no more of its body.
    pub upload_wanted: bool,
    pub watch: Option<Box<Watch>>,
    pub timeouts: Timeouts,
    pub client_version: Version,
    /// Since when we have waited for the service's next frame.
    pub waiting_since: Option<Nanos>,
}

impl Relay {
    /// Whether the whole body has been read. hyper stops polling at the announced length, so we cannot wait for an end.
    pub fn has_all(&self, is_grpc: bool) -> bool {
        self.lease.has_ended()
            || (self.client_version != Version::HTTP_2 && !is_grpc && self.lease.remaining() == Some(0))
    }

    pub fn poll_next(
        &mut self,
        cx: &mut Context<'_>,
        context: &RequestContext,
        stopwatch: &mut Stopwatch,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let needs_bytes = self.watch.as_ref().is_some_and(|watch| watch.needs_bytes());
        let bypass = context.bypass_for(self.client_version).filter(|_| !needs_bytes);
        if let Poll::Ready(frame) = self.lease.poll_body(cx, || context.room(), bypass) {
            self.end_wait();
            return Poll::Ready(frame).map_err(|error| {
                context.interruption().unwrap_or_else(|| Failure::new(Reason::CutReply, error))
            });
        }
        // It is the client who keeps us waiting, and its connection judges that.
        if context.awaits_room() {
            self.end_wait();
            return Poll::Pending;
        }
        let mut since = *self.waiting_since.get_or_insert_with(clock::now);
        if let Some(watch) = &self.watch {
            since = since.saturating_sub(watch.time_kept_alive());
            if watch.stream_from().is_some_and(|from| context.task().timer.poll(cx, from).is_ready()) {
                self.stop_clock(stopwatch, clock::now());
                // The timer has fired, so the task's other deadlines must be polled again.
                context.task().wake();
            }
        }
        self.timeouts
            .poll_service(
                cx,
                context,
                self.upload.as_deref(),
                self.hold.as_deref(),
                since,
                Reason::BodyTimeout,
            )
            .map(|failure| Some(Err(failure)))
    }

    fn end_wait(&mut self) {
        if let (Some(since), Some(watch)) = (self.waiting_since.take(), &mut self.watch) {
            watch.note_wait(clock::now().saturating_sub(since));
        }
    }

    /// Tells the watch and the stopwatch of a piece of the body.
    pub fn note_piece(&mut self, bytes: &[u8], is_last: bool, stopwatch: &mut Stopwatch, now: Nanos) {
        let is_progress =
            self.watch.as_mut().is_none_or(|watch| watch.note_piece(bytes, is_last, stopwatch, now));
        if let Some((watch, upload)) = self.watch.as_ref().zip(self.upload.as_ref())
            && watch.has_message()
        {
            upload.note_answer(now);
        }
        self.stop_clock_if_stream(stopwatch, now);
        if is_progress && !is_last {
            stopwatch.note_reply_piece(now);
        }
    }

    pub fn stop_clock_if_stream(&mut self, stopwatch: &mut Stopwatch, now: Nanos) {
        if self.watch.as_ref().is_some_and(|watch| watch.has_seen_stream()) {
            self.stop_clock(stopwatch, now);
        }
    }

    /// The reply is a stream. It holds no slot from here on, and either side may be quiet.
    #[inline(never)]
    fn stop_clock(&mut self, stopwatch: &mut Stopwatch, now: Nanos) {
        let client_goes_on = self.upload.as_ref().is_some_and(|upload| !upload.has_ended());
        if let Some(watch) = &mut self.watch {
            watch.stop_clock(stopwatch, client_goes_on, now);
        }
        if let Some(hold) = self.hold.take() {
            hold.answered(now);
        }
        self.timeouts.silence = Silence::IsExpected;
    }

    /// The body has not ended in good order.
    #[cold]
    pub fn close_watch(&mut self, stopwatch: &mut Stopwatch) {
        self.end_wait();
        if let Some(watch) = &mut self.watch {
            watch.close(stopwatch);
        }
    }
}
