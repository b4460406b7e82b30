//! A request's body on its way to the service.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body::{Body, Frame, SizeHint};
use tokio::task::spawn_local;

use super::context::{Progress, RequestContext};
use super::upload_watch::UploadWatch;
use crate::base::time::{MILLISECOND, Nanos};
use crate::measure::Reason;
use crate::proxy::dialogues::MethodKey;
use crate::proxy::message::request::forward_trailers;
use crate::proxy::record::Waits;
use crate::proxy::upstream::Lease;
use crate::sys::clock;
use crate::sys::runtime::or_abort;
use crate::sys::timer::Timer;
use crate::wire::body::{BodyError, Inbound, size_hint};
use crate::wire::failure::Failure;

/// A body up to this size is kept until the reply begins, so that a retry can send it again.
const MAX_REPLAY_BYTES: usize = 64 << 10;
/// A retry is due within moments of sending, so a body that is still trickling in is kept only up to this size.
const MAX_SLOW_REPLAY_BYTES: usize = 16 << 10;
const SLOW_PAUSE: Nanos = 20 * MILLISECOND;
const MAX_REPLAY_CHUNKS: usize = 32;
/// An unwanted rest up to this size is read and thrown away, which keeps the client's connection usable.
const MAX_DISCARD_BYTES: u64 = 1 << 20;

/// The state of `Expect: 100-continue`.
#[derive(Clone, Copy, PartialEq)]
enum Expect {
    /// The client sends its body without being told to, or has been told.
    Nothing,
    AwaitsContinue,
    /// The reply began before any 100, so the client may never send its body.
    Withheld,
}

/// The request, its reply and the task that writes to the service share this.
pub struct Upload {
    context: Rc<RequestContext>,
    /// This is `None` once the body has ended.
    source: RefCell<Option<Inbound>>,
    length: Option<u64>,
    /// This has been read, and the service may not have it before the request holds a slot.
    ahead: RefCell<Option<Result<Frame<Bytes>, BodyError>>>,
    /// This holds all that has been read, for as long as that is little.
    replay: RefCell<Option<Vec<Frame<Bytes>>>>,
    replay_limit: Cell<usize>,
    attempt: Cell<u8>,
    expect: Cell<Expect>,
    /// The service is ready for more of the body, and the client has sent none.
    is_starved: Cell<bool>,
    /// On a stream, a client that sends nothing has not stalled.
    may_be_quiet: Cell<bool>,
    watch: RefCell<UploadWatch>,
    /// The service has sent a message.
    is_answered: Cell<bool>,
    waits: Rc<Waits>,
    moved_at: Cell<Nanos>,
}

impl Upload {
    pub fn new(
        context: Rc<RequestContext>,
        waits: Rc<Waits>,
        source: Inbound,
        watch: UploadWatch,
        expects_continue: bool,
        now: Nanos,
    ) -> Self {
        context.account().set_from_client(source.holder());
        Upload {
            context,
            length: source.remaining(),
            source: RefCell::new(Some(source)),
            ahead: RefCell::default(),
            replay: RefCell::new(Some(Vec::new())),
            replay_limit: Cell::new(0),
            attempt: Cell::new(0),
            expect: Cell::new(if expects_continue { Expect::AwaitsContinue } else { Expect::Nothing }),
            is_starved: Cell::new(false),
            may_be_quiet: Cell::new(false),
            watch: RefCell::new(watch),
            is_answered: Cell::new(false),
            waits,
            moved_at: Cell::new(now),
        }
    }

    pub fn allow_quiet(&self) {
        self.may_be_quiet.set(true);
        self.context.account().await_client(false);
    }

    /// Since when the service has waited for the client to send more.
    pub fn awaited_since(&self) -> Option<Nanos> {
        self.waits.awaits_body_since()
    }

    /// A client that streams messages may pause between two for as long as it likes.
    pub fn is_between_messages(&self) -> bool {
        self.watch.borrow().paused_method().is_some()
    }

