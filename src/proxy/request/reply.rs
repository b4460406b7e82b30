//! A response's body on its way to the client. It carries the stopwatch, and the pool's slot.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Version;
use http_body::{Body, Frame, SizeHint};

use super::context::{Progress, RequestContext};
use super::relay::Relay;
use crate::base::time::Nanos;
use crate::measure::{Code, Event, GrpcStatus, Outcome, Reason};
use crate::proxy::message::{grpc, own_reply, response};
use crate::proxy::record::Stopwatch;
use crate::proxy::worker::DrainStage;
use crate::sys::clock;
use crate::wire::body::{BodyError, size_hint};
use crate::wire::failure::Failure;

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
        let has_all = bodiless || relay.has_all(stopwatch.is_grpc());
        let mut reply = Reply { context, stopwatch: Some(stopwatch), state: State::Relaying(relay) };
        if has_all {
            reply.finish(now);
        } else if let (State::Relaying(relay), Some(stopwatch)) = (&mut reply.state, &mut reply.stopwatch) {
            relay.stop_clock_if_stream(stopwatch, now);
        }
        reply
    }

    fn is_grpc(&self) -> bool {
        self.stopwatch.as_ref().is_some_and(|stopwatch| stopwatch.is_grpc())
    }

    /// The service has sent all of its reply, so its connection and the slot are given back.
    fn finish(&mut self, now: Nanos) {
        let State::Relaying(mut relay) = std::mem::replace(&mut self.state, State::Ended) else { return };
        if let Some(stopwatch) = &mut self.stopwatch {
            if let Some(watch) = &mut relay.watch {
                watch.note_end(stopwatch);
            }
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
        let State::Relaying(mut relay) = std::mem::replace(&mut self.state, State::Broken) else {
            return Poll::Ready(None);
        };
        if let Some(stopwatch) = &mut self.stopwatch {
            // A service that is being stopped together with us has no other way to end a subscription.
            let is_planned = reason == Reason::CutReply
                && self.context.worker().stage() > DrainStage::Serving
                && relay.watch.as_ref().is_some_and(|watch| watch.is_open_subscription());
            stopwatch.fail(if is_planned { Failure::new(Reason::Drain, failure) } else { failure });
            relay.close_watch(stopwatch);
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
        let Some(stopwatch) = &mut this.stopwatch else { return Poll::Ready(None) };
        let mut frame = match ready!(relay.poll_next(cx, &this.context, stopwatch)).transpose() {
            Ok(frame) => frame,
            Err(failure) => return this.break_off(cx, failure),
        };
        this.context.note_buffered(frame.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len));
        if let Some(trailers) = frame.as_mut().and_then(Frame::trailers_mut) {
            response::forward_trailers(trailers);
            if let Some(status) = stopwatch.is_grpc().then(|| grpc::status(trailers)).flatten() {
                stopwatch.set_status(Code::Grpc(status));
            } else if let Some(watch) = &mut relay.watch {
                watch.note_fields(trailers, stopwatch);
            }
        }
        let now = clock::now();
        let data = frame.as_ref().and_then(Frame::data_ref);
        let is_last = data.is_none() || relay.has_all(stopwatch.is_grpc());
        if let Some(bytes) = data {
            relay.note_piece(bytes, is_last, stopwatch, now);
        }
        if is_last {
            this.finish(now);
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
        if let State::Relaying(relay) = &mut self.state {
            relay.close_watch(&mut stopwatch);
        }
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
