//! An HTTP/2 connection: it gives each stream a task, and counts the requests that h2 never hands over.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use h2::server::{Builder, SendResponse};
use http::Request;
use http::header::CONTENT_TYPE;
use tokio::task::spawn_local;
use tracing::debug;

use super::activity::Activity;
use super::delivery::Chunk;
use super::farewell::{Farewell, Next};
use super::heads::Head;
use super::keepalive::Keepalive;
use super::observed_io::{ObservedIo, SharedIo};
use super::stand_ins::Originals;
use super::stream::Stream;
use crate::measure::Reason;
use crate::proxy::downstream::timeouts::poll_head_timeout;
use crate::proxy::downstream::transport::Transport;
use crate::proxy::message::grpc;
use crate::proxy::task::ClientTask;
use crate::sys::runtime::or_abort;
use crate::wire::body::{LARGEST_READ, Receiver};
use crate::wire::failure::Failure;

/// h2 ends a connection whose unread frames are so many and so small that they take this much to keep.
const SMALL_FRAME_BUDGET: usize = 32 << 20;

struct Connection {
    h2: h2::server::Connection<ObservedIo, Chunk>,
    io: Rc<SharedIo>,
    activity: Rc<Activity>,
    keepalive: Keepalive,
    farewell: Farewell,
}

impl Receiver for h2::server::Connection<ObservedIo, Chunk> {
    fn set_connection_window(&mut self, size: u32) {
        self.set_target_window_size(size);
    }

    fn set_stream_window(&mut self, size: u32) -> Result<(), h2::Error> {
        self.set_initial_window_size(size)
    }
}

/// The first and last steps are boxed, so that an idle connection does not keep room for them.
pub async fn serve(task: ClientTask, transport: Transport) {
    let io = Rc::new(SharedIo::new(task.client.clone(), transport));
    task.account.take_heads();
    task.account.set_from_client(Some(Rc::<SharedIo>::downgrade(&io)));
    let Some(mut connection) = Box::pin(Connection::open(task, io.clone())).await else { return };
    let failure = poll_fn(|cx| connection.poll(cx)).await;
    connection.count_lost_heads(|| failure.clone(), |_| true);
    // The socket stays on the task's account for as long as it is open.
    let _activity = connection.activity.clone();
    drop(connection);
    // Clients go on granting windows while they read, and a close that met those would destroy the end of a reply.
    if let Some(transport) = io.take_transport() {
        Box::pin(transport.linger()).await;
    }
}

impl Connection {
    /// Does the handshake. If that fails, the connection's recorder is told why.
    async fn open(task: ClientTask, io: Rc<SharedIo>) -> Option<Box<Self>> {
        let client = task.client.clone();
        let settings = client.worker.settings();
        // h2's limits are set above ours, so that it is we who refuse a request, and can count it with a reason.
        // Also, a client that reaches the limit which h2 advertises queues its requests where we cannot time them.
        let streams = settings.max_streams * 2 + 100;
        let handshake = Builder::new()
            .initial_window_size(io.windows.width().stream)
            .initial_connection_window_size(io.windows.width().headroom)
            .data_frame_budget(SMALL_FRAME_BUDGET)
            .max_send_buffer_size(LARGEST_READ)
            .max_concurrent_streams(streams as u32)
            .max_pending_accept_reset_streams(streams)
            .max_concurrent_reset_streams(streams)
            .max_header_list_size((settings.max_head_size * 4) as u32)
            .handshake(ObservedIo(io.clone()));
        let began = client.socket.arrival();
        let mut h2 = or_abort(handshake, |cx| poll_head_timeout(cx, &task, began))
            .await
            .map_err(|failure| client.recorder.give_up(failure))
            .ok()?
            .map_err(|error| client.recorder.note_error(error))
            .ok()?;
        let activity = Rc::new(Activity::new(task));
        Some(Box::new(Connection {
            keepalive: Keepalive::new(h2.ping_pong()),
            farewell: Farewell::new(activity.clone(), io.clone()),
            h2,
            io,
            activity,
        }))
    }

    fn task(&self) -> &ClientTask {
        &self.activity.task
    }

