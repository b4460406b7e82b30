//! How HTTP/2 clients are sent away.

use std::time::Instant;

use bytes::Bytes;
use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use rustix::process::Signal;
use tokio::io::AsyncReadExt;

use crate::http2::{OPENING, answer, handshake, request};
use crate::support::*;

#[tokio::test]
async fn a_request_that_was_begun_before_the_goaway_is_served_even_behind_the_answer_to_a_ping() {
    const PING: u8 = 6;
    const GOAWAY: u8 = 7;
    async fn frame(peer: &mut Peer) -> (u8, Vec<u8>) {
        let mut head = [0; 9];
        peer.0.read_exact(&mut head).await.unwrap();
        let mut payload = vec![0; u16::from_be_bytes([head[1], head[2]]).into()];
        peer.0.read_exact(&mut payload).await.unwrap();
        (head[3], payload)
    }
    let proxy = Proxy::start(Service::start().await.0, "").await;
    let mut peer = proxy.connect().await;
    peer.send(OPENING).await;
    // A request whose body has not ended keeps the connection busy.
    peer.send(b"\0\0\x06\x01\x04\0\0\0\x01\x83\x86\x84\x01\x01a").await;
    proxy.until("inflight_requests", 1).await;
    proxy.signal(Signal::USR1);
    while frame(&mut peer).await.0 != GOAWAY {}
    // Like gRPC's client, this one answers a PING ahead of a request that it has yet to write.
    if let Ok((PING, payload)) = tokio::time::timeout(millis(700), frame(&mut peer)).await {
        peer.send([b"\0\0\x08\x06\x01\0\0\0\0", &payload[..]].concat()).await;
    }
    peer.send(b"\0\0\x06\x01\x05\0\0\0\x03\x82\x86\x84\x01\x01a\0\0\0\0\x01\0\0\0\x01").await;
    proxy.settled("ok=2").await;
    while frame(&mut peer).await.0 != PING {}
}

async fn start() -> Proxy {
    Proxy::start(Service::new(100).listen(unused_port(), true), "").await
}

fn begin_call(sender: &SendRequest<Bytes>) -> (ResponseFuture, SendStream<Bytes>) {
    let head = request("POST", "/?size=1").header("content-type", "application/grpc").body(()).unwrap();
    sender.clone().send_request(head, false).unwrap()
}

async fn end_call((response, mut body): (ResponseFuture, SendStream<Bytes>), size: usize) {
    body.send_data(vec![0; size].into(), true).unwrap();
    assert_eq!(answer(response).await.unwrap().0, 200);
}

async fn goaway(sender: &SendRequest<Bytes>) {
    while sender.clone().ready().await.is_ok() {
        pause(1).await;
    }
}

#[tokio::test]
async fn a_grpc_client_that_comes_late_is_sent_away_only_after_a_while() {
    let proxy = start().await;
    proxy.signal(Signal::USR1);
    eventually("unreadiness", async || get(proxy.admin, "/readyz").await.status == 503).await;
    pause(100).await;
    let began = Instant::now();
    let sender = handshake(proxy.connect().await.0).await;
    end_call(begin_call(&sender), 10).await;
    tokio::time::timeout(millis(20_000), goaway(&sender)).await.unwrap();
    assert!(began.elapsed() >= millis(1000));
}

#[tokio::test]
async fn a_client_with_large_calls_gets_its_goaway_in_a_lull() {
    let proxy = start().await;
    let sender = handshake(proxy.connect().await.0).await;
    end_call(begin_call(&sender), 300_000).await;
    let open_call = begin_call(&sender);
    proxy.until("inflight_requests", 1).await;
    let began = Instant::now();
    proxy.signal(Signal::USR1);
    tokio::time::timeout(millis(20_000), goaway(&sender)).await.unwrap();
    assert!(began.elapsed() >= millis(40));
    end_call(open_call, 10).await;
    assert!(began.elapsed() >= millis(80));
}
