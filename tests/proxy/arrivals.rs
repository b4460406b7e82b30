//! Arrivals that TCP merges while the proxy cannot run.

use std::time::Instant;

use futures_util::future::join_all;
use rustix::process::Signal;

use crate::http2::{answer, ask, handshake, request};
use crate::support::*;

const REQUESTS: u32 = 50;

/// Calls `send` every 20 ms while the proxy is stopped, and gives the sum of the seconds that the requests waited.
async fn during_a_stall(proxy: &Proxy, mut send: impl AsyncFnMut()) -> f64 {
    proxy.freeze();
    let mut sent = Vec::new();
    for _ in 0..REQUESTS {
        send().await;
        sent.push(Instant::now());
        pause(20).await;
    }
    let waited = sent.iter().map(|at| at.elapsed().as_secs_f64()).sum();
    proxy.signal(Signal::CONT);
    waited
}

fn assert_estimated(metrics: &Metrics, waited: f64) {
    let counted = metrics.sum("honest_duration_seconds_sum");
    assert!(counted >= 0.8 * waited, "{counted} of {waited} s");
    assert!(metrics.sum("arrivals_estimated_total") >= f64::from(REQUESTS - 5));
    assert!(metrics.sum("objective_misses_total") >= 20.0);
}

#[tokio::test]
async fn streams_on_one_connection_keep_their_share_of_a_stall() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    let sender = handshake(proxy.connect().await.0).await;
    answer(ask(&sender, request("GET", "/"))).await.unwrap();
    let mut responses = Vec::new();
    let waited = during_a_stall(&proxy, async || responses.push(ask(&sender, request("GET", "/")))).await;
    join_all(responses.into_iter().map(answer)).await;
    assert_estimated(&proxy.settled("ok=51").await, waited);
}

#[tokio::test]
async fn pipelined_requests_keep_their_share_of_a_stall() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    let mut client = proxy.ask("GET /", &[]).await;
    client.reply().await;
    let waited = during_a_stall(&proxy, async || _ = client.ask("GET /", &[]).await).await;
    for _ in 0..REQUESTS {
        assert_eq!(client.reply().await.status, 200);
    }
    assert_estimated(&proxy.settled("ok=51").await, waited);
}

#[tokio::test]
async fn a_head_is_not_dated_by_the_body_that_followed_it() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    let mut client = proxy.ask("GET /", &[]).await;
    client.reply().await;
    proxy.freeze();
    client.ask("POST /", &["Content-Length: 2"]).await;
    pause(1000).await;
    client.send("hi").await;
    proxy.signal(Signal::CONT);
    assert_eq!(client.reply().await.status, 200);
    let metrics = proxy.settled("ok=2").await;
    assert!(metrics.sum("honest_duration_seconds_sum") >= 0.9);
    assert_eq!(metrics.sum("arrivals_estimated_total"), 1.0);
}
