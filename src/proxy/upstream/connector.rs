//! One worker's connections to the service.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use super::http1::Http1Connection;
use super::http2::{Http2Connection, Http2Stream};
use super::lease::{Connection, Lease};
use super::pool::ConnectionPool;
use super::service::{Protocol, Service};
use super::settings::ConnectionSettings;
use crate::base::time::{Nanos, SECOND};
use crate::measure::Reason;
use crate::sys::clock;
use crate::wire::failure::Failure;

/// A busy connection to a named service is replaced after this long, so that traffic follows its address.
const NAMED_LIFETIME: Nanos = 10 * SECOND;

/// Gives a request an open connection or a new one.
pub struct Connector {
    pub service: Arc<Service>,
    settings: ConnectionSettings,
    pool: Rc<ConnectionPool>,
    /// How long a connection takes new requests.
    lifetime: Option<Nanos>,
    /// Held while an HTTP/2 connection is opened, so that a burst of requests opens only one.
    dialling: tokio::sync::Mutex<()>,
    prefers_http2: Cell<bool>,
}

impl Connector {
    pub fn new(service: Arc<Service>, settings: ConnectionSettings) -> Self {
        Connector {
            lifetime: service.address.is_named().then_some(NAMED_LIFETIME),
            service,
            settings,
            pool: Rc::new(ConnectionPool::new(settings.idle_timeout)),
            dialling: tokio::sync::Mutex::default(),
            prefers_http2: Cell::new(false),
        }
    }

    /// A connector for one client alone, whose connections last as long as it does.
    pub fn private(&self) -> Self {
        let settings = ConnectionSettings { idle_timeout: Nanos::MAX, is_verbatim: true, ..self.settings };
        Connector { lifetime: None, ..Connector::new(self.service.clone(), settings) }
    }

    /// An open connection that can take a request now.
    pub(super) fn reuse(&self, protocol: Protocol, now: Nanos) -> Option<Lease> {
        let http1 = || self.pool.take_http1(now).map(Connection::Http1);
        let http2 = || self.pool.take_http2(now).map(Connection::Http2);
        let connection = match protocol {
            Protocol::Http1 => http1(),
            Protocol::Http2 => http2(),
            Protocol::Either => http1().or_else(http2),
        };
        Some(Lease::new(connection?, self.pool.clone(), true))
    }

    pub(super) async fn connect(&self, protocol: Protocol) -> Result<Lease, Failure> {
        let mut _turn = None;
        if protocol == Protocol::Http2 || (protocol == Protocol::Either && self.prefers_http2.get()) {
            _turn = Some(self.dialling.lock().await);
            if let Some(lease) = self.reuse(Protocol::Http2, clock::now()) {
                return Ok(lease);
            }
        }
        let (stream, http2) = self.service.dial(protocol).await?;
        if protocol == Protocol::Either {
            self.prefers_http2.set(http2);
        }
        let retires_at = self.lifetime.map_or(Nanos::MAX, |lifetime| clock::now() + lifetime);
        let connection = if http2 {
            let opening =
                Http2Connection::open(stream, self.service.address.clone(), self.settings, retires_at);
            let shared = Rc::new(opening.await.map_err(|cause| Failure::new(Reason::NoReply, cause))?);
            self.pool.put_http2(shared.clone());
            Connection::Http2(Http2Stream::on(shared))
        } else {
            Connection::Http1(Box::new(Http1Connection::new(stream, self.settings, retires_at)))
        };
        Ok(Lease::new(connection, self.pool.clone(), false))
    }

    /// Closes what has been idle for too long.
    pub fn sweep(&self, now: Nanos) {
        self.pool.sweep(now);
    }
}
