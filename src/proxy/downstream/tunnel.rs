//! What follows a 101: bytes in both directions, until both have ended.

use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::transport::Transport;
use crate::base::time::Nanos;
use crate::measure::Reason;
use crate::proxy::request::Upgrade;
use crate::proxy::task::ClientTask;
use crate::proxy::upstream::ServiceStream;
use crate::sys::clock;
use crate::sys::net::poll_write_all;
use crate::wire::failure::Failure;

const READ_SIZE: usize = 16 << 10;

pub async fn run(task: &ClientTask, mut transport: Transport, upgrade: Upgrade) {
    let Upgrade { service, unread, mut stopwatch } = upgrade;
    task.account.take_heads();
    task.account.set_from_service(Some(service.holder()));
    let mut tunnel = Tunnel {
        task,
        upstream: Direction::new(std::mem::take(&mut transport.unread)),
        downstream: Direction::new(unread),
        transport,
        service,
        service_timeout: stopwatch.route().settings.rules.timeout,
        still_since: None,
    };
    let failure = match poll_fn(|cx| tunnel.poll(cx)).await {
        Ok(()) => return stopwatch.deliver(clock::now()),
        Err(failure) => failure,
    };
    let is_cut = failure.reason == Reason::CutReply;
    stopwatch.fail(failure);
    drop(stopwatch);
    if is_cut {
        task.client.socket.reset_on_close();
        tunnel.transport.break_off().await;
    }
}

struct Tunnel<'a> {
    task: &'a ClientTask,
    transport: Transport,
    service: ServiceStream,
    upstream: Direction,
    downstream: Direction,
    service_timeout: Nanos,
    /// Since when one direction has been closed, with nothing moving in the other.
    still_since: Option<Nanos>,
}

impl Tunnel<'_> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        let task = self.task;
        let blame = |error: io::Error| match task.client.socket.departure() {
            Some(_) => Failure::new(Reason::ClientLeft, error),
            None => Failure::new(Reason::CutReply, error),
        };
        // An eviction may have reset the socket, which is then no fault of the client's.
        if task.account.is_evicted() {
            return Poll::Ready(Err(Reason::Memory.into()));
        }
        let up = self.upstream.poll(cx, &mut self.transport.stream, &mut self.service).map_err(blame)?;
        let down = self.downstream.poll(cx, &mut self.service, &mut self.transport.stream).map_err(blame)?;
        if up.is_ready() && down.is_ready() {
            return Poll::Ready(Ok(()));
        }
        if let Some(reason) = task.cut_for() {
            return Poll::Ready(Err(reason.into()));
        }
        if task.poll_not_reading(cx).is_ready() {
            return Poll::Ready(Err(Reason::ClientNotReading.into()));
        }
        if task.poll_vanished(cx).is_ready() {
            return Poll::Ready(Err(task.client.give_up_as_vanished()));
        }
        self.poll_half_closed(cx)
    }

    /// A tunnel may be quiet for as long as both sides hold it open. Once one has closed, the other must go on or follow.
    fn poll_half_closed(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        let task = self.task;
        let has_moved = self.upstream.take_has_moved() | self.downstream.take_has_moved();
        if has_moved {
            self.still_since = None;
            task.account.note_progress();
        }
        // A client that is slow to read is judged as such.
        if !(self.upstream.has_ended || self.downstream.has_ended)
            || task.client.socket.blocked_since().is_some()
        {
            return Poll::Pending;
        }
        let since = *self.still_since.get_or_insert_with(clock::now);
        if self.downstream.has_ended {
            task.timer.poll(cx, since + task.worker().settings().client_timeout).map(Ok)
        } else {
            ready!(task.timer.poll(cx, since + self.service_timeout));
            Poll::Ready(Err(Failure::new(Reason::ClientLeft, "the service kept its side of the tunnel open")))
        }
    }
}

/// It holds no buffer, but only what a write has left over.
struct Direction {
    unwritten: Bytes,
    has_ended: bool,
    is_shut_down: bool,
    has_moved: bool,
}

impl Direction {
    fn new(unwritten: Bytes) -> Self {
        Direction { unwritten, has_ended: false, is_shut_down: false, has_moved: false }
    }

    fn take_has_moved(&mut self) -> bool {
        std::mem::take(&mut self.has_moved)
    }

    /// Ready once the end of `from` has been passed on.
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut (impl AsyncRead + Unpin),
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Poll<io::Result<()>> {
        while !self.has_ended {
            let before = self.unwritten.len();
            let written =
                poll_write_all(&mut self.unwritten, |bytes| Pin::new(&mut *to).poll_write(cx, bytes));
            self.has_moved |= self.unwritten.len() < before;
            ready!(written)?;
            self.unwritten = Bytes::new();
            ready!(Pin::new(&mut *to).poll_flush(cx))?;
            let mut space = [MaybeUninit::uninit(); READ_SIZE];
            let mut buffer = ReadBuf::uninit(&mut space);
            ready!(Pin::new(&mut *from).poll_read(cx, &mut buffer))?;
            self.has_ended = buffer.filled().is_empty();
            self.unwritten = Bytes::copy_from_slice(buffer.filled());
        }
        if !self.is_shut_down {
            ready!(Pin::new(to).poll_shutdown(cx))?;
            self.is_shut_down = true;
        }
        Poll::Ready(Ok(()))
    }
}
