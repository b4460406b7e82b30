//! Clients and the service reset, stall and close at random points, and the books still balance.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::http2::{answer, ask, handshake, request};
use crate::support::*;

const CLIENTS: u64 = 40;
const REQUESTS_EACH: u64 = 260;
const REPLY: &str = "HTTP/1.1 200 OK\r\nContent-Length: 20\r\n\r\n01234567890123456789";

/// Lets a client leave only once its request is at the service, so that it knows the outcome.
type Arrivals = Arc<Mutex<BTreeMap<u64, oneshot::Sender<()>>>>;

/// A target is `/ROUTE/FAULT/AT/CLIENT`.
async fn misbehave(mut peer: Peer, arrivals: Arrivals) {
    loop {
        let head = peer.head().await;
        let Some(target) = head.split(' ').nth(1) else { return };
        let [_, _, fault, at, client] = target.split('/').collect::<Vec<_>>()[..] else { return };
        arrivals.lock().remove(&client.parse().unwrap()).map(|arrived| arrived.send(()));
        peer.send(&REPLY[..at.parse().unwrap()]).await;
        match fault {
            "none" => {}
            "close" => return,
            "reset" => return peer.reset(),
            _ => return drop(peer.rest().await),
        }
    }
}

/// Gives each request's outcome as the client saw it.
async fn client(proxy: &Proxy, number: u64, arrivals: &Arrivals) -> Vec<&'static str> {
    let (mut random, mut outcomes, mut kept) = (fastrand::Rng::with_seed(number), Vec::new(), None);
    let multiplexed = handshake(proxy.connect().await.0).await;
    for _ in 0..REQUESTS_EACH {
        let at = random.usize(..REPLY.len());
        let (plan, outcome) = match random.u8(..100) {
            ..60 => (format!("any/none/{}", REPLY.len()), "ok"),
            60..68 => (format!("any/close/{at}"), "error"),
            68..76 => (format!("any/reset/{at}"), "error"),
            76..79 => (format!("brief/stall/{at}"), "timeout"),
            79..94 => (format!("any/stall/{at}"), "abandoned"),
            _ => ("bad".to_owned(), "rejected"),
        };
        outcomes.push(outcome);
        let (target, (arrived, arrival)) = (format!("/{plan}/{number}"), oneshot::channel());
        arrivals.lock().insert(number, arrived);
        if outcome != "rejected" && random.u8(..3) == 0 {
            let response = ask(&multiplexed, request("GET", &target));
            match outcome {
                "abandoned" => arrival.await.unwrap(),
                _ => {
                    assert_eq!(answer(response).await.is_ok_and(|(status, _)| status == 200), outcome == "ok")
                }
            }
            continue;
        }
        let mut peer = match kept.take() {
            Some(peer) => peer,
            None => proxy.connect().await,
        };
        match (outcome, random.u8(..3)) {
            ("abandoned", 0) => {
                peer.send(&"GET / HTTP/1.1\r\nHost: a\r\n"[..random.usize(1..25)]).await;
            }
            ("abandoned", 1) => drop((
                peer.ask(&format!("POST {target}"), &["Content-Length: 9"]).await.send("half").await,
                arrival.await,
            )),
            ("abandoned", _) => {
                peer.ask(&format!("GET {target}"), &[]).await;
                arrival.await.unwrap();
                peer.reset();
            }
            ("rejected", _) => assert_eq!(peer.ask("GET /", &["no colon"]).await.reply().await.status, 400),
            _ => {
                let status = peer.ask(&format!("GET {target}"), &[]).await.reply().await.status;
                assert_eq!(status == 200, outcome == "ok", "{target}");
                kept = (status != 0).then_some(peer);
            }
        }
    }
    outcomes
}

#[tokio::test]
async fn ten_thousand_requests_with_faults_are_each_counted_once() {
    let arrivals = Arrivals::default();
    let shared = arrivals.clone();
    let service = raw_service(move |peer| misbehave(peer, shared.clone())).await;
    let settings = "workers = 2\nmax_concurrency = 16\nqueue_timeout = '1m'\n[[route]]\nname = 'brief'\npath = '/brief/{*rest}'\ntimeout = '50ms'";
    let proxy = Proxy::start(service, settings).await;
    let outcomes = join_all((0..CLIENTS).map(|number| client(&proxy, number, &arrivals))).await.concat();
    let counts = ["ok", "error", "timeout", "abandoned", "rejected"]
        .map(|outcome| format!("{outcome}={}", outcomes.iter().filter(|each| **each == outcome).count()));
    assert_eq!(
        proxy.settled(&counts.join(" ")).await.sum("requests_total"),
        (CLIENTS * REQUESTS_EACH) as f64
    );
    proxy.until("client_connections", 0).await;
    proxy.until("upstream_connections", 0).await;
}
