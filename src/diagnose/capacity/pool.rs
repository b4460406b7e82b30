//! What has been learnt of the service's pool. It does not depend on the present load, and so can be remembered.

use serde::{Deserialize, Serialize};

use super::figure::Figure;
use super::queueing::Times;
use crate::measure::Group;

#[derive(Clone, Debug)]
pub struct ServicePool {
    /// This counts only the requests that use the pool.
    pub capacity: Figure,
    pub form: Form,
    /// The groups that use it. This is `None` where all do.
    pub users: Option<Vec<Group>>,
    /// Their share of the requests while the pool was seen.
    pub share: f64,
    pub service_variability: f64,
    pub arrival_variability: f64,
    /// The evidence covers so many seconds and requests.
    pub seconds: f64,
    pub requests: u64,
    /// What its users take at low load. Without that, nothing can tell later that the service is still the same.
    pub baseline: Option<Baseline>,
}

impl ServicePool {
    /// A pool of which only the capacity is known. All requests are taken to use it, and to be exponential in their
    /// gaps and their times.
    pub fn with_capacity(capacity: Figure, seconds: f64, requests: u64) -> Self {
        ServicePool {
            capacity,
            form: Form::Unknown,
            users: None,
            share: 1.0,
            service_variability: 1.0,
            arrival_variability: 1.0,
            seconds,
            requests,
            baseline: None,
        }
    }

    pub fn workers(&self) -> Option<Figure> {
        match self.form {
            Form::Workers { count, .. } => Some(count),
            Form::Inner(_) | Form::Unknown => None,
        }
    }

    pub fn is_configured(&self) -> bool {
        matches!(self.form, Form::Workers { is_configured: true, .. })
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Form {
    /// A request holds one of these workers for all of its time.
    Workers {
        count: Figure,
        is_configured: bool,
        service_margin: f64,
    },
    Inner(Inner),
    /// Only the rate at which it serves has been seen.
    Unknown,
}

/// A pool that requests hold for a part of their time, or share as threads share cores.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Inner {
    /// The worker count that the knee is worked out with. Other counts fit nearly as well.
    pub assumed_workers: u32,
    pub unqueued: Times,
}

#[derive(Clone, Copy, Debug)]
pub struct Baseline {
    /// Visits that find a lower level hardly wait.
    pub below_level: f64,
    pub times: Times,
}
