//! Finds and reads the TCP connections that the service has opened.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use netlink_packet_sock_diag::inet::nlas::{Nla, TcpInfo};
use netlink_packet_sock_diag::inet::{self, ExtensionFlags, InetResponse, StateFlags};
use netlink_packet_sock_diag::{TCP_ESTABLISHED, TCP_LISTEN, TCP_SYN_SENT};

use super::family::{self, Family, NotFound};
use super::listeners;
use super::service_socket::{Listeners, Owner, ServiceSocket};
use super::sock_diag::{SockDiag, owner_of};
use crate::base::time::{MILLISECOND, Nanos};
use crate::measure::dependencies::{Counters, Flow, Reading, SocketId, SocketState, Survey};

/// Further sockets are passed over.
const MAX_SOCKETS: usize = 1 << 16;
/// Istio's and Linkerd's proxies run as these users. Their connections repeat the service's.
const MESH_USERS: [u32; 2] = [1337, 2102];

/// An outgoing socket, whose owner is not yet known.
struct Candidate {
    id: inet::SocketId,
    inode: u32,
    owner: Owner,
}

#[derive(Default)]
pub struct Outgoing {
    kernel: Option<SockDiag>,
    family: Family,
    of_service: HashMap<SocketId, inet::SocketId>,
    of_others: HashSet<SocketId>,
    /// The service's listeners at the last survey.
    inodes: Vec<u32>,
    has_forwarder: bool,
    failed_attempts: Option<u64>,
}

impl Outgoing {
    /// Searches for new sockets. A connection to one of `own_ports` on this machine is no dependency.
    pub fn survey(&mut self, service: &ServiceSocket<'_>, own_ports: &[u16]) -> Result<Survey> {
        let mut survey = Survey::default();
        let earlier = std::mem::take(&mut self.inodes);
        if let Some(listeners) = listeners::find(service)? {
            survey.is_first = !listeners.inodes.iter().any(|inode| earlier.contains(inode));
            if let (true, ServiceSocket::Tcp(addresses)) = (survey.is_first, service) {
                self.has_forwarder = addresses.iter().any(|address| family::is_published(address.port()));
            }
            let candidates = self.find_candidates(own_ports, &mut survey.listening_ports)?;
            self.adopt(candidates, &listeners)?;
            self.inodes = listeners.inodes;
        }
        let failed = failed_attempts();
        let before = std::mem::replace(&mut self.failed_attempts, failed);
        // While the service was away, the attempts that failed were our own.
        if !survey.is_first && !self.inodes.is_empty() {
            survey.failed_attempts = failed.zip(before).map_or(0, |(now, before)| now.saturating_sub(before));
        }
        Ok(survey)
    }

    pub fn all(&self) -> Vec<SocketId> {
        self.of_service.keys().copied().collect()
    }

    /// A socket that has closed is reported once.
    pub fn read(&mut self, ids: &[SocketId]) -> Result<Vec<Reading>> {
        let sockets: Vec<&inet::SocketId> = ids.iter().filter_map(|id| self.of_service.get(id)).collect();
        let mut states = Vec::with_capacity(sockets.len());
        let mut kernel = self.kernel.take().map_or_else(SockDiag::open, Ok)?;
        kernel.look_up(&sockets, |found| states.push(found.map_or(SocketState::Closed, state_of)))?;
        self.kernel = Some(kernel);
        let reading = |(socket, state): (&&inet::SocketId, SocketState)| Reading {
            id: id_of(socket),
            peer: SocketAddr::new(socket.destination_address.to_canonical(), socket.destination_port),
            state,
        };
        let readings: Vec<Reading> = sockets.iter().zip(states).map(reading).collect();
        for closed in readings.iter().filter(|each| matches!(each.state, SocketState::Closed)) {
            self.of_service.remove(&closed.id);
        }
        Ok(readings)
    }

    /// The outgoing sockets that no survey has seen yet.
    fn find_candidates(
        &mut self,
        own_ports: &[u16],
        listening: &mut BTreeSet<u16>,
    ) -> Result<Vec<Candidate>> {
        let mut candidates = Vec::new();
        let mut still_of_others = HashSet::new();
        let states = StateFlags::LISTEN | StateFlags::ESTABLISHED | StateFlags::SYN_SENT;
        let mut kernel = self.kernel.take().map_or_else(SockDiag::open, Ok)?;
        // The kernel lists the listeners of a family before its other sockets.
        kernel.dump_tcp(&states, &ExtensionFlags::empty(), |socket| {
            let id = &socket.header.socket_id;
            let is_to_us = own_ports.contains(&id.destination_port)
                && is_local(id.destination_address, id.source_address);
            if socket.header.state == TCP_LISTEN {
                listening.insert(id.source_port);
            } else if self.of_others.contains(&id_of(id)) {
                still_of_others.insert(id_of(id));
            } else if !is_to_us
                && !listening.contains(&id.source_port)
                && !self.of_service.contains_key(&id_of(id))
                && self.of_service.len() + self.of_others.len() + candidates.len() < MAX_SOCKETS
            {
                candidates.push(Candidate {
                    id: id.clone(),
                    inode: socket.header.inode,
                    owner: owner_of(socket),
                });
            }
        })?;
        self.kernel = Some(kernel);
        self.of_others = still_of_others;
        Ok(candidates)
    }

