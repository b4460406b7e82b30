//! Counts of the connections to the service, over all workers.

use std::sync::atomic::AtomicU64;

#[derive(Debug, Default)]
pub struct ServiceStats {
    pub open: AtomicU64,
    pub opened: AtomicU64,
    pub failed: AtomicU64,
    pub retries: AtomicU64,
}
