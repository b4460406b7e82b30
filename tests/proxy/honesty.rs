//! What is exported is what the clients lived through.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use futures_util::future::join_all;
use tokio::io::AsyncWriteExt;

use crate::support::*;

/// Reads a reply and closes. Gives the time from `began` until the proxy has closed too. The proxy stops its clock before
/// that, even if it loses its core right after its last write.
async fn time_to_the_end(mut peer: Peer, began: Instant) -> f64 {
    assert_eq!(peer.reply().await.status, 200);
    peer.0.shutdown().await.unwrap();
    assert_eq!(peer.rest().await, "");
    began.elapsed().as_secs_f64()
}

/// Each request's time lies between what it must have taken and what its client saw, and so do the percentiles. The
/// slack is what we claim: the histogram's 0.1%, and a millisecond.
fn assert_between(metrics: &Metrics, times: Vec<(f64, f64)>) {
    let (mut least, mut seen): (Vec<_>, Vec<_>) = times.into_iter().unzip();
    least.sort_by(f64::total_cmp);
    seen.sort_by(f64::total_cmp);
    for percentile in [50, 95, 99] {
        let index = (seen.len() * percentile).div_ceil(100) - 1;
        let shown =
            metrics.sum(&format!("window_duration_seconds view=served window=1m percentile={percentile}"));
        let range = least[index] * 0.999 - 0.001..=seen[index] * 1.001 + 0.001;
        assert!(range.contains(&shown), "p{percentile} is {shown}, outside {range:?}");
    }
    let total = metrics.sum("request_duration_seconds_sum");
    for phases in ["phase_duration_seconds_sum", "phase_seconds_total"] {
        assert!((metrics.sum(phases) - total).abs() < 1e-6, "{phases}");
    }
}

