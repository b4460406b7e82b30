//! Adds up the CPU and the memory of the service's processes, through their forks, exits and restarts.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use anyhow::{Result, ensure};
use procfs::process::Process;

use super::cgroup;
use super::family::{self, Family};
use super::lanes::{self, ProcessUse, Runtime, ThreadUse};
use crate::measure::host::ServiceCpu;

const MAX_THREADS: usize = 16_384;

#[derive(Default)]
pub struct ServiceProcesses {
    family: Family,
    last: Option<(Counts, Instant)>,
    sums: ServiceCpu,
}

/// The kernel's counters at one moment, by process or thread id.
#[derive(Default)]
struct Counts {
    /// The ticks of each root with all its descendants. Those that have ended are in their parent's.
    families: HashMap<i32, u64>,
    processes: HashMap<i32, ProcessCounts>,
    threads: HashMap<i32, ThreadCounts>,
    throttled_seconds: Option<f64>,
    allowed_cores: BTreeSet<u32>,
    resident_pages: u64,
    sleeps_only_if_paused: bool,
}

struct ProcessCounts {
    ticks: u64,
    parent: i32,
    name: String,
    runtime: Runtime,
    threads: Vec<i32>,
}

struct ThreadCounts {
    name: String,
    running_nanos: u64,
    waiting_nanos: u64,
}

impl ServiceProcesses {
    /// `inodes` are those of the sockets on which the service listens.
    pub fn read(&mut self, inodes: &[u32]) -> Result<ServiceCpu> {
        let roots = self.family.roots(inodes)?;
        let mut counts = Counts::default();
        for root in roots {
            counts.add_family(root, self.last.as_ref().map(|(last, _)| last))?;
        }
        let quota = roots.first().and_then(cgroup::quota_of);
        let throttling = quota.as_ref().and_then(|(_, cpu_stat)| cgroup::read(Some(cpu_stat)).ok());
        counts.throttled_seconds = throttling.map(|throttling| throttling.throttled_seconds);
        ensure!(!counts.allowed_cores.is_empty(), "its processes have ended");
        self.sums.cores =
            (counts.allowed_cores.len() as f64).min(quota.map_or(f64::INFINITY, |(cores, _)| cores));
        self.sums.resident_bytes = counts.resident_pages * procfs::page_size();
        self.sums.sleeps_only_if_paused = counts.sleeps_only_if_paused;
        self.add_growth(&counts);
        self.last = Some((counts, Instant::now()));
        Ok(self.sums)
    }

    fn add_growth(&mut self, now: &Counts) {
        let (last, elapsed) =
            self.last.as_ref().map_or((now, 0.0), |(last, at)| (last, at.elapsed().as_secs_f64()));
        let ticks = procfs::ticks_per_second() as f64;
        // A root that is new, and that we knew as a child, has outlived its parent. Its past is counted already.
        let family_growth = now.families.iter().map(|(pid, count)| match last.families.get(pid) {
            Some(before) => count.saturating_sub(*before),
            None if last.processes.contains_key(pid) => 0,
            None => *count,
        });
        self.sums.seconds += family_growth.sum::<u64>() as f64 / ticks;
        self.sums.busiest_process_seconds +=
            growth(&now.processes, &last.processes, |each| each.ticks).max().unwrap_or(0) as f64 / ticks;
        // A library may run outside a global lock. What it is seen to use, the service can use.
        self.sums.busiest_lane_seconds += lanes::busiest_lane_seconds(&now.use_since(last)).min(elapsed);
        if !now.threads.is_empty() {
            *self.sums.waiting_seconds.get_or_insert(0.0) +=
                growth(&now.threads, &last.threads, |each| each.waiting_nanos).sum::<u64>() as f64 / 1e9;
        }
        self.sums.throttled_seconds = now.throttled_seconds.map(|seconds| {
            let added = seconds - last.throttled_seconds.unwrap_or(seconds);
            self.sums.throttled_seconds.unwrap_or(0.0) + added.max(0.0)
        });
        self.sums.replacements += u64::from(now.families.keys().all(|pid| !last.processes.contains_key(pid)));
    }
}

fn growth<T>(
    now: &HashMap<i32, T>,
    last: &HashMap<i32, T>,
    count: fn(&T) -> u64,
) -> impl Iterator<Item = u64> {
    now.iter().map(move |(id, each)| count(each).saturating_sub(last.get(id).map_or(0, count)))
}

impl Counts {
    fn add_family(&mut self, root: &Process, last: Option<&Counts>) -> Result<()> {
        let mut ticks = 0;
        for process in family::members(root) {
            let Ok(stat) = process.stat() else { continue };
            ticks += stat.utime + stat.stime + stat.cutime.unsigned_abs() + stat.cstime.unsigned_abs();
            self.resident_pages += stat.rss;
            let allowed = process.status().ok().and_then(|status| status.cpus_allowed_list);
            self.allowed_cores.extend(allowed.into_iter().flatten().flat_map(|(first, last)| first..=last));
            // A process that has another name has probably become another program.
            let known =
                last.and_then(|last| last.processes.get(&stat.pid)).filter(|known| known.name == stat.comm);
            let counts = ProcessCounts {
                ticks: stat.utime + stat.stime,
                parent: stat.ppid,
                runtime: known.map_or_else(|| Runtime::of(&process), |known| known.runtime),
                name: stat.comm,
                threads: self.add_threads(&process, last),
            };
            self.sleeps_only_if_paused |=
                matches!(stat.state, 'T' | 't' | 'D') || counts.runtime == Runtime::EventLoop;
            self.processes.insert(stat.pid, counts);
            ensure!(self.threads.len() <= MAX_THREADS, "it has over {MAX_THREADS} threads");
        }
        self.families.insert(root.pid, ticks);
        Ok(())
    }

    fn add_threads(&mut self, process: &Process, last: Option<&Counts>) -> Vec<i32> {
        let mut ids = Vec::new();
        for task in process.tasks().into_iter().flatten().flatten() {
            let Ok(times) = task.schedstat() else { continue };
            let known = last.and_then(|last| last.threads.get(&task.tid)).map(|known| known.name.clone());
            let name = known.or_else(|| Some(task.stat().ok()?.comm)).unwrap_or_default();
            let counts =
                ThreadCounts { name, running_nanos: times.sum_exec_runtime, waiting_nanos: times.run_delay };
            self.threads.insert(task.tid, counts);
            ids.push(task.tid);
        }
        ids
    }

    fn use_since(&self, last: &Counts) -> Vec<ProcessUse> {
        let of_process = |(pid, process): (&i32, &ProcessCounts)| {
            let of_thread = |id: &i32| {
                let thread = self.threads.get(id)?;
                let before = last.threads.get(id).map_or(0, |before| before.running_nanos);
                let seconds = thread.running_nanos.saturating_sub(before) as f64 / 1e9;
                Some(ThreadUse { is_main: id == pid, name: thread.name.clone(), seconds })
            };
            let threads = process.threads.iter().filter_map(of_thread).collect();
            // The time in user space and that in the kernel may each have been rounded up to a tick.
            let ticks =
                process.ticks.saturating_sub(last.processes.get(pid).map_or(0, |last| last.ticks) + 2);
            let counted_seconds = ticks as f64 / procfs::ticks_per_second() as f64;
            ProcessUse { parent: process.parent, runtime: process.runtime, threads, counted_seconds }
        };
        self.processes.iter().map(of_process).collect()
    }
}
