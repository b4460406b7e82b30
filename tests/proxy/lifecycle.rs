//! Readiness, drain, reload and logs.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::Value;

use crate::http2::{answer, ask, handshake, request};
use crate::support::*;

#[tokio::test]
async fn a_drain_loses_no_request() {
    let socket = unused_port();
    let mut proxy = Proxy::start(socket.local_addr().unwrap(), "drain_delay = '1500ms'\nworkers = 2").await;
    assert_eq!(get(proxy.admin, "/readyz").await.status, 503);
    Service::new(9).listen(socket, false);
    eventually("readiness", async || get(proxy.admin, "/readyz").await.status == 200).await;
    let (mut slow, mut idle) = (proxy.ask("GET /?ms=2500", &[]).await, proxy.connect().await);
    let multiplexed = ask(&handshake(proxy.connect().await.0).await, request("GET", "/?ms=2500"));
    proxy.signal(Signal::TERM);
    eventually("unreadiness", async || get(proxy.admin, "/readyz").await.status == 503).await;
    assert_eq!(proxy.get("/").await.status, 200);
    let last = slow.reply().await;
    assert!(last.status == 200 && last.head.contains("connection: close"));
    assert_eq!((answer(multiplexed).await.unwrap().0, idle.rest().await), (200, String::new()));
    assert!(proxy.exit().await.success() && !proxy.log().contains("run out"));
}

#[tokio::test]
async fn a_drain_waits_for_an_upload_that_outlasts_its_reply() {
    let (tell, mut told) = tokio::sync::mpsc::channel(1);
    let service = raw_service(move |mut peer| {
        let tell = tell.clone();
        async move {
            peer.head().await;
            tell.send(peer.send(OK).await.until("late").await).await.unwrap();
        }
    });
    let mut proxy = Proxy::start(service.await, "").await;
    let head = request("PUT", "/").header("content-length", 4).body(()).unwrap();
    let (response, mut body) = handshake(proxy.connect().await.0).await.send_request(head, false).unwrap();
    assert_eq!(answer(response).await.unwrap().0, 200);
    proxy.signal(Signal::TERM);
    pause(1200).await;
    body.send_data("late".into(), true).unwrap();
    assert_eq!(told.recv().await.unwrap(), "late");
    assert!(proxy.exit().await.success());
}

#[tokio::test]
async fn what_the_deadline_cuts_is_in_the_final_scrape() {
    let settings = "drain_timeout = '200ms'\nfinal_scrape = '1m'\nmax_concurrency = 2";
    let mut proxy = Proxy::start(Service::start().await.0, settings).await;
    let _not_reading = proxy.ask("GET /?size=30000000", &[]).await;
    let mut waiting = [proxy.ask("GET /?ms=60000", &[]).await, proxy.ask("GET /?ms=60000", &[]).await];
    proxy.until("inflight_requests", 3).await;
    proxy.signal(Signal::TERM);
    for peer in &mut waiting {
        assert!(peer.reply().await.head.contains("\"drain\""));
    }
    eventually("the wait", async || proxy.log().contains("waiting for a final scrape")).await;
    assert_eq!(proxy.metrics().await.outcomes(), "shed=3");
    assert!(proxy.exit().await.success());
}

#[tokio::test]
async fn a_reload_keeps_requests_and_counters_and_a_bad_one_changes_nothing() {
    let route = |name: &str| format!("[[route]]\nname = '{name}'\npath = '/{name}'\n");
    let proxy =
        Proxy::start(Service::start().await.0, &format!("max_concurrency = 1\n{}", route("old"))).await;
    proxy.get("/old").await;
    let _holder = proxy.ask("GET /?ms=60000", &[]).await;
    proxy.until("inflight_requests route=default", 1).await;
    let mut queued = proxy.ask("GET /old", &[]).await;
    proxy.until("pool_queued", 1).await;

    let metrics = proxy
        .reload(&format!("max_concurrency = 2\nobjective = '137ms'\nworkers = 2\n{}", route("new")))
        .await;
    assert_eq!((metrics.sum("pool_limit"), metrics.sum("objective_seconds route=new")), (2.0, 0.137));
    assert_eq!(queued.reply().await.status, 200);
    let metrics = proxy.reload("max_concurrency = many").await;
    assert_eq!((metrics.sum("config_last_reload_successful"), metrics.sum("pool_limit")), (0.0, 2.0));
    eventually("the complaints", async || {
        proxy.log().contains("settings.toml:1") && proxy.log().contains("only with a restart")
    })
    .await;
    proxy.get("/new").await;
    let metrics = proxy.until("honest_duration_seconds_count", 3).await;
    assert_eq!(
        (
            metrics.sum("requests_total route=old"),
            metrics.values("honest_duration_seconds_bucket le=0.137").len()
        ),
        (2.0, 3)
    );
}

#[tokio::test]
async fn the_access_log_has_the_slow_and_the_unserved_and_no_secrets() {
    let settings = "access_log = 'access.log'\naccess_log_filter = 'slow'\n[[route]]\nname = 'tight'\npath = '/tight'\nobjective = '10ms'\n\
                    [[route]]\nname = 'loose'\npath = '/{x}'\nobjective = '30s'";
    let mut proxy = Proxy::start(Service::start().await.0, settings).await;
    let trace = "0123456789abcdef0123456789abcdef";
    let headers = ["Authorization: secret", &format!("traceparent: 00-{trace}-00000000000000a1-01")];
    for line in ["GET /quick", "GET /tight?ms=50&secret", "GET /a\"b?status=500"] {
        proxy.ask(line, &headers).await.reply().await;
    }
    proxy.signal(Signal::TERM);
    proxy.exit().await;
    let log = std::fs::read_to_string(proxy.file("access.log")).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.len() == 2 && !log.contains("secret"), "{log}");
    assert!(lines[0]["trace_id"] == trace && lines[0]["phases"]["upstream"].as_f64().unwrap() >= 0.05);
    assert!(
        lines[1]["path"] == "/a\"b" && lines[1]["reason"] == "service_status" && lines[1]["honest"] == 60.0
    );
}

#[tokio::test]
async fn a_blocked_log_blocks_neither_traffic_nor_the_exit() {
    let mut command = truetail();
    command.stdout(Stdio::piped());
    let mut proxy = Proxy::start_with(command, Service::start().await.0, "access_log = 'stdout'").await;
    let (mut peer, line) = (proxy.connect().await, format!("GET /{}?size=1", "p".repeat(2000)));
    for _ in 0..2500 {
        assert_eq!(peer.ask(&line, &[]).await.reply().await.status, 200);
    }
    assert!(proxy.metrics().await.sum("log_lines_dropped_total log=access") > 0.0);
    proxy.signal(Signal::TERM);
    assert!(proxy.exit().await.success());
}
