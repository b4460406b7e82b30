//! Adds up the CPU of the service's processes, through their forks, exits and restarts.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use procfs::process::Process;

use super::{cgroup, holders};
use crate::measure::host::ServiceCpu;

const MAX_THREADS: usize = 16_384;
/// A search reads every descriptor on the machine, so one that failed is not soon repeated.
const SEARCH_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct ServiceProcesses {
    inodes: Vec<u32>,
    /// Each stays tied to its process, even if the id is used again.
    roots: Vec<Process>,
    failed_at: Option<Instant>,
    last: Option<Counts>,
    sums: ServiceCpu,
}

/// The kernel's counters at one moment, by process or thread id.
#[derive(Default)]
struct Counts {
    /// The ticks of each root with all its descendants. Those that have ended are in their parent's.
    families: HashMap<i32, u64>,
    processes: HashMap<i32, u64>,
    waiting_nanos: HashMap<i32, u64>,
    throttled_seconds: Option<f64>,
    allowed_cores: BTreeSet<u32>,
}

impl ServiceProcesses {
    /// `inodes` are those of the sockets on which the service listens.
    pub fn read(&mut self, inodes: &[u32]) -> Result<ServiceCpu> {
        if self.inodes != inodes || self.roots.is_empty() || !self.roots.iter().all(is_running) {
            self.search(inodes)?;
        }
        let mut counts = Counts::default();
        for root in &self.roots {
            counts.add_family(root)?;
        }
        let quota = self.roots.first().and_then(cgroup::quota_of);
        let throttling = quota.as_ref().and_then(|(_, cpu_stat)| cgroup::read(Some(cpu_stat)).ok());
        counts.throttled_seconds = throttling.map(|throttling| throttling.throttled_seconds);
        ensure!(!counts.allowed_cores.is_empty(), "its processes have ended");
        self.sums.cores =
            (counts.allowed_cores.len() as f64).min(quota.map_or(f64::INFINITY, |(cores, _)| cores));
        self.add_growth(&counts);
        self.last = Some(counts);
        Ok(self.sums)
    }

    fn search(&mut self, inodes: &[u32]) -> Result<()> {
        let is_paused = self.inodes == inodes && self.failed_at.is_some_and(|at| at.elapsed() < SEARCH_PAUSE);
        ensure!(!is_paused, "its processes were not found");
        self.inodes = inodes.to_vec();
        self.roots.clear();
        self.failed_at = Some(Instant::now());
        self.roots = holders::find(inodes)?;
        self.failed_at = None;
        Ok(())
    }

    fn add_growth(&mut self, now: &Counts) {
        let last = self.last.as_ref().unwrap_or(now);
        let ticks = procfs::ticks_per_second() as f64;
        // A root that is new, and that we knew as a child, has outlived its parent. Its past is counted already.
        let family_growth = now.families.iter().map(|(pid, count)| match last.families.get(pid) {
            Some(before) => count.saturating_sub(*before),
            None if last.processes.contains_key(pid) => 0,
            None => *count,
        });
        self.sums.seconds += family_growth.sum::<u64>() as f64 / ticks;
        self.sums.busiest_process_seconds +=
            growth(&now.processes, &last.processes).max().unwrap_or(0) as f64 / ticks;
        if !now.waiting_nanos.is_empty() {
            *self.sums.waiting_seconds.get_or_insert(0.0) +=
                growth(&now.waiting_nanos, &last.waiting_nanos).sum::<u64>() as f64 / 1e9;
        }
        self.sums.throttled_seconds = now.throttled_seconds.map(|seconds| {
            let added = seconds - last.throttled_seconds.unwrap_or(seconds);
            self.sums.throttled_seconds.unwrap_or(0.0) + added.max(0.0)
        });
    }
}

fn growth(now: &HashMap<i32, u64>, last: &HashMap<i32, u64>) -> impl Iterator<Item = u64> {
    now.iter().map(|(id, count)| count.saturating_sub(last.get(id).copied().unwrap_or(0)))
}

fn is_running(process: &Process) -> bool {
    process.stat().is_ok_and(|stat| stat.state != 'Z')
}

impl Counts {
    fn add_family(&mut self, root: &Process) -> Result<()> {
        let mut unread = vec![root.pid];
        let mut ticks = 0;
        while let Some(pid) = unread.pop() {
            // Any process may end while we look at it.
            let Ok(process) = Process::new(pid) else { continue };
            let Ok(stat) = process.stat() else { continue };
            ticks += stat.utime + stat.stime + stat.cutime.unsigned_abs() + stat.cstime.unsigned_abs();
            self.processes.insert(pid, stat.utime + stat.stime);
            let allowed = process.status().ok().and_then(|status| status.cpus_allowed_list);
            self.allowed_cores.extend(allowed.into_iter().flatten().flat_map(|(first, last)| first..=last));
            for task in process.tasks().into_iter().flatten().flatten() {
                let children = task.children().unwrap_or_default();
                unread.extend(
                    children
                        .into_iter()
                        .filter(|child| *child != std::process::id())
                        .map(|child| child as i32),
                );
                self.waiting_nanos.extend(task.schedstat().ok().map(|stat| (task.tid, stat.run_delay)));
            }
            ensure!(
                self.waiting_nanos.len().max(self.processes.len()) <= MAX_THREADS,
                "it has over {MAX_THREADS} threads"
            );
        }
        self.families.insert(root.pid, ticks);
        Ok(())
    }
}
