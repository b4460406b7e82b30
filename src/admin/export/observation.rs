//! All that is known at one moment, and the metric families that follow from it.

use std::collections::HashMap;

use super::dependencies;
use super::family::Families;
use super::incidents;
use super::limits;
use super::proxy_stats::{self, ProxyStats};
use super::requests::{self, Series};
use super::saturation;
use crate::diagnose::capacity::{Ceilings, CpuLoad, Estimate};
use crate::diagnose::incidents::{Baseline, Kind};
use crate::measure::dependencies::DependencySnapshot;
use crate::measure::host;
use crate::measure::{Details, Snapshot};
use crate::proxy::admit::GateStatus;

pub struct Observation {
    pub snapshot: Snapshot,
    pub estimate: Option<Estimate>,
    pub ceilings: Ceilings,
    pub dependencies: DependencySnapshot,
    pub open_incidents: Vec<Kind>,
    pub baseline: Option<Baseline>,
    pub service_cpu: Option<host::ServiceCpu>,
    pub cpu_load: Option<CpuLoad>,
    pub host: host::Figures,
    pub proxy_stats: ProxyStats,
    /// By the pools' names.
    pub gates: HashMap<String, GateStatus>,
    pub classic_buckets: bool,
    pub series: Series,
    /// These are empty for a scrape.
    pub details: Details,
}

pub struct SeriesCounts {
    pub as_set: usize,
    pub without_classic_buckets: usize,
}

impl Observation {
    pub fn families(&self) -> Families {
        let buckets = self.snapshot.layout.buckets.clone();
        let mut families = Families { all: Vec::new(), buckets, classic_buckets: self.classic_buckets };
        requests::add(&mut families, &self.snapshot, self.series);
        limits::add(&mut families, &self.snapshot, &self.gates);
        self.estimate.as_ref().inspect(|estimate| saturation::add_estimate(&mut families, estimate));
        self.service_cpu.inspect(|cpu| saturation::add_service_cpu(&mut families, cpu, self.cpu_load));
        dependencies::add(&mut families, &self.dependencies, &self.ceilings);
        incidents::add(&mut families, &self.open_incidents);
        saturation::add_host(&mut families, &self.host);
        proxy_stats::add(&mut families, &self.proxy_stats);
        families
    }

    /// Counts the series of the text format before any traffic, and adds those that may appear later. How many
    /// dependencies there will be is not known.
    pub fn most_series(mut self) -> SeriesCounts {
        self.host = Default::default();
        // An automatic limit has its series only while it is in force.
        self.snapshot.pools.iter_mut().for_each(|pool| pool.limit = pool.limit.or(Some(1)));
        let mut families = self.families();
        let as_set = families.series() + saturation::OPTIONAL_SERIES;
        families.classic_buckets = false;
        SeriesCounts { as_set, without_classic_buckets: families.series() + saturation::OPTIONAL_SERIES }
    }
}
