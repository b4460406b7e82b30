//! Opens connections to the service, and knows whether it takes them. All workers share this.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::{TcpSocket, TcpStream, UnixStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::ServerName;

use super::address::{Address, Endpoint, Scheme};
use super::stream::{Io, ServiceStream};
use crate::clock;
use crate::measure::Reason;
use crate::net::tls::{ALPN_HTTP1, ALPN_HTTP2};
use crate::net::{self, descriptors};
use crate::time::{Nanos, SECOND};

const DNS_LIFETIME: Nanos = SECOND;
const DNS_PATIENCE: Duration = Duration::from_millis(100);
/// How long one of several addresses may stay silent before the next is tried.
const ADDRESS_PATIENCE: Duration = Duration::from_secs(2);
const VERDICT_LIFETIME: Nanos = SECOND / 2;
const PROBE_PATIENCE: Duration = Duration::from_millis(300);
const LOG_INTERVAL: Nanos = 10 * SECOND;
const MAX_UNSENT_BYTES: u32 = 256 << 10;

/// The HTTP version that a request needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http1,
    Http2,
    /// Whichever the service picks in the TLS handshake.
    Either,
}

#[derive(Debug, Default)]
pub struct ServiceStats {
    pub open: AtomicU64,
    pub opened: AtomicU64,
    pub failed: AtomicU64,
    pub retries: AtomicU64,
}

#[derive(Default)]
struct Resolved {
    addresses: Vec<SocketAddr>,
    at: Nanos,
}

#[derive(Default)]
struct Verdict {
    reachable: bool,
    at: Nanos,
    logged_at: Nanos,
}

pub struct Service {
    pub address: Address,
    pub stats: ServiceStats,
    /// One for each `Protocol`.
    tls: Mutex<Option<[TlsConnector; 3]>>,
    resolved: Mutex<Resolved>,
    resolving: Arc<tokio::sync::Mutex<()>>,
    verdict: Mutex<Verdict>,
}

type Failure = (Reason, io::Error);

impl Service {
    pub fn new(address: Address) -> Self {
        let (stats, tls, resolved, resolving, verdict) = Default::default();
        Service { address, stats, tls, resolved, resolving, verdict }
    }

    /// New connections use it.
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
    pub(super) async fn dial(self: &Arc<Self>, protocol: Protocol) -> Result<(ServiceStream, bool), Reason> {
        let dialled = async { self.secure(self.connect().await?, protocol).await }.await;
        match dialled {
            Ok((io, http2)) => Ok((ServiceStream::new(io, self.clone()), http2)),
            Err((reason, error)) => {
                self.stats.failed.fetch_add(1, Ordering::Relaxed);
                let (mut verdict, now) = (self.verdict.lock(), clock::now());
                if now > verdict.logged_at + LOG_INTERVAL {
                    verdict.logged_at = now;
                    tracing::warn!(upstream = %self.address, reason = reason.label(), %error, "cannot connect");
                }
                Err(reason)
            }
        }
    }

    /// False only while the service refuses connections. One that is too busy to take them is still there.
    pub async fn is_reachable(self: &Arc<Self>) -> bool {
        if clock::now() > self.verdict.lock().at + VERDICT_LIFETIME
            && timeout(PROBE_PATIENCE, self.connect()).await.is_err()
        {
            self.judge(true);
        }
        self.verdict.lock().reachable
    }

    fn judge(&self, reachable: bool) {
        let mut verdict = self.verdict.lock();
        (verdict.reachable, verdict.at) = (reachable, clock::now());
    }

    async fn connect(self: &Arc<Self>) -> Result<Box<dyn Io>, Failure> {
        let connected = match &self.address.endpoint {
            Endpoint::Unix(path) => connect_unix(path).await.map_err(classify),
            Endpoint::Tcp { .. } => self.connect_tcp().await,
        };
        self.judge(!matches!(connected, Err((Reason::Refused | Reason::Dns, _))));
        connected
    }

