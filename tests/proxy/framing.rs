//! Single cases of where a message ends. `differential/` generates the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use http::Response;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::http2::{OPENING, answer, ask, handshake, request};
use crate::support::*;

#[tokio::test]
async fn a_body_behind_an_early_reply_is_no_request() {
    const INNER: &str = "GET /smuggled HTTP/1.1\r\nHost: a\r\n\r\n";
    let (address, service) = Service::start().await;
    let settings = "[[route]]\nname = 'full'\npath = '/full'\npool = 'one'\n\
                    [[pool]]\nname = 'one'\nmax_concurrency = 1\nmax_queue = 0";
    let proxy = Proxy::start(address, settings).await;
    let _holder = proxy.ask("GET /full?ms=60000", &[]).await;
    proxy.until("pool_active", 1).await;
    let mut peer = proxy.ask("POST /full", &["Content-Length: 4"]).await;
    assert_eq!(peer.reply().await.status, 503);
    // The end of the first body shares a segment with the second head, which is answered early too.
    peer.send(format!("latePOST /full HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n", INNER.len())).await;
    assert_eq!(peer.reply().await.status, 503);
    pause(300).await;
    let echo = peer.send(format!("{INNER}GET /next HTTP/1.1\r\nHost: a\r\n\r\n")).await.reply().await.body;
    assert!(echo.starts_with("GET /next "), "{echo}");
    assert_eq!(service.received.load(SeqCst), 2);
}

#[tokio::test]
async fn a_reply_without_a_body_may_repeat_its_length() {
    for (line, status, lengths) in [
        ("HEAD /", 200, "Content-Length: 5\r\nContent-Length: 5"),
        ("HEAD /", 200, "Content-Length: 5, 5"),
        ("GET /", 304, "Content-Length: 5\r\nContent-Length: 5"),
    ] {
        let service = raw_service(move |mut peer| async move {
            peer.head().await;
            peer.send(format!("HTTP/1.1 {status} X\r\n{lengths}\r\n\r\n")).await.rest().await;
        });
        let proxy = Proxy::start(service.await, "").await;
        let head = proxy.ask(line, &[]).await.head().await;
        assert!(head.starts_with(&format!("HTTP/1.1 {status}")), "{head}");
        assert!(status == 304 || head.matches("content-length: 5\r\n").count() == 1, "{head}");
        proxy.settled("ok=1").await;
    }
}

#[tokio::test]
async fn an_end_of_stream_in_a_frame_of_its_own_costs_no_connection() {
    let connections = Arc::new(AtomicUsize::new(0));
    let counted = connections.clone();
    let service = raw_service(move |peer| {
        counted.fetch_add(1, SeqCst);
        async move {
            let mut connection = h2::server::handshake(peer.0).await.unwrap();
            while let Some(Ok((_, mut respond))) = connection.accept().await {
                tokio::spawn(async move {
                    let head = Response::builder().header("content-length", 2).body(()).unwrap();
                    let mut stream = respond.send_response(head, false).unwrap();
                    stream.send_data("ok".into(), false).unwrap();
                    pause(2).await;
                    stream.send_data(Bytes::new(), true).unwrap();
                });
            }
        }
    });
    let proxy = Proxy::start(format!("h2c://{}", service.await), "workers = 1").await;
    let mut peer = proxy.connect().await;
    for _ in 0..400 {
        assert_eq!(peer.ask("GET /", &[]).await.reply().await.body, "ok");
    }
    assert_eq!(connections.load(SeqCst), 1);
}

#[tokio::test]
async fn an_empty_post_from_http2_has_a_length() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    let sender = handshake(proxy.connect().await.0).await;
    for (method, has_length) in [("POST", true), ("PUT", true), ("PATCH", true), ("GET", false)] {
        let echo = answer(ask(&sender, request(method, "/"))).await.unwrap().1;
        assert_eq!(echo.contains("\ncontent-length: 0\n"), has_length, "{echo}");
    }
}

#[tokio::test]
async fn a_path_that_looks_like_a_stand_in_never_reaches_the_service() {
    let (address, service) = Service::start().await;
    let proxy = Proxy::start(address, "").await;
    let mut peer = proxy.connect().await;
    peer.send([OPENING, b"\0\0\x08\x01\x05\0\0\0\x01\x82\x86\x04\x01?\x01\x01a"].concat()).await;
    proxy.settled("rejected=1").await;
    assert_eq!(service.received.load(SeqCst), 0);
}

/// hyper asks for the next request when the body ends, even if it still holds some of the reply.
#[tokio::test]
async fn an_early_reply_that_fills_the_socket_is_finished_after_its_request() {
    const SIZE: usize = 3000;
    let answered = Arc::new(Semaphore::new(0));
    let tell = answered.clone();
    let service = raw_service(move |mut peer| {
        let tell = tell.clone();
        async move {
            while !peer.head().await.is_empty() {
                peer.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {SIZE}\r\n\r\n{}", "x".repeat(SIZE)))
                    .await;
                tell.add_permits(1);
                peer.until("!").await;
            }
        }
    });
    let proxy = Proxy::start(service.await, "").await;
    let mut peer = proxy.connect().await;
    let mut sent = 0;
    let mut is_full = false;
    while !is_full {
        peer.ask("POST /", &["Content-Length: 1"]).await;
        is_full = timeout(millis(500), async { answered.acquire().await.unwrap().forget() }).await.is_err();
        pause(2).await;
        peer.send("!").await;
        sent += 1;
        assert!(sent < 5000, "the socket never filled");
    }
    for _ in 0..sent {
        assert_eq!(peer.reply().await.body.len(), SIZE);
    }
    proxy.settled(&format!("ok={sent}")).await;
}
