//! The service's dependencies as they are shown: merged over all sources, and as parts of a request's time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::measure::dependencies::{Misfit, Sum, Usage};
use crate::measure::{Outcome, Phase, Tally};

/// Further addresses of a fleet are merged by their names, and further names left out.
const MAX_DEPENDENCIES: usize = 1000;

/// What is known of one dependency over some time.
#[derive(Clone, Debug, Default)]
pub struct DependencyFacts {
    /// This is `None` where it is withheld, or where several are taken together.
    pub address: Option<String>,
    pub name: String,
    pub connections: u32,
    pub pool_size: Option<u32>,
    pub pool_grows: bool,
    pub usage: Usage,
    /// The time that `usage` covers, added up over so many instances.
    pub seconds: f64,
    pub instances: f64,
}

/// A figure is `None` where the connections' use does not allow it, and `reason` then says why.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DependencyFigures {
    pub address: Option<String>,
    pub name: String,
    pub connections: u32,
    pub pool_size: Option<u32>,
    pub pool_grows: bool,
    pub waiting: Option<f64>,
    pub calls_per_request: Option<f64>,
    pub seconds_per_call: Option<f64>,
    pub seconds_per_request: Option<f64>,
    pub reason: Option<String>,
    /// The share of the time in which all its connections waited.
    pub full_ratio: Option<f64>,
    /// The mean number of replies that had come, and that the service had not read.
    pub unread_replies: f64,
    pub failed_opens: u64,
    pub retransmissions: u64,
}

/// A dependency's name, with its address where that is known.
pub fn title(name: &str, address: Option<&str>) -> String {
    address.map_or_else(|| name.to_owned(), |address| format!("{name} ({address})"))
}

impl DependencyFacts {
    pub fn title(&self) -> String {
        title(&self.name, self.address.as_deref())
    }

    /// Why some of its figures are missing.
    pub fn misfit(&self) -> Option<Misfit> {
        self.usage.calls_per_request().and(self.usage.seconds_per_call()).err()
    }

    pub fn figures(&self) -> DependencyFigures {
        let usage = &self.usage;
        let mean = |sum: Sum| usage[sum] / self.seconds.max(1e-3);
        let fits = usage.misfit().is_none();
        DependencyFigures {
            address: self.address.clone(),
            name: self.name.clone(),
            connections: self.connections,
            pool_size: self.pool_size.filter(|_| fits),
            pool_grows: self.pool_grows && fits,
            waiting: fits.then(|| self.instances * mean(Sum::WaitingSeconds)),
            calls_per_request: usage.calls_per_request().ok(),
            seconds_per_call: usage.seconds_per_call().ok(),
            seconds_per_request: usage.seconds_per_request().ok(),
            reason: self.misfit().map(|misfit| misfit.label().to_owned()),
            full_ratio: fits.then(|| mean(Sum::FullSeconds).min(1.0)),
            unread_replies: self.instances * mean(Sum::UnreadSeconds),
            failed_opens: usage[Sum::FailedOpens] as u64,
            retransmissions: usage[Sum::Retransmissions] as u64,
        }
    }

    /// Adds what another instance has of the same dependency.
    fn merge(&mut self, other: &DependencyFacts) {
        self.connections = self.connections.saturating_add(other.connections);
        self.pool_size =
            self.pool_size.zip(other.pool_size).map(|(ours, theirs)| ours.saturating_add(theirs));
        self.pool_grows |= other.pool_grows;
        self.usage += &other.usage;
        self.seconds += other.seconds;
        self.instances += other.instances;
    }
}

#[derive(Debug, Default)]
pub struct DependencySet {
    all: BTreeMap<(String, Option<String>), DependencyFacts>,
    /// The requests of all instances whose dependencies were seen.
    requests: f64,
    /// Why an instance's were not, for the first of them.
    pub unseen: Option<String>,
}

impl DependencySet {
    pub fn add_instance(&mut self, dependencies: Vec<DependencyFacts>) {
        self.requests += dependencies.first().map_or(0.0, |first| first.usage[Sum::Requests]);
        for mut facts in dependencies {
            let key = |facts: &DependencyFacts| (facts.name.clone(), facts.address.clone());
            if self.all.len() >= MAX_DEPENDENCIES && !self.all.contains_key(&key(&facts)) {
                facts.address = None;
            }
            let has_room = self.all.len() < 2 * MAX_DEPENDENCIES;
            match self.all.get_mut(&key(&facts)) {
                Some(known) => known.merge(&facts),
                None if has_room => _ = self.all.insert(key(&facts), facts),
                None => {}
            }
        }
    }

    /// The one that is waited for most comes first.
    pub fn all(&self) -> Vec<DependencyFacts> {
        let mut all: Vec<DependencyFacts> = self.all.values().cloned().collect();
        all.iter_mut().for_each(|each| each.usage[Sum::Requests] = self.requests);
        let waited = |each: &DependencyFacts| each.usage.seconds_per_request().unwrap_or(-1.0);
        all.sort_by(|a, b| waited(b).total_cmp(&waited(a)));
        all
    }
}

/// Where the mean request's time goes, in seconds.
#[derive(Clone, Debug, Serialize)]
pub struct TimeSplit {
    pub seconds: f64,
    pub queue: f64,
    pub cpu: Option<f64>,
    /// By name, for those whose time is known.
    pub dependencies: BTreeMap<String, f64>,
    /// This is 0 where the parts add up to more than the whole, as when calls are made side by side.
    pub rest: f64,
}

impl TimeSplit {
    /// `cpu` is the service's for one request. This is `None` where nothing inside the service is known.
    pub fn of(tally: &Tally, cpu: Option<f64>, dependencies: &[DependencyFacts]) -> Option<Self> {
        let seconds = tally.mean()?;
        let requests = tally.requests() as f64;
        let reaching = 1.0 - tally.count(Outcome::Shed) as f64 / requests;
        let mut by_name = BTreeMap::<String, f64>::new();
        for each in dependencies {
            if let Some(seconds) = each.usage.seconds_per_request().ok().filter(|seconds| *seconds > 0.0) {
                *by_name.entry(each.name.clone()).or_default() += reaching * seconds;
            }
        }
        let queue = tally.spent(Phase::Queue) / requests;
        let cpu = cpu.map(|seconds| reaching * seconds);
        let rest = (seconds - queue - cpu.unwrap_or(0.0) - by_name.values().sum::<f64>()).max(0.0);
        (cpu.is_some() || !by_name.is_empty()).then_some(TimeSplit {
            seconds,
            queue,
            cpu,
            dependencies: by_name,
            rest,
        })
    }
}
