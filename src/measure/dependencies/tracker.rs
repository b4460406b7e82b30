//! Follows all of the service's outgoing sockets from round to round, and adds them up by dependency.

use core::net::SocketAddr;
use std::collections::{BTreeMap, HashMap};

use super::connection::Connection;
use super::habits::Habits;
use super::history::{Address, History};
use super::moment::Moment;
use super::names::is_broker;
use super::pool::Pool;
use super::reading::{Reading, ServiceWork, SocketId, SocketState, Survey};
use super::usage::{Sum, Usage};
use crate::base::time::{MILLISECOND, Nanos, SECOND, seconds};

const MAX_ADDRESSES: usize = 64;
/// Addresses that have lost their connections make room for so many new ones.
const SPARE_ADDRESSES: usize = 8;
/// Up to this many sockets to one address are all read in every round with requests. Of more, only those in use are.
const FEW_SOCKETS: u32 = 128;
const IN_USE_FOR: Nanos = 10 * SECOND;
/// Even in a full pool, some connections are between two calls.
const FULL: f64 = 0.9;

#[derive(Debug)]
struct Socket {
    address: Address,
    /// This is `None` while it opens.
    connection: Option<Connection>,
    /// When it was first seen, if it was new then.
    found_at: Option<Nanos>,
    has_failed_to_open: bool,
}

#[derive(Debug, Default)]
struct Peer {
    habits: Habits,
    pool: Pool,
    connections: u32,
    round: Round,
}

/// One dependency in one round.
#[derive(Debug, Default)]
struct Round {
    usage: Usage,
    open: u32,
    /// The open connections that background work does not take up.
    pooled: u32,
    waiting: u32,
}

#[derive(Debug, Default)]
pub struct Tracker {
    sockets: HashMap<SocketId, Socket>,
    peers: BTreeMap<Address, Peer>,
    moment: Moment,
    surveyed_at: Nanos,
    survey_interval: Nanos,
    was_busy_since_survey: bool,
    /// Until then no calls are seen, so no requests may count.
    has_found_service: bool,
}

impl Tracker {
    /// Begins a round, and gives whether the service has had requests since the last.
    pub fn begin_round(&mut self, now: Nanos, work: ServiceWork) -> bool {
        self.moment.advance(now, work);
        self.was_busy_since_survey |= self.moment.is_busy;
        self.moment.is_busy
    }

    /// The sockets that this round should read, unless it is a survey.
    pub fn due(&self) -> Vec<SocketId> {
        let reads_all = |address: &Address| {
            self.moment.is_busy && self.peers.get(address).is_none_or(|peer| peer.connections <= FEW_SOCKETS)
        };
        let is_in_use = |connection: &Connection| {
            connection.is_waiting() || self.moment.now < connection.used_at() + IN_USE_FOR
        };
        let is_due =
            |socket: &Socket| reads_all(&socket.address) || socket.connection.as_ref().is_none_or(is_in_use);
        self.sockets.iter().filter(|(_, socket)| is_due(socket)).map(|(id, _)| *id).collect()
    }

    pub fn end_round(&mut self, readings: &[Reading], survey: Option<&Survey>, history: &mut History) {
        let now = self.moment.now;
        let is_first = survey.is_some_and(|survey| survey.is_first);
        if survey.is_some() {
            self.survey_interval = now.saturating_sub(std::mem::replace(&mut self.surveyed_at, now));
        }
        readings.iter().for_each(|reading| self.note(reading, is_first));
        self.count_connections();
        if let Some(survey) = survey {
            self.note_survey(survey);
        }
        for (address, peer) in &mut self.peers {
            let Round { mut usage, open, pooled, waiting } = std::mem::take(&mut peer.round);
            peer.connections = open;
            let is_full = address.is_some() && pooled > 0 && f64::from(waiting) >= FULL * f64::from(pooled);
            peer.pool.note_round(
                seconds(self.moment.length),
                is_full,
                self.moment.work.inside > u64::from(pooled),
            );
            usage[Sum::FullSeconds] = if is_full { seconds(self.moment.length) } else { 0.0 };
            if self.moment.may_have_backlog() && peer.pool.is_mostly_full() {
                usage[Sum::BacklogCalls] = usage[Sum::Calls];
                usage[Sum::BacklogRequests] = self.moment.work.ended as f64;
            }
            if address.is_some_and(is_broker) {
                usage[Sum::Overlaps] = usage[Sum::Sends];
            }
            history.add(now, *address, open, peer.pool.size(), &usage);
            if survey.is_some() || open > FEW_SOCKETS {
                history.note_unsurveyed(
                    *address,
                    survey.is_none().then(|| (usage[Sum::Calls], self.moment.work.ended)),
                );
            }
        }
        self.has_found_service |= is_first;
        if self.has_found_service {
            history.add_requests(now, self.moment.work.ended);
        }
        if survey.is_some() {
            history.forget_old(now);
            history.forget_unused_beyond(MAX_ADDRESSES - SPARE_ADDRESSES);
            self.peers.retain(|address, _| history.has(*address));
        }
    }

