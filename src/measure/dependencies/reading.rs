//! What the kernel says of the service's sockets, and what the ledger says of its requests at the same moment.

use core::net::SocketAddr;
use std::collections::BTreeSet;
use std::ops::Range;

use crate::base::time::Nanos;

/// The kernel's cookie, which it never gives to another socket.
pub type SocketId = u64;

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub id: SocketId,
    pub peer: SocketAddr,
    pub state: SocketState,
}

#[derive(Clone, Copy, Debug)]
pub enum SocketState {
    Opening { is_retransmitting: bool },
    Open(Counters),
    Closed,
}

/// The counts wrap around.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    /// This leaves out what was sent again.
    pub sent: Flow,
    pub received: Flow,
    /// The segments that came without data.
    pub bare_acks: u32,
    /// The time since the last acknowledgement came, with data or without.
    pub ack_age: Nanos,
    pub segment_size: u32,
    pub retransmissions: u32,
    pub has_unacknowledged: bool,
    /// The peer has left data unacknowledged for so long that it was sent again.
    pub is_retransmitting: bool,
    pub has_unread: bool,
}

/// The data in one direction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flow {
    pub segments: u32,
    pub bytes: u64,
    /// The time since the last of it. The kernel counts this in ticks of 1 to 10 ms.
    pub age: Nanos,
}

/// What a round knows besides, if it has searched for new sockets and read all.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// The service has just been found or has restarted, so a socket that is new to us may be old.
    pub is_first: bool,
    /// The attempts to connect that failed in the whole network namespace since the last survey.
    pub failed_attempts: u64,
    pub listening_ports: BTreeSet<u16>,
}

/// The requests that the service has.
#[derive(Clone, Debug, Default)]
pub struct ServiceWork {
    pub inside: u64,
    /// When the oldest of them was sent to it, or else the present moment.
    pub oldest: Nanos,
    /// How many have left it since the last round.
    pub ended: u64,
    /// From the first beginning to the last end of those among them that were not served.
    pub failed: Option<Range<Nanos>>,
}
