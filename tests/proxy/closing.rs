//! Clients that close behind a whole request: to leave, or only to say that they have no more.

use std::sync::atomic::Ordering::SeqCst;

use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use crate::http2::OPENING;
use crate::support::*;

const SLOW: &str = "GET /?ms=200 HTTP/1.1\r\nHost: a\r\n\r\n";

#[tokio::test]
async fn a_request_arrives_whole_though_its_client_closes_at_once() {
    let (tell, mut told) = mpsc::unbounded_channel();
    let service = raw_service(move |mut peer| {
        let tell = tell.clone();
        async move {
            tell.send(peer.until("|").await).unwrap();
            peer.send(OK.replace("OK\r\n", "OK\r\nConnection: close\r\n")).await;
        }
    });
    let proxy = Proxy::start(service.await, "").await;
    let http1 = |size: usize| {
        format!("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n{}|", size + 1, "x".repeat(size))
    };
    let http2 =
        [OPENING, b"\0\0\x06\x01\x04\0\0\0\x01\x83\x86\x84\x01\x01a\0\0\x01\0\x01\0\0\0\x01|"].concat();
    for request in [http1(0).into_bytes(), http1(500_000).into_bytes(), http2] {
        for _ in 0..10 {
            proxy.connect().await.send(&request).await;
            let got = tokio::time::timeout(TEST_TIMEOUT, told.recv()).await.unwrap().unwrap();
            assert!(got.starts_with("POST / ") && got.ends_with('|'), "{got}");
        }
    }
    proxy.until("requests_total", 30).await;
}

#[tokio::test]
async fn a_client_that_half_closes_gets_all_its_replies() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    let mut peer = proxy.connect().await;
    peer.half_close_with(format!("{SLOW}{SLOW}\r\n")).await;
    assert_eq!([peer.reply().await.status, peer.reply().await.status], [200, 200]);
    assert_eq!(peer.rest().await, "");
    proxy.settled("ok=2").await;
}

#[tokio::test]
async fn a_later_close_means_that_the_client_has_left_and_it_is_sent_nothing() {
    for (settings, reply, outcomes) in
        [("", "", "abandoned=1"), ("half_close = true", "HTTP/1.1 200 OK", "ok=1")]
    {
        let proxy = Proxy::start(Service::start().await.0, settings).await;
        let mut peer = proxy.ask("GET /?ms=1500", &[]).await;
        pause(100).await;
        peer.0.shutdown().await.unwrap();
        assert_eq!(peer.rest().await.lines().next().unwrap_or(""), reply);
        proxy.settled(outcomes).await;
    }
}

#[tokio::test]
async fn a_close_that_came_during_a_pause_is_judged_by_its_own_time() {
    let (address, service) = Service::start().await;
    let proxy = Proxy::start(address, "").await;
    proxy.freeze();
    let (mut waiting, mut leaving) = (proxy.connect().await, proxy.connect().await);
    waiting.half_close_with(SLOW).await;
    leaving.send(SLOW).await;
    pause(300).await;
    leaving.0.shutdown().await.unwrap();
    pause(300).await;
    proxy.signal(Signal::CONT);
    assert_eq!([waiting.reply().await.status, leaving.reply().await.status], [200, 0]);
    proxy.settled("ok=1 abandoned=1").await;
    assert_eq!(service.received.load(SeqCst), 2);
}

#[tokio::test]
async fn a_half_close_keeps_a_place_in_the_queue_and_a_later_close_gives_it_up() {
    let (address, service) = Service::start().await;
    let proxy = Proxy::start(address, "max_concurrency = 1\nqueue_timeout = '60s'").await;
    let holder = proxy.ask("GET /?ms=60000", &[]).await;
    proxy.until("pool_active", 1).await;
    let (mut waiting, leaving) = (proxy.connect().await, proxy.ask("POST /", &[]).await);
    waiting.half_close_with(SLOW).await;
    proxy.until("pool_queued", 2).await;
    leave(leaving).await;
    proxy.until("pool_queued", 1).await;
    leave(holder).await;
    assert_eq!(waiting.reply().await.status, 200);
    proxy.settled("ok=1 abandoned=2").await;
    assert_eq!(service.received.load(SeqCst), 2);
}

#[tokio::test]
async fn a_close_within_a_body_is_never_a_half_close() {
    let proxy = Proxy::start(Service::start().await.0, "half_close = true").await;
    for request in ["Content-Length: 9\r\n\r\nhalf", "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"] {
        let mut peer = proxy.connect().await;
        assert_eq!(
            peer.half_close_with(format!("PUT / HTTP/1.1\r\nHost: a\r\n{request}")).await.rest().await,
            ""
        );
    }
    proxy.settled("abandoned=2").await;
}

#[tokio::test]
async fn an_empty_line_behind_a_request_does_not_hide_that_its_client_left() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    for is_apart in [false, true] {
        let mut peer = proxy.connect().await;
        peer.send("GET /?ms=60000 HTTP/1.1\r\nHost: a\r\n\r\n").await;
        pause(if is_apart { 100 } else { 0 }).await;
        peer.send("\r\n").await;
        pause(if is_apart { 0 } else { 100 }).await;
    }
    proxy.settled("abandoned=2").await;
}
