//! Past a limit, the client gets a quick, clear refusal, which is counted.

use std::process::Command;

use futures_util::future::join_all;
#[cfg(target_os = "linux")]
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

#[tokio::test]
async fn large_heads_pass_and_huge_ones_are_refused() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    for (path, headers, status) in [(30_000, 1, 200), (1, 500, 200), (1, 2000, 431), (100_000, 1, 414)] {
        let reply =
            proxy.ask(&format!("GET /{}", "p".repeat(path)), &vec!["X: y"; headers]).await.reply().await;
        assert_eq!((reply.status, reply.head.contains("proxy-status")), (status, status != 200));
    }
    assert_eq!(
        proxy.ask("GET /", &[&format!("X: {}", "y".repeat(3_000_000))]).await.reply().await.status,
        431
    );
    proxy.settled("ok=2 rejected=3").await;
}

#[tokio::test]
async fn slow_clients_are_cut_and_idle_ones_only_closed() {
    let proxy =
        Proxy::start(Service::start().await.0, "client_timeout = '500ms'\nclient_idle_timeout = '2s'").await;
    let (mut idle, mut slow_head) = (proxy.ask("GET /", &[]).await, proxy.connect().await);
    let mut slow_body = proxy.ask("POST /", &["Content-Length: 9"]).await;
    let _not_reading = proxy.ask("GET /?size=30000000", &[]).await;
    assert_eq!(slow_head.send("GET / HTTP/1.1\r\nHo").await.reply().await.status, 408);
    assert_eq!(slow_body.send("half").await.reply().await.status, 408);
    assert_eq!((idle.reply().await.status, idle.rest().await), (200, String::new()));
    assert_eq!(
        proxy.settled("ok=1 abandoned=1 rejected=2").await.sum("failures_total reason=client_not_reading"),
        1.0
    );
}

#[tokio::test]
async fn an_upload_that_moves_is_not_cut() {
    let proxy = Proxy::start(Service::start().await.0, "timeout = '1s'\nclient_timeout = '1s'").await;
    let mut peer = proxy.ask("POST /", &["Content-Length: 15"]).await;
    for _ in 0..15 {
        pause(100).await;
        peer.send("x").await;
    }
    assert_eq!(peer.reply().await.status, 200);
}

#[tokio::test]
async fn a_connection_past_the_limit_is_told_so() {
    let proxy = Proxy::start(Service::start().await.0, "max_connections = 2").await;
    let held = [proxy.connect().await, proxy.connect().await];
    let refusal = proxy.get("/").await;
    assert!(
        refusal.status == 503
            && refusal.head.contains("\"connection_limit\"")
            && refusal.head.contains("connection: close")
    );
    drop(held);
    proxy.until("client_connections", 0).await;
    assert_eq!(proxy.get("/").await.status, 200);
    proxy.settled("ok=1 shed=1").await;
}

#[tokio::test]
async fn without_descriptors_every_client_is_answered_and_so_is_the_admin_port() {
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -Sn 32; ulimit -Hn 96; exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_truetail")]);
    let proxy = Proxy::start_with(limited, Service::start().await.0, "").await;
    assert_eq!(proxy.metrics().await.sum("client_connection_limit"), 72.0, "the soft limit was raised");
    let peers = join_all((0..150).map(|_| proxy.ask("GET /?ms=500", &[]))).await;
    assert_eq!(get(proxy.admin, "/healthz").await.status, 200);
    let statuses = join_all(peers.into_iter().map(async |mut peer| peer.reply().await.status)).await;
    let count = |status| statuses.iter().filter(|each| **each == status).count();
    assert_eq!(count(200) + count(503), 150);
    proxy.until("client_connections", 0).await;
    assert_eq!(proxy.get("/").await.status, 200);
    proxy.settled(&format!("ok={} shed={}", count(200) + 1, count(503))).await;
}

#[tokio::test]
async fn the_admin_port_is_apart_read_only_and_cannot_be_hogged() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    assert!(proxy.get("/metrics").await.body.starts_with("GET /metrics"));
    let _hogs = join_all((0..100).map(|_| Peer::connect(proxy.admin))).await;
    assert_eq!(Peer::connect(proxy.admin).await.ask("POST /metrics", &[]).await.reply().await.status, 405);
    assert_eq!((get(proxy.admin, "/healthz").await.status, get(proxy.admin, "/x").await.status), (200, 404));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn memory_grows_neither_with_a_body_nor_with_the_number_of_requests() {
    const SIZE: u64 = 300 << 20;
    let service = raw_service(async |mut peer| {
        while peer.head().await.starts_with("GET") {
            peer.send(OK).await;
        }
        peer.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {SIZE}\r\n\r\n")).await;
        let (reader, mut writer) = tokio::io::split(peer.0);
        let _ = tokio::io::copy(&mut reader.take(SIZE), &mut writer).await;
    });
    let proxy = Proxy::start(service.await, "").await;
    let mut peer = proxy.connect().await;
    let mut send_many = async |count| {
        for _ in 0..count {
            assert_eq!(peer.ask("GET /", &[]).await.reply().await.status, 200);
        }
        proxy.peak_memory_mib()
    };
    let before = send_many(2000).await;
    assert!(send_many(15_000).await <= before + 2);
    peer.ask("POST /", &[&format!("Content-Length: {SIZE}")]).await.head().await;
    let (reader, mut writer) = tokio::io::split(peer.0);
    let upload = async {
        for _ in 0..SIZE >> 20 {
            writer.write_all(&vec![0; 1 << 20]).await.unwrap();
        }
    };
    let download = async {
        pause(300).await;
        tokio::io::copy(&mut reader.take(SIZE), &mut tokio::io::sink()).await.unwrap()
    };
    assert_eq!(tokio::join!(upload, download).1, SIZE);
    assert!(proxy.peak_memory_mib() < before + 16);
}
