//! The stretch of time that `--since` and `--until` choose, and the one that the sources cover.

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::verdict::{Timeline, WALL_CLOCK_FROM};

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    /// In seconds since 1970.
    At(i64),
    /// So many seconds before `now`, or after the start of a source that counts from there.
    Span { seconds: i64, now: i64 },
}

impl Moment {
    fn in_clock_of(self, second: i64) -> Result<i64> {
        let is_wall = second >= WALL_CLOCK_FROM;
        match self {
            Moment::Span { seconds, now } => Ok(if is_wall { now - seconds } else { seconds }),
            Moment::At(at) => {
                ensure!(
                    is_wall,
                    "its times count from its start, so give --since and --until as times such as 30s"
                );
                Ok(at)
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Period {
    pub since: Option<Moment>,
    pub until: Option<Moment>,
}

impl Period {
    pub fn is_all(&self) -> bool {
        self.since.is_none() && self.until.is_none()
    }

    /// `since` belongs to it, and `until` does not.
    pub fn contains(&self, second: Option<i64>) -> Result<bool> {
        if self.is_all() {
            return Ok(true);
        }
        let second = second.context("it has no times of its own, which --since and --until need")?;
        let [since, until] =
            [self.since, self.until].map(|end| end.map(|end| end.in_clock_of(second)).transpose());
        Ok(since?.is_none_or(|since| second >= since) && until?.is_none_or(|until| second < until))
    }
}

/// The first and the last second with data.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Coverage {
    pub from: i64,
    pub to: i64,
}

impl Coverage {
    pub fn extend(coverage: &mut Option<Coverage>, from: i64, to: i64) {
        let known = coverage.get_or_insert(Coverage { from, to });
        *known = Coverage { from: known.from.min(from), to: known.to.max(to) };
    }
}

impl std::fmt::Display for Coverage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} to {}", Timeline::label(self.from), Timeline::moment(self.to))
    }
}
