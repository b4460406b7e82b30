//! What the kernel reports about a connection.

use crate::base::time::Nanos;

/// What the kernel says of a connection.
pub struct TcpState {
    pub peer: Peer,
    /// This count wraps around.
    pub data_segments_received: u32,
    /// The largest segment that we have told the peer to send.
    pub segment_size: u32,
    /// The kernel has had to send something again, and that has not been acknowledged yet.
    pub is_retransmitting: bool,
    pub ages: TcpAges,
}

/// The ages are right to within `tick`. Until data is sent, `since_data_sent` is the connection's age.
#[derive(Clone, Copy)]
pub struct TcpAges {
    pub since_data_received: Nanos,
    pub since_segment_received: Nanos,
    pub since_data_sent: Nanos,
    pub tick: Nanos,
}

/// A connection's sending side, in bytes.
pub struct SendState {
    /// The room in the socket's buffer.
    pub free: usize,
    /// How much may be on its way at once, by both the network's and the peer's limit.
    pub window: usize,
    pub in_flight: usize,
    pub unsent: usize,
    /// The shortest that has been seen.
    pub round_trip: Nanos,
}

/// The memory that a socket's two queues take, in bytes.
#[derive(Clone, Copy, Default)]
pub struct SocketBuffers {
    pub received: usize,
    pub sending: usize,
}

#[derive(PartialEq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Peer {
    Connected,
    Closed,
    Reset,
}
