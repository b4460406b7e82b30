//! How much of its CPU the service uses, and how many requests that leaves room for.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::base::text::{percent, three_digits, time};
use crate::base::time::{Nanos, SECOND, seconds};
use crate::measure::host::ServiceCpu;

/// Readings that are closer together are not all kept.
const STEP: Nanos = 5 * SECOND;
const MAX_READINGS: usize = 120;
/// The present use is a mean over at least this time.
const RECENT: Nanos = 30 * SECOND;
/// The kernel counts in hundredths of a second, so the CPU of a request is taken over at least this much.
const ENOUGH_CPU_SECONDS: f64 = 0.3;
const ENOUGH_REQUESTS: u64 = 50;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CpuLoad {
    pub cores: f64,
    /// The cores that its work can spread over, which an event loop or a global lock makes fewer.
    pub usable_cores: Option<f64>,
    pub used_cores: f64,
    /// An event loop or a global lock keeps a process to about one core, however many there are.
    pub busiest_process_cores: f64,
    /// The mean number of threads that were ready to run and had no core.
    pub waiting_threads: Option<f64>,
    /// The seconds for which a quota held the service back, in each second.
    pub throttled_ratio: Option<f64>,
    pub seconds_per_request: Option<f64>,
    pub capacity_rps: Option<f64>,
    pub resident_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
struct Reading {
    at: Nanos,
    cpu: ServiceCpu,
    served: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Cost {
    requests: u64,
    seconds: f64,
    lane_seconds: f64,
}

#[derive(Debug, Default)]
pub struct CpuHistory {
    /// The newest is first.
    readings: VecDeque<Reading>,
}

impl CpuHistory {
    /// `served` counts the service's answers so far. This is `None` until there are readings a second apart.
    pub fn add(&mut self, at: Nanos, cpu: ServiceCpu, served: u64) -> Option<CpuLoad> {
        if self.readings.get(1).is_some_and(|older| self.readings[0].at < older.at + STEP) {
            self.readings.pop_front();
        }
        self.readings.push_front(Reading { at, cpu, served });
        self.readings.truncate(MAX_READINGS);

        let from = self.readings.iter().find(|reading| reading.at + RECENT <= at).or(self.readings.back())?;
        let length = Some(seconds(at - from.at)).filter(|length| *length >= 1.0)?;
        let rate = |of: fn(&ServiceCpu) -> Option<f64>| Some((of(&cpu)? - of(&from.cpu)?).max(0.0) / length);
        let cost = self.cost_of_requests(from.at);
        let usable_cores =
            cost.map(|cost| (cost.seconds / cost.lane_seconds).clamp(cpu.cores.min(1.0), cpu.cores));
        let seconds_per_request = cost.map(|cost| cost.seconds / cost.requests as f64);
        Some(CpuLoad {
            cores: cpu.cores,
            used_cores: (cpu.seconds - from.cpu.seconds) / length,
            busiest_process_cores: (cpu.busiest_process_seconds - from.cpu.busiest_process_seconds) / length,
            waiting_threads: rate(|cpu| cpu.waiting_seconds),
            throttled_ratio: rate(|cpu| cpu.throttled_seconds),
            seconds_per_request,
            usable_cores,
            capacity_rps: usable_cores.zip(seconds_per_request).map(|(cores, each)| cores / each),
            resident_bytes: Some(cpu.resident_bytes),
        })
    }

    /// What the service does without any request, such as starting up, is charged to none.
    fn cost_of_requests(&self, at_least_from: Nanos) -> Option<Cost> {
        let mut cost = Cost::default();
        for (newer, older) in self.readings.iter().zip(self.readings.iter().skip(1)) {
            if newer.served > older.served {
                cost.seconds += newer.cpu.seconds - older.cpu.seconds;
                cost.lane_seconds += newer.cpu.busiest_lane_seconds - older.cpu.busiest_lane_seconds;
                cost.requests += newer.served - older.served;
            }
            if older.at <= at_least_from
                && cost.seconds >= ENOUGH_CPU_SECONDS
                && cost.requests >= ENOUGH_REQUESTS
            {
                return Some(cost);
            }
        }
        None
    }
}

impl std::fmt::Display for CpuLoad {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let plural = if self.cores == 1.0 { "" } else { "s" };
        write!(
            f,
            "Its processes use {} of {} core{plural}.",
            percent(self.used_cores / self.cores),
            self.cores
        )?;
        if let Some(usable) = self.usable_cores.filter(|usable| *usable < 0.9 * self.cores) {
            write!(f, " Its threads can keep only {usable:.1} of them busy.")?;
        }
        if let Some((each, capacity)) = self.seconds_per_request.zip(self.capacity_rps) {
            write!(
                f,
                " At {} a request, the CPU allows at most {} req/s.",
                time(each),
                three_digits(capacity)
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ceiling_follows_the_cost_of_a_request_and_leaves_idle_work_out() {
        let mut history = CpuHistory::default();
        let mut cpu = ServiceCpu { cores: 2.0, ..ServiceCpu::default() };
        let mut now = 0;
        let mut served = 0;
        let mut run = |length, rate: u64, cpu_each_second| {
            let second = |_| {
                now += SECOND;
                served += rate;
                cpu.seconds += cpu_each_second;
                history.add(now, cpu, served)
            };
            (0..length).map(second).collect::<Vec<_>>().pop().unwrap().unwrap()
        };
        assert_eq!(run(11, 0, 1.0).capacity_rps, None);
        assert_eq!(run(10, 16, 0.125).capacity_rps, Some(256.0));
        let dearer = run(900, 16, 0.5);
        assert_eq!((dearer.capacity_rps, dearer.used_cores), (Some(64.0), 0.5));
        assert_eq!((dearer.throttled_ratio, dearer.waiting_threads), (None, None));
        assert_eq!(history.readings.len(), MAX_READINGS);
    }
}
