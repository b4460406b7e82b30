//! What all requests on one client's connection have in common.

use std::cell::{Cell, OnceCell};
use std::net::IpAddr;
use std::rc::Rc;

use http::{HeaderMap, HeaderValue};

use super::guard::ConnectionGuard;
use super::room::Room;
use super::worker::Worker;
use crate::base::time::{MILLISECOND, Nanos};
use crate::measure::{Kind, Reason};
use crate::proxy::record::{ConnectionRecorder, Start, Stopwatch};
use crate::proxy::upstream::Connector;
use crate::sys::clock;
use crate::sys::net::{Arrival, ClientSocket};
use crate::wire::failure::Failure;
use crate::wire::forwarded;

/// A FIN within this time of a request's last byte is a half-close. It allows for two of the kernel's longest ticks,
/// and is below the timeout of any ordinary caller.
pub const HALF_CLOSE_GAP: Nanos = 25 * MILLISECOND;

pub struct Client {
    pub worker: Rc<Worker>,
    pub socket: ClientSocket,
    pub recorder: Rc<ConnectionRecorder>,
    /// The client's address, ready for `X-Forwarded-For`.
    pub address: HeaderValue,
    pub is_secure: bool,
    /// Whether it may speak for clients of its own, as a load balancer does.
    pub is_trusted: bool,
    pub guard: ConnectionGuard,
    pub room: Room,
    private_connector: OnceCell<Rc<Connector>>,
    is_sent_away: Cell<bool>,
    /// When the connection found that the client has left.
    left_at: Cell<Option<Nanos>>,
}

impl Client {
    pub fn new(
        worker: Rc<Worker>,
        socket: ClientSocket,
        address: IpAddr,
        is_secure: bool,
        guard: ConnectionGuard,
    ) -> Self {
        let address = address.to_canonical();
        let recorder = Rc::new(ConnectionRecorder::new(worker.recorder.clone(), address, socket.clone()));
        let is_trusted = worker.settings().trusted_proxies.contains(address);
        Client {
            worker,
            socket,
            recorder,
            address: forwarded::address_value(address),
            is_secure,
            is_trusted,
            guard,
            room: Room::default(),
            private_connector: OnceCell::new(),
            is_sent_away: Cell::new(false),
            left_at: Cell::new(None),
        }
    }

    /// Gives the connection the address that a load balancer has named in its PROXY header. The client at that address
    /// writes the HTTP headers, so trust now depends on its address and not on the balancer's.
    pub fn with_address(self, address: IpAddr) -> Self {
        Client::new(self.worker, self.socket, address, self.is_secure, self.guard)
    }

    /// Removes what only a trusted proxy may say of a request.
    #[inline(never)]
    pub fn strip_claims(&self, headers: &mut HeaderMap) {
        if let Some(name) = &self.worker.settings().request_start_header {
            headers.remove(name);
        }
        if let Some(name) = forwarded::strip_claims(headers) {
            self.note_dropped_claim(name.as_str());
        }
    }

    pub fn note_dropped_claim(&self, claim: &str) {
        self.worker.shared.strangers.note_dropped_claim(self.recorder.client, claim);
    }

    /// NTLM and its like sign in a connection, and not a request. A client that uses one gets connections to the
    /// service that nobody else shares, and that end with its own.
    pub fn keep_connections_private(&self) {
        self.private_connector.get_or_init(|| self.worker.private_connector());
    }

    pub fn private_connector(&self) -> Option<&Connector> {
        self.private_connector.get().map(Rc::as_ref)
    }

    /// The connection is to end once its open requests have.
    pub fn send_away(&self) {
        self.is_sent_away.set(true);
    }

    pub fn is_sent_away(&self) -> bool {
        self.is_sent_away.get()
    }

    #[cold]
    pub fn give_up_as_vanished(&self) -> Failure {
        self.recorder.note_error("the client has vanished: it answers nothing any more");
        self.recorder.give_up(Reason::ClientLeft.into());
        self.socket.reset_on_close();
        self.recorder.default_failure()
    }

    /// The client has left. Its requests get no reply, but those that are whole and not queued still go to the service.
    pub fn note_departure(&self) {
        self.left_at.update(|known| known.or_else(|| Some(clock::now())));
    }

    pub fn left_at(&self) -> Option<Nanos> {
        self.left_at.get()
    }

    pub fn has_left(&self) -> bool {
        self.left_at().is_some()
    }

    /// The stopwatch of a request that failed before it had a whole head. It records when it is dropped.
    pub fn fail_without_head(&self, arrival: Arrival, failure: Failure) -> Box<Stopwatch> {
        let route = self.worker.routing().default_route();
        let now = clock::now();
        // All the time since its first bytes were read, we have waited for the client.
        let start =
            Start { route, kind: Kind::Invalid, head: None, trace: None, arrival, front: 0, head_ended: now };
        let mut stopwatch = Stopwatch::start(&self.recorder, start, now);
        stopwatch.fail(failure);
        stopwatch
    }
}
