//! Finds out, for each scrape, whether the service accepts connections. It needs no traffic, and makes as few
//! connections of its own as it can.

use std::cell::Cell;
use std::sync::Arc;

use crate::base::time::{Nanos, SECOND};
use crate::measure::Snapshot;
use crate::proxy::upstream::{Contact, Location, Service};
use crate::sys::clock;
use crate::sys::host::{Host, ServiceSocket};

/// A service that has answered within this time is not dead, whatever becomes of a new connection.
const RECENT_ANSWER: Nanos = 10 * SECOND;
/// A local service that has answered nothing for this long is sent a connection, at most once in `KNOCK_EVERY`.
const QUIET: Nanos = 2 * SECOND;
const KNOCK_EVERY: Nanos = 5 * SECOND;

pub fn socket_of(service: &Service) -> ServiceSocket<'_> {
    match &service.address.location {
        Location::Unix(path) => ServiceSocket::Unix(path),
        Location::Tcp { .. } => ServiceSocket::Tcp(service.known_addresses()),
    }
}

pub struct ServiceWatch {
    service: Arc<Service>,
    started: Nanos,
    knocked_at: Cell<Nanos>,
}

impl ServiceWatch {
    pub fn new(service: Arc<Service>) -> Self {
        ServiceWatch { service, started: clock::now(), knocked_at: Cell::new(0) }
    }

    pub fn socket(&self) -> ServiceSocket<'_> {
        socket_of(&self.service)
    }

    /// Brings what is known of the service up to date. The kernel shows a local one without any connection.
    /// `answered_at` is when it last answered a request.
    pub async fn refresh(&self, host: &Host, answered_at: Option<Nanos>) {
        let Some(listeners) = host.service_listeners(&self.socket()) else {
            self.service.contact().await;
            return;
        };
        let now = clock::now();
        self.service.presence.lock().note_listeners(&listeners.inodes, now);
        // A frozen process still listens. Without traffic, only a connection that it leaves in its queue shows it.
        let is_quiet = now >= answered_at.unwrap_or(self.started) + QUIET;
        if is_quiet && listeners.queue.waiting == 0 && now >= self.knocked_at.get() + KNOCK_EVERY {
            self.knocked_at.set(now);
            self.service.probe();
        }
    }

    pub fn is_up(&self, snapshot: &Snapshot) -> bool {
        match self.service.presence.lock().contact {
            Contact::Accepted => true,
            Contact::Refused => false,
            Contact::Silent => snapshot.answered_at.is_some_and(|at| snapshot.now < at + RECENT_ANSWER),
        }
    }
}
