//! Turns looks at the service, a few each second, into where its requests' time went: CPU, its accept queue, or a pause.

use super::arrivals::{Quantities, Quantity};
use super::host::ServiceCpu;
use crate::base::time::{Nanos, SECOND, seconds};

/// A longer time between two readings of the CPU had no traffic, and says nothing of requests.
const LONGEST_GAP: Nanos = 6 * SECOND;
/// From this share of the time on, the CPU that the service can use is all taken.
const CPU_FULL: f64 = 0.85;
/// A service that reads even one request uses more than this many seconds of CPU.
const NO_CPU_SECONDS: f64 = 0.000_05;
/// A shorter silence is no pause.
const SHORTEST_PAUSE: Nanos = 700_000_000;

/// What the ledger says of the service's requests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub inside: u64,
    /// The integral of that over time.
    pub request_seconds: f64,
    pub answered_at: Nanos,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Look {
    pub at: Nanos,
    pub load: Load,
    /// All dependencies' sums since the start.
    pub waiting_seconds: f64,
    pub unread_seconds: f64,
    /// The kernel is not asked at every look.
    pub kernel: Option<KernelLook>,
}

#[derive(Clone, Copy, Debug)]
pub struct KernelLook {
    pub cpu: Option<ServiceCpu>,
    pub accept_queue: u64,
}

/// A time in which the service has had requests, and has answered none.
#[derive(Clone, Copy, Debug)]
struct Silence {
    since: Nanos,
    /// The requests' time up to this value of the integral is accounted for.
    counted_seconds: f64,
    has_ignored_work: bool,
}

#[derive(Debug, Default)]
pub struct Pulse {
    last: Look,
    last_kernel: Option<(Nanos, KernelLook)>,
    silence: Option<Silence>,
}

impl Pulse {
    /// Whether the service has had requests since the last look, and has answered none.
    pub fn is_silent(&self, load: &Load) -> bool {
        self.last.load.inside > 0 && load.inside > 0 && load.answered_at == self.last.load.answered_at
    }

    pub fn is_busy(&self, load: &Load) -> bool {
        load.inside > 0 || load.answered_at != self.last.load.answered_at
    }

    pub fn add(&mut self, look: Look) -> Quantities {
        let mut sums = Quantities::default();
        if let Some(kernel) = look.kernel {
            let before =
                self.last_kernel.replace((look.at, kernel)).filter(|(at, _)| look.at < at + LONGEST_GAP);
            if let Some((at, before)) = before {
                let length = seconds(look.at - at);
                sums[Quantity::AcceptQueueSeconds] = kernel.accept_queue as f64 * length;
                before.cpu.zip(kernel.cpu).inspect(|(before, now)| add_cpu(before, now, length, &mut sums));
            }
        }
        sums[Quantity::PausedSeconds] = self.paused_seconds(&look);
        self.last = look;
        sums
    }

    /// The time that requests have spent at a service which waits for no dependency, and which either uses no CPU though
    /// there is work, or leaves replies unread.
    fn paused_seconds(&mut self, look: &Look) -> f64 {
        let last = self.last;
        let length = seconds(look.at.saturating_sub(last.at));
        if !self.is_silent(&look.load) || look.waiting_seconds - last.waiting_seconds > length / 2.0 {
            self.silence = None;
            return 0.0;
        }
        let counted_seconds = last.load.request_seconds;
        let silence =
            self.silence.get_or_insert(Silence { since: last.at, counted_seconds, has_ignored_work: false });
        let running = |look: &Look| Some(look.kernel?.cpu?.busiest_lane_seconds);
        let is_still = running(look).zip(running(&last)).map(|(now, before)| now - before < NO_CPU_SECONDS);
        let has_work =
            look.load.inside > last.load.inside || look.kernel.is_some_and(|kernel| kernel.accept_queue > 0);
        let leaves_unread = look.unread_seconds - last.unread_seconds > length / 2.0;
        let should_run =
            look.kernel.and_then(|kernel| kernel.cpu).is_some_and(|cpu| cpu.sleeps_only_if_paused);
        silence.has_ignored_work |= is_still == Some(true) && has_work && should_run;
        if leaves_unread || (is_still == Some(true) && silence.has_ignored_work) {
            if look.at >= silence.since + SHORTEST_PAUSE {
                let now = look.load.request_seconds;
                return now - std::mem::replace(&mut silence.counted_seconds, now);
            }
        } else if is_still == Some(false) {
            self.silence = None;
        }
        0.0
    }
}

fn add_cpu(before: &ServiceCpu, now: &ServiceCpu, length: f64, sums: &mut Quantities) {
    let growth = |of: fn(&ServiceCpu) -> Option<f64>| {
        of(now).zip(of(before)).map_or(0.0, |(now, before)| (now - before).max(0.0))
    };
    let used = growth(|cpu| Some(cpu.seconds));
    let waited = growth(|cpu| cpu.waiting_seconds);
    let throttled = growth(|cpu| cpu.throttled_seconds);
    // A thread is as taken while it waits for a core as while it runs.
    let lane = growth(|cpu| Some(cpu.busiest_lane_seconds)) * (1.0 + waited / used.max(0.01));
    let is_full = (used / now.cores).max(lane).max(throttled * 2.0) >= CPU_FULL * length;
    sums[Quantity::WatchedSeconds] = length;
    sums[Quantity::CpuSeconds] = used;
    sums[Quantity::CoreWaitSeconds] = waited;
    sums[Quantity::ThrottledSeconds] = throttled;
    sums[Quantity::CpuFullSeconds] = if is_full { length } else { 0.0 };
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For three seconds nothing is answered. The arguments are for each second.
    fn paused(arrivals: u64, cpu: f64, waiting: f64, unread: f64) -> f64 {
        paused_if(true, arrivals, cpu, waiting, unread)
    }

    fn paused_if(sleeps_only_if_paused: bool, arrivals: u64, cpu: f64, waiting: f64, unread: f64) -> f64 {
        let mut pulse = Pulse::default();
        let look = |quarter: u64| {
            let time = quarter as f64 / 4.0;
            let cpu = ServiceCpu {
                cores: 1.0,
                busiest_lane_seconds: cpu * time,
                sleeps_only_if_paused,
                ..ServiceCpu::default()
            };
            pulse.add(Look {
                at: SECOND + quarter * SECOND / 4,
                load: Load { inside: 1 + arrivals * quarter / 4, request_seconds: time, answered_at: 0 },
                waiting_seconds: waiting * time,
                unread_seconds: unread * time,
                kernel: Some(KernelLook { cpu: Some(cpu), accept_queue: 0 }),
            })[Quantity::PausedSeconds]
        };
        (0..=12).map(look).sum()
    }

    #[test]
    fn a_silence_is_a_pause_only_if_the_service_leaves_work_undone() {
        assert_eq!([paused(100, 0.0, 0.0, 0.0), paused(0, 1.0, 0.0, 2.0)], [3.0, 3.0]);
        assert_eq!(
            [paused(0, 0.0, 0.0, 0.0), paused(100, 0.01, 0.0, 0.0), paused(100, 0.0, 4.0, 0.0)],
            [0.0; 3]
        );
        assert_eq!(paused_if(false, 100, 0.0, 0.0, 0.0), 0.0, "its workers may all wait on a unix socket");
    }
}
