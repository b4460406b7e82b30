//! What follows a 101: bytes in both directions, until both have ended.

use std::task::{Context, Poll};

use tokio::io::{AsyncReadExt, copy_bidirectional, join, split};

use super::transport::Transport;
use crate::clock;
use crate::failure::Failure;
use crate::measure::Reason;
use crate::proxy::request::{RequestContext, Upgrade};
use crate::runtime::or_abort;

pub async fn run(context: &RequestContext, transport: Transport, upgrade: Upgrade) {
    let Upgrade { service, unread, mut stopwatch } = upgrade;
    let (reader, writer) = split(transport.stream);
    let mut client = join(transport.unread.chain(reader), writer);
    let mut service = join(unread.chain(service.clone()), service);
    let interrupted = |cx: &mut Context<'_>| match context.interruption() {
        Some(failure) => Poll::Ready(failure),
        None => context.task().poll_not_reading(cx).map(|()| Reason::ClientNotReading.into()),
    };
    let socket = &context.client().socket;
    match or_abort(copy_bidirectional(&mut client, &mut service), interrupted).await {
        Ok(Ok(_)) => stopwatch.deliver(clock::now()),
        Ok(Err(error)) if socket.departure().is_some() => {
            stopwatch.fail(Failure::new(Reason::ClientLeft, error))
        }
        Ok(Err(error)) => {
            socket.reset_on_close();
            stopwatch.fail(Failure::new(Reason::CutReply, error));
        }
        Err(failure) => stopwatch.fail(failure),
    }
}