    /// The call's method, if its client has sent a message and could send another, and the service has sent none.
    fn method_with_question(&self) -> Option<MethodKey> {
        let has_asked = self.context.uploaded() > 0 && self.context.upload() == Progress::Open;
        self.watch.borrow().paused_method().filter(|_| has_asked && !self.is_answered.get())
    }

    /// The service has sent its first message. If that answers one of the client's, the wait for it was the service's.
    pub fn note_answer(&self, now: Nanos) {
        if let Some(method) = self.method_with_question() {
            self.waits.disown_wait_for_body(now);
            self.context.worker().dialogues.add(method);
        }
        self.is_answered.set(true);
    }

    /// When the last piece of the body was read.
    pub fn moved_at(&self) -> Nanos {
        self.moved_at.get()
    }

    pub fn has_ended(&self) -> bool {
        self.source.borrow().is_none()
    }

    pub fn can_replay(&self) -> bool {
        self.replay.borrow().is_some()
    }

    pub fn awaits_continue(&self) -> bool {
        self.expect.get() == Expect::AwaitsContinue
    }

    /// Sends a 100, if the client waits for one.
    pub fn send_continue(&self, headers: &HeaderMap) {
        if self.awaits_continue() {
            self.context.push_interim(StatusCode::CONTINUE, headers);
            self.stop_awaiting_continue(Expect::Nothing);
        }
    }

    /// A client that waits for a 100 is not slow, so its time starts only here.
    fn stop_awaiting_continue(&self, next: Expect) {
        self.expect.set(next);
        if self.is_starved.get() {
            self.waits.await_body(true, clock::now());
        }
    }

    /// The final response has begun, so neither a retry nor a 100 can follow.
    pub fn note_response(&self) {
        self.allow_quiet();
        if self.awaits_continue() {
            self.stop_awaiting_continue(Expect::Withheld);
        }
        // A retry may still be reading what was kept.
        if self.attempt.get() <= 1 {
            self.replay.take();
        }
    }

    /// Whether an HTTP/1 connection survives a reply that begins now. `is_wanted` says that the service takes the rest
    /// of this body.
    pub fn keeps_connection(&self, is_wanted: bool) -> bool {
        // After a reply, hyper does not show where a chunked body ends and the next request begins.
        let has_known_end = self.has_ended() || self.length.is_some();
        has_known_end && !self.awaits_continue() && (is_wanted || self.is_discardable())
    }

    fn is_discardable(&self) -> bool {
        self.source.borrow().as_ref().is_none_or(|source| {
            self.expect.get() != Expect::Withheld
                && source.remaining().is_some_and(|bytes| bytes <= MAX_DISCARD_BYTES)
        })
    }

    /// Whether the client will send its body whatever the service does.
    pub fn comes_unasked(&self) -> bool {
        self.length.is_some() && !self.awaits_continue()
    }

    /// Ready once the next piece of the body is there, or its end.
    pub fn poll_ahead(&self, cx: &mut Context<'_>) -> Poll<()> {
        if self.ahead.borrow().is_none() {
            let frame = ready!(self.poll_source(cx));
            self.ahead.replace(frame);
        }
        Poll::Ready(())
    }

    /// Nobody looks for the body until the request has a slot, so that time is not the client's.
    pub fn stop_waiting(&self, now: Nanos) {
        if self.is_starved.replace(false) {
            self.waits.await_body(false, now);
            self.note_stall(false);
        }
    }

