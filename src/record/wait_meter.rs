//! Adds up the time during which the service was ready for more of a request's body, and the client had none.

use std::cell::Cell;

use crate::time::Nanos;

/// The upload starts and stops it. The stopwatch reads it, to tell the client's time from the service's.
#[derive(Default)]
pub struct WaitMeter {
    waiting_since: Cell<Option<Nanos>>,
    waited: Cell<Nanos>,
}

impl WaitMeter {
    pub fn waiting_since(&self) -> Option<Nanos> {
        self.waiting_since.get()
    }

    /// A wait that is already running goes on.
    pub fn start(&self, now: Nanos) {
        self.waiting_since.update(|since| since.or(Some(now)));
    }

    pub fn stop(&self, now: Nanos) {
        if let Some(since) = self.waiting_since.take() {
            self.waited.update(|waited| waited + now.saturating_sub(since));
        }
    }

    /// The time waited since the last call.
    pub(super) fn take(&self, now: Nanos) -> Nanos {
        if self.waiting_since().is_some() {
            self.stop(now);
            self.start(now);
        }
        self.waited.take()
    }
}
