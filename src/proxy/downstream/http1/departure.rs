//! Tells a client that has left from one that has only closed its sending side. Both send the same FIN, so we go by
//! its time: a half-close comes right behind the request, and a client that gives up has waited first.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use super::observed_io::Shared;
use crate::proxy::client::{Client, HALF_CLOSE_GAP};

/// Ends when the client has left. It reads nothing until the kernel reports a close, even behind unread bytes.
pub async fn watch(client: &Client, shared: &RefCell<Shared<'_>>) {
    client.socket.closed().await;
    let mut error = client.socket.take_error();
    if error.is_none()
        && (client.recorder.is_half_closed()
            || client.worker.settings().half_close
            || poll_fn(|cx| poll_is_half_close(cx, client, &mut shared.borrow_mut())).await)
    {
        client.recorder.note_half_close();
        // If it has closed both sides after all, it answers our next bytes with a reset.
        client.socket.broken().await;
        error = client.socket.take_error();
    }
    if let Some(error) = error {
        client.recorder.note_error(error);
    }
}

#[cold]
fn poll_is_half_close(cx: &mut Context<'_>, client: &Client, shared: &mut Shared<'_>) -> Poll<bool> {
    let Some(closed_at) = client.socket.departure() else { return Poll::Ready(false) };
    let last_byte_at = match shared.state.request() {
        // An empty line or TLS's closing alert may come with the FIN, and neither is part of a request.
        Some(request) if !ready!(shared.transport.poll_has_more(cx, request.is_whole())) => {
            if request.lacks_bytes() {
                return Poll::Ready(false);
            }
            request.last_byte_at
        }
        // We are behind with its requests, and may have written a reply before we heard of the FIN. If the client has
        // left after all, our next write shows it.
        _ if client.socket.may_have_closed_sooner(2 * HALF_CLOSE_GAP) => return Poll::Ready(true),
        _ => client.socket.last_data_at(),
    };
    Poll::Ready(closed_at <= last_byte_at + HALF_CLOSE_GAP)
}
