//! One worker's connections to the service.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::dial::{Protocol, Service};
use super::http1::Exclusive;
use super::http2::Shared;
use super::lease::{Connection, Lease};
use crate::clock;
use crate::measure::Reason;
use crate::time::{Nanos, SECOND};

const MAX_IDLE: usize = 4096;
const SWEPT_AT_ONCE: usize = 64;
/// A busy connection to a named service is replaced after this long, so that traffic follows its address.
const NAMED_LIFETIME: Nanos = 10 * SECOND;

#[derive(Clone, Copy, Debug)]
pub struct PoolSettings {
    pub idle_timeout: Nanos,
    pub max_head_size: usize,
    pub preserve_header_case: bool,
}

pub struct Pool {
    pub service: Arc<Service>,
    settings: PoolSettings,
    /// The most recently used last.
    idle: RefCell<VecDeque<(Nanos, Box<Exclusive>)>>,
    shared: RefCell<Vec<Rc<Shared>>>,
    /// Held while an HTTP/2 connection is opened, so that a burst of requests opens only one.
    dialling: tokio::sync::Mutex<()>,
    prefers_http2: Cell<bool>,
}

impl Pool {
    pub fn new(service: Arc<Service>, settings: PoolSettings) -> Self {
        let (idle, shared, dialling, prefers_http2) = Default::default();
        Pool { service, settings, idle, shared, dialling, prefers_http2 }
    }

    /// An open connection that can take a request now.
    pub fn reuse(&self, protocol: Protocol, now: Nanos) -> Option<Lease> {
        let exclusive = if protocol == Protocol::Http2 { None } else { self.take_idle(now) };
        let connection = exclusive.map(Connection::Http1).or_else(|| self.share(protocol, now))?;
        Some(Lease::new(connection, true))
    }

    fn take_idle(&self, now: Nanos) -> Option<Box<Exclusive>> {
        let mut idle = self.idle.borrow_mut();
        std::iter::from_fn(|| idle.pop_back()).find_map(|(since, mut connection)| {
            (now < since + self.settings.idle_timeout && connection.is_quiet()).then_some(connection)
        })
    }

    fn share(&self, protocol: Protocol, now: Nanos) -> Option<Connection> {
        let shared = self.shared.borrow();
        let mut usable =
            shared.iter().filter(|each| protocol != Protocol::Http1 && now < each.retires_at.get());
        // Each lease holds a reference, and so does the pool.
        let free = usable.find(|each| Rc::strong_count(each) <= each.max_streams())?;
        Some(Connection::Http2(free.clone(), None))
    }

    pub async fn connect(&self, protocol: Protocol) -> Result<Lease, Reason> {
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
            let shared =
                Rc::new(Shared::open(stream, self.settings, retires_at).await.ok_or(Reason::NoReply)?);
            self.shared.borrow_mut().push(shared.clone());
            Connection::Http2(shared, None)
        } else {
            Connection::Http1(Box::new(Exclusive::new(stream, self.settings, retires_at)))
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
        self.shared.borrow_mut().retain(|shared| {
            if Rc::strong_count(shared) > 1 {
                shared.used_at.set(now);
            }
            !shared.is_closed() && now <= shared.used_at.get() + self.settings.idle_timeout
        });
    }
}
