//! What the settings say of a pool, and what a request tells the pool of itself.

use crate::base::time::{MILLISECOND, Nanos};
use crate::measure::Caller;

/// A client that has kept the service waiting for this long in all is slow, and lends its slot. Ordinary ones pause for
/// less, and must keep theirs, or a limit would not hold for requests with a body.
pub const SLOW_CLIENT: Nanos = 100 * MILLISECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Concurrency {
    #[default]
    Unlimited,
    Fixed(usize),
    /// There is a limit only in an overload, and a controller chooses it.
    Auto,
}

impl Concurrency {
    pub fn fixed(self) -> Option<usize> {
        match self {
            Concurrency::Fixed(limit) => Some(limit),
            Concurrency::Unlimited | Concurrency::Auto => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum QueueOrder {
    #[default]
    Fifo,
    /// The earliest goes first while the queue drains, and the newest while it stands. Nobody waits for longer
    /// than leaves time for an answer within the objective.
    Adaptive,
}

impl QueueOrder {
    pub fn label(self) -> &'static str {
        match self {
            QueueOrder::Fifo => "fifo",
            QueueOrder::Adaptive => "adaptive",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    pub max_concurrency: Concurrency,
    pub max_queue: usize,
    pub queue_timeout: Nanos,
    pub queue_order: QueueOrder,
    /// Every request goes through, and those that the limit would have shed are only counted.
    pub dry_run: bool,
}

/// The order of the variants is the order in which requests are shed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Low,
    #[default]
    Normal,
    Critical,
}

/// A request that asks for a slot.
#[derive(Clone, Copy, Debug)]
pub struct Applicant {
    pub arrival: Nanos,
    pub objective: Nanos,
    pub priority: Priority,
    /// Requests of one endpoint have the same number.
    pub endpoint: u64,
    pub caller: Caller,
}
