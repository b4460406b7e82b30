//! What the system can say of this process and of the service.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug)]
pub struct Process {
    pub cpu_seconds: f64,
    pub resident_bytes: u64,
    pub virtual_bytes: u64,
    pub threads: u64,
    /// The start, in seconds since 1970.
    pub started: f64,
    pub open_descriptors: u64,
}

/// What a CPU quota has done to the process's cgroup.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Throttling {
    pub periods: u64,
    pub throttled_periods: u64,
    pub throttled_seconds: f64,
}

/// The CPU of the service's processes. The sums begin when they were found, and go on through their restarts.
#[derive(Clone, Copy, Debug, Default)]
pub struct ServiceCpu {
    pub seconds: f64,
    /// The part of `seconds` that was used by whichever process was busiest at the time.
    pub busiest_process_seconds: f64,
    /// For how long each of the threads that do most of the work would have run, had they shared it evenly.
    pub busiest_lane_seconds: f64,
    /// The time for which its threads were ready to run and had no core.
    pub waiting_seconds: Option<f64>,
    /// This is known only where the quota can be seen. An unseen one further up may throttle it too.
    pub throttled_seconds: Option<f64>,
    /// The lower of its quota and the cores that it may run on.
    pub cores: f64,
    /// Pages that its processes share count for each of them.
    pub resident_bytes: u64,
    /// A process is stopped or held by the kernel, or runs an event loop. Any other may sleep in a call that we cannot see.
    pub sleeps_only_if_paused: bool,
    /// How often all its processes were others than at the reading before.
    pub replacements: u64,
}

/// The connections that a listener has not yet accepted.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct AcceptQueue {
    pub waiting: u64,
    pub limit: u64,
    pub drops: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Figures {
    pub process: Option<Process>,
    pub descriptor_limit: u64,
    pub throttling: Option<Throttling>,
    pub proxy_queue: Option<AcceptQueue>,
    pub service_queue: Option<AcceptQueue>,
}
