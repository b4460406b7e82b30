//! Sockets, and what the kernel knows about them. All `unsafe` of the crate is here.
#![allow(unsafe_code)]

pub mod descriptors;
#[cfg_attr(not(target_os = "linux"), path = "kernel_portable.rs")]
mod kernel;
mod listener;
mod outbox;
mod stamped;
pub mod tls;

pub use kernel::{HAS_TIMESTAMPS, accept_queue, limit_unsent_bytes, run_only_when_idle};
pub use listener::{Acceptor, listen};
pub use outbox::{Receipt, Tray};
pub use stamped::{Arrival, Stamped};

use crate::time::Nanos;

/// The connections that a listener has not yet accepted.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct AcceptQueue {
    pub waiting: u64,
    pub limit: u64,
    pub drops: Option<u64>,
}

/// What the kernel says of a connection. Ages are right to within `tick`.
struct TcpState {
    peer: Peer,
    since_data_received: Nanos,
    since_segment_received: Nanos,
    since_data_sent: Nanos,
    tick: Nanos,
}

#[derive(PartialEq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
enum Peer {
    Connected,
    Closed,
    Reset,
}
