//! A response's body on its way to the client. It carries the stopwatch, and the pool's slot.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Version;
use http_body::{Body, Frame, SizeHint};

use super::context::{Progress, RequestContext};
use super::hold::Hold;
use super::timeouts::Timeouts;
use super::upload::Upload;
use crate::base::time::Nanos;
use crate::measure::{Code, Event, GrpcStatus, Outcome, Reason};
use crate::proxy::message::{grpc, own_reply, response};
use crate::proxy::record::Stopwatch;
use crate::proxy::upstream::Lease;
use crate::sys::clock;
use crate::wire::body::{BodyError, size_hint};
use crate::wire::failure::Failure;

/// The service's body, and all that is held until it ends.
pub struct Relay {
    pub lease: Lease,
    pub hold: Option<Rc<Hold>>,
    pub upload: Option<Rc<Upload>>,
    /// This is false where the service has turned the request down, so that it needs no more of its body.
    pub upload_wanted: bool,
    pub timeouts: Timeouts,
    pub client_version: Version,
    /// Since when we have waited for the service's next frame.
    pub waiting_since: Option<Nanos>,
}

enum State {
    Relaying(Relay),
    /// The proxy's own text.
    Own(Bytes),
    /// The client must see the reply break, but only after what it has so far.
    Broken,
    Ended,
}

pub struct Reply {
    context: Rc<RequestContext>,
    /// This is `None` for a 101, whose stopwatch is with its tunnel.
    stopwatch: Option<Box<Stopwatch>>,
    state: State,
}

impl Reply {
    pub fn own(context: Rc<RequestContext>, stopwatch: Option<Box<Stopwatch>>, text: Bytes) -> Self {
        Reply { context, stopwatch, state: if text.is_empty() { State::Ended } else { State::Own(text) } }
    }

    /// hyper never polls an empty body, nor one that HTTP forbids, so those end here.
    pub fn relay(
        context: Rc<RequestContext>,
        stopwatch: Box<Stopwatch>,
        relay: Relay,
        bodiless: bool,
        now: Nanos,
    ) -> Self {
        let mut reply = Reply { context, stopwatch: Some(stopwatch), state: State::Relaying(relay) };
        if bodiless || reply.has_all() {
            reply.finish(now);
        }
        reply
    }

    fn is_grpc(&self) -> bool {
        self.stopwatch.as_ref().is_some_and(|stopwatch| stopwatch.is_grpc())
    }

    /// Whether the whole body has been read. hyper stops polling at the announced length, so we cannot wait for an end.
    fn has_all(&self) -> bool {
        let State::Relaying(relay) = &self.state else { return false };
        relay.lease.has_ended()
            || (relay.client_version != Version::HTTP_2 && self.size_hint().exact() == Some(0))
    }

    /// The service has sent all of its reply, so its connection and the slot are given back.
    fn finish(&mut self, now: Nanos) {
        let State::Relaying(relay) = std::mem::replace(&mut self.state, State::Ended) else { return };
        if let Some(stopwatch) = &mut self.stopwatch {
            if !stopwatch.has_status() {
                stopwatch.set_status(Code::Grpc(GrpcStatus::Unknown));
            }
            stopwatch.note(Event::Answered, now);
        }
        match relay.upload {
            Some(upload) if !(upload.has_ended() && relay.lease.is_sent()) => {
                upload.detach(relay.upload_wanted.then_some(relay.lease));
            }
            _ => relay.lease.release(now),
        }
        if let Some(hold) = relay.hold {
            hold.answered(now);
        }
    }

    /// Ends a reply that has begun, in a way that its client cannot take for success.
    #[cold]
    fn break_off(
        &mut self,
        cx: &mut Context<'_>,
        failure: Failure,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let reason = failure.reason;
        let State::Relaying(relay) = std::mem::replace(&mut self.state, State::Broken) else {
            return Poll::Ready(None);
        };
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.fail(failure);
        }
        if let Some(hold) = relay.hold.filter(|_| reason.outcome() != Outcome::Abandoned) {
            hold.release();
        }
        if self.is_grpc() && relay.client_version == Version::HTTP_2 {
            self.state = State::Ended;
            return Poll::Ready(Some(Ok(Frame::trailers(own_reply::grpc_trailers(reason)))));
        }
        // An HTTP/1.0 body without a length ends with the connection, so a plain close would pass for whole.
        if relay.client_version == Version::HTTP_10 && relay.lease.remaining().is_none() {
            self.context.client().socket.reset_on_close();
        }
        // The error comes at the next poll, so that hyper first flushes what it has.
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl Relay {
    fn poll_next(
        &mut self,
        cx: &mut Context<'_>,
        context: &RequestContext,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let bypass = context.bypass_for(self.client_version);
        if let Poll::Ready(frame) = self.lease.poll_body(cx, || context.room(), bypass) {
            self.waiting_since = None;
            return Poll::Ready(frame).map_err(|error| {
                context.interruption().unwrap_or_else(|| Failure::new(Reason::CutReply, error))
            });
        }
        // It is the client who keeps us waiting, and its connection judges that.
        if context.awaits_room() {
            self.waiting_since = None;
            return Poll::Pending;
        }
        let since = *self.waiting_since.get_or_insert_with(clock::now);
        self.timeouts
            .poll_service(cx, context, self.upload.as_deref(), since, Reason::BodyTimeout)
            .map(|failure| Some(Err(failure)))
    }
}

impl Body for Reply {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let this = self.get_mut();
        let relay = match &mut this.state {
            State::Relaying(relay) => relay,
            State::Own(text) => {
                let text = std::mem::take(text);
                this.state = State::Ended;
                return Poll::Ready(Some(Ok(Frame::data(text))));
            }
            State::Broken => return Poll::Ready(Some(Err(BodyError::cut("the reply was broken off")))),
            State::Ended => return Poll::Ready(None),
        };
        let mut frame = match ready!(relay.poll_next(cx, &this.context)).transpose() {
            Ok(frame) => frame,
            Err(failure) => return this.break_off(cx, failure),
        };
        this.context.note_buffered(frame.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len));
        if let Some(trailers) = frame.as_mut().and_then(Frame::trailers_mut) {
            response::forward_trailers(trailers);
            if let Some(stopwatch) = &mut this.stopwatch
                && stopwatch.is_grpc()
                && let Some(status) = grpc::status(trailers)
            {
                stopwatch.set_status(Code::Grpc(status));
            }
        }
        if frame.as_ref().is_none_or(Frame::is_trailers) || this.has_all() {
            this.finish(clock::now());
        } else if let Some(stopwatch) = &mut this.stopwatch {
            stopwatch.note_reply_piece(clock::now());
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.state, State::Ended)
    }

    fn size_hint(&self) -> SizeHint {
        size_hint(match &self.state {
            State::Relaying(relay) => relay.lease.remaining().filter(|_| !self.is_grpc()),
            State::Own(text) => Some(text.len() as u64),
            State::Broken => None,
            State::Ended => Some(0),
        })
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.context.end_reply(if self.is_end_stream() { Progress::Whole } else { Progress::Cut });
        let Some(mut stopwatch) = self.stopwatch.take() else { return };
        // A whole reply stays whole in a drain, but not if its client has left.
        if let Some(failure) = self.context.interruption()
            && (!self.is_end_stream() || failure.reason.outcome() == Outcome::Abandoned)
        {
            stopwatch.fail(failure);
        }
        if self.is_end_stream() {
            self.context.await_delivery(stopwatch);
        }
    }
}
