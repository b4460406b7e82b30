//! Opens connections to the service, and knows whether it takes them. All workers share this.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::ServerName;

use super::address::{Address, Location, Scheme};
use super::dial::{classify, connect_to, connect_unix, is_out_of_ports};
use super::presence::{Contact, Presence};
use super::stats::ServiceStats;
use super::stream::{Io, ServiceStream};
use crate::base::time::{MILLISECOND, Nanos, SECOND};
use crate::measure::Reason;
use crate::sys::clock;
use crate::sys::net::tls::{ALPN_HTTP1, ALPN_HTTP2};
use crate::wire::failure::Failure;

const DNS_LIFETIME: Nanos = SECOND;
const DNS_TIMEOUT: Duration = Duration::from_millis(100);
/// How long one of several addresses may stay silent before the next is tried.
const ADDRESS_TIMEOUT: Duration = Duration::from_secs(2);
const CONTACT_LIFETIME: Nanos = SECOND / 2;
/// A probe that has had no reply for this long has met silence. It is long enough for one lost SYN.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// A health check or a scrape waits this long for a probe, and then goes by the last one.
const PROBE_WAIT: Duration = Duration::from_millis(300);
/// A service that has once taken a connection within this time is near.
const NEAR: Nanos = MILLISECOND;

/// The HTTP version that a request needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http1,
    Http2,
    /// Whichever the service picks in the TLS handshake.
    Either,
}

struct Resolved {
    addresses: Vec<SocketAddr>,
    at: Nanos,
}

pub struct Service {
    pub address: Address,
    pub stats: Arc<ServiceStats>,
    /// There is one for each `Protocol`, because each offers other protocols in its handshake.
    tls: Mutex<Option<[TlsConnector; 3]>>,
    resolved: Mutex<Resolved>,
    resolving: Arc<tokio::sync::Mutex<()>>,
    pub presence: Mutex<Presence>,
    probing: tokio::sync::Mutex<()>,
    is_near: AtomicBool,
}

impl Service {
    pub fn new(address: Address) -> Self {
        Service {
            resolved: Mutex::new(Resolved { addresses: address.fixed_addresses(), at: 0 }),
            address,
            stats: Arc::default(),
            tls: Mutex::default(),
            resolving: Arc::default(),
            presence: Mutex::default(),
            probing: tokio::sync::Mutex::default(),
            is_near: AtomicBool::new(false),
        }
    }

    /// Connections that are open keep the settings that they began with.
    pub fn set_tls(&self, config: &ClientConfig) {
        let offers: [&[&[u8]]; 3] = [&[ALPN_HTTP1], &[ALPN_HTTP2], &[ALPN_HTTP1, ALPN_HTTP2]];
        *self.tls.lock() = Some(offers.map(|offer| {
            let mut config = config.clone();
            config.alpn_protocols = offer.iter().map(|name| name.to_vec()).collect();
            Arc::new(config).into()
        }));
    }

    /// The protocol for a request that works over any.
    pub fn usual_protocol(&self) -> Protocol {
        match self.address.scheme {
            Scheme::Http => Protocol::Http1,
            Scheme::H2c => Protocol::Http2,
            Scheme::Https => Protocol::Either,
        }
    }

    /// A new connection, and whether it speaks HTTP/2.
    pub(super) async fn dial(self: &Arc<Self>, protocol: Protocol) -> Result<(ServiceStream, bool), Failure> {
        let dialled = async { self.secure(self.connect().await?, protocol).await }.await;
        match dialled {
            Ok((io, http2)) => Ok((ServiceStream::new(io, self.stats.clone()), http2)),
            Err(failure) => {
                self.stats.failed.fetch_add(1, Ordering::Relaxed);
                Err(failure)
            }
        }
    }

    /// What becomes of a connection to the service. Unless one was tried a moment ago, this probes it.
    pub async fn contact(self: &Arc<Self>) -> Contact {
        if clock::now() > self.presence.lock().at + CONTACT_LIFETIME {
            // Running out of time leaves the probe running.
            let _ = timeout(PROBE_WAIT, self.probe()).await;
        }
        self.presence.lock().contact
    }

    /// Connects and closes again, in a task of its own. Only one probe runs at a time.
    pub fn probe(self: &Arc<Self>) -> JoinHandle<()> {
        let service = self.clone();
        spawn_local(async move {
            let Ok(_turn) = service.probing.try_lock() else { return };
            if timeout(PROBE_TIMEOUT, service.connect()).await.is_err() {
                service.presence.lock().note(Contact::Silent, clock::now());
            }
        })
    }

