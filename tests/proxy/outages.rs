//! Never green in an outage: what the metrics, the banner and `report` say while the service fails.

use futures_util::future::join_all;

use crate::support::*;

/// Waits until `report` says these words, and checks that the banner and the exit status agree.
async fn assert_unwell(proxy: &Proxy, words: &str) -> serde_json::Value {
    let says = async || proxy.report().await["verdict"]["sentence"].as_str().unwrap().contains(words);
    eventually(words, says).await;
    let banner = proxy.banner().await;
    assert!(banner.contains(words), "{banner}");
    assert_eq!(command(&format!("report {} --objective 30s", proxy.admin)).await.0, 1);
    let report = proxy.report().await;
    assert_eq!(report["verdict"]["state"], "unwell");
    report
}

async fn leave_after(proxy: &Proxy, start: u64, target: &str, patience: u64) {
    pause(start).await;
    let _caller = proxy.ask(&format!("GET {target}"), &[]).await;
    pause(patience).await;
}

#[tokio::test]
async fn a_dead_service_is_named_with_the_reason_that_was_recorded() {
    let port = unused_port();
    let proxy = Proxy::start(port.local_addr().unwrap(), "").await;
    for _ in 0..50 {
        assert_eq!(proxy.get("/").await.status, 502);
    }
    let findings = assert_unwell(&proxy, "The service is down").await["findings"].to_string();
    assert!(findings.contains("refused all 50 connections"), "{findings}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_death_and_each_restart_show_without_traffic() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let restart = || {
        let _ = std::fs::remove_file(&path);
        std::os::unix::net::UnixListener::bind(&path).unwrap()
    };
    let mut listener = restart();
    let proxy = Proxy::start(format!("unix:{}", path.display()), "").await;
    proxy.until("upstream_up", 1).await;
    for restarts in 1..=3 {
        // No scrape falls between the two, as in a quick crash loop.
        drop(listener);
        listener = restart();
        assert_eq!(proxy.until("upstream_outages_total", restarts).await.sum("upstream_up"), 1.0);
    }
    drop(listener);
    assert!(proxy.until("upstream_up", 0).await.values("requests_total").is_empty());
    assert_unwell(&proxy, "The service is down").await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_frozen_service_shows_in_its_accept_queue_without_traffic() {
    let never_accepts = unused_port().listen(8).unwrap();
    let proxy = Proxy::start(never_accepts.local_addr().unwrap(), "").await;
    assert_eq!(proxy.until("accept_queue side=upstream", 1).await.sum("upstream_up"), 1.0);
}

#[tokio::test]
async fn callers_who_give_up_on_a_frozen_service_are_unserved_unless_a_grace_is_set() {
    for (grace, misses) in [("", 50.0..=60.0), ("abandon_grace = '30s'", 0.0..=0.0)] {
        let proxy = Proxy::start(
            Service::start().await.0,
            &format!("objective = '30s'\ndependencies = false\n{grace}"),
        )
        .await;
        join_all((0..60).map(|index| leave_after(&proxy, index * 10, "/?ms=60000", 400))).await;
        let metrics = proxy.settled("abandoned=60").await;
        assert!(misses.contains(&metrics.sum("objective_misses_total")), "{grace}");
        assert_unwell(&proxy, "were abandoned").await;
    }
}

#[tokio::test]
async fn callers_who_leave_sooner_than_answers_come_are_impatient() {
    let proxy = Proxy::start(Service::start().await.0, "objective = '30s'").await;
    let answered = async || join_all((0..40).map(|_| proxy.get("/?ms=1000"))).await;
    answered().await;
    let leavers = join_all((0..20).map(|index| leave_after(&proxy, index * 10, "/?ms=60000", 100)));
    tokio::join!(answered(), leavers);
    assert_eq!(proxy.settled("ok=80 abandoned=20").await.sum("objective_misses_total"), 0.0);
    assert_eq!(proxy.report().await["verdict"]["state"], "well");
}

#[tokio::test]
async fn two_callers_who_wait_on_a_frozen_service_end_the_green() {
    let proxy = Proxy::start(Service::start().await.0, "objective_ratio = 0.9").await;
    for _ in 0..300 {
        proxy.get("/").await;
    }
    let _callers = join_all([(); 2].map(|()| proxy.ask("GET /?ms=60000", &[]))).await;
    proxy.until("inflight_stuck_requests", 2).await;
    assert_unwell(&proxy, "has answered nobody").await;
}

#[tokio::test]
async fn a_route_without_a_clock_can_fail() {
    let settings = "[[route]]\nname = 'poll'\npath = '/poll'\nclock = 'none'";
    let proxy = Proxy::start(Service::start().await.0, settings).await;
    proxy.get("/").await;
    join_all((0..10).map(|_| proxy.get("/poll?status=500"))).await;
    let metrics = proxy.until("failures_total route=poll reason=service_status", 10).await;
    assert_eq!(metrics.sum("requests_total route=poll"), 10.0);
    assert_unwell(&proxy, "10 of 10 requests to the route").await;
}

#[tokio::test]
async fn a_queue_that_outlasts_the_timeout_has_buckets_and_is_no_hang() {
    let settings = "timeout = '1s'\nobjective = '900ms'\nmax_concurrency = 1";
    let proxy = Proxy::start(Service::start().await.0, settings).await;
    let stuck_meanwhile = async {
        pause(2000).await;
        proxy.metrics().await.sum("inflight_stuck_requests")
    };
    let (_, stuck) = tokio::join!(join_all((0..30).map(|_| proxy.get("/?ms=100"))), stuck_meanwhile);
    assert_eq!(stuck, 0.0);
    let metrics = proxy.settled("ok=30").await;
    let up_to = |bound: &str| metrics.sum(&format!("honest_duration_seconds_bucket le={bound}"));
    assert!(up_to("2.5") <= 25.0 && up_to("10") == 30.0, "{}", metrics.0);
}
