//! The client's side of a request: its connection, and the lane that the request travels in.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};

use http::HeaderValue;

use super::alarm::Alarm;
use super::interim::Interims;
use super::stopwatch::Stopwatch;
use super::tunnel::Tunnel;
use super::{Stage, Worker};
use crate::measure::Reason;
use crate::net::Stamped;
use crate::time::Nanos;

/// A connection's place in a count, which it gives back when dropped.
pub struct Seat {
    count: Arc<AtomicUsize>,
    /// The connection is past the limit, and is only told so.
    pub overflow: bool,
}

impl Seat {
    pub fn take(count: &Arc<AtomicUsize>, overflow: bool) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Seat { count: count.clone(), overflow }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.count.fetch_sub(1, Ordering::Relaxed);
    }
}

/// One connection from a client.
pub struct Client {
    pub worker: Rc<Worker>,
    pub socket: Stamped,
    pub address: HeaderValue,
    pub secure: bool,
    pub seat: Seat,
    /// Why we gave the whole connection up, if we did.
    pub fate: Cell<Option<Reason>>,
}

impl Client {
    pub fn new(worker: Rc<Worker>, socket: Stamped, address: IpAddr, secure: bool, seat: Seat) -> Self {
        let address = HeaderValue::try_from(address.to_canonical().to_string());
        let address = address.unwrap_or(HeaderValue::from_static("unknown"));
        Client { worker, socket, address, secure, seat, fate: Cell::new(None) }
    }

    /// When the client left, if it has. With `half_close` a closed side says nothing.
    pub fn departure(&self) -> Option<Nanos> {
        if self.worker.settings().half_close { None } else { self.socket.departure() }
    }

    /// As far as the reads so far have shown. It costs no system call.
    pub fn was_seen_leaving(&self) -> bool {
        !self.worker.settings().half_close && self.socket.was_seen_closed()
    }

    /// Ends when the client leaves, even behind bytes that nobody has read.
    pub async fn leaving(&self) {
        if self.worker.settings().half_close {
            std::future::pending().await
        } else {
            self.socket.closed().await
        }
    }

    /// Why a request that simply got no further did not.
    pub fn default_failure(&self) -> Reason {
        let cut = self.worker.stage() == Stage::Cutting;
        self.fate.get().unwrap_or(if cut { Reason::Drain } else { Reason::ClientLeft })
    }
}

/// What carries one request at a time in one task: an HTTP/1 connection, or an HTTP/2 stream.
pub struct Lane {
    pub client: Rc<Client>,
    pub alarm: Alarm,
    pub interims: Rc<Interims>,
    /// Of replies that the HTTP library has taken whole. They run until the bytes are in the socket.
    pub written: RefCell<Vec<Box<Stopwatch>>>,
    /// From a request's head until its reply has been taken.
    pub replying: Cell<bool>,
    /// While a request's body has not been read to its end.
    pub uploading: Cell<bool>,
    pub upload_outlasts_reply: Cell<bool>,
    pub tunnel: Cell<Option<Box<Tunnel>>>,
    interruption: Cell<Option<Reason>>,
    waker_key: usize,
}

impl Lane {
    /// For the task that calls it.
    pub async fn new(client: Rc<Client>) -> Rc<Self> {
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let waker_key = client.worker.wakers.borrow_mut().insert(waker.clone());
        let (alarm, written, replying, uploading, upload_outlasts_reply, tunnel, interruption) =
            Default::default();
        let interims = Rc::new(Interims::new(waker));
        Rc::new(Lane {
            client,
            alarm,
            interims,
            written,
            replying,
            uploading,
            upload_outlasts_reply,
            tunnel,
            interruption,
            waker_key,
        })
    }

    pub fn worker(&self) -> &Worker {
        &self.client.worker
    }

    pub fn wake(&self) {
        self.interims.wake();
    }

    /// Ends the lane's request from outside it.
    pub fn interrupt(&self, reason: Reason) {
        self.interruption.set(self.interruption.get().or(Some(reason)));
        self.wake();
    }

    pub fn interruption(&self) -> Option<Reason> {
        self.interruption.get().or((self.worker().stage() == Stage::Cutting).then_some(Reason::Drain))
    }

    /// Ready when the client has taken nothing from a full socket for `client_timeout`.
    pub fn poll_not_reading(&self, cx: &mut Context<'_>) -> Poll<()> {
        while let Some(since) = self.client.socket.blocked_since() {
            ready!(self.alarm.poll(cx, since + self.worker().settings().client_timeout));
            if !self.client.socket.made_progress() {
                self.client.fate.set(Some(Reason::ClientNotReading));
                return Poll::Ready(());
            }
        }
        Poll::Pending
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        self.client.worker.wakers.borrow_mut().try_remove(self.waker_key);
    }
}
