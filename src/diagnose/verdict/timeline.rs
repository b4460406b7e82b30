//! Summaries over time, and whether some trouble in them has ended.

use std::collections::BTreeMap;

use crate::measure::{Packed, Summary};

const MAX_INTERVALS: usize = 400;
/// The lengths of a timeline's steps, in seconds. Each divides the next, and from a day on they double.
const STEPS: [i64; 12] = [1, 2, 10, 30, 60, 300, 600, 1800, 3600, 7200, 21_600, 86_400];
/// An interval that is added lengthens the step to its own length, but to no more than this.
const LONGEST_IMPOSED_STEP: i64 = 3600;
/// Seconds since 1970 are above this, and seconds since a start below.
pub const WALL_CLOCK_FROM: i64 = 100_000_000;
/// Trouble has ended once it has been away for this many seconds.
const SHORTEST_CALM: i64 = 10;
/// A calm says nothing unless at least this many of its requests would have been troubled at the usual share.
const FEWEST_EXPECTED: f64 = 5.0;

/// Summaries by their start in seconds. The step grows as needed to keep their number bounded.
#[derive(Debug)]
pub struct Timeline {
    pub step: i64,
    pub intervals: BTreeMap<i64, Summary>,
}

impl Default for Timeline {
    fn default() -> Self {
        Timeline { step: 1, intervals: BTreeMap::new() }
    }
}

impl Timeline {
    pub fn at(&mut self, second: i64) -> &mut Summary {
        while self.intervals.len() > MAX_INTERVALS {
            *self = self.in_steps_of(self.step + 1);
        }
        let second = second.clamp(-(1 << 40), 1 << 40);
        self.intervals.entry(second - second.rem_euclid(self.step)).or_default()
    }

    /// A copy whose step is at least this long.
    pub fn in_steps_of(&self, least: i64) -> Timeline {
        let step = STEPS.into_iter().find(|step| *step >= least).unwrap_or(2 * self.step).max(self.step);
        let mut intervals = BTreeMap::<i64, Summary>::new();
        for (start, summary) in &self.intervals {
            intervals.entry(start - start.rem_euclid(step)).or_default().merge(&summary.pack());
        }
        Timeline { step, intervals }
    }

    pub fn add(&mut self, start: i64, length: i64, summary: &Summary<Packed>) {
        if length.min(LONGEST_IMPOSED_STEP) > self.step {
            *self = self.in_steps_of(length.min(LONGEST_IMPOSED_STEP));
        }
        self.at(start).merge(summary);
    }

    /// This is false where some sources count from their own start, and others from 1970.
    pub fn has_one_clock(&self) -> bool {
        let is_wall = |start: Option<&i64>| start.map(|start| *start >= WALL_CLOCK_FROM);
        is_wall(self.intervals.keys().next()) == is_wall(self.intervals.keys().next_back())
    }

    /// The second since which hardly any requests have been `troubled`: at most a share of `tolerated`, and a tenth of
    /// the share over all the time. Without requests nothing has ended.
    pub fn end_of_trouble(&self, tolerated: f64, troubled: impl Fn(&Summary) -> u64) -> Option<i64> {
        self.has_one_clock().then_some(())?;
        let steps: Vec<(i64, f64, f64)> = self
            .intervals
            .iter()
            .map(|(start, each)| (*start, troubled(each) as f64, each.ended() as f64))
            .collect();
        let totals = |steps: &[(i64, f64, f64)]| {
            steps.iter().fold((0.0, 0.0), |sum, step| (sum.0 + step.1, sum.1 + step.2))
        };
        let (all_troubled, all) = totals(&steps);
        let usual = all_troubled / all;
        let limit = tolerated.min(usual / 10.0);
        // One stray request does not make a step troubled, unless it is most of the step.
        let is_troubled = |(_, troubled, all): &(i64, f64, f64)| {
            *troubled > (4.0 * limit * all).max(1.0) || 2.0 * troubled > *all
        };
        let calm = &steps[steps.iter().rposition(is_troubled)? + 1..];
        let (calm_troubled, calm_all) = totals(calm);
        let since = calm.first()?.0;
        let is_long =
            calm.last()?.0 + self.step - since >= SHORTEST_CALM && usual * calm_all >= FEWEST_EXPECTED;
        (is_long && calm_troubled <= (limit * calm_all).max(1.0)).then_some(since)
    }

    /// A label that can stand in a sentence.
    pub fn moment(second: i64) -> String {
        let suffix = if second >= WALL_CLOCK_FROM { "UTC" } else { "from the start" };
        format!("{} {suffix}", Timeline::label(second))
    }

    /// A time of day in UTC, or the time since the start.
    pub fn label(start: i64) -> String {
        match jiff::Timestamp::from_second(start) {
            Ok(time) if start >= WALL_CLOCK_FROM => time.strftime("%Y-%m-%d %H:%M:%S").to_string(),
            _ => format!("{}:{:02}", start.div_euclid(60), start.rem_euclid(60)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::{Outcome, Tally};

    /// Each second has 100 requests, of which so many fail.
    fn ended_at(failures: impl IntoIterator<Item = u64>) -> Option<i64> {
        let mut timeline = Timeline::default();
        for (second, failed) in (0..).zip(failures) {
            for index in 0..100 {
                let outcome = if index < failed { Outcome::Error } else { Outcome::Ok };
                timeline.at(second).record(&Tally::of_time(outcome, 1), None);
            }
        }
        timeline.end_of_trouble(0.01, |summary| summary.tally.count(Outcome::Error))
    }

    #[test]
    fn trouble_ends_where_a_long_enough_calm_begins() {
        assert_eq!(ended_at([[50; 20], [0; 20]].concat()), Some(20));
        assert_eq!(ended_at([&[50; 20][..], &[0; 200], &[1], &[0; 3]].concat()), Some(20));
        assert_eq!(ended_at([&[50; 20][..], &[0; 5]].concat()), None);
    }

    #[test]
    fn trouble_that_is_rare_or_merely_milder_goes_on() {
        assert_eq!(ended_at((0..290).map(|second| u64::from(second % 30 == 0))), None);
        assert_eq!(ended_at([[100; 20], [3; 20]].concat()), None);
        assert_eq!(ended_at([&[50; 20][..], &[0; 200], &[60]].concat()), None);
    }
}