    fn address_of(&self, peer: SocketAddr) -> Address {
        Some(peer).filter(|_| self.peers.len() < MAX_ADDRESSES || self.peers.contains_key(&Some(peer)))
    }

    fn note(&mut self, reading: &Reading, is_first: bool) {
        let address = self.address_of(reading.peer);
        let moment = &self.moment;
        let socket = self.sockets.entry(reading.id).or_insert_with(|| Socket {
            address,
            connection: None,
            found_at: (!is_first).then_some(moment.now),
            has_failed_to_open: false,
        });
        let Peer { habits, round: Round { usage, .. }, .. } = self.peers.entry(socket.address).or_default();
        match (reading.state, &mut socket.connection) {
            (SocketState::Open(counters), Some(connection)) => {
                connection.update(counters, moment, habits, usage)
            }
            (SocketState::Open(counters), None) if is_first => {
                socket.connection = Some(Connection::found(counters, moment, habits));
            }
            (SocketState::Open(counters), None) => {
                socket.connection = Some(Connection::opened(counters, moment, habits, usage));
            }
            (SocketState::Opening { is_retransmitting: false }, _) => {}
            (SocketState::Opening { is_retransmitting: true }, _) => {
                usage[Sum::UnacknowledgedSeconds] += seconds(self.moment.length);
                usage[Sum::FailedOpens] +=
                    f64::from(!std::mem::replace(&mut socket.has_failed_to_open, true));
            }
            (SocketState::Closed, _) => {
                if moment.is_busy {
                    usage[Sum::MissedCalls] += socket.missed_calls(moment.now, self.survey_interval);
                }
                self.sockets.remove(&reading.id);
            }
        }
    }

    fn count_connections(&mut self) {
        for socket in self.sockets.values() {
            if let Some(connection) = &socket.connection {
                let round = &mut self.peers.entry(socket.address).or_default().round;
                round.open += 1;
                round.pooled += u32::from(!connection.is_background());
                round.waiting += u32::from(connection.is_waiting());
            }
        }
    }

    fn note_survey(&mut self, survey: &Survey) {
        let had_requests = std::mem::take(&mut self.was_busy_since_survey);
        for peer in self.peers.values_mut() {
            if survey.is_first {
                peer.pool = Pool::default();
            }
            peer.pool.note_survey(peer.round.pooled, had_requests && !survey.is_first);
        }
        // A refused connection is gone at once, and the kernel counts it only for the whole namespace. It is put down to
        // a dependency that has lost all its connections, if there is just one, and more than that speaks for it.
        let have_failed = self.moment.may_have_backlog();
        let seems_to_refuse = |address: &SocketAddr| match address.ip().is_loopback() {
            true => !survey.listening_ports.contains(&address.port()),
            false => have_failed,
        };
        let mut lost = self
            .peers
            .iter_mut()
            .filter(|(address, peer)| peer.round.open == 0 && address.as_ref().is_some_and(seems_to_refuse));
        if let (Some((_, only)), None, true) = (lost.next(), lost.next(), had_requests) {
            only.round.usage[Sum::FailedOpens] += survey.failed_attempts as f64;
        }
    }
}

impl Socket {
    /// A survey finds a connection only if it is open just then. So a brief one stands for others that none has found.
    fn missed_calls(&self, now: Nanos, survey_interval: Nanos) -> f64 {
        let Some(found_at) = self.found_at.filter(|_| !self.has_failed_to_open) else { return 0.0 };
        // On average, it was found half-way through its life.
        let life = (2 * (now - found_at)).max(MILLISECOND);
        let others = (seconds(survey_interval) / seconds(life) - 1.0).max(0.0);
        others * f64::from(self.connection.as_ref().map_or(0, Connection::segments_sent).max(1))
    }
}
