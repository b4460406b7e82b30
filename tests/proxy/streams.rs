//! A stream flows unbuffered, and its lifetime is never latency.

use futures_util::{SinkExt, StreamExt};
use tokio_tungstenite::tungstenite::Message;

use crate::support::*;

#[tokio::test]
async fn websockets_outlive_the_timeout_and_hold_no_slot() {
    let service = raw_service(async |peer| {
        let (sink, source) = tokio_tungstenite::accept_async(peer.0).await.unwrap().split();
        let _ = source.forward(sink).await;
    });
    let proxy = Proxy::start(
        service.await,
        "timeout = '1s'\nclient_timeout = '1s'\nmax_concurrency = 1\nmax_queue = 0",
    )
    .await;
    let mut sockets = Vec::new();
    for _ in 0..2 {
        sockets.push(
            tokio_tungstenite::client_async("ws://shop.test/", proxy.connect().await.0).await.unwrap().0,
        );
    }
    pause(1300).await;
    assert_eq!(proxy.settled("ok=2").await.sum("streams_open"), 2.0);
    for mut socket in sockets {
        let message = Message::binary(vec![7; 3_000_000]);
        socket.send(message.clone()).await.unwrap();
        assert_eq!(socket.next().await.unwrap().unwrap(), message);
        socket.close(None).await.unwrap();
        while socket.next().await.is_some() {}
    }
    assert_eq!(proxy.until("streams_total", 2).await.sum("streams_open"), 0.0);
}

#[tokio::test]
async fn the_clock_stops_where_the_route_or_the_content_type_says() {
    let service = raw_service(async |mut peer| {
        let kind = if peer.head().await.contains("/events") {
            "text/event-stream; charset=utf-8"
        } else {
            "text/plain"
        };
        peer.send(format!("HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\n\r\none")).await;
        pause(1500).await;
        peer.send("two").await;
    });
    let routes = "[[route]]\nname = 'a'\npath = '/tail'\nclock = 'headers'\n[[route]]\nname = 'b'\npath = '/poll'\nclock = 'none'";
    let proxy = Proxy::start(service.await, &format!("timeout = '1s'\n{routes}")).await;
    let mut peers = Vec::new();
    for line in ["GET /events", "GET /tail", "GET /poll", "GET /plain"] {
        peers.push(proxy.ask(line, &["Connection: close"]).await);
    }
    for (mut peer, is_stream) in peers.into_iter().zip([true, true, true, false]) {
        assert!(peer.until("one").await.ends_with("one"));
        assert_eq!(peer.rest().await.contains("two"), is_stream);
    }
    proxy.settled("ok=2 timeout=1").await;
    assert_eq!(proxy.until("streams_total outcome=ok", 3).await.sum("requests_total"), 4.0);
}

#[tokio::test]
async fn an_upgrade_gets_the_body_that_waited_for_a_100() {
    let service = raw_service(async |mut peer| {
        peer.head().await;
        peer.send("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\n").await;
        let heard = peer.until("|").await;
        peer.send(heard).await;
    });
    let proxy = Proxy::start(service.await, "timeout = '5s'").await;
    let headers = ["Connection: upgrade", "Upgrade: echo", "Expect: 100-continue", "Content-Length: 4"];
    let mut peer = proxy.ask("POST /", &headers).await;
    assert_eq!(peer.reply().await.status, 100);
    assert_eq!(peer.send("body").await.reply().await.status, 101);
    assert_eq!(peer.send(" and more|").await.rest().await, "body and more|");
}

#[tokio::test]
async fn a_half_closed_tunnel_lasts_only_while_bytes_move() {
    let service = raw_service(async |mut peer| {
        peer.head().await;
        peer.send("HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: raw\r\n\r\n").await.rest().await;
        for _ in 0..8 {
            pause(200).await;
            peer.send("x").await;
        }
        pause(60_000).await;
    });
    let proxy = Proxy::start(service.await, "client_timeout = '1s'\ntimeout = '1s'").await;
    let mut peer = proxy.ask("GET /", &["Connection: upgrade", "Upgrade: raw"]).await;
    assert!(peer.head().await.contains("101"));
    tokio::io::AsyncWriteExt::shutdown(&mut peer.0).await.unwrap();
    assert_eq!(peer.rest().await, "xxxxxxxx");
    proxy.until("streams_open", 0).await;
}
