//! A response's body on its way to the client. It carries the stopwatch, and the pool's slot.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Version;
use http_body::{Body, Frame, SizeHint};

use super::client::Lane;
use super::patience::Patience;
use super::stopwatch::Stopwatch;
use super::upload::Upload;
use super::{failure, grpc, headers};
use crate::admit::Claim;
use crate::body::{Broken, size_hint};
use crate::clock;
use crate::measure::{Code, Event, GrpcStatus, Outcome, Reason};
use crate::time::Nanos;
use crate::upstream::Lease;

/// The service's body, and all that is held until it ends.
pub struct Relay {
    pub lease: Lease,
    pub claim: Option<Claim>,
    pub upload: Option<Rc<Upload>>,
    /// False where the service has turned the request down, so that it needs no more of its body.
    pub upload_wanted: bool,
    pub patience: Patience,
    pub client_version: Version,
    pub waiting_since: Option<Nanos>,
}

enum State {
    Relaying(Relay),
    /// The proxy's own text.
    Own(Bytes),
    /// The client must see the reply break, but only after what it has so far.
    Breaking,
    Broken,
    Ended,
}

pub struct Reply {
    lane: Rc<Lane>,
    /// `None` for a 101, whose stopwatch is with its tunnel.
    stopwatch: Option<Box<Stopwatch>>,
    state: State,
}

impl Reply {
    pub fn own(lane: Rc<Lane>, stopwatch: Option<Box<Stopwatch>>, text: Bytes) -> Self {
        Reply { lane, stopwatch, state: if text.is_empty() { State::Ended } else { State::Own(text) } }
    }

    /// hyper never polls an empty body, nor one that HTTP forbids, so those end here.
    pub fn relay(
        lane: Rc<Lane>,
        stopwatch: Box<Stopwatch>,
        relay: Relay,
        bodiless: bool,
        now: Nanos,
    ) -> Self {
        let mut reply = Reply { lane, stopwatch: Some(stopwatch), state: State::Relaying(relay) };
        if bodiless || reply.has_all() {
            reply.finish(now);
        }
        reply
    }

    fn is_grpc(&self) -> bool {
        self.stopwatch.as_ref().is_some_and(|stopwatch| stopwatch.grpc.is_some())
    }

    /// hyper stops polling at the announced length.
    fn has_all(&self) -> bool {
        let State::Relaying(relay) = &self.state else { return false };
        relay.lease.has_ended()
            || (relay.client_version != Version::HTTP_2 && self.size_hint().exact() == Some(0))
    }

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
                upload.see_through(relay.upload_wanted.then_some(relay.lease));
            }
            _ => self.lane.worker().upstream.release(relay.lease, now),
        }
        drop(relay.claim);
    }

    fn break_off(
        &mut self,
        cx: &mut Context<'_>,
        reason: Reason,
    ) -> Poll<Option<Result<Frame<Bytes>, Broken>>> {
        let State::Relaying(relay) = std::mem::replace(&mut self.state, State::Breaking) else {
            return Poll::Ready(None);
        };
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.fail(reason);
        }
        if self.is_grpc() && relay.client_version == Version::HTTP_2 {
            self.state = State::Ended;
            return Poll::Ready(Some(Ok(Frame::trailers(failure::grpc_trailers(reason)))));
        }
        // An HTTP/1.0 body without a length ends with the connection, so a plain close would pass for whole.
        if relay.client_version == Version::HTTP_10 && relay.lease.remaining().is_none() {
            self.lane.client.socket.reset_on_close();
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl Relay {
    fn poll_next(&mut self, cx: &mut Context<'_>, lane: &Lane) -> Poll<Option<Result<Frame<Bytes>, Reason>>> {
        if let Poll::Ready(frame) = self.lease.poll_body(cx) {
            self.waiting_since = None;
            return Poll::Ready(frame).map_err(|_| lane.interruption().unwrap_or(Reason::CutReply));
        }
        let since = *self.waiting_since.get_or_insert_with(clock::now);
        self.patience
            .poll(cx, lane, self.upload.as_deref(), since, Reason::BodyTimeout)
            .map(|reason| Some(Err(reason)))
    }
}

impl Body for Reply {
    type Data = Bytes;
    type Error = Broken;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Broken>>> {
        let this = self.get_mut();
        let relay = match &mut this.state {
            State::Relaying(relay) => relay,
            State::Own(text) => {
                let text = std::mem::take(text);
                this.state = State::Ended;
                return Poll::Ready(Some(Ok(Frame::data(text))));
            }
            State::Breaking | State::Broken => {
                this.state = State::Broken;
                return Poll::Ready(Some(Err(Broken::Cut)));
            }
            State::Ended => return Poll::Ready(None),
        };
        let mut frame = match ready!(relay.poll_next(cx, &this.lane)).transpose() {
            Ok(frame) => frame,
            Err(reason) => return this.break_off(cx, reason),
        };
        frame.iter_mut().filter_map(Frame::trailers_mut).for_each(headers::strip_hop_by_hop);
        if let (Some(trailers), Some(stopwatch)) =
            (frame.as_ref().and_then(Frame::trailers_ref), &mut this.stopwatch)
            && let Some(status) = grpc::status(trailers).filter(|_| stopwatch.grpc.is_some())
        {
            stopwatch.set_status(Code::Grpc(status));
        }
        if frame.as_ref().is_none_or(Frame::is_trailers) || this.has_all() {
            this.finish(clock::now());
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
            State::Breaking | State::Broken => None,
            State::Ended => Some(0),
        })
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.lane.replying.set(false);
        let Some(mut stopwatch) = self.stopwatch.take() else { return };
        let interruption = self.lane.interruption();
        if let Some(reason) =
            interruption.filter(|reason| !self.is_end_stream() || reason.outcome() == Outcome::Abandoned)
        {
            stopwatch.fail(reason);
        }
        if self.is_end_stream() {
            self.lane.written.borrow_mut().push(stopwatch);
        }
    }
}
