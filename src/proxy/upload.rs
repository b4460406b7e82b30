//! A request's body on its way to the service.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tokio::task::spawn_local;

use super::alarm::Alarm;
use super::client::Lane;
use super::headers;
use super::interim::Interims;
use crate::body::{Broken, Inbound, size_hint};
use crate::clock;
use crate::measure::Reason;
use crate::runtime::or_abort;
use crate::time::Nanos;
use crate::upstream::Lease;

/// A body up to this size is kept until the reply begins, so that a retry can send it again.
const MAX_REPLAY_BYTES: usize = 64 << 10;
const MAX_REPLAY_CHUNKS: usize = 32;
/// An unwanted rest up to this size is read and thrown away, which keeps the client's connection usable.
const MAX_DISCARD_BYTES: u64 = 1 << 20;

/// The time during which the service was ready for more of the body, and the client had none.
pub struct UploadClock {
    interims: Rc<Interims>,
    pending_since: Cell<Option<Nanos>>,
    waited: Cell<Nanos>,
}

impl UploadClock {
    pub fn waiting_since(&self) -> Option<Nanos> {
        self.pending_since
            .get()
            .filter(|_| !self.interims.awaits_continue())
            .map(|since| since.max(self.interims.body_due()))
    }

    fn stop(&self, now: Nanos) {
        self.waited
            .set(self.waited.get() + self.waiting_since().map_or(0, |since| now.saturating_sub(since)));
        self.pending_since.set(None);
    }

    /// The time waited since the last call.
    pub fn take_waited(&self, now: Nanos) -> Nanos {
        let pending = self.pending_since.get();
        self.stop(now);
        self.pending_since.set(pending.map(|_| now));
        self.waited.take()
    }
}

pub struct Upload {
    lane: Rc<Lane>,
    pub clock: Rc<UploadClock>,
    /// `None` once it has ended.
    source: RefCell<Option<Inbound>>,
    length: Option<u64>,
    /// All that has been read, while that is little.
    replay: RefCell<Option<Vec<Bytes>>>,
    attempt: Cell<u8>,
    /// The client asked before sending, and was never told to.
    withheld: Cell<bool>,
    moved_at: Cell<Nanos>,
}

impl Upload {
    /// `None` for a request without a body.
    pub fn new(lane: &Rc<Lane>, source: Inbound, now: Nanos) -> Option<Rc<Self>> {
        lane.uploading.set(!source.has_ended());
        lane.uploading.get().then(|| {
            let clock = UploadClock {
                interims: lane.interims.clone(),
                pending_since: Cell::new(None),
                waited: Cell::new(0),
            };
            Rc::new(Upload {
                lane: lane.clone(),
                clock: Rc::new(clock),
                length: source.remaining(),
                source: RefCell::new(Some(source)),
                replay: RefCell::new(Some(Vec::new())),
                attempt: Cell::new(0),
                withheld: Cell::new(false),
                moved_at: Cell::new(now),
            })
        })
    }

    pub fn moved_at(&self) -> Nanos {
        self.moved_at.get()
    }

    pub fn has_ended(&self) -> bool {
        self.source.borrow().is_none()
    }

    pub fn can_replay(&self) -> bool {
        self.replay.borrow().is_some()
    }

    /// The response has begun: no retry follows, and no 100.
    pub fn abandon_retries(&self) {
        self.withheld.set(self.lane.interims.awaits_continue());
        self.lane.interims.expect_continue(false);
        // A retry may still be reading what was kept.
        if self.attempt.get() <= 1 {
            self.replay.take();
        }
    }

    /// Whether an HTTP/1 connection survives if the service wants no more of this body.
    pub fn is_discardable(&self) -> bool {
        self.source.borrow().as_ref().is_none_or(|source| {
            !self.withheld.get() && source.remaining().is_some_and(|bytes| bytes <= MAX_DISCARD_BYTES)
        })
    }

    /// The body from its beginning, for a new attempt. The readers of earlier attempts get no more.
    pub fn reader(upload: Option<&Rc<Self>>) -> UploadBody {
        let attempt = upload.map_or(0, |upload| {
            upload.attempt.update(|attempt| attempt + 1);
            upload.attempt.get()
        });
        UploadBody { upload: upload.cloned(), attempt, chunks_read: 0 }
    }

