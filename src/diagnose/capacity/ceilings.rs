//! The rates that the service cannot pass, each for a reason that was measured. The lowest is its bottleneck.

use serde::{Deserialize, Serialize};

use super::cpu::CpuLoad;
use super::estimate::{Estimate, RECENT_SECONDS};
use super::figure::Figure;
use super::pool::{Form, Inner, ServicePool};
use super::queueing::Times;
use crate::base::text::{several, three_digits};
use crate::measure::dependencies::{Dependency, PoolSize, Sum, Usage};
use crate::measure::{Snapshot, Stretch};

/// With less waiting than this, too few readings have found a call to tell how long one takes.
const ENOUGH_WAITING_SECONDS: f64 = 0.5;
const ENOUGH_CALLS: f64 = 50.0;
/// A pool's ceiling is about as exact as the time of its calls.
const MARGIN: f64 = 0.15;
/// A capacity that was seen in the traffic is put down to a ceiling if it is at least this share of that.
const NEAR: f64 = 0.75;
/// A ceiling is taken for the capacity if its pool has this share of a request's time. Otherwise something that cannot be
/// seen may well give way first.
const DOMINANT: f64 = 0.5;
/// The same holds once the pool has been full for this share of the time that its connections waited.
const OFTEN_FULL: f64 = 0.2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Resource {
    Cpu,
    Dependency {
        name: String,
        connections: u32,
    },
    /// The traffic shows a limit that neither of the others explains.
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ceiling {
    #[serde(flatten)]
    pub resource: Resource,
    pub capacity_rps: f64,
}

/// The lowest is first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ceilings(pub Vec<Ceiling>);

/// A dependency's pool whose size is known.
struct KnownPool<'a> {
    name: &'a str,
    size: u32,
    usage: &'a Usage,
    seconds_per_request: f64,
}

impl Ceilings {
    /// Finds the ceilings, and the estimate that follows from them and from the pool that was `fitted` to the traffic.
    pub fn settle(
        fitted: Option<Estimate>,
        cpu: Option<CpuLoad>,
        dependencies: &[Dependency],
        snapshot: &Snapshot,
    ) -> (Self, Option<Estimate>) {
        let pools: Vec<KnownPool<'_>> = dependencies.iter().filter_map(KnownPool::of).collect();
        let of_cpu = cpu.and_then(|cpu| cpu.capacity_rps);
        let mut all: Vec<Ceiling> = pools.iter().map(KnownPool::ceiling).collect();
        all.extend(of_cpu.map(|capacity_rps| Ceiling { resource: Resource::Cpu, capacity_rps }));
        all.sort_by(|a, b| a.capacity_rps.total_cmp(&b.capacity_rps));

        let lowest = all.first().map(|lowest| lowest.capacity_rps);
        let lowest_pool = pools.iter().find(|pool| Some(pool.capacity()) == lowest);
        // What was seen in the traffic is the better figure, unless the pool no longer allows it.
        let stands = |fitted: &Estimate| {
            fitted.at_limit || lowest.is_none_or(|lowest| fitted.capacity_rps.low <= (1.0 + MARGIN) * lowest)
        };
        let measured = lowest_pool.filter(|_| !fitted.as_ref().is_some_and(stands));
        let mut estimate = measured.and_then(|pool| pool.estimate(snapshot)).or(fitted);
        if let Some((estimate, lowest)) = estimate.as_mut().zip(lowest) {
            let capacity_rps = estimate.capacity_rps.value;
            if capacity_rps < NEAR * lowest {
                all.insert(0, Ceiling { resource: Resource::Unknown, capacity_rps });
            }
            estimate.bottleneck = all.first().and_then(|lowest| lowest.resource.name());
        }
        (Ceilings(all), estimate)
    }

    /// Each dependency's name with a ceiling of its own, the lowest first.
    pub fn of_dependencies(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().filter_map(|ceiling| match &ceiling.resource {
            Resource::Dependency { name, .. } => Some((name.as_str(), ceiling.capacity_rps)),
            Resource::Cpu | Resource::Unknown => None,
        })
    }

