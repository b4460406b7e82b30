//! The task that runs an HTTP/2 connection to the service, sizes its windows, and retires it if it goes silent.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio_util::either::Either;
use tracing::debug;

use super::liveness::{Liveness, Step};
use super::paced::Paced;
use super::verbatim::Unescaping;
use crate::base::time::Nanos;
use crate::proxy::upstream::stream::ServiceStream;
use crate::sys::clock;
use crate::sys::timer::Timer;
use crate::wire::body::{Receiver, Windows};

pub type H2Connection = h2::client::Connection<Paced<Either<ServiceStream, Unescaping>>, Bytes>;

impl Receiver for H2Connection {
    fn set_connection_window(&mut self, size: u32) {
        self.set_target_window_size(size);
    }

    fn set_stream_window(&mut self, size: u32) -> Result<(), h2::Error> {
        self.set_initial_window_size(size)
    }
}

/// What the task and the requests on its connection share.
pub struct Health {
    pub liveness: RefCell<Liveness>,
    /// The connection takes no new requests from then on. Those that it has run to their end.
    pub retires_at: Cell<Nanos>,
    pub windows: Rc<Windows>,
}

pub async fn drive(mut connection: H2Connection, stream: ServiceStream, health: Rc<Health>) {
    let timer = Timer::default();
    let mut pings = connection.ping_pong();
    let ended = poll_fn(|cx| {
        if let Poll::Ready(ended) = Pin::new(&mut connection).poll(cx) {
            return Poll::Ready(ended);
        }
        let received = stream.take_bytes_read();
        health.windows.adjust(cx, &mut connection, received);
        if received > 0 {
            health.liveness.borrow_mut().note_bytes();
        }
        watch(cx, &health, &timer, pings.as_mut());
        Poll::Pending
    });
    if let Err(error) = ended.await {
        debug!(cause = error.to_string(), "an HTTP/2 connection to the service has failed");
    }
    health.retires_at.set(0);
}

fn watch(cx: &mut Context<'_>, health: &Health, timer: &Timer, mut pings: Option<&mut h2::PingPong>) {
    let mut liveness = health.liveness.borrow_mut();
    while timer.poll(cx, liveness.deadline()).is_ready() {
        match (liveness.step(clock::now()), &mut pings) {
            (Step::Ping, Some(pings)) => {
                // h2 sends a PING only once the answer to the last has been collected. If that is still due, it
                // serves for this one too.
                let _ = pings.poll_pong(cx);
                let _ = pings.send_ping(h2::Ping::opaque());
                cx.waker().wake_by_ref();
            }
            _ => {
                debug!("retiring a silent HTTP/2 connection to the service");
                health.retires_at.set(0);
            }
        }
    }
}
