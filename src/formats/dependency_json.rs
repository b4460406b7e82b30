//! A dependency as it stands in a snapshot: its figures to read, and the sums that merge.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::diagnose::dependencies::{DependencyFacts, DependencyFigures};
use crate::measure::dependencies::{Sum, Usage};

/// No sum of a real instance comes near this, and many of them can still be added.
const LARGEST_SUM: f64 = 1e18;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dependency {
    /// These cover the longest window.
    #[serde(flatten)]
    pub figures: DependencyFigures,
    pub windows: Vec<Window>,
    /// The steps of the snapshot's timeline in which it was used.
    pub timeline: Vec<Step>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Window {
    pub window: String,
    pub seconds: f64,
    pub sums: Usage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub start: i64,
    pub sums: Usage,
}

impl Dependency {
    pub fn facts(&self, usage: Usage, seconds: f64) -> DependencyFacts {
        let DependencyFigures { address, name, connections, pool_size, pool_grows, .. } =
            self.figures.clone();
        DependencyFacts { address, name, connections, pool_size, pool_grows, usage, seconds, instances: 1.0 }
    }
}

/// Sums that are zero are left out.
impl Serialize for Usage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let rounded = Sum::ALL.map(|sum| (sum.label(), (self[sum] * 1e6).round() / 1e6));
        serializer.collect_map(rounded.into_iter().filter(|(_, value)| *value > 0.0))
    }
}

/// A sum that a later release has added is passed over.
impl<'de> Deserialize<'de> for Usage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut usage = Usage::default();
        for (label, value) in BTreeMap::<String, f64>::deserialize(deserializer)? {
            if !(0.0..=LARGEST_SUM).contains(&value) {
                return Err(de::Error::custom(format!("the sum {label:?} cannot be {value:e}")));
            }
            if let Some(sum) = Sum::from_label(&label) {
                usage[sum] = value;
            }
        }
        Ok(usage)
    }
}
