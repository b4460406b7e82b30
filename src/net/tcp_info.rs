//! What the kernel reports about a listener or a connection.

use crate::time::Nanos;

/// The connections that a listener has not yet accepted.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct AcceptQueue {
    pub waiting: u64,
    pub limit: u64,
    pub drops: Option<u64>,
}

/// What the kernel says of a connection. Ages are right to within `tick`.
pub struct TcpState {
    pub peer: Peer,
    pub since_data_received: Nanos,
    pub since_segment_received: Nanos,
    pub since_data_sent: Nanos,
    pub tick: Nanos,
}

#[derive(PartialEq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Peer {
    Connected,
    Closed,
    Reset,
}
