//! Finds which endpoints use the pool: those whose times rise with the number of requests that crowd it.

use std::collections::BTreeMap;

use super::clumps;
use super::sample::{VisitSample, count_before};
use crate::measure::Group;

/// So many of the busiest groups are each tried as the pool's only user.
const TRIED_ALONE: usize = 6;
const MIN_VISITS: f64 = 30.0;
/// Below this many standard errors, there is no sign of a pool whose users could be sought.
const FAINTEST_SIGN: f64 = 3.0;
/// A group is spared if its times rise by less than this share of the rise of the clearest user's.
const SPARED: f64 = 0.3;
const STANDARD_ERRORS: f64 = 3.0;

/// The groups that use a pool, where some others clearly do not. The busiest is first.
pub fn find_users(sample: &VisitSample) -> Option<Vec<Group>> {
    let mut counts = BTreeMap::<Group, usize>::new();
    sample.groups.iter().for_each(|group| *counts.entry(*group).or_default() += 1);
    let mut groups: Vec<Group> =
        counts.keys().copied().filter(|group| counts[group] as f64 >= MIN_VISITS).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(counts[group]));
    if groups.len() < 2 {
        return None;
    }
    let alone = |only: Group| sample.of_groups(&[only]);
    let tried = groups.iter().take(TRIED_ALONE).map(|only| (clumps::strength(&alone(*only)), Some(*only)));
    let (strength, only) =
        tried.chain([(clumps::strength(sample), None)]).max_by(|a, b| a.0.total_cmp(&b.0))?;
    if strength < FAINTEST_SIGN {
        return None;
    }
    let rises = rises(sample, only.map(alone).as_ref().unwrap_or(sample));
    let clearest =
        groups.iter().map(|group| &rises[group]).max_by(|a, b| a.clarity().total_cmp(&b.clarity()))?;
    let is_spared = |rise: &Rise| {
        rise.slope() < SPARED * clearest.slope()
            && clearest.slope() - rise.slope() > STANDARD_ERRORS * rise.error()
    };
    let is_user = |rise: &Rise| rise.slope() >= SPARED * clearest.slope() && rise.clarity() >= 2.0;
    let has_spared = groups.iter().any(|group| is_spared(&rises[group]));
    groups.retain(|group| is_user(&rises[group]));
    (has_spared && !groups.is_empty()).then_some(groups)
}

/// For each group, how its times follow the number of the crowd's visits that were inside when it arrived.
fn rises(sample: &VisitSample, crowd: &VisitSample) -> BTreeMap<Group, Rise> {
    let arrived = count_before(&crowd.arrivals, &sample.arrivals, 0.0);
    let counts = arrived.zip(count_before(&crowd.departures, &sample.arrivals, 0.0));
    let mut rises = BTreeMap::<Group, Rise>::new();
    for ((group, excess), (arrived, left)) in sample.groups.iter().zip(&sample.excess).zip(counts) {
        rises.entry(*group).or_default().add(arrived.saturating_sub(left) as f64, *excess);
    }
    rises
}

/// The sums for a least-squares line of a group's times over the level. The times have a mean of 0.
#[derive(Default)]
struct Rise {
    count: f64,
    levels: f64,
    level_squares: f64,
    products: f64,
    time_squares: f64,
}

impl Rise {
    fn add(&mut self, level: f64, time: f64) {
        self.count += 1.0;
        self.levels += level;
        self.level_squares += level * level;
        self.products += level * time;
        self.time_squares += time * time;
    }

    fn spread(&self) -> f64 {
        (self.level_squares - self.levels * self.levels / self.count).max(1.0)
    }

    fn slope(&self) -> f64 {
        self.products / self.spread()
    }

    fn error(&self) -> f64 {
        (self.time_squares / self.count / self.spread()).sqrt().max(f64::MIN_POSITIVE)
    }

    /// The slope in standard errors.
    fn clarity(&self) -> f64 {
        self.slope() / self.error()
    }
}
