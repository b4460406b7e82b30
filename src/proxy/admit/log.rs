//! Tells the log what a pool's limit does, without flooding it.

use tracing::{debug, info, warn};

use super::change::{Change, Why};

/// A limit that has moved by less than this factor since it was last logged is logged only for debugging.
const NOTABLE: f64 = 1.25;

#[derive(Debug, Default)]
pub struct LimitLog {
    pool: String,
    logged_limit: Option<usize>,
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
}
