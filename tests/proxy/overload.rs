//! A limit bounds the work at the service, and the automatic one needs no number.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use tokio::sync::{Notify, mpsc};

use crate::support::*;

#[tokio::test]
async fn a_slot_is_held_while_the_service_works_for_a_client_that_left() {
    let (tell, mut told) = mpsc::unbounded_channel();
    let finish = Arc::new(Notify::new());
    let finished = finish.clone();
    let service = raw_service(move |mut peer| {
        let (tell, finished) = (tell.clone(), finished.clone());
        async move {
            if peer.head().await.starts_with("GET /left") {
                tell.send("began").unwrap();
                peer.rest().await;
                tell.send("saw the client leave").unwrap();
                finished.notified().await;
            }
            peer.send(OK).await;
        }
    });
    let proxy = Proxy::start(service.await, "max_concurrency = 1").await;
    let leaving = proxy.ask("GET /left", &[]).await;
    assert_eq!(told.recv().await, Some("began"));
    leave(leaving).await;
    assert_eq!(told.recv().await, Some("saw the client leave"));
    let mut next = proxy.ask("GET /next", &[]).await;
    proxy.until("pool_queued", 1).await;
    pause(300).await;
    assert_eq!(proxy.metrics().await.sum("pool_queued"), 1.0);
    finish.notify_one();
    assert_eq!(next.reply().await.status, 200);
    proxy.settled("ok=1 abandoned=1").await;
}

#[tokio::test]
async fn work_for_a_client_that_left_holds_its_slot_only_until_the_timeout() {
    let service = raw_service(async |mut peer| match peer.head().await.starts_with("GET /left") {
        true => pause(60_000).await,
        false => _ = peer.send(OK).await,
    });
    let proxy = Proxy::start(service.await, "max_concurrency = 1\ntimeout = '1s'").await;
    let began = std::time::Instant::now();
    let leaving = proxy.ask("GET /left", &[]).await;
    pause(300).await;
    drop(leaving);
    assert_eq!(proxy.get("/").await.status, 200);
    assert!(began.elapsed() >= millis(1000));
}

#[tokio::test]
async fn slow_downloads_and_uploads_do_not_starve_an_idle_service() {
    let proxy = Proxy::start(Service::start().await.0, "max_concurrency = 2\nqueue_timeout = '5s'").await;
    let mut downloads = join_all((0..3).map(|_| proxy.ask("GET /?size=30000000", &[]))).await;
    let mut uploads = join_all((0..3).map(|_| proxy.ask("POST /", &["Content-Length: 4"]))).await;
    pause(200).await;
    assert_eq!(proxy.get("/").await.status, 200);
    for upload in &mut uploads {
        assert!(upload.send("body").await.reply().await.body.ends_with("body"));
    }
    for download in &mut downloads {
        assert_eq!(download.reply().await.body.len(), 30_000_000);
    }
    proxy.settled("ok=7").await;
}

#[tokio::test]
async fn a_dry_run_sheds_nothing_and_counts_what_it_would_have() {
    let (address, service) = Service::start().await;
    let proxy = Proxy::start(address, "max_concurrency = 2\nmax_queue = 1\ndry_run = true").await;
    let replies = join_all((0..10).map(|_| proxy.get("/?ms=1500"))).await;
    assert!(replies.iter().all(|reply| reply.status == 200));
    assert_eq!(service.most_at_once.load(SeqCst), 10);
    assert_eq!(proxy.settled("ok=10").await.sum("would_shed_total route=default"), 7.0);
    eventually("the log says so", async || proxy.log().contains("would have been shed")).await;
}

#[tokio::test]
async fn a_critical_request_takes_the_place_of_a_low_one_in_a_full_queue() {
    let settings = "max_concurrency = 1\nmax_queue = 1\n\
        [[route]]\nname = 'pay'\npath = '/pay'\npriority = 'critical'\n\
        [[route]]\nname = 'feed'\npath = '/feed'\npriority = 'low'";
    let (address, service) = Service::start().await;
    let proxy = Proxy::start(address, settings).await;
    let _first = proxy.ask("GET /?ms=1500", &[]).await;
    eventually("the slot is taken", async || service.received.load(SeqCst) == 1).await;
    let mut feed = proxy.ask("GET /feed", &[]).await;
    proxy.until("pool_queued", 1).await;
    assert_eq!((proxy.get("/pay").await.status, feed.reply().await.status), (200, 503));
    proxy.settled("ok=2 shed=1").await;
}

#[tokio::test]
async fn an_automatic_limit_begins_with_an_overload_and_says_why() {
    let address = Service::new(2).listen(unused_port(), false);
    let proxy = Proxy::start(address, "max_concurrency = 'auto'\nobjective = '250ms'").await;
    let statuses = async |count: u64, gap: u64| {
        let proxy = &proxy;
        let calls = (0..count).map(async |index| {
            pause(index * gap).await;
            proxy.get("/?ms=20").await.status
        });
        join_all(calls).await
    };
    assert_eq!(statuses(40, 50).await, [200; 40]);
    assert!(proxy.metrics().await.values("pool_limit").is_empty());
    let shed = statuses(2000, 3).await.into_iter().filter(|status| *status == 503).count();
    assert!(shed >= 500, "{shed}");
    let metrics = proxy.settled(&format!("ok={} shed={shed}", 2040 - shed)).await;
    assert!(metrics.sum("pool_limit_changes_total reason=overload") >= 1.0);
    assert!(metrics.sum("objective_misses_total") >= shed as f64);
    assert!(proxy.snapshot().await["pools"][0]["limit_change"]["description"].is_string());
    assert!(proxy.log().contains("overload"), "{}", proxy.log());
}

#[tokio::test]
async fn check_warns_of_a_queue_that_outlasts_the_objective() {
    let said = async |flags| {
        let (status, out, errors) = command(&format!("check --upstream 127.0.0.1:1 {flags}")).await;
        assert_eq!(status, 0);
        (out + &errors).contains("outlasts the objective")
    };
    assert!(said("--max-concurrency 6").await);
    assert!(!said("--max-concurrency 6 --queue-order adaptive").await);
    assert!(!said("--max-concurrency 6 --queue-timeout 100ms").await);
    assert!(!said("--max-concurrency auto").await);
}
