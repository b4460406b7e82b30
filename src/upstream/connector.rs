//! One worker's connections to the service.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::http1::Http1Connection;
use super::http2::Http2Connection;
use super::lease::{Connection, Lease};
use super::service::{Protocol, Service};
use super::settings::ConnectionSettings;
use crate::clock;
use crate::failure::Failure;
use crate::measure::Reason;
use crate::time::{Nanos, SECOND};

const MAX_IDLE: usize = 4096;
const SWEPT_AT_ONCE: usize = 64;
/// A busy connection to a named service is replaced after this long, so that traffic follows its address.
const NAMED_LIFETIME: Nanos = 10 * SECOND;

/// Gives a request an open connection or a new one, and keeps the connections that can be used again.
pub struct Connector {
    pub service: Arc<Service>,
    settings: ConnectionSettings,
    /// HTTP/1 connections with the time since which each is idle. The most recently used is last.
    idle: RefCell<VecDeque<(Nanos, Box<Http1Connection>)>>,
    http2: RefCell<Vec<Rc<Http2Connection>>>,
    /// Held while an HTTP/2 connection is opened, so that a burst of requests opens only one.
    dialling: tokio::sync::Mutex<()>,
    prefers_http2: Cell<bool>,
}

impl Connector {
    pub fn new(service: Arc<Service>, settings: ConnectionSettings) -> Self {
        Connector {
            service,
            settings,
            idle: RefCell::default(),
            http2: RefCell::default(),
            dialling: tokio::sync::Mutex::default(),
            prefers_http2: Cell::new(false),
        }
    }

    /// An open connection that can take a request now.
    pub(super) fn reuse(&self, protocol: Protocol, now: Nanos) -> Option<Lease> {
        let idle = if protocol == Protocol::Http2 { None } else { self.take_idle(now) };
        let connection = idle.map(Connection::Http1).or_else(|| self.share(protocol, now))?;
        Some(Lease::new(connection, true))
    }

    fn take_idle(&self, now: Nanos) -> Option<Box<Http1Connection>> {
        let mut idle = self.idle.borrow_mut();
        std::iter::from_fn(|| idle.pop_back()).find_map(|(since, mut connection)| {
            (now < since + self.settings.idle_timeout && connection.is_quiet()).then_some(connection)
        })
    }

    fn share(&self, protocol: Protocol, now: Nanos) -> Option<Connection> {
        let shared = self.http2.borrow();
        let mut usable =
            shared.iter().filter(|each| protocol != Protocol::Http1 && now < each.retires_at.get());
        // Each lease holds a reference, and so does the connector.
        let free = usable.find(|each| Rc::strong_count(each) <= each.max_streams())?;
        Some(Connection::Http2(free.clone(), None))
    }

    pub(super) async fn connect(&self, protocol: Protocol) -> Result<Lease, Failure> {
        let mut _turn = None;
        if protocol == Protocol::Http2 || (protocol == Protocol::Either && self.prefers_http2.get()) {
            _turn = Some(self.dialling.lock().await);
            if let Some(connection) = self.share(protocol, clock::now()) {
                return Ok(Lease::new(connection, true));
            }
        }
        let (stream, http2) = self.service.dial(protocol).await?;
        if protocol == Protocol::Either {
            self.prefers_http2.set(http2);
        }
        let retires_at =
            if self.service.address.is_named() { clock::now() + NAMED_LIFETIME } else { Nanos::MAX };
        let connection = if http2 {
            let opening =
                Http2Connection::open(stream, self.service.address.clone(), self.settings, retires_at);
            let shared = Rc::new(opening.await.map_err(|cause| Failure::new(Reason::NoReply, cause))?);
            self.http2.borrow_mut().push(shared.clone());
            Connection::Http2(shared, None)
        } else {
            Connection::Http1(Box::new(Http1Connection::new(stream, self.settings, retires_at)))
        };
        Ok(Lease::new(connection, false))
    }

    /// Takes a connection back, and keeps it if another request can follow.
    pub fn release(&self, lease: Lease, now: Nanos) {
        let is_sent = lease.is_sent();
        match lease.connection {
            Connection::Http1(connection) => {
                let mut idle = self.idle.borrow_mut();
                if is_sent && connection.is_clean() && now < connection.retires_at && idle.len() < MAX_IDLE {
                    idle.push_back((now, connection));
                }
            }
            Connection::Http2(shared, _) => shared.used_at.set(now),
        }
    }

    /// Closes what has been idle for too long.
    pub fn sweep(&self, now: Nanos) {
        let mut idle = self.idle.borrow_mut();
        while idle.pop_front_if(|(since, _)| now >= *since + self.settings.idle_timeout).is_some() {}
        // Nobody watches an idle connection, and a service that closes one may wait for our side.
        let mut unchecked = 0..SWEPT_AT_ONCE;
        idle.retain_mut(|(_, connection)| unchecked.next().is_none() || connection.is_quiet());
        self.http2.borrow_mut().retain(|shared| {
            if Rc::strong_count(shared) > 1 {
                shared.used_at.set(now);
            }
            !shared.is_closed() && now <= shared.used_at.get() + self.settings.idle_timeout
        });
    }
}
