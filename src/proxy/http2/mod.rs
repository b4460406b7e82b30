//! An HTTP/2 connection. It uses h2 without hyper, which can neither time a stream's last byte, nor end a
//! stream whose client grants no window, nor send a 1xx.

mod frames;
mod stream;
mod wire;

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use h2::server::Builder;
use tokio::task::spawn_local;

use self::stream::Stream;
use self::wire::{Chunk, Link, Wire};
use super::Stage;
use super::client::Lane;
use super::connection::{idle_deadline, poll_head_overdue};
use super::stopwatch::Stopwatch;
use super::transport::Transport;
use crate::body::STREAM_WINDOW;
use crate::clock;
use crate::measure::Reason;
use crate::net::Arrival;
use crate::runtime::or_abort;
use crate::time::{MILLISECOND, Nanos};

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// The request bodies that one connection may have waiting. Many streams' worth, so that queued uploads do not
/// starve the admitted ones.
const CONNECTION_WINDOW: u32 = 256 * STREAM_WINDOW;
/// How long after our GOAWAY a connection without requests stays open for those still on their way.
const GOAWAY_GRACE: Nanos = 500 * MILLISECOND;

/// How many requests a connection has open, and since when it has had none.
#[derive(Default)]
struct Activity {
    open: Cell<usize>,
    idle_since: Cell<Nanos>,
}

struct Connection {
    h2: h2::server::Connection<Wire, Chunk>,
    lane: Rc<Lane>,
    link: Rc<Link>,
    activity: Rc<Activity>,
    said_goodbye: Option<Nanos>,
}

pub async fn serve(lane: Rc<Lane>, transport: Transport) {
    let (settings, link) = (lane.worker().settings(), Rc::new(Link::new(transport)));
    // h2's own limits are above ours, so that we do the refusing, with a reason. And a client that met the
    // advertised limit would queue on its side, where no clock of ours runs.
    let streams = settings.max_streams * 2 + 100;
    let handshake = Builder::new()
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_send_buffer_size(STREAM_WINDOW as usize)
        .max_concurrent_streams(streams as u32)
        .max_pending_accept_reset_streams(streams)
        .max_concurrent_reset_streams(streams)
        .max_header_list_size((settings.max_head_size * 4) as u32)
        .handshake(Wire { link: link.clone(), socket: lane.client.socket.clone() });
    let began = lane.client.socket.arrival();
    let Ok(Ok(h2)) = or_abort(handshake, |cx| poll_head_overdue(cx, &lane, began)).await else { return };
    let activity = Rc::new(Activity { open: Cell::new(0), idle_since: Cell::new(clock::now()) });
    let mut connection = Connection { h2, lane, link: link.clone(), activity, said_goodbye: None };
    let reason = poll_fn(|cx| connection.poll(cx)).await;
    connection.refuse_heads(reason, |_| true);
    drop(connection);
    // Streams that are still open hold the link, and with them the client is gone or given up.
    if let Some(link) = Rc::into_inner(link).filter(|link| !link.gone.get()) {
        link.into_transport().linger().await;
    }
}

impl Connection {
    /// Ready at the end, with the failure of any request whose head is still incomplete.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Reason> {
        loop {
            match self.h2.poll_accept(cx) {
                Poll::Ready(Some(Ok((request, respond)))) => {
                    let arrival = self.arrival_of(respond.stream_id().as_u32());
                    let crowded = self.activity.open.get() >= self.lane.worker().settings().max_streams;
                    self.spawn(Box::new(Stream {
                        request,
                        respond,
                        arrival,
                        refusal: crowded.then_some(Reason::StreamLimit),
                    }));
                }
                Poll::Ready(Some(Err(error))) if error.is_library() => return Poll::Ready(Reason::Malformed),
                Poll::Ready(_) => return Poll::Ready(self.lane.client.default_failure()),
                Poll::Pending if self.link.gone.get() => return Poll::Ready(Reason::ClientLeft),
                Poll::Pending if self.is_time_to_say_goodbye(cx) => {
                    self.said_goodbye = Some(clock::now());
                    self.h2.graceful_shutdown();
                }
                Poll::Pending => return self.poll_timeouts(cx),
            }
        }
    }

    fn spawn(&self, stream: Box<Stream>) {
        let (lane, link, activity) = (self.lane.clone(), self.link.clone(), self.activity.clone());
        activity.open.update(|open| open + 1);
        spawn_local(async move {
            stream.serve(lane.client.clone(), &link).await;
            activity.open.update(|open| open - 1);
            if activity.open.get() == 0 {
                activity.idle_since.set(clock::now());
                lane.wake();
            }
        });
    }

    fn arrival_of(&self, stream: u32) -> Arrival {
        self.refuse_heads(self.refusal_reason(), |head| head.stream < stream);
        let head = self.link.frames.borrow_mut().heads.pop_front_if(|head| head.stream == stream);
        self.link
            .transport
            .borrow_mut()
            .start_of(head.map_or(self.lane.client.socket.arrival(), |head| head.arrival))
    }

    /// Why h2 would pass over a whole head.
    fn refusal_reason(&self) -> Reason {
        if self.said_goodbye.is_some() && self.lane.worker().stage() >= Stage::Draining {
            Reason::Drain
        } else {
            Reason::Malformed
        }
    }

    /// Counts the oldest requests that h2 has not handed over, while `never_will`.
    fn refuse_heads(&self, reason: Reason, never_will: impl Fn(&frames::Head) -> bool) {
        while let Some(head) = self.link.frames.borrow_mut().heads.pop_front_if(|head| never_will(head)) {
            Stopwatch::stillborn(&self.lane.client, head.arrival, reason);
        }
    }

    fn is_time_to_say_goodbye(&self, cx: &mut Context<'_>) -> bool {
        let (client, idle) = (&self.lane.client, self.activity.open.get() == 0);
        self.said_goodbye.is_none()
            && (client.worker.stage() >= Stage::Draining
                || (client.seat.overflow && !idle)
                || (idle
                    && self
                        .lane
                        .alarm
                        .poll(cx, idle_deadline(client, self.activity.idle_since.get()))
                        .is_ready()))
    }

    fn poll_timeouts(&self, cx: &mut Context<'_>) -> Poll<Reason> {
        if self.link.write_pending.get() {
            return self.lane.poll_not_reading(cx).map(|()| Reason::ClientNotReading);
        }
        self.refuse_heads(self.refusal_reason(), |head| head.whole);
        if let Some(head) = self.link.frames.borrow().heads.front() {
            return poll_head_overdue(cx, &self.lane, head.arrival);
        }
        // A client that never answers the PING behind our GOAWAY must not hold up a drain.
        let Some(goodbye) = self.said_goodbye.filter(|_| self.activity.open.get() == 0) else {
            return Poll::Pending;
        };
        ready!(self.lane.alarm.poll(cx, goodbye.max(self.activity.idle_since.get()) + GOAWAY_GRACE));
        Poll::Ready(Reason::Drain)
    }
}
