//! How we end an HTTP/2 connection without costing its client a request.
//!
//! We first send a GOAWAY that refuses nothing. Only when the client has fallen quiet does h2's own shutdown follow,
//! which does refuse streams.
//!
//! Even the first GOAWAY is not free. gRPC's C core fails each call that it has begun and not yet written when one
//! arrives, and cannot send a large call again. So gRPC clients get few of them, and get them in a lull.

use std::rc::Rc;
use std::task::{Context, Poll, ready};

use tracing::debug;

use super::activity::Activity;
use super::observed_io::SharedIo;
use crate::base::time::{MILLISECOND, Nanos, SECOND};
use crate::proxy::downstream::timeouts::idle_deadline;
use crate::proxy::worker::DrainStage;
use crate::sys::clock;

/// After our GOAWAY, a connection must be without requests for this long before h2's own shutdown begins. That
/// refuses each stream behind the answer to its PING, and busy clients answer ahead of requests that they have already
/// begun. The answer to the PING may then take as long.
const GRACE: Nanos = 500 * MILLISECOND;
/// A client that has not fallen quiet by now may be ignoring our GOAWAY, so h2's shutdown begins anyway.
const PATIENCE: Nanos = 5 * SECOND;
/// A gRPC client that connects while we are leaving may stay this long, or it would get a GOAWAY with every call.
const LATECOMER_STAY: Nanos = SECOND;
/// Most calls begin because another has ended. So a client with large calls gets no reply for this long before its
/// GOAWAY, and for as long after it.
const LULL: Nanos = 40 * MILLISECOND;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Serving,
    /// The connection stands still, and the GOAWAY is due at this time.
    LullBefore(Nanos),
    /// The GOAWAY is out, and the connection stands still until this time.
    LullAfter(Nanos),
    /// The GOAWAY may still wait for room in the socket.
    Announcing,
    /// The GOAWAY had been written at this time.
    Announced(Nanos),
    /// h2's own shutdown began at this time.
    ShuttingDown(Nanos),
}

/// What the connection must do next.
pub enum Next {
    /// Run h2 again, because something has changed.
    Repeat,
    ShutDown,
}

pub struct Farewell {
    activity: Rc<Activity>,
    io: Rc<SharedIo>,
    stage: Stage,
    /// When the connection was opened, if the proxy was already leaving then.
    came_late_at: Option<Nanos>,
}

impl Farewell {
    pub fn new(activity: Rc<Activity>, io: Rc<SharedIo>) -> Self {
        let came_late_at = (activity.task.worker().stage() > DrainStage::Serving).then(clock::now);
        Farewell { activity, io, stage: Stage::Serving, came_late_at }
    }

    /// Ready when h2 may run.
    pub fn poll_may_run(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        // Unless a write is blocked, this GOAWAY goes before the reply that caused it, so the client knows in time.
        if self.stage == Stage::Serving && self.activity.task.client.is_sent_away() {
            self.announce();
        }
        if let Stage::LullBefore(until) = self.stage {
            ready!(self.activity.task.timer.poll(cx, until));
            self.announce();
            self.io.flush_announcement(cx);
            self.stage = Stage::LullAfter(clock::now() + LULL);
        }
        if let Stage::LullAfter(until) = self.stage {
            ready!(self.activity.task.timer.poll(cx, until));
            self.stage = Stage::Announcing;
        }
        Poll::Ready(())
    }

    /// Takes the next step, if that is due. h2 must be at rest.
    pub fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Next> {
        match self.stage {
            Stage::Serving => {
                ready!(self.poll_goaway_due(cx));
                if self.activity.has_had_large_call() {
                    self.stage = Stage::LullBefore(clock::now() + LULL);
                } else {
                    self.announce();
                }
                Poll::Ready(Next::Repeat)
            }
            Stage::Announcing if !self.io.is_announcing() => {
                self.stage = Stage::Announced(clock::now());
                Poll::Ready(Next::Repeat)
            }
            Stage::Announced(at) => {
                ready!(self.activity.task.timer.poll(cx, self.end_of_grace(at).min(at + PATIENCE)));
                self.stage = Stage::ShuttingDown(clock::now());
                Poll::Ready(Next::ShutDown)
            }
            Stage::LullBefore(_) | Stage::LullAfter(_) | Stage::Announcing | Stage::ShuttingDown(_) => {
                Poll::Pending
            }
        }
    }

    /// Whether h2 refuses new streams because we are sending the client away.
    pub fn refuses_streams(&self) -> bool {
        let client = &self.activity.task.client;
        matches!(self.stage, Stage::ShuttingDown(_))
            && (client.worker.stage() > DrainStage::Serving || client.is_sent_away())
    }

    /// Ready when the client has not answered the PING of h2's shutdown. It must not hold up a drain.
    pub fn poll_ignored(&self, cx: &mut Context<'_>) -> Poll<()> {
        let Stage::ShuttingDown(began_at) = self.stage else { return Poll::Pending };
        self.activity.task.timer.poll(cx, self.end_of_grace(began_at))
    }

    fn announce(&mut self) {
        debug!(parent: self.activity.task.client.recorder.span(), "sending GOAWAY");
        self.stage = Stage::Announcing;
        self.io.announce_close();
    }

    fn poll_goaway_due(&self, cx: &mut Context<'_>) -> Poll<()> {
        let activity = &self.activity;
        let client = &activity.task.client;
        let for_leaving = match (client.worker.stage(), self.came_late_at) {
            (DrainStage::Serving, _) => Nanos::MAX,
            (DrainStage::Draining | DrainStage::Cutting, _) | (_, None) => return Poll::Ready(()),
            // A latecomer gets an answer first, or it would only connect again and again.
            _ if !activity.has_had_request() => Nanos::MAX,
            (DrainStage::Leaving, Some(came_at)) if activity.has_had_grpc() => came_at + LATECOMER_STAY,
            _ => return Poll::Ready(()),
        };
        let for_idling = match activity.idle_since() {
            Some(since) => idle_deadline(client, since, activity.has_had_request()),
            None if client.guard.refusal.is_some() => return Poll::Ready(()),
            None => Nanos::MAX,
        };
        activity.task.timer.poll(cx, for_leaving.min(for_idling))
    }

    /// When the connection will have been without requests for long enough, counted from `earliest`.
    fn end_of_grace(&self, earliest: Nanos) -> Nanos {
        match self.activity.idle_since() {
            Some(since) if self.io.oldest_arrival().is_none() => since.max(earliest) + GRACE,
            _ => Nanos::MAX,
        }
    }
}
