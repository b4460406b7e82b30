//! Summaries as JSON, with histograms in HdrHistogram's compressed V2 encoding.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::{Map, Value};

use super::hdr_encoding;
use crate::base::time::{MICROSECOND, from_seconds, seconds};
use crate::measure::{
    Counter, Mark, Outcome, Packed, Percentile, Percentiles, Phase, Reason, Remarks, Summary, Tally,
};

/// Percentiles are written as `{"50": 0.015, ...}`.
impl Serialize for Percentiles {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Percentile::ALL.map(Percentile::label).into_iter().zip(self.0))
    }
}

impl<'de> Deserialize<'de> for Percentiles {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let found = BTreeMap::<String, Option<f64>>::deserialize(deserializer)?;
        Ok(Percentiles(Percentile::ALL.map(|each| found.get(&each.label()).copied().flatten())))
    }
}

#[derive(Serialize, Deserialize)]
struct DistributionJson {
    count: u64,
    mean: Option<f64>,
    percentiles: Percentiles,
    histogram: String,
}

/// A distribution as it stands in a snapshot.
#[derive(Clone, Debug, Default)]
pub(super) struct Times(pub Packed);

impl Times {
    fn is_empty(&self) -> bool {
        self.0.count() == 0
    }
}

impl Serialize for Times {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let times = self.0.unpack();
        let histogram = hdr_encoding::encode(&times).map_err(ser::Error::custom)?;
        let mean = times.mean().map(seconds);
        let percentiles = Percentiles::of(&times);
        DistributionJson { count: times.count(), mean, percentiles, histogram }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Times {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let view = DistributionJson::deserialize(deserializer)?;
        let times = read_times(&view.histogram, view.mean, &view.percentiles)
            .map_err(|error| de::Error::custom(format!("{error:#}")))?;
        if times.count() != view.count {
            return Err(de::Error::custom("a histogram does not hold as many samples as its count says"));
        }
        Ok(Times(times))
    }
}

/// A histogram has rounded its times, so the exact mean and maximum are taken from beside it.
pub(super) fn read_times(
    histogram: &str,
    mean: Option<f64>,
    percentiles: &Percentiles,
) -> anyhow::Result<Packed> {
    let mut times = hdr_encoding::decode(histogram, MICROSECOND)?;
    if let Some((mean, max)) = mean.zip(percentiles.get(Percentile::MAX)) {
        times = times.with_exact(from_seconds(mean), from_seconds(max));
    }
    Ok(times.pack())
}

/// The count of each outcome, under its label.
pub fn outcomes(tally: &Tally) -> Map<String, Value> {
    Outcome::ALL
        .into_iter()
        .map(|outcome| (outcome.label().to_owned(), tally.count(outcome).into()))
        .collect()
}

#[derive(Serialize, Deserialize)]
struct SummaryJson {
    served: Times,
    honest: Times,
    outcomes: Map<String, Value>,
    phase_seconds: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    streamed_seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    reasons: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    marks: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "Times::is_empty")]
    with_client_time: Times,
    #[serde(default, skip_serializing_if = "Times::is_empty")]
    without_client_time: Times,
}

fn by_label<K: Copy + Ord>(counter: &Counter<K>, label: fn(K) -> &'static str) -> BTreeMap<String, u64> {
    counter.iter().map(|(key, count)| (label(key).to_owned(), count)).collect()
}

/// A label that a later release has added is passed over. Its requests are still among the outcomes.
fn from_labels<K: Copy + Ord>(counts: &BTreeMap<String, u64>, key: fn(&str) -> Option<K>) -> Counter<K> {
    let mut counter = Counter::default();
    for (label, count) in counts {
        if let Some(key) = key(label) {
            counter.add(key, *count);
        }
    }
    counter
}

impl Serialize for Summary<Packed> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let spent = |phase: Phase| (phase.label().to_owned(), self.tally.spent(phase).into());
        let json = SummaryJson {
            served: Times(self.served.clone()),
            honest: Times(self.honest.clone()),
            outcomes: outcomes(&self.tally),
            phase_seconds: Phase::ALL.into_iter().map(spent).collect(),
            streamed_seconds: Some(self.tally.streamed_seconds).filter(|seconds| *seconds > 0.0),
            reasons: by_label(&self.remarks.reasons, Reason::label),
            marks: by_label(&self.remarks.marks, Mark::label),
            with_client_time: Times(self.remarks.with_client_time.clone()),
            without_client_time: Times(self.remarks.without_client_time.clone()),
        };
        json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Summary<Packed> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = SummaryJson::deserialize(deserializer)?;
        let missing = |label: &str| de::Error::custom(format!("there is no number for {label:?}"));
        let mut tally = Tally { streamed_seconds: json.streamed_seconds.unwrap_or(0.0), ..Tally::default() };
        for (count, label) in tally.outcomes.iter_mut().zip(Outcome::ALL.map(Outcome::label)) {
            *count = json.outcomes.get(label).and_then(Value::as_u64).ok_or_else(|| missing(label))?;
        }
        for (spent, label) in tally.phase_seconds.iter_mut().zip(Phase::ALL.map(Phase::label)) {
            *spent = json.phase_seconds.get(label).and_then(Value::as_f64).ok_or_else(|| missing(label))?;
        }
        let remarks = Remarks {
            reasons: from_labels(&json.reasons, Reason::from_label),
            marks: from_labels(&json.marks, Mark::from_label),
            with_client_time: json.with_client_time.0,
            without_client_time: json.without_client_time.0,
        };
        Ok(Summary { served: json.served.0, honest: json.honest.0, tally, remarks })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::measure::Distribution;
    use crate::measure::fixtures::{assert_agrees, times};

    proptest! {
        #![proptest_config(crate::testing::seeded(48))]

        #[test]
        fn json_loses_nothing(raw in prop::collection::vec(times(), 0..300)) {
            let original: Distribution = raw.iter().copied().collect();
            let json = serde_json::to_string(&Times(original.pack())).unwrap();
            let Times(read) = serde_json::from_str(&json).unwrap();
            prop_assert_eq!(read.unpack().iter().collect::<Vec<_>>(), original.iter().collect::<Vec<_>>());
            prop_assert_eq!(read.unpack().mean(), original.mean());
            assert_agrees(&read.unpack(), raw);
        }
    }
}
