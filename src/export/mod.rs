//! From what was observed to Prometheus's formats.

mod encode;
mod family;
mod negotiate;
mod requests;
mod vitals;

pub use encode::encode;
pub use negotiate::{Format, accepts_gzip};
pub use vitals::Vitals;

use self::family::Families;
use crate::measure::Snapshot;

/// All that is known at one moment.
pub struct Observation {
    pub snapshot: Snapshot,
    pub vitals: Vitals,
    pub classic_buckets: bool,
}

impl Observation {
    fn families(&self) -> Families {
        let mut families = Families::new(self.snapshot.layout.buckets.clone(), self.classic_buckets);
        requests::add(&mut families, &self.snapshot);
        vitals::add(&mut families, &self.vitals);
        families
    }

    /// In the text format.
    pub fn series(&self) -> usize {
        self.families().series()
    }
}
