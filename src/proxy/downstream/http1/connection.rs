//! An HTTP/1 connection. hyper runs it while requests come; in a pause it is parked without hyper's buffers.

use std::cell::RefCell;
use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use http::{HeaderValue, Request, Uri, request};
use hyper::body::Incoming;
use hyper::server::conn::http1::{Builder, Parts};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

use super::departure::poll_departure;
use super::observed_io::ObservedIo;
use super::progress::Progress;
use super::refusal::refuse;
use super::scanner::Scanner;
use crate::body::{Inbound, LARGEST_READ, SMALLEST_READ};
use crate::clock;
use crate::failure::{Cause, Failure};
use crate::fields::MAX_HEADERS;
use crate::measure::Reason;
use crate::net::Arrival;
use crate::proxy::downstream::timeouts::{wait_for_more, wait_for_request};
use crate::proxy::downstream::transport::{Transport, is_blank};
use crate::proxy::downstream::tunnel;
use crate::proxy::request::{Exchange, RequestContext};
use crate::proxy::task::ClientTask;
use crate::time::{MILLISECOND, Nanos};

const PARK_AFTER: Nanos = 100 * MILLISECOND;

/// Why hyper no longer runs the connection.
enum End {
    Parked,
    Closed,
    BadHead(hyper::Error),
    Broken,
    NotReading,
    Vanished,
}

/// `arrival` is that of the first bytes, which `transport` holds unread.
pub async fn serve(task: ClientTask, mut transport: Transport, mut arrival: Arrival) {
    let context = Rc::new(RequestContext::new(task));
    let task = context.task();
    loop {
        let (end, progress, returned) = Box::pin(run_hyper(&context, transport, arrival)).await;
        transport = returned;
        if !matches!(end, End::Parked) {
            return Box::pin(finish(&context, transport, end, progress)).await;
        }
        if let Some(began) = partial_head(&context, &transport, &progress) {
            if let Err(failure) = wait_for_more(task, &mut transport, began).await {
                return Box::pin(refuse(task, transport, began, failure)).await;
            }
            arrival = began;
        } else {
            let Some(next) = wait_for_request(task, &mut transport, progress.idle_since()).await else {
                return Box::pin(transport.close()).await;
            };
            arrival = next;
        }
    }
}

/// What hyper has left over between two requests is the beginning of another. Gives its arrival.
fn partial_head(context: &RequestContext, transport: &Transport, progress: &Progress) -> Option<Arrival> {
    (progress.is_idle(context) && !is_blank(&transport.unread)).then(|| progress.head_arrival(context))
}

