//! A dependency as it stands in a snapshot: its figures to read, and the sums that merge.

use serde::{Deserialize, Serialize};

use crate::diagnose::dependencies::{DependencyFacts, DependencyFigures};
use crate::measure::dependencies::Usage;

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