    /// Keeps the candidates that are the service's.
    fn adopt(&mut self, candidates: Vec<Candidate>, listeners: &Listeners) -> Result<()> {
        let held: Option<HashSet<u32>> = match self.family.roots(&listeners.inodes) {
            Ok(_) if candidates.is_empty() => return Ok(()),
            Ok(roots) => Some(
                roots.iter().flat_map(family::members).flat_map(|each| family::sockets_of(&each)).collect(),
            ),
            Err(NotFound::Hidden) if !self.has_forwarder => None,
            Err(_) => return Err(NotFound::Forwarded).context("the service cannot be found"),
        };
        for Candidate { id, inode, owner } in candidates {
            if held.as_ref().map_or_else(|| is_akin(owner, listeners.owner), |held| held.contains(&inode)) {
                self.of_service.insert(id_of(&id), id);
            } else {
                self.of_others.insert(id_of(&id));
            }
        }
        Ok(())
    }
}

/// The library's reader of this file fails on a kernel that lacks any protocol which it knows.
fn failed_attempts() -> Option<u64> {
    let text = std::fs::read_to_string("/proc/net/snmp").ok()?;
    let mut lines = text.lines().filter(|line| line.starts_with("Tcp:")).map(str::split_whitespace);
    let (names, counts) = (lines.next()?, lines.next()?);
    names.zip(counts).find(|(name, _)| *name == "AttemptFails")?.1.parse().ok()
}

fn id_of(socket: &inet::SocketId) -> SocketId {
    u64::from_ne_bytes(socket.cookie)
}

fn is_local(peer: IpAddr, own: IpAddr) -> bool {
    peer == own || peer.to_canonical().is_loopback()
}

/// Whether a socket is probably the service's, where its processes cannot be seen. In a pod, each container has a cgroup
/// of its own. A service that listens as root often works as another user.
fn is_akin(socket: Owner, listener: Owner) -> bool {
    let has_same_cgroup = socket.cgroup.zip(listener.cgroup).is_none_or(|(its, theirs)| its == theirs);
    has_same_cgroup
        && (socket.user == listener.user || (listener.user == 0 && !MESH_USERS.contains(&socket.user)))
}

fn state_of(socket: &InetResponse) -> SocketState {
    let info =
        socket.nlas.iter().find_map(|nla| if let Nla::TcpInfo(info) = nla { Some(info) } else { None });
    match (socket.header.state, info) {
        (TCP_SYN_SENT, Some(info)) => SocketState::Opening { is_retransmitting: info.retransmits > 0 },
        (TCP_ESTABLISHED, Some(info)) => SocketState::Open(counters_of(info, socket.header.recv_queue)),
        _ => SocketState::Closed,
    }
}

fn counters_of(info: &TcpInfo, unread: u32) -> Counters {
    let age = |millis: u32| Nanos::from(millis) * MILLISECOND;
    Counters {
        sent: Flow {
            segments: info.data_segs_out.wrapping_sub(info.total_retrans),
            bytes: info.bytes_sent.saturating_sub(info.bytes_retrans),
            age: age(info.last_data_sent),
        },
        received: Flow {
            segments: info.data_segs_in,
            bytes: info.bytes_received,
            age: age(info.last_data_recv),
        },
        bare_acks: info.segs_in.wrapping_sub(info.data_segs_in),
        ack_age: age(info.last_ack_recv),
        segment_size: info.snd_mss,
        retransmissions: info.total_retrans,
        has_unacknowledged: info.unacked > 0,
        is_retransmitting: info.retransmits > 0,
        has_unread: unread > 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_service_has_the_sockets_of_its_container_and_its_user() {
        let owner = |user, cgroup| Owner { user, cgroup };
        assert!(is_akin(owner(1000, Some(7)), owner(1000, Some(7))));
        assert!(is_akin(owner(33, Some(7)), owner(0, Some(7))));
        assert!(is_akin(owner(1000, Some(7)), owner(1000, None)));
        assert!(!is_akin(owner(1000, Some(8)), owner(1000, Some(7))));
        assert!(!is_akin(owner(1001, None), owner(1000, None)));
        assert!(!is_akin(owner(1337, None), owner(0, None)));
    }
}
