//! A request that waits by design is not cut, and is told from a hang.

use futures_util::future::join_all;

use crate::support::*;

async fn poll(proxy: &Proxy, clients: usize, millis: u64) {
    let target = format!("/poll?ms={millis}");
    join_all((0..clients).map(|_| proxy.get(&target))).await;
}

#[tokio::test]
async fn only_an_endpoint_that_has_always_waited_looks_like_a_long_poll() {
    let (service, _) = Service::start().await;
    let run = async |was_quick: bool| {
        let proxy = Proxy::start(service, "").await;
        if was_quick {
            poll(&proxy, 4, 0).await;
            pause(500).await;
        }
        tokio::join!(poll(&proxy, 8, 3000), poll(&proxy, 4, 700));
        proxy.until("requests_total", if was_quick { 16 } else { 12 }).await;
        let findings = proxy.report().await["findings"].clone();
        (proxy, findings)
    };
    let ((proxy, findings), (_, after_a_change)) = tokio::join!(run(false), run(true));
    // The service shares its process with the other tests, so a finding about its CPU may come first.
    let is_it = |finding: &&serde_json::Value| finding["claim"] == "GET /poll looks like a long poll";
    let finding = findings.as_array().unwrap().iter().find(is_it).unwrap_or_else(|| panic!("{findings}"));
    assert!(!after_a_change.to_string().contains("long poll"), "{after_a_change}");

    let hung = proxy.ask("GET /poll?ms=60000", &[]).await;
    eventually("a hang", async || !proxy.report().await["findings"].to_string().contains("long poll")).await;
    drop(hung);

    let exempting = Proxy::start(service, finding["settings"].as_str().unwrap()).await;
    poll(&exempting, 1, 700).await;
    assert_eq!(exempting.until("streams_total", 1).await.sum("objective_misses_total"), 0.0);
}

#[tokio::test]
#[ignore = "takes a minute"]
async fn without_a_timeout_a_silent_request_loses_its_slot_and_goes_on() {
    let (service, _) = Service::start().await;
    let proxy = Proxy::start(service, "max_concurrency = 1\nmax_queue = 0").await;
    let mut waiting = proxy.ask("GET /poll?ms=66000", &[]).await;
    pause(50_000).await;
    assert_eq!(proxy.get("/").await.status, 503);
    pause(12_000).await;
    assert_eq!(proxy.get("/").await.status, 200);
    assert_eq!(proxy.metrics().await.sum("inflight_stuck_requests"), 1.0);
    assert_eq!(waiting.reply().await.status, 200);
}
