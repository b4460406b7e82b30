//! A TCP load balancer names its client, and truetail tells the service when the request arrived.

use std::time::{SystemTime, UNIX_EPOCH};

use rustix::process::Signal;

use crate::support::*;

pub const VERSION_1: &[u8] = b"PROXY TCP4 192.0.2.7 192.0.2.1 5000 80\r\n";
/// It ends with an extension, as AWS adds one.
const VERSION_2: &[u8] =
    b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x10\xc0\0\x02\x07\xc0\0\x02\x01\x13\x88\0\x50\xea\0\x01x";
const LOCAL: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0";
const FORGING: &[u8] = b"GET / HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 10.1.1.1\r\n\r\n";

async fn forwarded_for(peer: &mut Peer) -> String {
    let body = peer.reply().await.body;
    body.lines().find_map(|line| line.strip_prefix("x-forwarded-for: ")).expect(&body).to_owned()
}

#[tokio::test]
async fn the_header_names_the_client_however_it_is_split() {
    let settings = "proxy_protocol = true\ntrusted_proxies = ['127.0.0.1']";
    let proxy = Proxy::start(Service::start().await.0, settings).await;
    for header in [VERSION_1, VERSION_2] {
        let mut whole = proxy.connect().await;
        assert_eq!(forwarded_for(whole.send([header, FORGING].concat()).await).await, "192.0.2.7");
        assert_eq!(forwarded_for(whole.send(FORGING).await).await, "192.0.2.7");
        let mut split = proxy.connect().await;
        for byte in header {
            split.send([*byte]).await;
            pause(2).await;
        }
        assert_eq!(forwarded_for(split.send(FORGING).await).await, "192.0.2.7");
    }
    proxy.settled("ok=6").await;
}

#[tokio::test]
async fn an_untrusted_peer_names_nobody() {
    let settings = "proxy_protocol = true\ntrusted_proxies = ['192.0.2.0/24']";
    let proxy = Proxy::start(Service::start().await.0, settings).await;
    let mut peer = proxy.connect().await;
    assert_eq!(forwarded_for(peer.send([VERSION_1, FORGING].concat()).await).await, "127.0.0.1");
}

#[tokio::test]
async fn a_missing_or_broken_header_is_refused_and_a_check_is_no_request() {
    let proxy = Proxy::start(Service::start().await.0, "proxy_protocol = true\nclient_timeout = '1s'").await;
    for check in [&b""[..], LOCAL, VERSION_1, b"PROXY UNKNOWN\r\n"] {
        proxy.connect().await.send(check).await;
    }
    let endless = format!("PROXY TCP4 {}", "1".repeat(200));
    for broken in [FORGING, b"PROXY TCP4 nobody 192.0.2.1 1 2\r\n", endless.as_bytes()] {
        assert_eq!(proxy.connect().await.send(broken).await.reply().await.status, 400);
    }
    assert_eq!(proxy.connect().await.send(&VERSION_2[..20]).await.reply().await.status, 408);
    proxy.connect().await.send(&VERSION_1[..20]).await;
    proxy.settled("rejected=5").await;
    assert!(proxy.log().contains("PROXY header"), "{}", proxy.log());
}

#[tokio::test]
async fn the_service_is_told_the_arrival_and_not_the_time_of_forwarding() {
    let settings = "send_request_start = true\nrequest_start_header = 'X-Queue-Start'";
    let proxy = Proxy::start(Service::start().await.0, settings).await;
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    let stamp = |reply: Reply| -> f64 {
        let stamps: Vec<_> =
            reply.body.lines().filter_map(|line| line.strip_prefix("x-request-start: t=")).collect();
        assert_eq!(stamps.len(), 1);
        stamps[0].parse().unwrap()
    };
    let before = now();
    proxy.freeze();
    let mut peer = proxy.ask("GET /", &["X-Request-Start: t=1"]).await;
    let after = now();
    pause(500).await;
    proxy.signal(Signal::CONT);
    let told = stamp(peer.reply().await);
    assert!(
        told >= before - 0.01 && (told <= after + 0.25 || !cfg!(target_os = "linux")),
        "{}",
        told - after
    );
    let earlier = format!("X-Queue-Start: t={:.3}", before - 5.0);
    assert!((stamp(peer.ask("GET /", &[&earlier]).await.reply().await) - (before - 5.0)).abs() < 0.25);
}
