//! Each dependency's usage in the sliding windows, and the totals that become metrics.

use core::net::SocketAddr;
use std::collections::{BTreeMap, BTreeSet};

use super::names::Names;
use super::pool::PoolSize;
use super::steps::Series;
use super::usage::{Sum, Usage};
use crate::base::time::Nanos;
use crate::measure::route_stats::TIMELINE_LENGTH;

/// Further names share the label `other`.
pub const MAX_NAMES: usize = 20;
const OTHER: &str = "other";

/// The dependencies beyond the limit on addresses share the address `None`.
pub type Address = Option<SocketAddr>;

#[derive(Debug)]
struct Record {
    name: String,
    series: Series,
    connections: u32,
    pool: PoolSize,
    seen_at: Nanos,
    /// Of many sockets, some are read only by surveys. The calls and requests since the last do not yet pair up.
    unsurveyed: Usage,
}

impl Record {
    fn fits(&self, now: Nanos) -> bool {
        self.series.longest_window(now).misfit().is_none()
    }
}

/// The numbers of all addresses that have one name.
#[derive(Clone, Debug, Default)]
pub struct DependencyTotals {
    pub connections: u32,
    /// The sums since the start. Calls and their times are only those of the periods in which they could be told.
    pub usage: Usage,
    /// Calls and their times cannot be told now, at any of its addresses.
    pub is_misfit: bool,
}

#[derive(Clone, Debug)]
pub struct Dependency {
    pub address: Address,
    pub name: String,
    pub connections: u32,
    pub pool: PoolSize,
    /// These are in the layout's order, and count the requests of the whole service.
    pub windows: Vec<Usage>,
    pub timeline: Vec<(Nanos, Usage)>,
}

#[derive(Clone, Debug, Default)]
pub struct DependencySnapshot {
    pub all: Vec<Dependency>,
    pub totals: BTreeMap<String, DependencyTotals>,
    /// Why the service's connections cannot be seen, if so.
    pub unseen: Option<String>,
}

#[derive(Debug)]
pub struct History {
    windows: Vec<Nanos>,
    names: Names,
    requests: Series,
    records: BTreeMap<Address, Record>,
    totals: BTreeMap<String, Usage>,
    pub unseen: Option<String>,
}

impl History {
    pub fn new(windows: &[Nanos]) -> Self {
        History {
            windows: windows.to_vec(),
            names: Names::default(),
            requests: Series::new(windows),
            records: BTreeMap::new(),
            totals: BTreeMap::new(),
            unseen: None,
        }
    }

    pub fn set_names(&mut self, names: Names) {
        for (address, record) in &mut self.records {
            record.name = name_of(*address, &names);
        }
        self.names = names;
    }

    pub(super) fn add_requests(&mut self, now: Nanos, count: u64) {
        let mut usage = Usage::default();
        usage[Sum::Requests] = count as f64;
        self.requests.add(now, &usage);
    }

    pub(super) fn add(
        &mut self,
        now: Nanos,
        address: Address,
        connections: u32,
        pool: PoolSize,
        usage: &Usage,
    ) {
        let record = self.records.entry(address).or_insert_with(|| Record {
            name: name_of(address, &self.names),
            series: Series::new(&self.windows),
            connections,
            pool,
            seen_at: now,
            unsurveyed: Usage::default(),
        });
        record.connections = connections;
        record.pool = pool;
        if connections == 0 && usage.is_empty() {
            return;
        }
        record.seen_at = now;
        record.series.add(now, usage);

        let mut counted = *usage;
        if !record.fits(now) {
            counted[Sum::Calls] = 0.0;
            counted[Sum::WaitingSeconds] = 0.0;
            counted[Sum::FullSeconds] = 0.0;
        }
        let name = record.name.clone();
        let label = if self.has_label(&name) { name } else { OTHER.to_owned() };
        *self.totals.entry(label).or_default() += &counted;
    }

    /// A label is kept for each name that the settings give, so that names made from ports cannot use them all up.
    fn has_label(&self, name: &str) -> bool {
        self.totals.contains_key(name) || {
            let labelled: BTreeSet<&str> =
                self.totals.keys().map(String::as_str).filter(|each| *each != OTHER).collect();
            let given: BTreeSet<&str> = self.names.0.iter().map(|(_, name)| name.as_str()).collect();
            let taken = if given.contains(name) { labelled.len() } else { labelled.union(&given).count() };
            taken < MAX_NAMES
        }
    }

    /// Adds a round's calls and requests, or forgets all of them after a survey.
    pub(super) fn note_unsurveyed(&mut self, address: Address, round: Option<(f64, u64)>) {
        let Some(Record { unsurveyed, .. }) = self.records.get_mut(&address) else { return };
        let Some((calls, requests)) = round else { return *unsurveyed = Usage::default() };
        unsurveyed[Sum::BacklogCalls] += calls;
        unsurveyed[Sum::BacklogRequests] += requests as f64;
    }

    /// The sum of all dependencies since the start.
    pub fn total(&self) -> Usage {
        self.totals.values().collect()
    }

    /// Drops the dependencies that no window shows any longer.
    pub(super) fn forget_old(&mut self, now: Nanos) {
        let longest = self.windows.last().map_or(0, |length| length + length / 10).max(TIMELINE_LENGTH);
        self.records.retain(|_, record| now <= record.seen_at.saturating_add(longest));
    }

    /// Drops the dependencies without connections that were seen longest ago, until only `most` are left.
    pub(super) fn forget_unused_beyond(&mut self, most: usize) {
        while self.records.len() > most {
            let unused = self.records.iter().filter(|(_, record)| record.connections == 0);
            let Some((&address, _)) = unused.min_by_key(|(_, record)| record.seen_at) else { return };
            self.records.remove(&address);
        }
    }

    pub(super) fn has(&self, address: Address) -> bool {
        self.records.contains_key(&address)
    }

    pub fn snapshot(&self, now: Nanos, with_timeline: bool) -> DependencySnapshot {
        let requests: Vec<Usage> = self.requests.windows(now).collect();
        let dependency = |(address, record): (&Address, &Record)| Dependency {
            address: *address,
            name: record.name.clone(),
            connections: record.connections,
            pool: record.pool,
            windows: record
                .series
                .windows(now)
                .zip(&requests)
                .map(|(own, all)| [&own, all, &record.unsurveyed].into_iter().collect())
                .collect(),
            timeline: if with_timeline { record.series.timeline(now) } else { Vec::new() },
        };
        let totals = |(label, usage): (&String, &Usage)| {
            let has_label = |record: &&Record| {
                record.name == *label || (label == OTHER && !self.totals.contains_key(&record.name))
            };
            let records: Vec<&Record> = self.records.values().filter(has_label).collect();
            let totals = DependencyTotals {
                connections: records.iter().map(|record| record.connections).sum(),
                usage: *usage,
                is_misfit: !records.is_empty() && records.iter().all(|record| !record.fits(now)),
            };
            (label.clone(), totals)
        };
        DependencySnapshot {
            all: self.records.iter().map(dependency).collect(),
            totals: self.totals.iter().map(totals).collect(),
            unseen: self.unseen.clone(),
        }
    }
}

fn name_of(address: Address, names: &Names) -> String {
    address.map_or_else(|| OTHER.to_owned(), |address| names.of(address))
}
