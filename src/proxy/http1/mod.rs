//! An HTTP/1 connection. hyper runs it while requests come; in a pause it is parked without hyper's buffers.

mod wire;

use std::cell::RefCell;
use std::convert::Infallible;
use std::rc::Rc;
use std::task::Context;

use http::header::CONNECTION;
use http::{HeaderValue, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;

use self::wire::{Turn, Wire};
use super::client::Lane;
use super::connection::{await_bytes, await_more};
use super::exchange::Exchange;
use super::stopwatch::Stopwatch;
use super::transport::Transport;
use super::{failure, headers};
use crate::body::{Inbound, MAX_HEADERS, STREAM_WINDOW};
use crate::clock;
use crate::measure::Reason;
use crate::net::Arrival;
use crate::runtime::or_abort;
use crate::time::{MILLISECOND, Nanos, SECOND};

const PARK_AFTER: Nanos = 100 * MILLISECOND;

/// Why hyper no longer runs the connection.
enum End {
    Paused,
    Closed,
    Failed(hyper::Error),
    NotReading,
}

pub async fn serve(lane: Rc<Lane>, mut transport: Transport, mut arrival: Arrival) {
    loop {
        let (end, turn);
        (end, turn, transport) = Box::pin(converse(&lane, transport, arrival)).await;
        // What hyper has left over between two requests is the beginning of another.
        let headless = (turn.is_idle(&lane) && !is_blank(&transport.unread))
            .then(|| turn.first_bytes.unwrap_or(lane.client.socket.arrival()));
        arrival = match (end, headless) {
            (End::Paused, Some(began)) => match await_more(&lane, &mut transport, began).await {
                Ok(()) => began,
                Err(reason) => return Box::pin(refuse(&lane, transport, began, reason)).await,
            },
            (End::Paused, None) => match await_bytes(&lane, &mut transport, turn.idle_since).await {
                Some(arrival) => arrival,
                None => return Box::pin(transport.close()).await,
            },
            (end, headless) => return Box::pin(finish(&lane, transport, end, turn, headless)).await,
        };
    }
}

pub fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| matches!(byte, b'\r' | b'\n'))
}

/// Lets hyper run the connection, until it ends or pauses.
async fn converse(lane: &Rc<Lane>, mut transport: Transport, arrival: Arrival) -> (End, Turn, Transport) {
    let settings = lane.worker().settings();
    let turn = Rc::new(RefCell::new(Turn::new(transport.start_of(arrival))));
    let service = service_fn(|request: Request<Incoming>| {
        let arrival = turn.borrow_mut().begin(lane);
        let exchange = Exchange::begin(lane, request.map(Inbound::Http1), arrival, None);
        turn.borrow_mut().hide_continue = lane.interims.awaits_continue();
        async move { Ok::<_, Infallible>(exchange.run().await) }
    });
    let mut connection = Builder::new()
        .max_headers(MAX_HEADERS)
        .writev(true)
        .half_close(settings.half_close)
        .preserve_header_case(settings.preserve_header_case)
        .max_header_size(settings.max_head_size)
        .max_buf_size(settings.max_head_size.max(STREAM_WINDOW as usize))
        .serve_connection(TokioIo::new(Wire::new(transport, lane.clone(), turn.clone())), service);
    let watch = |cx: &mut Context<'_>| {
        let turn = turn.borrow();
        match turn.is_idle(lane) {
            true => lane.alarm.poll(cx, turn.active_at + PARK_AFTER).map(|()| End::Paused),
            false => lane.poll_not_reading(cx).map(|()| End::NotReading),
        }
    };
    let end = match or_abort(&mut connection, watch).await {
        Ok(Ok(())) => End::Closed,
        Ok(Err(error)) => End::Failed(error),
        Err(end) => end,
    };
    let parts = connection.into_parts();
    let mut transport = parts.io.into_inner().into_transport();
    let last_turn = *turn.borrow();
    transport.put_back(&parts.read_buf);
    (end, last_turn, transport)
}

async fn finish(lane: &Lane, transport: Transport, end: End, turn: Turn, headless: Option<Arrival>) {
    let tunnel = lane.tunnel.take();
    // Whatever is still there never reached the socket.
    drop(lane.written.take());
    match (end, tunnel) {
        (End::Closed, Some(tunnel)) if !turn.open => tunnel.run(lane, transport).await,
        (End::Closed, _) if lane.uploading.get() || !transport.unread.is_empty() => transport.linger().await,
        (End::Closed, _) => transport.close().await,
        (End::Failed(error), _) if error.is_parse() => {
            let reason = match error.is_parse_too_large() {
                false => Reason::Malformed,
                true if transport
                    .unread
                    .trim_ascii_start()
                    .iter()
                    .take(lane.worker().settings().max_head_size)
                    .any(|byte| *byte == b'\n') =>
                {
                    Reason::HeadTooLarge
                }
                true => Reason::TargetTooLong,
            };
            refuse(lane, transport, turn.first_bytes.unwrap_or(lane.client.socket.arrival()), reason).await;
        }
        (End::NotReading, _) => lane.client.socket.reset_on_close(),
        (End::Failed(_) | End::Paused, _) => {
            if let Some(began) = headless {
                Stopwatch::stillborn(&lane.client, began, Reason::ClientLeft);
            }
        }
    }
}

/// Counts and answers a request that never got a usable head, and closes.
pub async fn refuse(lane: &Lane, mut transport: Transport, began: Arrival, reason: Reason) {
    let stopwatch = Stopwatch::stillborn(&lane.client, began, reason);
    if reason == Reason::ClientLeft {
        return;
    }
    let (mut response, mut bytes) = (failure::response(reason, false), Vec::new());
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    headers::encode_head(&response, &mut bytes);
    bytes.extend_from_slice(response.body());
    let until = clock::now() + SECOND;
    let send = async { transport.stream.write_all(&bytes).await.and(transport.stream.flush().await) };
    if let Ok(Ok(())) = or_abort(send, |cx| lane.alarm.poll(cx, until)).await {
        stopwatch.deliver(clock::now());
        transport.linger().await;
    }
}
