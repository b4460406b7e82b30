//! What one request must not do to another through a connection to the service.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::future::join_all;
use http::Response;
use tokio::io::AsyncReadExt;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::http2::{answer, ask, handshake, request};
use crate::support::*;

/// Serves each connection as the user whose credentials it saw last. Gives the count of connections that have ended.
async fn signing_service() -> (Proxy, Arc<AtomicUsize>) {
    let ended = Arc::new(AtomicUsize::new(0));
    let count = ended.clone();
    let service = raw_service(move |mut peer| {
        let count = count.clone();
        async move {
            let mut user = "nobody".to_owned();
            loop {
                let head = peer.head().await;
                if head.is_empty() {
                    count.fetch_add(usize::from(user != "nobody"), SeqCst);
                    return;
                }
                if let Some(line) = head.lines().find(|line| line.starts_with("authorization")) {
                    user = line.rsplit(' ').next().unwrap().to_owned();
                }
                peer.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{user}", user.len())).await;
            }
        }
    });
    (Proxy::start(service.await, "upstream_idle_timeout = '200ms'").await, ended)
}

#[tokio::test]
async fn a_connection_that_is_signed_in_belongs_to_its_client() {
    let (proxy, ended) = signing_service().await;
    for (count, scheme) in ["NTLM", "negotiate"].into_iter().enumerate() {
        let mut ann = proxy.ask("GET /", &[&format!("Authorization: {scheme} ann")]).await;
        assert_eq!(ann.reply().await.body, "ann");
        assert_eq!(proxy.get("/").await.body, "nobody");
        // Her client's connection outlasts both its parking and the pool's idle timeout.
        pause(1500).await;
        assert_eq!(ann.ask("GET /", &[]).await.reply().await.body, "ann");
        drop(ann);
        eventually("its end", async || ended.load(SeqCst) == count + 1).await;
    }
}

#[tokio::test]
async fn an_http2_client_keeps_its_signed_in_connection_too() {
    let (proxy, ended) = signing_service().await;
    let bob = handshake(proxy.connect().await.0).await;
    let signing = request("GET", "/").header("authorization", "Negotiate bob");
    assert_eq!(answer(ask(&bob, signing)).await.unwrap().1, "bob");
    assert_eq!(proxy.get("/").await.body, "nobody");
    assert_eq!(answer(ask(&bob, request("GET", "/"))).await.unwrap().1, "bob");
    drop(bob);
    eventually("its end", async || ended.load(SeqCst) == 1).await;
}

#[tokio::test]
async fn a_silent_http2_connection_is_replaced() {
    let is_first = Arc::new(AtomicUsize::new(1));
    let service = raw_service(move |peer| {
        let is_first = is_first.clone();
        async move {
            let mut connection = h2::server::handshake(peer.0).await.unwrap();
            while let Some(Ok((_, mut respond))) = connection.accept().await {
                if is_first.swap(0, SeqCst) == 1 {
                    return pause(60_000).await;
                }
                respond.send_response(Response::new(()), true).unwrap();
            }
        }
    });
    let proxy = Proxy::start(format!("h2c://{}", service.await), "timeout = '300ms'").await;
    assert_eq!(proxy.get("/").await.status, 504);
    // The connection is never idle, and it takes more than 20 s to use up its allowance of resets.
    eventually("an answer", async || proxy.get("/").await.status == 200).await;
}

#[tokio::test]
async fn cancels_do_not_cost_patient_callers_their_connection() {
    const CANCELS: usize = 300;
    let may_answer = Arc::new(Semaphore::new(0));
    let received = Arc::new(Semaphore::new(0));
    let signals = (may_answer.clone(), received.clone());
    let service = raw_service(move |peer| {
        let (may_answer, received) = signals.clone();
        async move {
            let mut connection = h2::server::handshake(peer.0).await.unwrap();
            let mut resets = 0;
            while let Some(Ok((request, mut respond))) = connection.accept().await {
                resets += usize::from(request.uri().path() == "/cancelled");
                // This is what Netty does.
                if resets == 200 {
                    connection.abrupt_shutdown(h2::Reason::ENHANCE_YOUR_CALM);
                }
                received.add_permits(1);
                let may_answer = may_answer.clone();
                tokio::spawn(async move {
                    drop(may_answer.acquire().await);
                    let _ = respond.send_response(Response::new(()), true);
                });
            }
        }
    });
    let proxy = Proxy::start(format!("h2c://{}", service.await), "").await;
    let mut patient = join_all((0..5).map(|_| proxy.ask("POST /", &[]))).await;
    received.acquire_many(5).await.unwrap().forget();
    for _ in 0..CANCELS {
        let leaving = proxy.ask("GET /cancelled", &[]).await;
        timeout(TEST_TIMEOUT, received.acquire()).await.unwrap().unwrap().forget();
        leaving.reset();
    }
    proxy.until("inflight_requests", 5).await;
    may_answer.add_permits(1);
    for peer in &mut patient {
        assert_eq!(peer.reply().await.status, 200);
    }
    proxy.settled(&format!("ok=5 abandoned={CANCELS}")).await;
}

