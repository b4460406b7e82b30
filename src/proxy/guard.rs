//! Counts a client's connection for as long as it is open.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct ConnectionGuard {
    count: Arc<AtomicUsize>,
    /// The connection is past `max_connections`, and is kept only to tell its client so.
    pub is_over_limit: bool,
}

impl ConnectionGuard {
    pub fn new(count: &Arc<AtomicUsize>, is_over_limit: bool) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        ConnectionGuard { count: count.clone(), is_over_limit }
    }
}

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        self.count.fetch_sub(1, Ordering::Relaxed);
    }
}