/// Lets hyper run the connection, until it ends or pauses.
async fn run_hyper(
    context: &Rc<RequestContext>,
    mut transport: Transport,
    arrival: Arrival,
) -> (End, Progress, Transport) {
    let settings = context.worker().settings();
    let progress = Rc::new(RefCell::new(Progress::new(transport.start_of(arrival))));
    let scanner = RefCell::new(Scanner::default());
    let transport = RefCell::new(transport);
    let departure =
        |cx: &mut Context<'_>| poll_departure(cx, context, &scanner.borrow(), &mut transport.borrow_mut());
    let service = service_fn(|request: Request<Incoming>| {
        let arrival = progress.borrow().head_arrival(context);
        let (mut head, body) = request.map(Inbound::Http1).into_parts();
        scanner.borrow_mut().begin_request(&mut head, body.remaining());
        if body.remaining().is_none_or(|bytes| bytes > SMALLEST_READ as u64) {
            free_read_buffer(&mut head);
        }
        let exchange = Exchange::begin(context, Request::from_parts(head, body), arrival, None);
        progress.borrow_mut().begin_request(exchange.awaits_continue());
        async move {
            // If the client has left already, the request goes no further. The connection is about to end.
            if poll_fn(|cx| Poll::Ready(departure(cx))).await.is_ready() {
                pending::<()>().await;
            }
            Ok::<_, Infallible>(exchange.run().await)
        }
    });
    let io = ObservedIo::new(&transport, context.clone(), progress.clone(), &scanner);
    let mut connection = Builder::new()
        .max_headers(MAX_HEADERS)
        .writev(true)
        // `poll_departure` watches for the close instead.
        .half_close(true)
        .preserve_header_case(settings.preserve_header_case)
        .max_header_size(settings.max_head_size)
        .max_buf_size(settings.max_head_size.max(LARGEST_READ))
        .serve_connection(TokioIo::new(io), service);
    // An error is noted before hyper is taken apart, which drops an open request and so records it.
    let broken = |cause: Cause| {
        context.client().recorder.note_error(cause);
        Poll::Ready(End::Broken)
    };
    let end = poll_fn(|cx| {
        // A reply that comes together with the client's close has come too late.
        if let Poll::Ready(error) = departure(cx) {
            return broken(error.into());
        }
        match Pin::new(&mut connection).poll(cx) {
            Poll::Ready(Ok(())) => return Poll::Ready(End::Closed),
            Poll::Ready(Err(error)) if error.is_parse() => return Poll::Ready(End::BadHead(error)),
            Poll::Ready(Err(error)) => return broken(error.into()),
            Poll::Pending => {}
        }
        match departure(cx) {
            Poll::Ready(error) => broken(error.into()),
            Poll::Pending => poll_timeouts(cx, context, &progress.borrow()),
        }
    })
    .await;
    let Parts { io, read_buf, .. } = connection.into_parts();
    io.into_inner().finish();
    let mut transport = transport.into_inner();
    transport.put_back(&scanner.borrow().restore_unused(&read_buf));
    (end, *progress.borrow(), transport)
}

/// Ready when the connection has been idle for long enough to be parked, or its client is given up.
fn poll_timeouts(cx: &mut Context<'_>, context: &RequestContext, progress: &Progress) -> Poll<End> {
    let task = context.task();
    context.await_reader(context.client().socket.blocked_since().is_some());
    if progress.is_idle(context) {
        task.timer.poll(cx, progress.idle_since() + PARK_AFTER).map(|()| End::Parked)
    } else if progress.has_promised_flush() {
        // The burst will make the connection idle without waking it, so the timer is set now.
        let _ = task.timer.poll(cx, clock::now() + PARK_AFTER);
        Poll::Pending
    } else if task.poll_vanished(cx).is_ready() {
        context.client().give_up_as_vanished();
        Poll::Ready(End::Vanished)
    } else {
        task.poll_not_reading(cx).map(|()| End::NotReading)
    }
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

async fn finish(context: &RequestContext, transport: Transport, end: End, progress: Progress) {
    let client = context.client();
    let upgrade = context.take_upgrade();
    // Whatever still waits never reached the socket.
    drop(context.take_undelivered());
    match (end, upgrade) {
        (End::Closed, Some(upgrade)) if !progress.is_open() => {
            tunnel::run(context, transport, *upgrade).await
        }
        (End::Closed, _) if context.is_reading_body() || !transport.unread.is_empty() => {
            transport.linger().await
        }
        (End::Closed | End::Parked, _) => transport.close().await,
        (End::BadHead(error), _) => {
            let reason = classify(&error, &transport.unread, context.worker().settings().max_head_size);
            refuse(context.task(), transport, progress.head_arrival(context), Failure::new(reason, error))
                .await;
        }
        (End::NotReading | End::Vanished, _) => client.socket.reset_on_close(),
        (End::Broken, _) => {
            if let Some(began) = partial_head(context, &transport, &progress) {
                client.fail_without_head(began, client.recorder.default_failure());
            }
            transport.break_off().await;
        }
    }
}

/// hyper does not say which part of a head was too large. It was the target if the first line has no end.
fn classify(error: &hyper::Error, head: &[u8], max_head_size: usize) -> Reason {
    if !error.is_parse_too_large() {
        return Reason::Malformed;
    }
    let first_line_ends = head.trim_ascii_start().iter().take(max_head_size).any(|byte| *byte == b'\n');
    if first_line_ends { Reason::HeadTooLarge } else { Reason::TargetTooLong }
}
