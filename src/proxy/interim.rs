//! 1xx responses on their way to the client, and the state of `Expect: 100-continue`.

use std::cell::{Cell, RefCell};
use std::task::Waker;

use http::{HeaderMap, Response, StatusCode};

use super::headers;
use crate::clock;
use crate::time::Nanos;

/// More than this for a client that does not take them are dropped.
const MAX_WAITING: usize = 8;

pub struct Interims {
    waiting: RefCell<Vec<Response<()>>>,
    /// From when the client may be expected to send its body: the far future while it waits for a 100.
    body_due: Cell<Nanos>,
    waker: Waker,
}

impl Interims {
    pub fn new(waker: Waker) -> Self {
        let (waiting, body_due) = Default::default();
        Interims { waiting, body_due, waker }
    }

    pub fn wake(&self) {
        self.waker.wake_by_ref();
    }

    pub fn expect_continue(&self, expects: bool) {
        self.body_due.set(if expects { Nanos::MAX } else { 0 });
    }

    pub fn awaits_continue(&self) -> bool {
        self.body_due() == Nanos::MAX
    }

    pub fn body_due(&self) -> Nanos {
        self.body_due.get()
    }

    /// A 100 goes only to a client that waits for one.
    pub fn push(&self, status: StatusCode, headers: &HeaderMap) {
        let mut waiting = self.waiting.borrow_mut();
        match status {
            StatusCode::CONTINUE if self.awaits_continue() => self.body_due.set(clock::now()),
            StatusCode::CONTINUE | StatusCode::SWITCHING_PROTOCOLS => return,
            _ if waiting.len() >= MAX_WAITING => return,
            _ => {}
        }
        let mut interim = Response::new(());
        *interim.status_mut() = status;
        interim.headers_mut().clone_from(headers);
        headers::strip_hop_by_hop(interim.headers_mut());
        waiting.push(interim);
        self.wake();
    }

    pub fn take(&self) -> Vec<Response<()>> {
        self.waiting.take()
    }
}
