//! The TLS handshake with a client.

use std::io;
use std::pin::pin;
use std::task::{Context, Poll};

use tokio::io::AsyncWriteExt;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConnection;
use tokio_rustls::server::TlsStream;
use tracing::debug;

use super::http1;
use super::timeouts::{poll_head_timeout, wait_for_request};
use super::transport::{Handshake, Transport};
use crate::base::time::{MILLISECOND, Nanos};
use crate::measure::Reason;
use crate::proxy::task::ClientTask;
use crate::sys::clock;
use crate::sys::memory::{self, Pressure};
use crate::sys::net::ClientSocket;
use crate::sys::runtime::or_abort;
use crate::wire::failure::Failure;

/// The first byte of a TLS handshake (RFC 8446, 5.1).
const HANDSHAKE_RECORD: u8 = 22;

/// The random bytes of the SSLv3 hello that HAProxy's `ssl-hello-chk` sends hold this text.
const HAPROXY_CHECK: &[u8] = b"HAPROXYSSLCHK";
/// A client whose hello lay unread for this long may have left because of us.
const STALLED_HELLO: Nanos = 50 * MILLISECOND;

/// rustls keeps up to this much of a handshake that has not ended, and does not say how much it has.
const HANDSHAKE_SIZE: usize = 32 << 10;

/// A handshake that fails counts as a request without a head, unless it was a load balancer's health check.
pub async fn accept(task: &ClientTask, mut clear: Transport, acceptor: TlsAcceptor) -> Option<Transport> {
    let began = wait_for_request(task, &mut clear).await?;
    if clear.unread.first() != Some(&HANDSHAKE_RECORD) {
        let failure = Failure::new(Reason::ClientTls, "the client's first bytes are not TLS");
        http1::refuse(task, clear, began, failure).await;
        return None;
    }
    let handshake = shake_hands(acceptor, task.client.socket.clone(), &clear.unread);
    task.account.note_unfinished_head(HANDSHAKE_SIZE);
    let give_up = |cx: &mut Context<'_>| match memory::pressure_on_arrival() {
        Pressure::Exhausted => Poll::Ready(Reason::Memory.into()),
        _ => poll_head_timeout(cx, task, began),
    };
    let failure = match or_abort(pin!(handshake), give_up).await {
        Ok(Ok(stream)) => {
            task.account.take_heads();
            debug!(parent: task.client.recorder.span(), "finished the TLS handshake");
            return Some(Transport::secure(stream, Handshake { began, ended: clock::now() }));
        }
        Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
            Failure::new(Reason::ClientTls, error)
        }
        Ok(Err(error)) => Failure::new(Reason::ClientLeft, error),
        Err(failure) => failure,
    };
    // A balancer that checks the handshake resets the connection as soon as it has seen our part.
    let is_check = match failure.reason {
        Reason::ClientLeft => began.waited < STALLED_HELLO,
        _ => clear.unread.windows(HAPROXY_CHECK.len()).any(|bytes| bytes == HAPROXY_CHECK),
    };
    if is_check {
        debug!(parent: task.client.recorder.span(), cause = failure.cause_text(), "was a health check");
    } else {
        task.client.fail_without_head(began, failure);
    }
    None
}

/// `hello` is what has already been read from the socket.
async fn shake_hands(
    acceptor: TlsAcceptor,
    mut socket: ClientSocket,
    hello: &[u8],
) -> io::Result<TlsStream<ClientSocket>> {
    let mut fed = Ok(());
    let mut alert = Vec::new();
    let accepting = acceptor.accept_with(socket.clone(), |tls| {
        fed = feed(tls, hello);
        if fed.is_err() {
            // Writing to a vector cannot fail.
            let _ = tls.write_tls(&mut alert);
        }
    });
    if let Err(error) = fed {
        // The alert tells the client what was wrong.
        socket.write_all(&alert).await?;
        return Err(io::Error::new(io::ErrorKind::InvalidData, error));
    }
    accepting.await
}

fn feed(tls: &mut ServerConnection, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        tls.read_tls(&mut bytes)?;
        tls.process_new_packets().map_err(io::Error::other)?;
    }
    Ok(())
}
