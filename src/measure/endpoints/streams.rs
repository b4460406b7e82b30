//! The figures of one endpoint's streams.

use crate::base::time::Nanos;
use crate::measure::distribution::Packed;

/// Times are rounded up by at most a 64th. A stream that is still open has only its first.
#[derive(Clone, Debug, Default)]
pub struct StreamSummary {
    /// The time until the clock stopped: to the first token, or to a subscription's headers.
    pub first: Packed,
    pub longest_gap: Packed,
    pub length: Packed,
    pub broken: u64,
}

impl StreamSummary {
    pub fn merge(&mut self, other: &StreamSummary) {
        self.first = self.first.joined(&other.first);
        self.longest_gap = self.longest_gap.joined(&other.longest_gap);
        self.length = self.length.joined(&other.length);
        self.broken = self.broken.saturating_add(other.broken);
    }
}

/// Packing is costly, so it is done for many streams at a time.
#[derive(Clone, Debug, Default)]
pub struct PendingStreams {
    pub first: Vec<Nanos>,
    pub longest_gap: Vec<Nanos>,
    pub length: Vec<Nanos>,
    pub broken: u64,
}

impl PendingStreams {
    pub fn pack(mut self) -> StreamSummary {
        StreamSummary {
            first: Packed::coarse(&mut self.first),
            longest_gap: Packed::coarse(&mut self.longest_gap),
            length: Packed::coarse(&mut self.length),
            broken: self.broken,
        }
    }
}