    fn poll_source(&self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let mut source = self.source.borrow_mut();
        let Some(body) = source.as_mut() else { return Poll::Ready(None) };
        let Poll::Ready(frame) = body.poll_next(cx) else {
            self.note_starved();
            return Poll::Pending;
        };
        self.note_progress();
        if !matches!(frame, Some(Err(_))) {
            let data = frame.iter().flatten().find_map(Frame::data_ref);
            self.note_piece(data.map_or(&[], |data| data), data.is_none() || body.has_ended());
        }
        match frame.transpose() {
            Ok(Some(frame)) if frame.is_data() && !body.has_ended() => Poll::Ready(Some(Ok(frame))),
            Ok(last) => {
                *source = None;
                self.context.end_upload(Progress::Whole);
                Poll::Ready(last.map(Ok))
            }
            Err(error) => {
                *source = None;
                self.context.end_upload(Progress::Cut);
                let reason = match error {
                    BodyError::Malformed(_) => Reason::Malformed,
                    BodyError::Cut(_) => Reason::ClientLeft,
                };
                self.context.interrupt(Failure::new(reason, error));
                Poll::Ready(Some(Err(BodyError::cut("the client's body broke"))))
            }
        }
    }

    fn note_piece(&self, piece: &[u8], is_last: bool) {
        self.context.note_uploaded(piece.len());
        if let Some(call) = self.watch.borrow_mut().feed(piece, is_last) {
            self.context.note_call(call, self.moved_at());
        }
    }

    /// The request's task is woken, because its timeout is now the client's and not the service's.
    fn note_starved(&self) {
        if self.is_starved.replace(true) {
            return;
        }
        let owes_answer =
            self.method_with_question().is_some_and(|method| self.context.worker().dialogues.has(method));
        if !self.awaits_continue() && !owes_answer {
            self.waits.await_body(true, clock::now());
            self.note_stall(true);
        }
        self.context.task().wake();
    }

    fn note_stall(&self, has_begun: bool) {
        if !self.may_be_quiet.get() {
            self.context.account().await_client(has_begun && !self.is_between_messages());
        }
    }

    fn note_progress(&self) {
        let now = clock::now();
        let pause = now.saturating_sub(self.moved_at.replace(now));
        if self.is_starved.replace(false) {
            if pause > SLOW_PAUSE {
                self.replay_limit.update(|limit| limit.min(MAX_SLOW_REPLAY_BYTES));
            }
            // A dialogue's client has gone on without an answer, so the pause was its own after all.
            if self.awaited_since().is_none() && self.method_with_question().is_some() {
                self.waits.await_body(true, now - pause);
            }
            self.waits.await_body(false, self.moved_at());
            self.note_stall(false);
            self.context.task().wake();
        } else {
            // The client had this piece ready, so it is the service that has made room for it.
            self.waits.note_progress(false, self.moved_at());
        }
        if self.awaits_continue() {
            self.expect.set(Expect::Nothing);
        }
    }

    /// Deals with what is left of the body after its reply has ended, in a task of its own. With a lease the
    /// service gets the rest, and without one a small rest is thrown away.
    pub fn detach(self: Rc<Self>, lease: Option<Lease>) {
        self.context.detach_upload();
        spawn_local(async move {
            self.finish(lease).await;
            self.context.end_detached_upload();
        });
    }

    async fn finish(&self, lease: Option<Lease>) {
        let timer = Timer::default();
        let worker = self.context.worker();
        let began = clock::now();
        let stalled = |cx: &mut Context<'_>| {
            timer.poll(cx, self.moved_at().max(began) + worker.settings().client_timeout)
        };
        if let Some(mut lease) = lease
            && or_abort(Box::pin(lease.sent()), stalled).await.is_ok()
        {
            lease.release(clock::now());
        }
        // No reader has this number, so none gets any more.
        self.attempt.set(0);
        if self.is_discardable() && matches!(*self.source.borrow(), Some(Inbound::Http1(_))) {
            let discard = async { while let Some(Ok(_)) = poll_fn(|cx| self.poll_source(cx)).await {} };
            let _ = or_abort(Box::pin(discard), stalled).await;
        }
        // Dropping the body makes h2 end the stream.
        self.source.take();
        self.context.end_upload(Progress::Cut);
    }

    /// Keeps a frame for a retry, or gives all retries up if it is too much or the body has broken.
    fn keep_for_replay(&self, frame: Option<&Frame<Bytes>>) {
        let mut replay = self.replay.borrow_mut();
        let size = |frame: &Frame<Bytes>| frame.data_ref().map_or(0, Bytes::len);
        if let Some(kept) = replay.as_mut()
            && let Some(frame) = frame
            && kept.len() < MAX_REPLAY_CHUNKS
            && kept.iter().chain([frame]).map(size).sum::<usize>() <= self.replay_limit.get()
        {
            // A small chunk would keep its whole buffer alive for as long as the rest takes to come.
            let early_chunk = frame.data_ref().filter(|_| !self.has_ended());
            kept.push(
                early_chunk
                    .map_or_else(|| clone_frame(frame), |chunk| Frame::data(Bytes::copy_from_slice(chunk))),
            );
        } else {
            *replay = None;
        }
    }
}

