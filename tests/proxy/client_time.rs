//! Never red for a healthy service: slow clients, and replies that are long because they keep coming.

use futures_util::future::join_all;
use tokio::io::AsyncReadExt;

use crate::http2::{answer, ask, handshake, request};
use crate::support::*;

const SETTINGS: &str = "objective = '1s'\n";
const LARGE: usize = 12_000_000;

async fn upload_slowly_in_both_protocols(proxy: &Proxy) {
    let mut http1 = proxy.ask("POST /", &["Content-Length: 8"]).await;
    let mut sender = handshake(proxy.connect().await.0).await;
    let (response, mut http2) = sender.send_request(request("POST", "/").body(()).unwrap(), false).unwrap();
    for left in (0..8).rev() {
        pause(200).await;
        http1.send("x").await;
        http2.send_data("x".into(), left == 0).unwrap();
    }
    assert_eq!([http1.reply().await.status, answer(response).await.unwrap().0], [200, 200]);
}

#[tokio::test]
async fn a_slow_upload_is_excused_and_keeps_its_whole_time() {
    let proxy = Proxy::start(Service::start().await.0, SETTINGS).await;
    join_all([(); 2].map(|()| upload_slowly_in_both_protocols(&proxy))).await;
    let metrics = proxy.settled("ok=4").await;
    assert_eq!([metrics.sum("objective_misses_total"), metrics.sum("objective_excused_total")], [0.0, 4.0]);
    assert!(metrics.sum("honest_duration_seconds_sum") >= 4.0 * 1.4);
    let report = proxy.report().await;
    assert_eq!([&report["verdict"]["state"], &report["findings"][0]["kind"]], ["well", "slow_uploads"]);
}

#[tokio::test]
async fn the_clients_time_counts_where_that_is_asked_for() {
    let proxy = Proxy::start(Service::start().await.0, &format!("{SETTINGS}count_client_time = true")).await;
    upload_slowly_in_both_protocols(&proxy).await;
    let metrics = proxy.settled("ok=2").await;
    assert_eq!([metrics.sum("objective_misses_total"), metrics.sum("objective_excused_total")], [2.0, 0.0]);
}

#[tokio::test]
async fn a_download_that_waits_for_its_reader_is_neither_stuck_nor_a_miss() {
    let proxy = Proxy::start(Service::start().await.0, SETTINGS).await;
    let target = format!("/?size={LARGE}");
    let mut http1 = proxy.ask(&format!("GET {target}"), &[]).await;
    let http2 = ask(&handshake(proxy.connect().await.0).await, request("GET", &target));
    http1.head().await;
    pause(1600).await;
    let meanwhile = proxy.until("inflight_requests", 2).await;
    assert_eq!(meanwhile.sum("inflight_stuck_requests") + meanwhile.sum("objective_misses_total"), 0.0);
    http1.0.read_exact(&mut vec![0; LARGE]).await.unwrap();
    assert_eq!(answer(http2).await.unwrap().1.len(), LARGE);
    let metrics = proxy.settled("ok=2").await;
    assert_eq!([metrics.sum("objective_misses_total"), metrics.sum("objective_excused_total")], [0.0, 2.0]);
}

#[tokio::test]
async fn a_reply_that_keeps_coming_is_long_and_one_that_stops_is_stuck() {
    let service = raw_service(async |mut peer| {
        let pieces = if peer.head().await.contains("/tokens") { 25 } else { 1 };
        peer.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n").await;
        for _ in 0..pieces {
            pause(100).await;
            peer.send("1\r\na\r\n").await;
        }
        if pieces > 1 {
            peer.send("0\r\n\r\n").await;
        }
        peer.rest().await;
    });
    let proxy = Proxy::start(service.await, SETTINGS).await;
    let readers = join_all((0..4).map(|_| proxy.ask("GET /tokens", &[]))).await;
    let _waiting = proxy.ask("GET /stops", &[]).await;
    proxy.until("objective_misses_total", 5).await;
    proxy.until("inflight_stuck_requests", 1).await;
    for mut reader in readers {
        reader.until("\r\n0\r\n\r\n").await;
    }
    assert_eq!(proxy.until("requests_total", 4).await.sum("objective_long_replies_total"), 4.0);
    let findings = proxy.report().await["findings"].to_string();
    assert!(findings.contains("long_replies") && findings.contains("headers"), "{findings}");
}
