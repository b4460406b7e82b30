//! From what was observed to Prometheus's formats.

pub mod document;
mod encode;
mod family;
mod negotiate;
mod requests;
mod saturation;
pub mod summary_json;
mod vitals;

pub use encode::encode;
pub use negotiate::{Format, accepts_gzip};
pub use vitals::Vitals;

use self::family::Families;
use crate::capacity::Estimate;
use crate::host;
use crate::measure::Snapshot;

/// All that is known at one moment.
pub struct Observation {
    pub snapshot: Snapshot,
    pub service_workers: Option<u32>,
    pub host: host::Figures,
    pub vitals: Vitals,
    pub classic_buckets: bool,
}

impl Observation {
    /// Worked out when asked for, so that it falls into the spare time in which a reply is rendered.
    fn estimate(&self) -> Option<Estimate> {
        Estimate::of(&self.snapshot, self.service_workers)
    }

    fn families(&self) -> Families {
        let mut families = Families::new(self.snapshot.layout.buckets.clone(), self.classic_buckets);
        requests::add(&mut families, &self.snapshot);
        self.estimate().inspect(|estimate| saturation::add_estimate(&mut families, estimate));
        saturation::add_host(&mut families, &self.host);
        vitals::add(&mut families, &self.vitals);
        families
    }

    /// Of an observation before any traffic, in the text format, with every series that may appear later.
    pub fn most_series(mut self) -> usize {
        self.host = Default::default();
        self.families().series() + saturation::OPTIONAL_SERIES
    }
}
