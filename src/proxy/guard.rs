//! Counts a client's connection for as long as it is open.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::measure::Reason;

pub struct ConnectionGuard {
    count: Arc<AtomicUsize>,
    /// The connection is past a limit, and is kept only to tell its client so.
    pub refusal: Option<Reason>,
}

impl ConnectionGuard {
    pub fn new(count: &Arc<AtomicUsize>, refusal: Option<Reason>) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        ConnectionGuard { count: count.clone(), refusal }
    }
}

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        self.count.fetch_sub(1, Ordering::Relaxed);
    }
}
