//! How much hyper may read at once.
//!
//! hyper doubles its buffer whenever a read fills it, and keeps it while the upload stalls. So only a few connections
//! at a time may read in large pieces. The others read in pieces of the size that nginx uses for all.

use crate::base::quota::QuotaGuard;
use crate::proxy::worker::Worker;
use crate::sys::memory::{self, Pressure};

/// Each is one byte short of a buffer's size, so that hyper never goes on to the next.
const SMALL: usize = (8 << 10) - 1;
const LARGE: usize = (256 << 10) - 1;
const MOST_LARGE_READERS: usize = 16;

#[derive(Default)]
pub struct ReadSize {
    large_place: Option<QuotaGuard>,
    full_reads: u8,
}

impl ReadSize {
    pub fn limit(&self) -> usize {
        if self.large_place.is_some() && memory::pressure() == Pressure::Ample { LARGE } else { SMALL }
    }

    /// Whether hyper's buffer may have grown large. It stays so for as long as hyper lives.
    pub fn has_grown(&self) -> bool {
        self.large_place.is_some()
    }

    pub fn note_read(&mut self, bytes: usize, worker: &Worker) {
        self.full_reads = if bytes == SMALL { self.full_reads.saturating_add(1) } else { 0 };
        if self.full_reads >= 2 && self.large_place.is_none() {
            self.large_place = worker.large_readers.take(MOST_LARGE_READERS);
        }
    }
}