#[tokio::test]
async fn a_slow_tenth_shows_in_percentiles_and_buckets() {
    let proxy = &Proxy::start(Service::start().await.0, "workers = 2").await;
    let times = join_all((0..200).map(|index| async move {
        pause(index * 3).await;
        let (work, sent) = (if index % 10 == 0 { 410 } else { 2 }, Instant::now());
        let peer = proxy.ask(&format!("GET /?ms={work}"), &[]).await;
        (work as f64 / 1e3, time_to_the_end(peer, sent).await)
    }));
    let times = times.await;
    let metrics = proxy.settled("ok=200").await;
    let quick = times.iter().filter(|(_, seen)| *seen < 0.15).count() as f64;
    assert!((quick..=180.0).contains(&metrics.sum("honest_duration_seconds_bucket le=0.4")));
    assert_between(&metrics, times);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_frozen_proxy_counts_its_own_pause_and_the_clients_who_left() {
    let (address, service) = Service::start().await;
    let proxy = Proxy::start(address, "objective = '200ms'").await;
    proxy.until("client_connections", 0).await;
    proxy.freeze();
    let (mut waiting, leaver) = (Vec::new(), proxy.ask("GET /", &[]).await);
    for _ in 0..20 {
        waiting.push((Instant::now(), proxy.ask("GET /", &[]).await, Instant::now()));
        pause(20).await;
    }
    drop(leaver);
    pause(600).await;
    let resumed = Instant::now();
    proxy.signal(rustix::process::Signal::CONT);
    let mut times = Vec::new();
    for (began, peer, sent) in waiting {
        times.push(((resumed - sent).as_secs_f64(), time_to_the_end(peer, began).await));
    }
    let metrics = proxy.settled("ok=20 abandoned=1").await;
    assert!(metrics.sum("request_duration_seconds_sum outcome=abandoned") > 0.39);
    assert_eq!((metrics.sum("honest_duration_seconds_count"), service.received.load(SeqCst)), (21.0, 21));
    assert!(
        metrics.sum("phase_seconds_total phase=kernel") > 12.0 && metrics.sum("stalled_seconds_total") > 0.9
    );
    assert_between(&metrics, times);
}

#[tokio::test]
async fn shedding_is_charged_and_the_dead_never_reach_the_service() {
    let (address, service) = Service::start().await;
    let proxy =
        Proxy::start(address, "max_concurrency = 1\nmax_queue = 3\nqueue_timeout = '2s'\nworkers = 2").await;
    let holder = proxy.ask("GET /?ms=60000", &[]).await;
    proxy.until("pool_active", 1).await;
    let (leaver, mut late, mut later) =
        (proxy.ask("GET /", &[]).await, proxy.ask("GET /", &[]).await, proxy.ask("GET /", &[]).await);
    proxy.until("pool_queued", 3).await;
    let full = proxy.get("/").await;
    assert!(
        full.status == 503 && full.head.contains("retry-after: ") && full.head.contains("queue_full"),
        "{full:?}"
    );
    leave(leaver).await;
    for peer in [&mut late, &mut later] {
        assert!(peer.reply().await.head.contains("queue_timeout"));
    }
    drop(holder);
    let metrics = proxy.settled("shed=3 abandoned=2").await;
    assert_eq!(service.received.load(SeqCst), 1);
    assert_eq!(metrics.sum("window_duration_seconds view=honest window=1m percentile=50"), 60.0);
    assert_eq!(metrics.sum("honest_duration_seconds_bucket le=50"), 0.0);
    assert!(metrics.sum("pool_queued_seconds_total") > 3.0);
}

#[tokio::test]
async fn a_slot_is_held_until_the_body_ends() {
    let service = raw_service(async |mut peer| {
        while !peer.head().await.is_empty() {
            peer.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no").await;
            pause(300).await;
            peer.send("k").await;
        }
    });
    let proxy = Proxy::start(service.await, "max_concurrency = 1").await;
    let began = Instant::now();
    join_all([proxy.get("/"), proxy.get("/"), proxy.get("/")]).await;
    assert!(began.elapsed() >= millis(900));
    assert!(proxy.settled("ok=3").await.sum("pool_active_seconds_total") >= 0.9);
}

#[tokio::test]
async fn every_ending_is_counted_once_with_its_reason() {
    let socket = unused_port();
    let settings = "[[route]]\nname = 'strict'\npath = '/strict'\nerror_codes = [404]\n[[route]]\nname = 'brief'\npath = '/brief'\ntimeout = '200ms'";
    let proxy = Proxy::start(socket.local_addr().unwrap(), settings).await;
    assert!(proxy.get("/").await.head.contains("proxy-status: truetail; error=connection_refused"));
    Service::new(9).listen(socket, false);
    for (target, status) in [
        ("/?status=404", 404),
        ("/strict?status=404", 404),
        ("/?status=503", 503),
        ("/?status=429", 429),
        ("/brief?ms=9000", 504),
    ] {
        assert_eq!(proxy.get(target).await.status, status);
    }
    assert!(proxy.connect().await.send("nonsense\r\n\r\n").await.reply().await.head.contains("malformed"));
    proxy.connect().await.send("GET / HT").await;
    proxy.connect().await.send("\r\n").await;
    proxy.connect().await;
    let metrics = proxy.settled("ok=1 error=3 timeout=1 abandoned=1 rejected=2").await;
    for (reason, count) in [
        ("refused", 1),
        ("service_status", 2),
        ("rate_limited", 1),
        ("reply_timeout", 1),
        ("malformed", 1),
        ("client_left", 1),
    ] {
        assert_eq!(metrics.sum(&format!("failures_total reason={reason}")), f64::from(count), "{reason}");
    }
    assert_eq!((metrics.sum("requests_total"), metrics.sum("requests_total code=499")), (8.0, 1.0));
}

#[tokio::test]
async fn a_hang_shows_while_it_lasts() {
    let proxy = Proxy::start(Service::start().await.0, "objective = '100ms'").await;
    let hanging = join_all((0..5).map(|_| proxy.ask("GET /?ms=60000", &[]))).await;
    let during = proxy.until("objective_misses_total", 5).await;
    assert_eq!(
        (during.sum("inflight_requests"), during.sum("window_requests view=honest window=10s")),
        (5.0, 5.0)
    );
    assert!(during.sum("window_duration_seconds view=honest window=10s percentile=50") > 0.1);
    leave(hanging).await;
    assert_eq!(proxy.settled("abandoned=5").await.sum("objective_requests_total"), 5.0);
}

#[tokio::test]
async fn probes_pass_a_full_pool_and_are_only_counted() {
    let settings =
        "max_concurrency = 1\nmax_queue = 0\n[[route]]\nname = 'health'\npath = '/up'\nprobe = true";
    let proxy = Proxy::start(Service::start().await.0, settings).await;
    let _holder = proxy.ask("GET /?ms=60000", &[]).await;
    proxy.until("pool_active", 1).await;
    assert_eq!(proxy.get("/up").await.status, 200);
    assert_eq!(proxy.until("requests_total route=health", 1).await.0.matches("\"health\"").count(), 1);
}

#[tokio::test]
async fn no_request_makes_a_series_beyond_method_and_code() {
    let proxy = Proxy::start(Service::start().await.0, "dependencies = false").await;
    let series = |metrics: Metrics| metrics.0.lines().filter(|line| !line.starts_with('#')).count();
    let (before, mut peer) = (series(proxy.metrics().await), proxy.connect().await);
    for index in 0..50 {
        peer.ask(&format!("M{index} /{index}"), &[]).await.reply().await;
    }
    let after = proxy.settled("ok=50").await;
    assert_eq!(after.sum("requests_total method=_OTHER code=200"), 50.0);
    assert!(before <= 1000 && series(after) == before + 1);
}

#[tokio::test]
async fn time_goes_to_the_phase_that_took_it_and_idle_time_to_none() {
    let proxy = Proxy::start(
        Service::start().await.0,
        "request_start_header = 'X-Request-Start'\nserver_timing = true",
    )
    .await;
    let mut peer = proxy.connect().await;
    peer.ask("GET /", &["X-Request-Start: yesterday"]).await.reply().await;
    pause(1500).await;
    let (began, stamp) =
        (Instant::now(), SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() - 2000);
    peer.send("POST /?ms=200 HTTP/1.1\r\n").await;
    pause(400).await;
    peer.send(format!("Host: a\r\nX-Request-Start: t={stamp}\r\nContent-Length: 1\r\n\r\n")).await;
    proxy.until("pool_active", 1).await;
    pause(400).await;
    assert!(peer.send("x").await.reply().await.head.contains("server-timing: front;dur=2"));
    let (seen, metrics) = (began.elapsed().as_secs_f64(), proxy.settled("ok=2").await);
    for (phase, least) in [("front", 2.0), ("read", 0.2), ("upload", 0.2), ("upstream", 0.2)] {
        assert!(metrics.sum(&format!("phase_seconds_total phase={phase}")) >= least, "{phase}");
    }
    assert!(metrics.sum("request_duration_seconds_sum") < 2.0 + seen + 1.0);
    assert_eq!(
        (metrics.sum("phase_seconds_total phase=queue"), metrics.sum("request_start_ignored_total")),
        (0.0, 1.0)
    );
}

#[test]
fn the_demo_measures_what_it_shows() {
    let (code, table, _) = run(truetail().args(["demo", "--duration", "4s"]));
    let millis = |name: &str| -> f64 {
        let row = table.lines().find_map(|line| line.trim().strip_prefix(name)).expect(&table);
        row.split_whitespace().next().unwrap().parse().unwrap()
    };
    let truth = millis("p99 of the open-loop client: the truth");
    let measured = millis("truetail's p99");
    assert!(code == 0 && truth > 400.0 && measured > 400.0 && millis("The mean") < truth, "{table}");
    // Each request's time in the proxy lies within its time at the client, so however noisy the machine is, only
    // the histogram's 0.1% and the table's rounding can put the proxy's p99 above the client's.
    assert!(measured <= truth * 1.002 + 0.1, "{table}");
}

#[tokio::test]
async fn a_client_that_leaves_behind_an_unread_body_frees_its_place_in_the_queue() {
    let proxy = Proxy::start(Service::start().await.0, "max_concurrency = 1\nqueue_timeout = '60s'").await;
    let _holder = proxy.ask("GET /?ms=60000", &[]).await;
    proxy.until("pool_active", 1).await;
    let mut waiter = proxy.ask("POST /", &["Content-Length: 40000"]).await;
    waiter.send([b'x'; 40_000]).await;
    proxy.until("pool_queued", 1).await;
    leave(waiter).await;
    assert_eq!(proxy.until("pool_queued", 0).await.sum("failures_total outcome=shed"), 0.0);
}

#[tokio::test]
async fn the_proxys_own_stall_is_blamed_on_neither_side() {
    let proxy = Proxy::start(Service::start().await.0, "timeout = '2s'\nclient_timeout = '2s'").await;
    let (mut waiting, mut sending) = (proxy.ask("GET /?ms=1000", &[]).await, proxy.connect().await);
    sending.send("GET / HTTP/1.1\r\n").await;
    proxy.until("pool_active", 1).await;
    pause(200).await;
    proxy.freeze();
    sending.send("Host: a\r\n\r\n").await;
    pause(2300).await;
    proxy.signal(rustix::process::Signal::CONT);
    assert_eq!([waiting.reply().await.status, sending.reply().await.status], [200, 200]);
}
