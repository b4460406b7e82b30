//! What has been learnt of how a driver and its dependency talk. It settles what two readings alone leave open.

/// A mean rests on about this many of the latest values.
const MEMORY: f64 = 100.0;
/// The kernel's stamps time only a connection's last call. They serve while they miss at most this share.
const MOST_HIDDEN: f64 = 0.1;
/// Segments pair up one for one if the two counts differ by at most this share.
const SAME_COUNT: f64 = 0.05;

#[derive(Clone, Copy, Debug, Default)]
struct RecentMean {
    sum: f64,
    weight: f64,
}

impl RecentMean {
    fn add(&mut self, sum: f64, weight: f64) {
        let kept = 1.0 - 1.0 / MEMORY;
        *self = RecentMean { sum: self.sum * kept + sum, weight: self.weight * kept + weight };
    }

    fn get(self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.sum / self.weight)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Habits {
    segments_per_call: RecentMean,
    received_per_sent: RecentMean,
    hidden_share: RecentMean,
    /// Whether the last exchange that went both ways, and whose order was clear, ended in a wait. The first is for a
    /// connection that was idle before, and the second for one that waited.
    ends_waiting: [bool; 2],
}

impl Habits {
    /// A call was seen under way, and had this many segments.
    pub fn note_start(&mut self, segments: u32) {
        self.segments_per_call.add(segments.into(), 1.0);
    }

    pub fn note_segments(&mut self, sent: u32, received: u32) {
        self.received_per_sent.add(received.into(), sent.into());
    }

    /// Of so many calls, `hidden` ended without leaving a stamp for us.
    pub fn note_calls(&mut self, calls: f64, hidden: f64) {
        self.hidden_share.add(hidden, calls);
    }

    pub fn note_clear_ending(&mut self, was_waiting: bool, is_waiting: bool) {
        self.ends_waiting[usize::from(was_waiting)] = is_waiting;
    }

    /// How many calls so many segments are.
    pub fn calls_in(&self, segments: u32) -> f64 {
        let calls = f64::from(segments) / self.segments_per_call.get().unwrap_or(1.0);
        calls.max(segments.min(1).into())
    }

    pub fn stamps_suffice(&self) -> bool {
        self.hidden_share.get().is_none_or(|share| share <= MOST_HIDDEN)
    }

    /// Whether a connection probably waits, where the kernel cannot say whether it last sent or received.
    pub fn guess_waiting(&self, was_waiting: bool, sent: u32, received: u32) -> bool {
        match self.received_per_sent.get() {
            Some(ratio) if (ratio - 1.0).abs() > SAME_COUNT => self.ends_waiting[usize::from(was_waiting)],
            _ => sent.saturating_add(was_waiting.into()) > received,
        }
    }
}
