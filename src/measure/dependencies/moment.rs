//! The time of a round of readings, and what is known of the service's requests up to then.

use std::collections::VecDeque;
use std::ops::Range;

use super::reading::ServiceWork;
use crate::base::time::{MILLISECOND, Nanos, SECOND};

/// The kernel's stamps are right to within this.
pub const LONGEST_TICK: Nanos = 10 * MILLISECOND;
/// For this long after a request has failed, new calls are taken to be those of requests whose callers have gone.
const BACKLOG_LASTS: Nanos = 10 * SECOND;
/// One such call is followed for as long as requests have failed within this time.
const ORPHANS_LAST: Nanos = 60 * SECOND;
/// These reach back beyond the last reading of any socket, however often the traffic has paused.
const MAX_SPANS: usize = 1024;

#[derive(Debug, Default)]
pub struct Moment {
    pub now: Nanos,
    /// The time since the round before.
    pub length: Nanos,
    /// Whether the service has had requests in that time.
    pub is_busy: bool,
    /// For how long it has had them in all.
    pub busy_time: Nanos,
    pub work: ServiceWork,
    busy_spans: VecDeque<Range<Nanos>>,
    failed_at: Option<Nanos>,
}

impl Moment {
    pub fn advance(&mut self, now: Nanos, work: ServiceWork) {
        let before = std::mem::replace(&mut self.now, now);
        self.length = if before == 0 { 0 } else { now.saturating_sub(before) };
        self.failed_at = work.failed.as_ref().map(|_| now).or(self.failed_at);
        self.is_busy = work.inside + work.ended + self.work.inside > 0 || self.may_have_backlog();
        self.work = work;
        if !self.is_busy {
            return;
        }
        self.busy_time += self.length;
        match self.busy_spans.back_mut() {
            Some(span) if span.end == before => span.end = now,
            _ => self.busy_spans.push_back(now - self.length..now),
        }
        if self.busy_spans.len() > MAX_SPANS {
            self.busy_spans.pop_front();
        }
    }

    pub fn had_requests_at(&self, then: Nanos) -> bool {
        let index = self.busy_spans.partition_point(|span| span.end + LONGEST_TICK < then);
        self.busy_spans.get(index).is_some_and(|span| span.start <= then + LONGEST_TICK)
    }

    /// Whether all requests that the service had at `then` have left it.
    pub fn has_outlived(&self, then: Nanos) -> bool {
        then + LONGEST_TICK < self.work.oldest
    }

    /// Whether a request that the service had at `then` has failed since the round before.
    pub fn has_just_failed_one_from(&self, then: Nanos) -> bool {
        let failed = self.work.failed.as_ref();
        failed.is_some_and(|span| span.start <= then + LONGEST_TICK && then < span.end + LONGEST_TICK)
    }

    pub fn may_have_backlog(&self) -> bool {
        self.failed_at.is_some_and(|at| self.now < at + BACKLOG_LASTS)
    }

    /// Whether the service may still wait on behalf of a request whose caller has gone.
    pub fn may_have_orphans(&self) -> bool {
        self.failed_at.is_some_and(|at| self.now < at + ORPHANS_LAST)
    }
}
