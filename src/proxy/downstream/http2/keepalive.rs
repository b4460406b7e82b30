//! Notices an HTTP/2 client that has vanished behind something which keeps its TCP connection alive.

use std::task::{Context, Poll, ready};

use crate::base::time::Nanos;
use crate::proxy::task::ClientTask;
use crate::sys::clock;

/// Sends a PING when open requests have seen no byte either way for `client_timeout`, and waits as long again.
pub struct Keepalive {
    pings: Option<h2::PingPong>,
    quiet_since: Option<Nanos>,
    awaits_pong: bool,
}

impl Keepalive {
    pub fn new(pings: Option<h2::PingPong>) -> Self {
        Keepalive { pings, quiet_since: None, awaits_pong: false }
    }

    pub fn note_traffic(&mut self, has_read: bool, has_written: bool) {
        // Our own PING is no sign of life.
        if has_read || (has_written && !self.awaits_pong) {
            self.quiet_since = None;
            self.awaits_pong = false;
        }
    }

    /// Ready when the client is taken to be gone. It must be polled only while requests are open.
    pub fn poll(&mut self, cx: &mut Context<'_>, task: &ClientTask) -> Poll<()> {
        let Some(pings) = &mut self.pings else { return Poll::Pending };
        loop {
            let since = *self.quiet_since.get_or_insert_with(clock::now);
            ready!(task.timer.poll(cx, since + task.worker().settings().client_timeout));
            self.quiet_since = None;
            // The PING would wait behind these bytes, for as long as a slow reader needs for them.
            if task.client.socket.has_unsent_bytes() {
                continue;
            }
            if std::mem::replace(&mut self.awaits_pong, true) {
                return Poll::Ready(());
            }
            // h2 sends a PING only once the answer to the last has been collected.
            let _ = pings.poll_pong(cx);
            let _ = pings.send_ping(h2::Ping::opaque());
            cx.waker().wake_by_ref();
        }
    }
}