    /// Names the bottleneck. The CPU alone is none, since nothing is known to compare it with.
    pub fn describe(&self) -> Option<String> {
        let allows = |ceiling: &Ceiling| format!("{} req/s", three_digits(ceiling.capacity_rps));
        let (lowest, rest) = self.0.split_first()?;
        let first = match &lowest.resource {
            Resource::Cpu if rest.is_empty() => return None,
            Resource::Unknown => {
                "The bottleneck is something that cannot be seen, such as its workers or a lock.".to_owned()
            }
            known => format!("The bottleneck is {known}, which allows at most {}.", allows(lowest)),
        };
        let next =
            rest.first().map(|next| format!(" The next ceiling is {}, at {}.", next.resource, allows(next)));
        Some(first + &next.unwrap_or_default())
    }
}

impl Resource {
    fn name(&self) -> Option<String> {
        match self {
            Resource::Cpu => Some("cpu".to_owned()),
            Resource::Dependency { name, .. } => Some(name.clone()),
            Resource::Unknown => None,
        }
    }
}

impl std::fmt::Display for Resource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Resource::Cpu => f.write_str("the CPU"),
            Resource::Dependency { name, connections } => {
                write!(f, "the pool of {} to {name}", several((*connections).into(), "connection"))
            }
            Resource::Unknown => f.write_str("unknown"),
        }
    }
}

impl<'a> KnownPool<'a> {
    fn of(dependency: &'a Dependency) -> Option<Self> {
        let PoolSize::Known(size) = dependency.pool else { return None };
        let has_enough = |usage: &&Usage| {
            usage[Sum::WaitingSeconds] >= ENOUGH_WAITING_SECONDS && usage[Sum::Calls] >= ENOUGH_CALLS
        };
        // A dependency's pace changes, so the window in the middle serves if it has enough.
        let usage = dependency.windows.iter().skip(dependency.windows.len() / 2).find(has_enough)?;
        let seconds_per_request = usage.seconds_per_request().ok().filter(|seconds| *seconds > 0.0)?;
        dependency.address.map(|_| KnownPool { name: &dependency.name, size, usage, seconds_per_request })
    }

    fn capacity(&self) -> f64 {
        f64::from(self.size) / self.seconds_per_request
    }

    fn ceiling(&self) -> Ceiling {
        let resource = Resource::Dependency { name: self.name.to_owned(), connections: self.size };
        Ceiling { resource, capacity_rps: self.capacity() }
    }

    fn estimate(&self, snapshot: &Snapshot) -> Option<Estimate> {
        let rules = &snapshot.timed_routes().max_by_key(|route| route.recent_requests())?.rules;
        let recent: Stretch = snapshot.traffic.iter().take(RECENT_SECONDS).collect();
        let times = Some(recent.times()).filter(|times| times.count > 1.0)?;
        let full_seconds = self.usage[Sum::FullSeconds] * f64::from(self.size);
        let is_often_full = full_seconds >= OFTEN_FULL * self.usage[Sum::WaitingSeconds];
        if !is_often_full && self.seconds_per_request < DOMINANT * times.mean() {
            return None;
        }
        // A knee needs the time of a request that does not queue, and behind a full pool there is none.
        let unqueued = Times { mean_seconds: times.mean(), variability: times.variability() };
        let form = if is_often_full {
            Form::Unknown
        } else {
            Form::Inner(Inner { assumed_workers: self.size, unqueued })
        };
        let capacity = Figure::around(self.capacity(), MARGIN);
        let pool =
            ServicePool::with_capacity(capacity, recent.length().round(), self.usage[Sum::Requests] as u64);
        Some(Estimate::of(&ServicePool { form, ..pool }, 1.0, &snapshot.traffic, &snapshot.traffic, rules))
    }
}
