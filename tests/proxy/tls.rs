//! TLS on both sides.

use std::sync::Arc;
use std::time::Instant;

use rcgen::{CertifiedKey, KeyPair};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::http2::{answer, ask, handshake, request};
use crate::support::*;

struct Identity(CertifiedKey<KeyPair>, TempDir);

impl Identity {
    fn new() -> Self {
        let identity = Identity(
            rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap(),
            TempDir::new().unwrap(),
        );
        std::fs::write(identity.pem(), identity.0.cert.pem() + &identity.0.signing_key.serialize_pem())
            .unwrap();
        identity
    }

    fn pem(&self) -> String {
        self.1.path().join("both.pem").display().to_string()
    }

    fn settings(&self) -> String {
        format!("tls_cert = '{0}'\ntls_key = '{0}'", self.pem())
    }

    async fn connect(
        &self,
        proxy: &Proxy,
        protocol: &str,
    ) -> std::io::Result<TlsStream<BufReader<TcpStream>>> {
        self.secure(proxy.connect().await, protocol).await
    }

    async fn secure(&self, peer: Peer, protocol: &str) -> std::io::Result<TlsStream<BufReader<TcpStream>>> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.cert.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions();
        let mut config = builder.unwrap().with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![protocol.into()];
        TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), peer.0).await
    }

    async fn serve(&self, protocol: &'static str) -> String {
        let builder = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions();
        let key = self.0.signing_key.serialize_der().try_into().unwrap();
        let mut config = builder
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![self.0.cert.der().clone()], key)
            .unwrap();
        config.alpn_protocols = vec![protocol.into()];
        let acceptor = TlsAcceptor::from(Arc::new(config));
        let service = raw_service(move |peer| {
            let accepting = acceptor.accept(peer.0);
            async move {
                if let Ok(stream) = accepting.await {
                    Service::new(1).serve(stream, protocol == "h2").await;
                }
            }
        });
        format!("https://localhost:{}", service.await.port())
    }
}

#[tokio::test]
async fn both_versions_share_the_port_and_the_handshake_counts_but_not_idle_time() {
    let identity = Identity::new();
    let proxy = Proxy::start(Service::start().await.0, &identity.settings()).await;
    let began = Instant::now();
    proxy.freeze();
    let thaw = async {
        pause(700).await;
        proxy.signal(rustix::process::Signal::CONT);
    };
    let mut stream = tokio::join!(identity.connect(&proxy, "http/1.1"), thaw).0.unwrap();
    pause(1500).await;
    let mut reply = String::new();
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
    stream.read_to_string(&mut reply).await.unwrap();
    assert!(reply.contains("x-forwarded-proto: https"));
    let (seen, time) =
        (began.elapsed().as_secs_f64(), proxy.settled("ok=1").await.sum("request_duration_seconds_sum"));
    assert!((time > 0.4 || cfg!(not(target_os = "linux"))) && time < seen - 0.75, "{time}");

    let sender = handshake(identity.connect(&proxy, "h2").await.unwrap()).await;
    assert_eq!(answer(ask(&sender, request("GET", "/?size=3000000"))).await.unwrap().1.len(), 3_000_000);
    assert!(proxy.get("/").await.body.contains("speaks TLS"));
    assert!(identity.connect(&proxy, "smtp").await.is_err());
    assert_eq!(proxy.settled("ok=2 rejected=2").await.sum("failures_total reason=client_tls"), 2.0);
}

#[tokio::test]
async fn a_reload_changes_the_certificate_and_keeps_connections() {
    let (old, new) = (Identity::new(), Identity::new());
    let proxy = Proxy::start(Service::start().await.0, &old.settings()).await;
    let sender = handshake(old.connect(&proxy, "h2").await.unwrap()).await;
    proxy.reload(&new.settings()).await;
    eventually("the new certificate", async || new.connect(&proxy, "h2").await.is_ok()).await;
    assert_eq!(answer(ask(&sender, request("GET", "/"))).await.unwrap().0, 200);
}

#[tokio::test]
async fn the_service_is_verified_and_picks_its_version() {
    let (identity, stranger) = (Identity::new(), Identity::new());
    for (protocol, version) in [("http/1.1", "HTTP/1.1"), ("h2", "HTTP/2.0")] {
        let proxy =
            Proxy::start(identity.serve(protocol).await, &format!("upstream_ca = '{}'", stranger.pem()))
                .await;
        assert!(proxy.get("/").await.head.contains("service_tls"));
        proxy.reload(&format!("upstream_ca = '{}'", identity.pem())).await;
        assert!(proxy.get("/").await.body.contains(version));
    }
}

#[tokio::test]
async fn a_balancers_tls_health_check_is_no_request() {
    let identity = Identity::new();
    let proxy = Proxy::start(Service::start().await.0, &identity.settings()).await;
    for protocol in ["http/1.1", "h2"] {
        identity.connect(&proxy, protocol).await.unwrap().shutdown().await.unwrap();
        // HAProxy ends its checks with a reset.
        Peer(identity.connect(&proxy, protocol).await.unwrap().into_inner().0).reset();
    }
    let sender = handshake(identity.connect(&proxy, "h2").await.unwrap()).await;
    answer(ask(&sender, request("GET", "/"))).await.unwrap();
    proxy.until("client_connections", 1).await;
    proxy.settled("ok=1").await;
}

#[tokio::test]
async fn a_proxy_header_comes_before_the_handshake() {
    let identity = Identity::new();
    let proxy =
        Proxy::start(Service::start().await.0, &(identity.settings() + "\nproxy_protocol = true")).await;
    let mut peer = proxy.connect().await;
    peer.send(crate::proxy_protocol::VERSION_1).await;
    let mut stream = identity.secure(peer, "http/1.1").await.unwrap();
    stream.write_all(b"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n").await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    assert!(reply.contains("x-forwarded-for: 192.0.2.7\n"), "{reply}");
}

#[tokio::test]
async fn a_closing_alert_long_after_the_request_is_no_half_close() {
    let identity = Identity::new();
    let proxy = Proxy::start(Service::start().await.0, &identity.settings()).await;
    let mut stream = identity.connect(&proxy, "http/1.1").await.unwrap();
    stream.write_all(b"GET /?ms=60000 HTTP/1.1\r\nHost: a\r\n\r\n").await.unwrap();
    proxy.until("pool_active", 1).await;
    pause(100).await;
    stream.shutdown().await.unwrap();
    proxy.settled("abandoned=1").await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_closing_alert_right_behind_the_request_is_a_half_close() {
    let identity = Identity::new();
    let proxy = Proxy::start(Service::start().await.0, &identity.settings()).await;
    let mut stream = identity.connect(&proxy, "http/1.1").await.unwrap();
    socket2::SockRef::from(stream.get_ref().0.get_ref()).set_tcp_cork(true).unwrap();
    stream.write_all(b"GET /?ms=100 HTTP/1.1\r\nHost: a\r\n\r\n").await.unwrap();
    stream.shutdown().await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    proxy.settled("ok=1").await;
}
