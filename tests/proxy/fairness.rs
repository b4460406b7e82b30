//! In an overload, the automatic limit refuses those who cause it, says who they are, and spares the rest.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use crate::support::*;

const AUTO: &str = "max_concurrency = 'auto'\nobjective = '500ms'\naccess_log = 'access.log'";

/// Sends a request every so many milliseconds within this span, whether or not answers come.
async fn every(gap: usize, span: std::ops::Range<u64>, send: impl AsyncFn() -> Reply) -> Vec<Reply> {
    let at = async |time: u64| {
        pause(time).await;
        send().await
    };
    join_all(span.step_by(gap).map(at)).await
}

fn refused(replies: &[Reply]) -> usize {
    replies.iter().filter(|reply| reply.status == 503).count()
}

async fn post(proxy: &Proxy, target: &str, pieces: [&str; 2], gap: u64) -> Reply {
    let length = format!("Content-Length: {}", pieces.concat().len());
    let mut peer = proxy.ask(&format!("POST {target}"), &[&length]).await;
    peer.send(pieces[0]).await;
    pause(gap).await;
    peer.send(pieces[1]).await.reply().await
}

#[tokio::test]
async fn a_greedy_caller_is_refused_and_named_and_the_others_are_spared() {
    let proxy = Proxy::start(Service::new(1).listen(unused_port(), false), AUTO).await;
    let from = async |address: &str, line: &str| {
        proxy.ask(line, &[&format!("x-forwarded-for: {address}")]).await.reply().await
    };
    let (greedy, polite, cart, polls) = tokio::join!(
        every(6, 2000..12_000, async || from("192.0.2.66", "GET /orders?ms=20").await),
        every(200, 0..12_000, async || from("192.0.2.1", "GET /orders?ms=20").await),
        every(100, 0..12_000, async || from("192.0.2.66", "GET /cart").await),
        every(500, 0..12_000, async || post(&proxy, "/upload", ["a", "b"], 1000).await),
    );
    assert!(refused(&greedy) >= 500, "{}", refused(&greedy));
    assert_eq!([refused(&polite[45..]), refused(&cart), refused(&polls)], [0; 3]);
    let waits =
        greedy.iter().filter_map(|reply| reply.head.lines().find(|line| line.starts_with("retry-after")));
    assert!(waits.collect::<BTreeSet<_>>().len() > 1);

    let said = &proxy.snapshot().await["pools"][0]["refused"];
    assert_eq!([&said["endpoints"][0]["name"], &said["callers"][0]["name"]], ["GET /orders", "192.0.2.66"]);
    assert!(said["spared"].as_u64() >= Some(20), "{said}");
    assert!(get(proxy.admin, "/page/view").await.body.contains("Most came from 192.0.2.66"));
    let lines = proxy.log_lines("message", "a pool is refusing requests");
    assert!(lines[0]["endpoints"].as_str().unwrap().starts_with("GET /orders ("), "{lines:?}");
    let mut stranger = Peer::connect(proxy.admin).await;
    let shown =
        stranger.ask("GET /api/v1/snapshot", &["x-forwarded-for: 203.0.113.9"]).await.reply().await.body;
    assert!(!shown.contains("192.0.2.66") && !shown.contains("/orders"));
}

#[tokio::test]
async fn an_operation_is_spared_beside_another_behind_the_same_path() {
    let proxy = Proxy::start(Service::new(1).listen(unused_port(), false), AUTO).await;
    let call = async |target: &str, name: &str| {
        post(&proxy, target, [&format!(r#"{{"query":"query {name} {{ id }}"}}"#), ""], 0).await
    };
    let (_, orders, carts) = tokio::join!(
        every(100, 0..3000, async || call("/graphql?ms=20", "Orders").await),
        every(6, 3000..10_000, async || call("/graphql?ms=20", "Orders").await),
        every(50, 0..10_000, async || call("/graphql", "Cart").await),
    );
    assert!(refused(&orders) >= 300 && refused(&carts) == 0, "{} {}", refused(&orders), refused(&carts));
    assert!(carts.iter().all(|reply| reply.body.ends_with(r#"{"query":"query Cart { id }"}"#)));
    assert_eq!(proxy.snapshot().await["pools"][0]["refused"]["endpoints"][0]["name"], "POST /graphql Orders");
}

#[tokio::test]
async fn late_bodies_wait_for_a_slot_arrive_whole_and_stay_their_clients_time() {
    for pieces in [["", "the whole body"], ["the whole ", "body"]] {
        let proxy = Proxy::start(Service::new(1).listen(unused_port(), false), AUTO).await;
        let send = async || post(&proxy, "/orders?ms=20", pieces, 200).await;
        let (_, replies) = tokio::join!(every(100, 0..2000, &send), every(6, 2000..12_000, &send));
        let served = || replies.iter().filter(|reply| reply.status == 200);
        assert!(refused(&replies) >= 500 && served().all(|reply| reply.body.ends_with("\nthe whole body")));
        let ok = served().count() + 20;
        proxy.settled(&format!("ok={ok} shed={}", refused(&replies))).await;
        let lines = proxy.access_lines(replies.len() + 20).await;
        let latest: Vec<_> = lines.iter().rev().filter(|line| line["outcome"] == "ok").take(50).collect();
        assert!(latest.iter().filter(|line| line["missed"] == false).count() >= 25, "{latest:?}");
    }
}
