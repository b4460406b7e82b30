//! Distributions and tallies as JSON, with histograms in HdrHistogram's compressed V2 encoding.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hdrhistogram::serialization::{self, Serializer as _, V2DeflateSerializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{
    Distribution, MICROSECOND, Nanos, Outcome, Packed, Percentile, Phase, Tally, from_seconds, seconds,
};

/// In microseconds. Some libraries merge only histograms of one range, so it grows only when it must.
const USUAL_RANGE: u64 = 3_600_000_000;

/// Seconds at each of `Percentile::ALL`, written as `{"50": 0.015, ...}`, with nulls where there are no samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Percentiles(pub [Option<f64>; Percentile::ALL.len()]);

impl Percentiles {
    pub fn of(distribution: &Distribution) -> Self {
        let times = distribution.at_ranks(Percentile::ALL.map(|each| each.rank(distribution.count())));
        Percentiles(times.map_or_else(Default::default, |times| times.map(|time| Some(seconds(time)))))
    }

    pub fn get(&self, percentile: Percentile) -> Option<f64> {
        self.0[Percentile::ALL.iter().position(|each| *each == percentile)?]
    }
}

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
struct View {
    count: u64,
    mean: Option<f64>,
    percentiles: Percentiles,
    histogram: String,
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let times = self.unpack();
        let histogram = encode(&times).map_err(ser::Error::custom)?;
        let (mean, percentiles) = (times.mean().map(seconds), Percentiles::of(&times));
        View { count: times.count(), mean, percentiles, histogram }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let view = View::deserialize(deserializer)?;
        let times = decode(&view.histogram, MICROSECOND).map_err(de::Error::custom)?;
        if times.count() != view.count {
            return Err(de::Error::custom("a histogram does not hold as many samples as its count says"));
        }
        let exact = view.mean.zip(view.percentiles.get(Percentile::MAX));
        Ok(exact
            .iter()
            .fold(times, |times, (mean, max)| times.with_exact(from_seconds(*mean), from_seconds(*max)))
            .pack())
    }
}

fn encode(times: &Distribution) -> anyhow::Result<String> {
    let highest = times.percentile(Percentile::MAX).unwrap_or(0).div_ceil(MICROSECOND).max(USUAL_RANGE);
    let (mut histogram, mut bytes) =
        (hdrhistogram::Histogram::<u64>::new_with_bounds(1, highest, 3)?, Vec::new());
    times.iter().try_for_each(|(time, count)| histogram.record_n(time.div_ceil(MICROSECOND), count))?;
    V2DeflateSerializer::new().serialize(&histogram, &mut bytes)?;
    Ok(BASE64.encode(bytes))
}

/// A histogram in base64, whose values are multiples of `unit`.
pub fn decode(text: &str, unit: Nanos) -> Result<Distribution, String> {
    let bytes = BASE64.decode(text).map_err(|_| "a histogram is not in base64")?;
    let histogram: hdrhistogram::Histogram<u64> = serialization::Deserializer::new()
        .deserialize(&mut bytes.as_slice())
        .map_err(|error| format!("a histogram is not in HdrHistogram's V2 encoding ({error})"))?;
    let mut times = Distribution::default();
    histogram.iter_recorded().for_each(|each| {
        times.record_many(each.value_iterated_to().saturating_mul(unit), each.count_at_value())
    });
    Ok(times)
}

#[derive(Serialize, Deserialize)]
pub(super) struct NamedTally {
    outcomes: serde_json::Map<String, serde_json::Value>,
    phase_seconds: serde_json::Map<String, serde_json::Value>,
}

impl From<Tally> for NamedTally {
    fn from(tally: Tally) -> Self {
        NamedTally {
            outcomes: tally.by_outcome(),
            phase_seconds: Phase::ALL
                .into_iter()
                .map(|each| (each.label().to_owned(), tally.spent(each).into()))
                .collect(),
        }
    }
}

impl TryFrom<NamedTally> for Tally {
    type Error = String;

    fn try_from(named: NamedTally) -> Result<Self, String> {
        let (mut tally, lacking) =
            (Tally::default(), |label: &str| format!("there is no number for {label:?}"));
        for (count, label) in tally.outcomes.iter_mut().zip(Outcome::ALL.map(Outcome::label)) {
            *count =
                named.outcomes.get(label).and_then(|value| value.as_u64()).ok_or_else(|| lacking(label))?;
        }
        for (spent, label) in tally.phase_seconds.iter_mut().zip(Phase::ALL.map(Phase::label)) {
            *spent = named
                .phase_seconds
                .get(label)
                .and_then(|value| value.as_f64())
                .ok_or_else(|| lacking(label))?;
        }
        Ok(tally)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::measure::distribution::tests::{assert_agrees, times};

    proptest! {
        #![proptest_config(crate::measure::seeded(48))]

        #[test]
        fn json_loses_nothing(raw in prop::collection::vec(times(), 0..300)) {
            let original: Distribution = raw.iter().copied().collect();
            let read: Packed = serde_json::from_str(&serde_json::to_string(&original.pack()).unwrap()).unwrap();
            prop_assert_eq!(read.unpack().iter().collect::<Vec<_>>(), original.iter().collect::<Vec<_>>());
            prop_assert_eq!(read.unpack().mean(), original.mean());
            assert_agrees(&read.unpack(), raw);
        }
    }
}