    /// Ready at the connection's end, with the failure of any request whose head is still incomplete.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Failure> {
        loop {
            ready!(self.farewell.poll_may_run(cx));
            let accepted = self.h2.poll_accept(cx);
            let recorder = &self.task().client.recorder;
            match accepted {
                Poll::Ready(Some(Ok((request, respond)))) => self.spawn(self.stream_of(request, respond)),
                Poll::Ready(Some(Err(error))) if error.is_library() => {
                    debug!(parent: recorder.span(), cause = error.to_string(), "broke a rule of HTTP/2");
                    return Poll::Ready(Failure::new(Reason::Malformed, error));
                }
                Poll::Ready(Some(Err(error))) => {
                    recorder.note_error(error);
                    return Poll::Ready(recorder.default_failure());
                }
                Poll::Ready(None) => return Poll::Ready(recorder.default_failure()),
                Poll::Pending if self.io.is_gone() => {
                    self.task().client.note_departure();
                    return Poll::Ready(recorder.default_failure());
                }
                Poll::Pending => match self.farewell.poll_step(cx) {
                    Poll::Ready(Next::Repeat) => {}
                    Poll::Ready(Next::ShutDown) => self.h2.graceful_shutdown(),
                    Poll::Pending => {
                        let received = self.io.take_bytes_read();
                        self.io.windows.adjust(cx, &mut self.h2, received);
                        let has_written = self.io.take_has_written();
                        if has_written {
                            self.task().account.note_progress();
                        }
                        self.keepalive.note_traffic(received > 0, has_written);
                        return self.poll_timeouts(cx);
                    }
                },
            }
        }
    }

    fn spawn(&self, stream: Box<Stream>) {
        let io = self.io.clone();
        let activity = self.activity.clone();
        let content_type = stream.head.headers.get(CONTENT_TYPE);
        let is_grpc = content_type.is_some_and(|value| grpc::is_content_type(value.as_bytes()));
        activity.begin_stream(is_grpc);
        spawn_local(async move {
            let uploaded = stream.serve(activity.task.client.clone(), &io).await;
            activity.end_stream(is_grpc, uploaded);
        });
    }

    /// Joins a request that h2 hands over with what we saw of its head.
    fn stream_of(&self, request: Request<h2::RecvStream>, respond: SendResponse<Chunk>) -> Box<Stream> {
        let id = respond.stream_id().as_u32();
        // h2 hands streams over in order, so it has refused any older one that is still waiting.
        self.count_lost_heads(|| self.why_h2_refused(), |head| head.stream < id);
        let (first_bytes, originals) = match self.io.take_oldest_head_if(|head| head.stream == id) {
            Some(seen) => (seen.arrival, seen.originals),
            None => (self.task().client.socket.arrival(), Originals::default()),
        };
        let (mut head, body) = request.into_parts();
        let is_full = self.activity.open() >= self.task().worker().settings().max_streams;
        let refusal = match originals.restore(&mut head) {
            Err(lost) => Some(lost.into()),
            Ok(()) => is_full.then(|| Reason::StreamLimit.into()),
        };
        Box::new(Stream { head, body, respond, arrival: self.io.start_of(first_bytes), refusal })
    }

    fn why_h2_refused(&self) -> Failure {
        if self.farewell.refuses_streams() {
            Reason::Drain.into()
        } else {
            Failure::new(Reason::Malformed, "its head breaks a rule or a limit of HTTP/2")
        }
    }

    /// Counts the oldest requests that h2 has not handed over, for as long as `is_lost` says that it never will.
    fn count_lost_heads(&self, failure: impl Fn() -> Failure, is_lost: impl Fn(&Head) -> bool) {
        while let Some(head) = self.io.take_oldest_head_if(&is_lost) {
            self.task().client.fail_without_head(head.arrival, failure());
        }
    }

    fn poll_timeouts(&mut self, cx: &mut Context<'_>) -> Poll<Failure> {
        let account = &self.task().account;
        if account.is_evicted() {
            self.task().client.recorder.give_up(Reason::Memory.into());
            return Poll::Ready(Reason::Memory.into());
        }
        // A connection without requests holds only what its client has left in it.
        account.await_client(self.io.unfinished_bytes() > 0 || self.activity.open() == 0);
        if self.io.is_write_blocked() {
            return self.task().poll_not_reading(cx).map(|()| Reason::ClientNotReading.into());
        }
        self.count_lost_heads(|| self.why_h2_refused(), |head| head.is_whole);
        if self.activity.open() > 0 {
            let task = &self.activity.task;
            if task.poll_vanished(cx).is_ready() || self.keepalive.poll(cx, task).is_ready() {
                return Poll::Ready(task.client.give_up_as_vanished());
            }
        }
        if let Some(arrival) = self.io.oldest_arrival() {
            return poll_head_timeout(cx, self.task(), arrival);
        }
        self.farewell.poll_ignored(cx).map(|()| Reason::Drain.into())
    }
}
