//! What follows a 101: bytes in both directions, until both have ended.

use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::io::{AsyncReadExt, copy_bidirectional, join, split};

use super::client::Lane;
use super::stopwatch::Stopwatch;
use super::transport::Transport;
use crate::clock;
use crate::measure::Reason;
use crate::runtime::or_abort;
use crate::upstream::ServiceStream;

pub struct Tunnel {
    pub service: ServiceStream,
    /// What the service sent behind its 101.
    pub unread: Bytes,
    pub stopwatch: Box<Stopwatch>,
}

impl Tunnel {
    pub async fn run(mut self, lane: &Lane, Transport { stream, unread, .. }: Transport) {
        let (reader, writer) = split(stream);
        let mut client = join(unread.chain(reader), writer);
        let mut service = join(self.unread.chain(self.service.clone()), self.service);
        let interrupted = |cx: &mut Context<'_>| match lane.interruption() {
            Some(reason) => Poll::Ready(reason),
            None => lane.poll_not_reading(cx).map(|()| Reason::ClientNotReading),
        };
        match or_abort(copy_bidirectional(&mut client, &mut service), interrupted).await {
            Ok(Ok(_)) => self.stopwatch.deliver(clock::now()),
            Ok(Err(_)) if lane.client.socket.departure().is_some() => self.stopwatch.fail(Reason::ClientLeft),
            Ok(Err(_)) => {
                lane.client.socket.reset_on_close();
                self.stopwatch.fail(Reason::CutReply);
            }
            Err(reason) => self.stopwatch.fail(reason),
        }
    }
}