fn clone_frame(frame: &Frame<Bytes>) -> Frame<Bytes> {
    match frame.trailers_ref() {
        Some(trailers) => Frame::trailers(trailers.clone()),
        None => Frame::data(frame.data_ref().cloned().unwrap_or_default()),
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.context.end_upload(Progress::Cut);
    }
}

/// The body as one attempt reads it. It is dropped when all that it gave has been sent, or the attempt has failed.
pub struct UploadReader {
    upload: Option<Rc<Upload>>,
    attempt: u8,
    chunks_read: usize,
}

impl UploadReader {
    /// Reads the body from its beginning. The readers of earlier attempts get no more.
    pub fn new(upload: Option<&Rc<Upload>>, may_retry: bool) -> Self {
        let attempt = upload.map_or(0, |upload| {
            let fits = upload.length.is_none_or(|length| length <= MAX_REPLAY_BYTES as u64);
            upload.replay_limit.set(if may_retry && fits { MAX_REPLAY_BYTES } else { 0 });
            upload.attempt.update(|attempt| attempt + 1);
            upload.attempt.get()
        });
        UploadReader { upload: upload.cloned(), attempt, chunks_read: 0 }
    }

    fn next_replayed(&self, upload: &Upload) -> Option<Frame<Bytes>> {
        upload.replay.borrow().as_ref()?.get(self.chunks_read).map(clone_frame)
    }
}

impl Drop for UploadReader {
    fn drop(&mut self) {
        if let Some(upload) = self.upload.as_ref().filter(|upload| upload.attempt.get() <= self.attempt) {
            upload.context.note_sent(Some(clock::now()));
        }
    }
}

impl Body for UploadReader {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let this = self.get_mut();
        let Some(upload) = &this.upload else { return Poll::Ready(None) };
        if this.attempt != upload.attempt.get() {
            return Poll::Ready(Some(Err(BodyError::cut("this attempt was given up"))));
        }
        if let Some(frame) = this.next_replayed(upload) {
            this.chunks_read += 1;
            return Poll::Ready(Some(Ok(frame)));
        }
        ready!(upload.poll_ahead(cx));
        ready!(upload.waits.poll_resume(cx));
        let Some(mut frame) = upload.ahead.take() else { return Poll::Ready(None) };
        if let Some(trailers) = frame.as_mut().ok().and_then(Frame::trailers_mut) {
            forward_trailers(trailers, upload.context.client().is_trusted);
        }
        this.chunks_read += 1;
        upload.keep_for_replay(frame.as_ref().ok());
        Poll::Ready(Some(frame))
    }

    fn is_end_stream(&self) -> bool {
        self.upload.as_ref().is_none_or(|upload| {
            let is_all_read = upload.has_ended() && upload.ahead.borrow().is_none();
            self.attempt == upload.attempt.get() && is_all_read && self.next_replayed(upload).is_none()
        })
    }

    /// This is the whole body's length, so it holds only before the first frame.
    fn size_hint(&self) -> SizeHint {
        size_hint(self.upload.as_ref().map_or(Some(0), |upload| upload.length))
    }
}