const SETTINGS: &[u8] = b"\0\0\0\x04\0\0\0\0\0";

#[tokio::test]
async fn a_stream_above_any_goaway_is_sent_again_up_to_nine_times() {
    /// Its last stream is 0, and its code is ENHANCE_YOUR_CALM.
    const GOAWAY: &[u8] = b"\0\0\x08\x07\0\0\0\0\0\0\0\0\0\0\0\0\x0b";
    let connections = Arc::new(AtomicUsize::new(0));
    let service = raw_service(move |mut peer| {
        // The first request meets ten of these, and the second nine.
        let refuses = connections.fetch_add(1, SeqCst) < 19;
        async move {
            if refuses {
                peer.send(SETTINGS).await.until("pay").await;
                peer.send(GOAWAY).await.rest().await;
            } else {
                Service::new(1).serve(peer.0, true).await;
            }
        }
    });
    let proxy = Proxy::start(format!("h2c://{}", service.await), "").await;
    let post = async || proxy.ask("POST /", &["Content-Length: 3"]).await.send("pay").await.reply().await;
    assert_eq!(post().await.status, 502);
    let reply = post().await;
    assert!(reply.status == 200 && reply.body.ends_with("\npay"), "{reply:?}");
    assert_eq!(proxy.settled("ok=1 error=1").await.sum("upstream_retries_total"), 18.0);
}

#[tokio::test]
async fn a_connection_on_which_the_service_has_said_goaway_costs_no_attempt() {
    const DRAINING: usize = 4;
    /// It spares all streams so far, and the answer to the PING shows that it has been read.
    const GOAWAY_AND_PING: &[u8] =
        b"\0\0\x08\x07\0\0\0\0\0\x7f\xff\xff\xff\0\0\0\0\0\0\x08\x06\0\0\0\0\0the ping";
    let (connections, drained) = (Arc::new(AtomicUsize::new(0)), Arc::new(Semaphore::new(0)));
    let tell = drained.clone();
    let service = raw_service(move |mut peer| {
        let (drains, tell) = (connections.fetch_add(1, SeqCst) < DRAINING, tell.clone());
        async move {
            if drains {
                peer.send(SETTINGS).await.until("pay").await;
                peer.send(GOAWAY_AND_PING).await.until("the ping").await;
                tell.add_permits(1);
                peer.rest().await;
            } else {
                Service::new(1).serve(peer.0, true).await;
            }
        }
    });
    let proxy = Proxy::start(format!("h2c://{}", service.await), "workers = 1").await;
    let mut waiting = Vec::new();
    for _ in 0..DRAINING {
        let mut peer = proxy.ask("POST /", &["Content-Length: 3"]).await;
        peer.send("pay").await;
        drained.acquire().await.unwrap().forget();
        waiting.push(peer);
    }
    assert_eq!(proxy.get("/").await.status, 200);
    assert_eq!(proxy.metrics().await.sum("upstream_retries_total"), 0.0);
}

#[tokio::test]
async fn a_service_that_announces_a_close_is_given_time_to_close_first() {
    let (tell, mut told) = tokio::sync::mpsc::channel(1);
    let service = raw_service(move |mut peer| {
        let tell = tell.clone();
        async move {
            peer.head().await;
            let began = std::time::Instant::now();
            peer.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").await;
            assert!(peer.0.read_u8().await.is_err());
            tell.send(began.elapsed()).await.unwrap();
        }
    });
    let proxy = Proxy::start(service.await, "").await;
    assert_eq!(proxy.get("/").await.status, 200);
    assert!(told.recv().await.unwrap() >= millis(100));
}

#[tokio::test]
async fn a_body_behind_a_reply_that_has_none_spoils_no_other_request() {
    for first in ["204 No Content\r\nContent-Length: 4", "304 Not Modified\r\nTransfer-Encoding: chunked"] {
        let service = raw_service(move |mut peer| async move {
            if peer.head().await.contains("/bodiless") {
                peer.send(format!("HTTP/1.1 {first}\r\n\r\n")).await.head().await;
                peer.send("late").await;
            }
            peer.send(OK).await;
        });
        let proxy = Proxy::start(service.await, "").await;
        assert!(proxy.ask("GET /bodiless", &[]).await.head().await.contains(&first[..3]));
        assert_eq!(proxy.ask("POST /", &[]).await.reply().await.body, "ok");
    }
}
