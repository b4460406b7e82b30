//! What the system can say of this process and of the service.

use std::net::SocketAddr;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::net::AcceptQueue;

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

/// The sockets on which the service listens, where they are in our network namespace.
#[derive(Clone, Debug)]
pub struct Listeners {
    pub queue: AcceptQueue,
    pub inodes: Vec<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Figures {
    pub process: Option<Process>,
    pub throttling: Option<Throttling>,
    pub proxy_queue: Option<AcceptQueue>,
    pub service_queue: Option<AcceptQueue>,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum ServiceSocket<'a> {
    /// The addresses are in order of preference.
    Tcp(Vec<SocketAddr>),
    Unix(&'a Path),
}
