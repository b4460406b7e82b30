//! What follows a 101: bytes in both directions, until both have ended.

use std::task::{Context, Poll};

use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, copy_bidirectional, join, split};

use super::alarm::unless;
use super::client::Lane;
use super::stopwatch::Stopwatch;
use super::transport::Transport;
use crate::clock;
use crate::measure::Reason;

pub struct Tunnel {
    pub service: Upgraded,
    pub stopwatch: Box<Stopwatch>,
}

impl Tunnel {
    pub async fn run(mut self, lane: &Lane, Transport { stream, unread, .. }: Transport) {
        let (reader, writer) = split(stream);
        let (mut client, mut service) =
            (join(AsyncReadExt::chain(&unread[..], reader), writer), TokioIo::new(self.service));
        let interrupted = |cx: &mut Context<'_>| match lane.interruption() {
            Some(reason) => Poll::Ready(reason),
            None => lane.poll_not_reading(cx).map(|()| Reason::ClientNotReading),
        };
        match unless(copy_bidirectional(&mut client, &mut service), interrupted).await {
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