    fn poll_source(&self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Broken>>> {
        let mut source = self.source.borrow_mut();
        let Some(body) = source.as_mut() else { return Poll::Ready(None) };
        let Poll::Ready(frame) = body.poll_next(cx) else {
            if self.clock.pending_since.get().is_none() {
                self.clock.pending_since.set(Some(clock::now()));
                self.lane.wake();
            }
            return Poll::Pending;
        };
        self.moved_at.set(clock::now());
        if self.clock.pending_since.get().is_some() {
            self.clock.stop(self.moved_at());
            self.lane.wake();
        }
        self.lane.interims.expect_continue(false);
        match &frame {
            Some(Ok(frame)) if frame.is_data() && !body.has_ended() => {}
            Some(Err(broken)) => {
                *source = None;
                self.lane.interrupt(if *broken == Broken::Malformed {
                    Reason::Malformed
                } else {
                    Reason::ClientLeft
                });
            }
            _ => {
                *source = None;
                self.lane.uploading.set(false);
                self.lane.wake();
            }
        }
        Poll::Ready(frame)
    }

    /// Deals with what is left of the body after its reply has ended: a service that is still reading gets
    /// it, and else a small rest is thrown away.
    pub fn see_through(self: Rc<Self>, lease: Option<Lease>) {
        self.lane.upload_outlasts_reply.set(true);
        spawn_local(async move {
            self.finish(lease).await;
            self.lane.upload_outlasts_reply.set(false);
            self.lane.wake();
        });
    }

    async fn finish(&self, lease: Option<Lease>) {
        let (alarm, worker, began) = (Alarm::default(), self.lane.worker(), clock::now());
        let stalled = |cx: &mut Context<'_>| {
            alarm.poll(cx, self.moved_at().max(began) + worker.settings().client_timeout)
        };
        if let Some(mut lease) = lease
            && or_abort(lease.sent(), stalled).await.is_ok()
        {
            worker.upstream.release(lease, clock::now());
        }
        self.attempt.set(0);
        if self.is_discardable() && matches!(*self.source.borrow(), Some(Inbound::Http1(_))) {
            let discard = async { while let Some(Ok(_)) = poll_fn(|cx| self.poll_source(cx)).await {} };
            let _ = or_abort(discard, stalled).await;
        }
        // Dropping the body makes hyper close the connection, and h2 end the stream.
        self.source.take();
    }
}

/// What the service's connection reads.
pub struct UploadBody {
    upload: Option<Rc<Upload>>,
    attempt: u8,
    chunks_read: usize,
}

impl UploadBody {
    fn to_replay(&self, upload: &Upload) -> Option<Bytes> {
        upload.replay.borrow().as_ref()?.get(self.chunks_read).cloned()
    }
}

impl Body for UploadBody {
    type Data = Bytes;
    type Error = Broken;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Broken>>> {
        let this = self.get_mut();
        let Some(upload) = &this.upload else { return Poll::Ready(None) };
        if this.attempt != upload.attempt.get() {
            return Poll::Ready(Some(Err(Broken::Cut)));
        }
        if let Some(chunk) = this.to_replay(upload) {
            this.chunks_read += 1;
            return Poll::Ready(Some(Ok(Frame::data(chunk))));
        }
        let Some(mut frame) = ready!(upload.poll_source(cx)) else { return Poll::Ready(None) };
        frame.iter_mut().filter_map(Frame::trailers_mut).for_each(headers::forward_request_trailers);
        this.chunks_read += 1;
        let mut replay = upload.replay.borrow_mut();
        match (replay.as_mut(), frame.as_ref().ok().and_then(Frame::data_ref)) {
            (Some(kept), Some(chunk))
                if kept.len() < MAX_REPLAY_CHUNKS
                    && kept.iter().chain([chunk]).map(Bytes::len).sum::<usize>() <= MAX_REPLAY_BYTES =>
            {
                kept.push(chunk.clone());
            }
            _ => *replay = None,
        }
        Poll::Ready(Some(frame))
    }

    fn is_end_stream(&self) -> bool {
        self.upload.as_ref().is_none_or(|upload| {
            self.attempt == upload.attempt.get() && upload.has_ended() && self.to_replay(upload).is_none()
        })
    }

    /// Read only before the first frame.
    fn size_hint(&self) -> SizeHint {
        size_hint(self.upload.as_ref().map_or(Some(0), |upload| upload.length))
    }
}
