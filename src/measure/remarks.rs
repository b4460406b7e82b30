//! What a summary knows besides its times and outcomes. It is empty for plain requests that were served in time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::distribution::{Distribution, Packed};
use super::rules::Judgement;
use super::sample::{Mark, Reason};
use crate::base::time::Nanos;

/// Counts of the keys that have occurred.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counter<K: Ord>(BTreeMap<K, u64>);

impl<K: Ord> Default for Counter<K> {
    fn default() -> Self {
        Counter(BTreeMap::new())
    }
}

impl<K: Copy + Ord> Counter<K> {
    pub fn add(&mut self, key: K, count: u64) {
        let ours = self.0.entry(key).or_default();
        *ours = ours.saturating_add(count);
    }

    pub fn get(&self, key: K) -> u64 {
        self.0.get(&key).copied().unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, u64)> {
        self.0.iter().map(|(key, count)| (*key, *count))
    }

    fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(key, count)| self.add(key, count));
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Remarks<D = Distribution> {
    pub reasons: Counter<Reason>,
    pub marks: Counter<Mark>,
    /// The honest times of the requests that waited for their client.
    pub with_client_time: D,
    /// The same requests without that wait.
    pub without_client_time: D,
}

impl Remarks {
    /// `round` must be what is done to the honest time in the summary that these remarks belong to.
    pub fn record(&mut self, reason: Option<Reason>, judgement: &Judgement, round: impl Fn(Nanos) -> Nanos) {
        if let Some(reason) = reason {
            self.reasons.add(reason, 1);
        }
        for mark in judgement.mark.into_iter().chain(judgement.is_missed.then_some(Mark::Missed)) {
            self.marks.add(mark, 1);
        }
        if let Some(honest) = judgement.honest.filter(|_| judgement.client_time > 0) {
            self.with_client_time.record(round(honest));
            self.without_client_time.record(round(honest.saturating_sub(judgement.client_time)));
        }
    }

    pub fn merge(&mut self, other: &Remarks<Packed>) {
        self.reasons.merge(&other.reasons);
        self.marks.merge(&other.marks);
        self.with_client_time.merge(&other.with_client_time);
        self.without_client_time.merge(&other.without_client_time);
    }

    pub fn pack(&self) -> Remarks<Packed> {
        Remarks {
            reasons: self.reasons.clone(),
            marks: self.marks.clone(),
            with_client_time: self.with_client_time.pack(),
            without_client_time: self.without_client_time.pack(),
        }
    }
}
