//! A client's connection, from its acceptance until its protocol is known.

use std::future::poll_fn;
use std::net::{IpAddr, TcpStream};
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use super::client::{Client, Lane, Seat};
use super::stopwatch::Stopwatch;
use super::transport::{Handshake, Transport};
use super::{Stage, Worker, http1, http2};
use crate::clock;
use crate::measure::Reason;
use crate::net::{Arrival, Stamped};
use crate::runtime::or_abort;
use crate::time::{MILLISECOND, Nanos, SECOND};

/// During a drain, a connection that was active this recently may have a request on its way.
const DRAIN_GRACE: Nanos = 500 * MILLISECOND;
/// How long a connection past the limit may take to ask, so that it can be refused.
const OVERFLOW_PATIENCE: Nanos = SECOND;

const TLS_HANDSHAKE_RECORD: u8 = 22;

pub async fn serve(worker: Rc<Worker>, stream: TcpStream, address: IpAddr, seat: Seat) {
    let Ok(socket) = Stamped::new(stream) else { return };
    let tls = worker.routing().tls.clone();
    let mut transport =
        Transport { stream: Either::Left(socket.clone()), unread: Bytes::new(), handshake: None };
    let lane = Lane::new(Rc::new(Client::new(worker, socket, address, tls.is_some(), seat))).await;
    let mut arrival = match tls {
        Some(acceptor) => match Box::pin(secure(&lane, transport, acceptor)).await {
            Some(secured) => {
                transport = secured;
                await_bytes(&lane, &mut transport, clock::now()).await
            }
            None => return,
        },
        None => await_bytes(&lane, &mut transport, clock::now()).await,
    };
    while let Some(first) = arrival
        && transport.unread.len() < http2::PREFACE.len()
        && http2::PREFACE.starts_with(&transport.unread)
    {
        if let Err(reason) = await_more(&lane, &mut transport, first).await {
            arrival = None;
            Stopwatch::stillborn(&lane.client, first, reason);
        }
    }
    match arrival {
        Some(_) if transport.unread.starts_with(http2::PREFACE) => {
            Box::pin(http2::serve(lane, transport)).await
        }
        Some(arrival) => http1::serve(lane, transport, arrival).await,
        None => Box::pin(transport.close()).await,
    }
}

async fn secure(lane: &Lane, clear: Transport, acceptor: TlsAcceptor) -> Option<Transport> {
    let (mut clear, client) = (clear, &lane.client);
    let began = await_bytes(lane, &mut clear, clock::now()).await?;
    if clear.unread.first() != Some(&TLS_HANDSHAKE_RECORD) {
        http1::refuse(lane, clear, began, Reason::ClientTls).await;
        return None;
    }
    let handshake = async {
        let mut fed = Ok(());
        let accepting = acceptor.accept_with(client.socket.clone(), |tls| {
            let mut hello = &clear.unread[..];
            while !hello.is_empty() && fed.is_ok() {
                fed = tls
                    .read_tls(&mut hello)
                    .and_then(|_| tls.process_new_packets().map(drop).map_err(std::io::Error::other));
                if fed.is_err() {
                    // The alert that says why.
                    let mut alert = Vec::new();
                    let _ = tls.write_tls(&mut alert);
                    clear.unread = alert.into();
                    break;
                }
            }
        });
        match fed {
            Ok(()) => accepting.await,
            Err(error) => clear.stream.write_all(&clear.unread).await.and(Err(error)),
        }
    };
    let reason = match or_abort(handshake, |cx| poll_head_overdue(cx, lane, began)).await {
        Ok(Ok(stream)) => {
            let handshake = Some(Handshake { began, ended: clock::now() });
            return Some(Transport {
                stream: Either::Right(Box::new(stream)),
                unread: Bytes::new(),
                handshake,
            });
        }
        Ok(Err(error))
            if matches!(error.kind(), std::io::ErrorKind::InvalidData | std::io::ErrorKind::Other) =>
        {
            Reason::ClientTls
        }
        Ok(Err(_)) => Reason::ClientLeft,
        Err(reason) => reason,
    };
    Stopwatch::stillborn(client, began, reason);
    None
}

/// When a connection that has had nothing to do since `since` is closed.
pub fn idle_deadline(client: &Client, since: Nanos) -> Nanos {
    since
        + match client.worker.stage() {
            Stage::Cutting => 0,
            Stage::Draining => DRAIN_GRACE,
            _ if client.seat.overflow => OVERFLOW_PATIENCE,
            Stage::Serving | Stage::Leaving => client.worker.settings().client_idle_timeout,
        }
}

/// Ready when a head that began to arrive at `began` has taken too long.
pub fn poll_head_overdue(cx: &mut Context<'_>, lane: &Lane, began: Arrival) -> Poll<Reason> {
    if let Some(reason) = lane.interruption() {
        return Poll::Ready(reason);
    }
    let (patience, reason) = match lane.client.seat.overflow {
        true => (OVERFLOW_PATIENCE, Reason::ConnectionLimit),
        false => (lane.worker().settings().client_timeout, Reason::ClientTooSlow),
    };
    // The time that the bytes lay in the kernel is not the client's fault.
    lane.alarm.poll(cx, began.at + began.waited + patience).map(|()| reason)
}

/// Waits on an idle connection for the first bytes of a request. Empty lines are not (RFC 9112, 2.2).
pub async fn await_bytes(lane: &Lane, transport: &mut Transport, idle_since: Nanos) -> Option<Arrival> {
    let client = &lane.client;
    while http1::is_blank(&transport.unread) {
        transport.unread.clear();
        let expired = |cx: &mut Context<'_>| {
            let expired = lane.alarm.poll(cx, idle_deadline(client, idle_since)).is_ready();
            if expired && !client.socket.has_unread_bytes() { Poll::Ready(()) } else { Poll::Pending }
        };
        if or_abort(poll_fn(|cx| transport.poll_fill(cx)), expired).await != Ok(true) {
            return None;
        }
    }
    Some(client.socket.arrival())
}

/// Waits for more of a head that has begun to arrive.
pub async fn await_more(lane: &Lane, transport: &mut Transport, began: Arrival) -> Result<(), Reason> {
    let more = or_abort(poll_fn(|cx| transport.poll_fill(cx)), |cx| poll_head_overdue(cx, lane, began));
    more.await?.then_some(()).ok_or(Reason::ClientLeft)
}
