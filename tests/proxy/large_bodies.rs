//! Large replies pass through pipes that all clients share. Each client must get its own bytes, whole and in order.

use std::net::SocketAddr;

use futures_util::future::join_all;
use tokio::io::AsyncReadExt;

use crate::support::*;

/// About 6 MB, which is more than the sockets on the way hold. No two pieces of it are alike.
fn text(name: &str) -> String {
    (0..600_000).map(|number| format!("{name}{number:08}")).collect()
}

/// `/length/NAME`, `/chunked/NAME` and `/cut/NAME` give the name's text.
async fn service() -> SocketAddr {
    raw_service(async |mut peer| {
        while let [_, framing, name, ..] = peer.head().await.split(['/', ' ']).skip(1).collect::<Vec<_>>()[..]
        {
            let body = text(name);
            if framing == "chunked" {
                peer.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n").await;
                for chunk in body.as_bytes().chunks(700_001).chain([&[][..]]) {
                    peer.send(format!("{:x}\r\n", chunk.len())).await.send(chunk).await.send("\r\n").await;
                }
                continue;
            }
            let length = body.len() + usize::from(framing == "cut");
            peer.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n")).await.send(body).await;
            if framing == "cut" {
                return;
            }
        }
    })
    .await
}

async fn chunked_body(peer: &mut Peer) -> String {
    let mut body = Vec::new();
    while let size @ 1.. = usize::from_str_radix(peer.until("\r\n").await.trim(), 16).unwrap() {
        let start = body.len();
        body.resize(start + size, 0);
        peer.0.read_exact(&mut body[start..]).await.unwrap();
        assert_eq!(peer.until("\r\n").await, "\r\n");
    }
    assert_eq!(peer.until("\r\n").await, "\r\n");
    String::from_utf8(body).unwrap()
}

#[tokio::test]
async fn pipelined_replies_keep_their_bytes_and_their_framing() {
    let proxy = Proxy::start(service().await, "").await;
    let mut peer = proxy.connect().await;
    for line in ["GET /length/a", "GET /chunked/b", "GET /length/c"] {
        peer.ask(line, &[]).await;
    }
    assert!(peer.reply().await.body == text("a"));
    assert!(peer.head().await.contains("chunked"));
    assert!(chunked_body(&mut peer).await == text("b"));
    assert!(peer.reply().await.body == text("c"));
    proxy.settled("ok=3").await;
}

#[tokio::test]
async fn clients_that_stall_or_leave_pass_no_bytes_on_to_others() {
    let proxy = Proxy::start(service().await, "workers = 1").await;
    let download = async |number: usize| {
        let name = format!("{number:02}");
        let mut peer = proxy.ask(&format!("GET /length/{name}"), &[]).await;
        if number.is_multiple_of(2) {
            peer.0.read_exact(&mut vec![0; 300_000]).await.unwrap();
            return peer.reset();
        }
        pause(300).await;
        assert!(peer.reply().await.body == text(&name), "{name}");
    };
    join_all((0..24).map(download)).await;
    proxy.settled("ok=12 abandoned=12").await;
}

#[tokio::test]
async fn a_large_reply_that_is_cut_looks_cut() {
    let proxy = Proxy::start(service().await, "").await;
    assert_eq!(proxy.get("/cut/a").await.status, 0);
    assert!(proxy.get("/length/b").await.body == text("b"));
    proxy.settled("ok=1 error=1").await;
}