    async fn connect_tcp(self: &Arc<Self>) -> Result<Box<dyn Io>, Failure> {
        let addresses = self.resolve().await.map_err(|error| (Reason::Dns, error))?;
        let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
        for (index, address) in addresses.iter().enumerate() {
            let patience = if index + 1 < addresses.len() { ADDRESS_PATIENCE } else { Duration::MAX };
            match timeout(patience, connect_to(*address)).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(stream) => {
                    self.resolved.lock().addresses.sort_by_key(|each| each != address);
                    return Ok(Box::new(stream));
                }
                // A busy address says more about the service than one where it does not listen.
                Err(_) if failure.kind() == io::ErrorKind::TimedOut => {}
                Err(error) => failure = error,
            }
        }
        Err(classify(failure))
    }

    /// The service's addresses, the one that worked last first. A slow or failing resolver leaves the old ones.
    pub async fn resolve(self: &Arc<Self>) -> io::Result<Vec<SocketAddr>> {
        let Endpoint::Tcp { host, port } = &self.address.endpoint else { return Ok(Vec::new()) };
        let known = || self.known_addresses();
        if host.parse::<IpAddr>().is_err() && !self.is_resolved() {
            let refresh = self.clone().refresh(host.clone(), *port);
            if known().is_empty() {
                refresh.await?;
            } else {
                let _ = timeout(DNS_PATIENCE, refresh).await;
            }
        }
        Some(known()).filter(|all| !all.is_empty()).ok_or_else(|| io::Error::other("the name has no address"))
    }

    /// As of the last look-up.
    pub fn known_addresses(&self) -> Vec<SocketAddr> {
        match &self.address.endpoint {
            Endpoint::Tcp { host, port } if let Ok(ip) = host.parse::<IpAddr>() => vec![(ip, *port).into()],
            _ => self.resolved.lock().addresses.clone(),
        }
    }

    fn is_resolved(&self) -> bool {
        clock::now() < self.resolved.lock().at + DNS_LIFETIME
    }

    /// One look-up at a time, which goes on if its caller stops waiting.
    async fn refresh(self: Arc<Self>, host: String, port: u16) -> io::Result<()> {
        let turn = self.resolving.clone().lock_owned().await;
        if self.is_resolved() {
            return Ok(());
        }
        let lookup = tokio::task::spawn_blocking(move || {
            let found = std::net::ToSocketAddrs::to_socket_addrs(&(host, port));
            let (mut resolved, _turn) = (self.resolved.lock(), turn);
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
        let (Some(connector), Endpoint::Tcp { host, .. }) = (connector, &self.address.endpoint) else {
            return Ok((io, protocol == Protocol::Http2));
        };
        let name = ServerName::try_from(host.clone())
            .map_err(|error| (Reason::ServiceTls, io::Error::other(error)))?;
        let stream = connector.connect(name, io).await.map_err(|error| (Reason::ServiceTls, error))?;
        let http2 = protocol == Protocol::Http2 || stream.get_ref().1.alpn_protocol() == Some(ALPN_HTTP2);
        Ok((Box::new(stream), http2))
    }
}

async fn connect_to(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    if !descriptors::has_room_for_service(&socket) {
        return Err(io::Error::from_raw_os_error(libc::EMFILE));
    }
    socket.set_nodelay(true)?;
    // So that an upload which the service reads slowly is seen to move. Sandboxes may lack the option.
    let _ = net::limit_unsent_bytes(&socket, MAX_UNSENT_BYTES);
    socket.connect(address).await
}

async fn connect_unix(path: &Path) -> io::Result<Box<dyn Io>> {
    loop {
        match UnixStream::connect(path).await {
            // A full backlog, on which a blocking client would wait.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => sleep(Duration::from_millis(5)).await,
            Ok(stream) if !descriptors::has_room_for_service(&stream) => {
                return Err(io::Error::from_raw_os_error(libc::EMFILE));
            }
            connected => return Ok(Box::new(connected?)),
        }
    }
}

fn classify(error: io::Error) -> Failure {
    let reason = match error.kind() {
        _ if descriptors::is_exhaustion(&error) => Reason::ConnectionLimit,
        io::ErrorKind::TimedOut => Reason::ConnectTimeout,
        _ => Reason::Refused,
    };
    (reason, error)
}
