//! How long a connection may be idle, and how long a request's head may take to arrive.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use tracing::debug;

use super::transport::Transport;
use crate::base::time::{MILLISECOND, Nanos, SECOND};
use crate::measure::Reason;
use crate::proxy::client::Client;
use crate::proxy::task::ClientTask;
use crate::proxy::worker::DrainStage;
use crate::sys::clock;
use crate::sys::memory::{self, Pressure};
use crate::sys::net::Arrival;
use crate::sys::runtime::or_abort;
use crate::wire::failure::Failure;

/// During a drain, a connection that was active this recently may have a request on its way.
const DRAIN_GRACE: Nanos = 500 * MILLISECOND;
/// How long a connection past the limit may take to send its request, so that it can be refused.
const OVER_LIMIT_TIMEOUT: Nanos = SECOND;

/// When a connection that has had nothing to do since `since` is closed.
pub fn idle_deadline(client: &Client, since: Nanos, was_used: bool) -> Nanos {
    let timeout = match client.worker.stage() {
        DrainStage::Cutting => 0,
        DrainStage::Draining => DRAIN_GRACE,
        _ if client.guard.refusal.is_some() => OVER_LIMIT_TIMEOUT,
        // A request could only get a 502 here, and on a new connection it may reach another instance.
        DrainStage::Deserted if was_used => 0,
        DrainStage::Serving | DrainStage::Leaving | DrainStage::Deserted => {
            client.worker.settings().client_idle_timeout
        }
    };
    since + timeout
}

/// Ready when a head that began to arrive at `began` has taken too long.
pub fn poll_head_timeout(cx: &mut Context<'_>, task: &ClientTask, began: Arrival) -> Poll<Failure> {
    if let Some(reason) = task.cut_for() {
        return Poll::Ready(reason.into());
    }
    let (timeout, reason) = if let Some(reason) = task.client.guard.refusal {
        (OVER_LIMIT_TIMEOUT, reason)
    } else {
        (task.worker().settings().client_timeout, Reason::ClientTooSlow)
    };
    // The time that the bytes lay in the kernel is not the client's fault.
    task.timer.poll(cx, began.at + began.waited + timeout).map(|()| reason.into())
}

/// Waits on an idle connection for the first bytes of a request. Gives nothing if the connection is to end.
pub fn poll_request(
    cx: &mut Context<'_>,
    task: &ClientTask,
    transport: &mut Transport,
    idle_since: Nanos,
) -> Poll<Option<Arrival>> {
    while !transport.skip_to_request() {
        if ready!(poll_bytes(cx, task, transport, idle_since)).is_none() {
            return Poll::Ready(None);
        }
    }
    Poll::Ready(Some(transport.filled_arrival()))
}

/// Waits on an idle connection for any bytes. Gives nothing if the connection is to end.
pub fn poll_bytes(
    cx: &mut Context<'_>,
    task: &ClientTask,
    transport: &mut Transport,
    idle_since: Nanos,
) -> Poll<Option<Arrival>> {
    let client = &task.client;
    match transport.poll_fill(cx) {
        Poll::Ready(Ok(true)) => return Poll::Ready(Some(transport.filled_arrival())),
        Poll::Ready(Ok(false)) => debug!(parent: client.recorder.span(), "the client closed its side"),
        Poll::Ready(Err(error)) => client.recorder.note_error(error),
        Poll::Pending => {
            ready!(task.timer.poll(cx, idle_deadline(client, idle_since, transport.was_used())));
            // The runtime has yet to hear of these bytes, and will then wake the task.
            if client.socket.has_unread_bytes() {
                return Poll::Pending;
            }
            debug!(parent: client.recorder.span(), "was idle for too long");
        }
    }
    Poll::Ready(None)
}

/// Waits on a new connection for the first bytes of a request, as `poll_request` does.
pub async fn wait_for_request(task: &ClientTask, transport: &mut Transport) -> Option<Arrival> {
    let idle_since = clock::now();
    poll_fn(|cx| poll_request(cx, task, transport, idle_since)).await
}

/// Waits for more of a head that has begun to arrive.
pub async fn wait_for_more(
    task: &ClientTask,
    transport: &mut Transport,
    began: Arrival,
) -> Result<(), Failure> {
    if memory::pressure_on_arrival() == Pressure::Exhausted {
        return Err(Reason::Memory.into());
    }
    task.account.note_unfinished_head(transport.unread.len());
    match or_abort(poll_fn(|cx| transport.poll_fill(cx)), |cx| poll_head_timeout(cx, task, began)).await? {
        Ok(true) => Ok(()),
        Ok(false) => Err(Failure::new(Reason::ClientLeft, "the connection ended within the request's head")),
        Err(error) => Err(Failure::new(Reason::ClientLeft, error)),
    }
}
