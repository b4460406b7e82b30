//! The TLS handshake with a client.

use std::io;

use tokio::io::AsyncWriteExt;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConnection;
use tokio_rustls::server::TlsStream;
use tracing::debug;

use super::http1;
use super::timeouts::{poll_head_timeout, wait_for_request};
use super::transport::{Handshake, Transport};
use crate::clock;
use crate::failure::Failure;
use crate::measure::Reason;
use crate::net::ClientSocket;
use crate::proxy::task::ClientTask;
use crate::runtime::or_abort;

/// The first byte of a TLS handshake (RFC 8446, 5.1).
const HANDSHAKE_RECORD: u8 = 22;

/// A handshake that fails counts as a request without a head.
pub async fn accept(task: &ClientTask, mut clear: Transport, acceptor: TlsAcceptor) -> Option<Transport> {
    let began = wait_for_request(task, &mut clear, clock::now()).await?;
    if clear.unread.first() != Some(&HANDSHAKE_RECORD) {
        let failure = Failure::new(Reason::ClientTls, "the client's first bytes are not TLS");
        http1::refuse(task, clear, began, failure).await;
        return None;
    }
    let handshake = shake_hands(acceptor, task.client.socket.clone(), &clear.unread);
    let failure = match or_abort(handshake, |cx| poll_head_timeout(cx, task, began)).await {
        Ok(Ok(stream)) => {
            debug!(parent: task.client.recorder.span(), "finished the TLS handshake");
            return Some(Transport::secure(stream, Handshake { began, ended: clock::now() }));
        }
        Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
            Failure::new(Reason::ClientTls, error)
        }
        Ok(Err(error)) => Failure::new(Reason::ClientLeft, error),
        Err(failure) => failure,
    };
    task.client.fail_without_head(began, failure);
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
