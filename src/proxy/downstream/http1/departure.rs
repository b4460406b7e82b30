//! Notices that a client has closed its connection while it waits for a reply.
//!
//! hyper can do that too, but it allocates a new read buffer for each request to do so.

use std::io;
use std::task::{Context, Poll, ready};

use super::scanner::Scanner;
use crate::proxy::downstream::transport::Transport;
use crate::proxy::request::RequestContext;

/// Ready with the cause when the client has left. Any bytes that come instead wait in the transport for hyper.
pub fn poll_departure(
    cx: &mut Context<'_>,
    context: &RequestContext,
    scanner: &Scanner,
    transport: &mut Transport,
) -> Poll<io::Error> {
    if !context.is_replying() || context.worker().settings().half_close {
        return Poll::Pending;
    }
    // Within a body hyper meets the close itself. Behind bytes that wait we read no further, which bounds our memory.
    if !scanner.is_between_requests() || !transport.unread.is_empty() {
        return Poll::Pending;
    }
    ready!(transport.poll_readable(cx));
    match ready!(transport.poll_fill(cx)) {
        Ok(true) => Poll::Pending,
        Ok(false) => {
            Poll::Ready(io::Error::other("the client closed the connection before its reply had ended"))
        }
        Err(error) => Poll::Ready(error),
    }
}
