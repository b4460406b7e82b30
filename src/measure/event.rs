//! What the workers tell the ledger of a request.

use super::identity::Identity;
use super::operation::Operation;
use super::sample::{Kind, Sample};
use crate::base::time::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RouteId(pub(super) u32);

impl RouteId {
    /// Routes are numbered from 0, without gaps.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolId(pub(super) u32);

impl PoolId {
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Names one request from its `Began` to its `Ended`. Its worker then uses the number again.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub worker: u32,
    pub number: u32,
}

/// An event is copied several times on its way to the ledger, so its large parts are in boxes.
#[derive(Clone, Debug)]
pub enum Event {
    Began {
        route: RouteId,
        pool: PoolId,
        kind: Kind,
        started: Nanos,
        identity: Option<Box<Identity>>,
    },
    /// Its body has named its operation.
    Named(Operation),
    Queued,
    /// A limit would have shed it, if this were no dry run.
    WouldShed,
    /// It holds a slot of its pool, and is on its way to the service.
    Admitted,
    /// The service has taken more of the request, or sent more of the reply. `kept_moving` is as in a [`Sample`].
    ServiceMoved {
        kept_moving: bool,
    },
    /// A wait for the client has begun or ended. `so_far` is the sum of all that have ended.
    ClientWait {
        so_far: Nanos,
        goes_on: bool,
    },
    /// The service's answer has ended, and the slot is free.
    Answered,
    /// Its clock has stopped and its slot is free, but its reply goes on. The sample is what it would be if it ended now.
    BecameStream {
        sample: Box<Sample>,
        is_subscription: bool,
    },
    /// It has left the queue or its slot without an answer.
    GivenUp,
    /// This also leaves the queue or frees the slot, so that no path can leak either.
    Ended(Box<Sample>),
}
