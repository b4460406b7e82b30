//! Whose time a connection's wait is: a request's, or that of background work, such as a worker that awaits a job.

use super::moment::Moment;
use super::usage::{Sum, Usage};
use crate::base::time::Nanos;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Owner {
    /// A request that was there when the call began still is.
    Request,
    /// Such a request has failed or was abandoned, and the call goes on.
    Orphan,
    /// All such requests were served without its answer.
    Background,
}

/// One call that has not been answered.
#[derive(Clone, Debug)]
pub struct Wait {
    since: Nanos,
    owner: Owner,
    /// The seconds that are not counted before the answer has come, on a connection that has done background work.
    held: Option<f64>,
    /// The order of the last call and the last reply was guessed.
    pub is_guessed: bool,
}

impl Wait {
    pub fn begin(since: Nanos, is_suspect: bool, is_guessed: bool) -> Self {
        Wait { since, owner: Owner::Request, held: is_suspect.then_some(0.0), is_guessed }
    }

    pub fn is_background(&self) -> bool {
        self.owner == Owner::Background
    }

    /// Whether it is counted as a request's at this moment.
    pub fn is_counted(&self) -> bool {
        !self.is_background() && self.held.is_none()
    }

    pub fn review(&mut self, moment: &Moment) {
        self.owner = match self.owner {
            Owner::Request if self.held.is_none() && moment.has_just_failed_one_from(self.since) => {
                Owner::Orphan
            }
            Owner::Request if moment.has_outlived(self.since) => Owner::Background,
            Owner::Orphan if !moment.may_have_orphans() => Owner::Background,
            same => same,
        };
    }

    pub fn add(&mut self, seconds: f64, usage: &mut Usage) {
        match &mut self.held {
            _ if self.owner == Owner::Background => usage[Sum::BackgroundSeconds] += seconds,
            Some(held) => *held += seconds,
            None => usage[Sum::WaitingSeconds] += seconds,
        }
    }

    /// The answer has come.
    pub fn end(self, usage: &mut Usage) {
        if let Some(held) = self.held.filter(|_| !self.is_background()) {
            usage[Sum::Calls] += 1.0;
            usage[Sum::WaitingSeconds] += held;
        }
    }
}