    async fn connect(self: &Arc<Self>) -> Result<Box<dyn Io>, Failure> {
        let connected = match &self.address.location {
            Location::Unix(path) => connect_unix(path).await.map_err(classify),
            Location::Tcp { .. } => self.connect_tcp().await,
        };
        let contact = match connected.as_ref().map_err(|failure| failure.reason) {
            Ok(_) => Contact::Accepted,
            Err(Reason::Refused | Reason::Dns) => Contact::Refused,
            Err(Reason::ConnectTimeout) => Contact::Silent,
            // Our own limits say nothing of the service.
            Err(_) => return connected,
        };
        self.presence.lock().note(contact, clock::now());
        connected
    }

    async fn connect_tcp(self: &Arc<Self>) -> Result<Box<dyn Io>, Failure> {
        let addresses = self.resolve().await.map_err(|error| Failure::new(Reason::Dns, error))?;
        let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
        for (index, address) in addresses.iter().enumerate() {
            let limit = if index + 1 < addresses.len() { ADDRESS_TIMEOUT } else { Duration::MAX };
            let began = clock::now();
            let connecting = connect_to(*address, self.is_near.load(Ordering::Relaxed), &self.stats);
            match timeout(limit, connecting).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(stream) => {
                    self.is_near.fetch_or(clock::now() < began + NEAR, Ordering::Relaxed);
                    self.resolved.lock().addresses.sort_by_key(|each| each != address);
                    return Ok(Box::new(stream));
                }
                // A busy address says more about the service than one where it does not listen.
                Err(_) if failure.kind() == io::ErrorKind::TimedOut => {}
                Err(error) if is_out_of_ports(&error, *address) => {
                    return Err(Failure::new(Reason::LocalPorts, error));
                }
                // A refusal says more about it than an address that this machine cannot reach at all.
                Err(error)
                    if failure.kind() == io::ErrorKind::ConnectionRefused
                        && error.kind() != io::ErrorKind::TimedOut => {}
                Err(error) => failure = error,
            }
        }
        Err(classify(failure))
    }

    /// The service's addresses, the one that worked last first. A slow or failing resolver leaves the old ones.
    pub async fn resolve(self: &Arc<Self>) -> io::Result<Vec<SocketAddr>> {
        let Location::Tcp { host, port } = &self.address.location else { return Ok(Vec::new()) };
        let known = || self.known_addresses();
        if self.address.is_named() && !self.is_resolved() {
            let refresh = self.clone().refresh(host.clone(), *port);
            if known().is_empty() {
                refresh.await?;
            } else {
                let _ = timeout(DNS_TIMEOUT, refresh).await;
            }
        }
        Some(known()).filter(|all| !all.is_empty()).ok_or_else(|| io::Error::other("the name has no address"))
    }

    /// The addresses that are fixed, or that the last look-up gave.
    pub fn known_addresses(&self) -> Vec<SocketAddr> {
        self.resolved.lock().addresses.clone()
    }

    /// The service has turned out to listen there.
    pub fn move_to(&self, address: SocketAddr) {
        self.resolved.lock().addresses = vec![address];
    }

    fn is_resolved(&self) -> bool {
        clock::now() < self.resolved.lock().at + DNS_LIFETIME
    }

    /// Only one look-up runs at a time, and it goes on if its caller stops waiting.
    async fn refresh(self: Arc<Self>, host: String, port: u16) -> io::Result<()> {
        let turn = self.resolving.clone().lock_owned().await;
        if self.is_resolved() {
            return Ok(());
        }
        let lookup = tokio::task::spawn_blocking(move || {
            let found = std::net::ToSocketAddrs::to_socket_addrs(&(host, port));
            let _turn = turn;
            let mut resolved = self.resolved.lock();
            resolved.at = clock::now();
            let preferred = resolved.addresses.first().copied();
            resolved.addresses = found?.collect();
            resolved.addresses.sort_by_key(|each| Some(*each) != preferred);
            Ok(())
        });
        lookup.await?
    }

    async fn secure(&self, io: Box<dyn Io>, protocol: Protocol) -> Result<(Box<dyn Io>, bool), Failure> {
        let connector = self.tls.lock().as_ref().map(|connectors| connectors[protocol as usize].clone());
        let (Some(connector), Location::Tcp { host, .. }) = (connector, &self.address.location) else {
            return Ok((io, protocol == Protocol::Http2));
        };
        let name =
            ServerName::try_from(host.clone()).map_err(|error| Failure::new(Reason::ServiceTls, error))?;
        let stream =
            connector.connect(name, io).await.map_err(|error| Failure::new(Reason::ServiceTls, error))?;
        let http2 = protocol == Protocol::Http2 || stream.get_ref().1.alpn_protocol() == Some(ALPN_HTTP2);
        Ok((Box::new(stream), http2))
    }
}
