//! Where the service listens.

use std::net::SocketAddr;
use std::path::Path;

use crate::measure::host::AcceptQueue;

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum ServiceSocket<'a> {
    /// The addresses are in order of preference.
    Tcp(Vec<SocketAddr>),
    Unix(&'a Path),
}

/// The sockets on which the service listens, where they are in our network namespace.
#[derive(Clone, Debug)]
pub struct Listeners {
    pub queue: AcceptQueue,
    pub inodes: Vec<u32>,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub owner: Owner,
}

/// Who has made a socket. The kernel tells that even of processes that cannot be seen.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Owner {
    pub user: u32,
    pub cgroup: Option<u64>,
}
