//! Runs hyper for as long as requests keep coming, and tells the connection's state of all that happens meanwhile.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use http::{HeaderValue, Request, Uri, request};
use hyper::body::Incoming;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

use super::departure;
use super::observed_io::{ObservedIo, Shared};
use super::state::{Close, State};
use crate::base::time::{MILLISECOND, Nanos};
use crate::measure::Reason;
use crate::proxy::downstream::timeouts::{poll_head_timeout, poll_request};
use crate::proxy::downstream::transport::Transport;
use crate::proxy::request::{Exchange, RequestContext};
use crate::proxy::task::ClientTask;
use crate::sys::memory;
use crate::wire::body::{Inbound, LARGEST_READ, SMALLEST_READ};
use crate::wire::fields::MAX_HEADERS;

/// A connection that has been idle for this long is parked: it waits without hyper, whose buffers are most of its
/// memory. To do that after each request would cost a busy connection a twentieth more CPU.
const PARK_AFTER: Nanos = 100 * MILLISECOND;

/// After heads that took more than this, a connection is parked at once, because hyper's buffers never shrink.
const LARGE_HEADS: usize = 64 << 10;

/// Makes hyper end without writing anything.
#[derive(Debug, thiserror::Error)]
#[error("nobody waits for a reply")]
struct NoReply;

/// Returns once the connection is to be parked, or carries no more messages.
pub async fn run_hyper(task: &Rc<ClientTask>, transport: &mut Transport, state: &mut State) {
    let client = &*task.client;
    let settings = client.worker.settings();
    let shared = RefCell::new(Shared::new(client, transport, state));
    let service = service_fn(|request: Request<Incoming>| {
        let exchange = begin(task, shared.borrow_mut().state, request);
        async move { exchange.ok_or(NoReply)?.run().await.ok_or(NoReply) }
    });
    let mut hyper = Builder::new()
        .max_headers(MAX_HEADERS)
        .writev(true)
        // hyper cannot tell a half-close from a client that has left, so it must not look for either.
        .half_close(true)
        .preserve_header_case(settings.preserve_header_case)
        .max_header_size(settings.max_head_size)
        .max_buf_size(settings.max_head_size.max(LARGEST_READ))
        .serve_connection(TokioIo::new(ObservedIo(&shared)), service);
    let mut departure = pin!(departure::watch(client, &shared));
    let mut poll_exchange = |cx: &mut Context<'_>| {
        // A client may close as soon as it has its reply, so one that a burst has sent is seen to first.
        if shared.borrow_mut().settle_burst(cx).is_ready() {
            return Poll::Ready(());
        }
        // A reply that comes together with the client's departure has come too late.
        if !client.has_left() && departure.as_mut().poll(cx).is_ready() {
            client.note_departure();
        }
        if client.has_left() && poll_abandoned(cx, task, shared.borrow_mut().state).is_ready() {
            return Poll::Ready(());
        }
        if shared.borrow().needs_hyper()
            && let Poll::Ready(result) = Pin::new(&mut hyper).poll(cx)
        {
            shared.borrow_mut().state.note_hyper_end(client, result);
        }
        let mut shared = shared.borrow_mut();
        if shared.settle(cx).is_ready() {
            return Poll::Ready(());
        }
        poll_timeouts(cx, task, shared.state)
    };
    loop {
        poll_fn(&mut poll_exchange).await;
        if !poll_fn(|cx| poll_next_request(cx, task, &mut shared.borrow_mut())).await {
            break;
        }
    }
    let unused = hyper.into_parts().read_buf.len();
    shared.borrow_mut().state.note_unused(client, unused);
}

/// Ready with true when another request has begun, and with false when hyper is to go.
fn poll_next_request(cx: &mut Context<'_>, task: &ClientTask, shared: &mut Shared<'_>) -> Poll<bool> {
    let State::Idle { since } = *shared.state else { return Poll::Ready(false) };
    if task.account.take_heads() > LARGE_HEADS || shared.read_size.has_grown() {
        return Poll::Ready(false);
    }
    let Poll::Ready(first_bytes) = poll_request(cx, task, shared.transport, since) else {
        return task.timer.poll(cx, since + PARK_AFTER).map(|()| false);
    };
    shared.state.end_idling(shared.transport, first_bytes);
    Poll::Ready(shared.state.is_in_message())
}

fn begin(task: &Rc<ClientTask>, state: &mut State, request: Request<Incoming>) -> Option<Box<Exchange>> {
    let context = Rc::new(RequestContext::new(task.clone()));
    let (mut head, body) = request.map(Inbound::Http1).into_parts();
    let (arrival, refusal) = state.begin_request(&context, &mut head, body.remaining())?;
    if body.remaining().is_none_or(|bytes| bytes > SMALLEST_READ as u64) {
        free_read_buffer(&mut head);
    }
    Some(Exchange::begin(&context, Request::from_parts(head, body), arrival, refusal))
}

/// A head's parts point into hyper's buffer. With copies in their place, hyper reads a long body into that same
/// buffer, and needs no second one.
fn free_read_buffer(head: &mut request::Parts) {
    if let Ok(copy) = Uri::try_from(head.uri.to_string()) {
        head.uri = copy;
    }
    for value in head.headers.values_mut() {
        if let Ok(copy) = HeaderValue::from_bytes(value.as_bytes()) {
            *value = copy;
        }
    }
}

/// Ready, with the connection closing, once a request whose client has left has got as far as it will.
#[cold]
fn poll_abandoned(cx: &mut Context<'_>, task: &ClientTask, state: &mut State) -> Poll<()> {
    let (State::Body(request) | State::Replying(request)) = state else { return Poll::Pending };
    ready!(request.context.poll_abandoned(cx));
    state.break_off(&task.client, "the client closed the connection before its reply had ended");
    Poll::Ready(())
}

/// Ready, with the connection closing, when its client is given up.
fn poll_timeouts(cx: &mut Context<'_>, task: &ClientTask, state: &mut State) -> Poll<()> {
    if let State::Head(head) = state {
        task.account.note_unfinished_head(head.size);
        let failure = match memory::has_room_for_head(head.size) {
            true => ready!(poll_head_timeout(cx, task, head.arrival)),
            false => Reason::Memory.into(),
        };
        state.refuse_head(failure);
        return Poll::Ready(());
    }
    if task.client.has_left() {
        return poll_abandoned(cx, task, state);
    }
    if let Some(request) = state.request() {
        request.context.await_reader(task.client.socket.blocked_since().is_some());
    }
    if task.poll_vanished(cx).is_ready() {
        task.client.give_up_as_vanished();
    } else {
        ready!(task.poll_not_reading(cx));
    }
    state.close(Close::Resetting);
    Poll::Ready(())
}
