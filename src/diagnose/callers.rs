//! The busiest callers of all sources together.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::measure::Caller;
use crate::measure::arrivals::Arrivals;

const SHOWN: usize = 10;
const KEPT: usize = 1000;

/// A step keeps only its busiest callers, so these are never too high, and may be too low.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallerFacts {
    pub caller: String,
    pub requests: u64,
    pub misses: u64,
    /// The real time of those requests.
    pub seconds: f64,
}

/// The busiest first.
pub fn of(arrivals: &Arrivals) -> Vec<CallerFacts> {
    let mut all = BTreeMap::<Caller, CallerFacts>::new();
    for counts in arrivals.steps().flat_map(|(_, step)| step.callers.iter()) {
        let facts = all.entry(counts.caller).or_default();
        facts.requests += u64::from(counts.requests);
        facts.misses += u64::from(counts.misses);
        facts.seconds += f64::from(counts.seconds);
    }
    let named = all.into_iter().map(|(caller, facts)| CallerFacts { caller: caller.to_string(), ..facts });
    busiest(named.collect(), SHOWN)
}

pub fn merge(ours: &mut Vec<CallerFacts>, theirs: &[CallerFacts]) {
    for facts in theirs.iter().take(KEPT) {
        match ours.iter_mut().find(|each| each.caller == facts.caller) {
            Some(known) => {
                known.requests = known.requests.saturating_add(facts.requests);
                known.misses = known.misses.saturating_add(facts.misses);
                known.seconds += facts.seconds;
            }
            None => ours.push(facts.clone()),
        }
    }
    *ours = busiest(std::mem::take(ours), KEPT);
}

fn busiest(mut all: Vec<CallerFacts>, most: usize) -> Vec<CallerFacts> {
    all.sort_by_key(|each| std::cmp::Reverse(each.requests));
    all.truncate(most);
    all
}
