//! 1xx responses on their way to the client, and the state of `Expect: 100-continue`.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::Waker;

use http::{HeaderMap, Response, StatusCode};
use parking_lot::Mutex;

use super::headers;
use crate::clock;
use crate::measure::Nanos;

/// More than this for a client that does not take them are dropped.
const MAX_WAITING: usize = 8;

/// Only one thread uses it, but hyper wants its callback to be `Sync`.
pub struct Interims {
    waiting: Mutex<Vec<Response<()>>>,
    any: AtomicBool,
    /// From when the client may be expected to send its body: the far future while it waits for a 100.
    body_due: AtomicU64,
    waker: Waker,
}

impl Interims {
    pub fn new(waker: Waker) -> Self {
        let (waiting, any, body_due) = Default::default();
        Interims { waiting, any, body_due, waker }
    }

    pub fn wake(&self) {
        self.waker.wake_by_ref();
    }

    pub fn expect_continue(&self, expects: bool) {
        self.body_due.store(if expects { Nanos::MAX } else { 0 }, Relaxed);
    }

    pub fn awaits_continue(&self) -> bool {
        self.body_due() == Nanos::MAX
    }

    pub fn body_due(&self) -> Nanos {
        self.body_due.load(Relaxed)
    }

    /// A 100 goes only to a client that waits for one.
    pub fn push(&self, status: StatusCode, headers: &HeaderMap) {
        let mut waiting = self.waiting.lock();
        match status {
            StatusCode::CONTINUE if self.awaits_continue() => self.body_due.store(clock::now(), Relaxed),
            StatusCode::CONTINUE | StatusCode::SWITCHING_PROTOCOLS => return,
            _ if waiting.len() >= MAX_WAITING => return,
            _ => {}
        }
        let mut interim = Response::new(());
        *interim.status_mut() = status;
        interim.headers_mut().clone_from(headers);
        headers::strip_hop_by_hop(interim.headers_mut());
        waiting.push(interim);
        self.any.store(true, Relaxed);
        self.wake();
    }

    pub fn take(&self) -> Vec<Response<()>> {
        if !self.any.load(Relaxed) {
            return Vec::new();
        }
        self.any.store(false, Relaxed);
        std::mem::take(&mut self.waiting.lock())
    }
}
