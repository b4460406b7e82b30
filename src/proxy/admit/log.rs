//! Tells the log what a pool's limit does, without flooding it.

use tracing::{debug, info, warn};

use super::change::{Change, Why};
use crate::base::time::{Nanos, SECOND};

/// A limit that has moved by less than this factor since it was last logged is logged only for debugging.
const NOTABLE: f64 = 1.25;
const SHED_EVERY: Nanos = 10 * SECOND;

#[derive(Debug, Default)]
pub struct LimitLog {
    pool: String,
    logged_limit: Option<usize>,
    would_shed: u64,
    shed_logged_at: Option<Nanos>,
}

impl LimitLog {
    pub fn new(pool: &str) -> Self {
        LimitLog { pool: pool.to_owned(), ..LimitLog::default() }
    }

    pub fn note_change(&mut self, change: Change, dry_run: bool) {
        let Change { limit, why, .. } = change;
        let pool = self.pool.as_str();
        let reason = why.label();
        let verb = if dry_run { "would be" } else { "is" };
        let sentence = format!("the concurrency limit {verb} {}", why.description());
        let is_slight = limit.zip(self.logged_limit).is_some_and(|(new, old)| {
            (new.max(old) as f64) < NOTABLE * new.min(old) as f64 || new.abs_diff(old) == 1
        });
        match why {
            Why::Overload => warn!(pool, limit, reason, "{sentence}"),
            _ if is_slight => return debug!(pool, limit, reason, "{sentence}"),
            _ => info!(pool, limit, reason, "{sentence}"),
        }
        self.logged_limit = limit;
    }

    /// Call this for every request of a dry run, so that the last count is logged too.
    pub fn note_dry_run(&mut self, would_shed: bool, now: Nanos) {
        self.would_shed += u64::from(would_shed);
        if self.would_shed > 0 && self.shed_logged_at.is_none_or(|at| now >= at + SHED_EVERY) {
            let requests = std::mem::take(&mut self.would_shed);
            warn!(pool = self.pool, requests, "without dry_run, requests would have been shed");
            self.shed_logged_at = Some(now);
        }
    }
}
