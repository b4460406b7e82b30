//! One incident is one finding with its measured cause, in the report, the log, the metrics and the page.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

/// Sends twenty requests a second, whether or not answers come.
async fn load(proxy: &Proxy, seconds: u64, line: &str, headers: &[&str]) {
    let request = async |index: u64| {
        pause(50 * index).await;
        proxy.ask(line, headers).await.reply().await;
    };
    join_all((0..20 * seconds).map(request)).await;
}

async fn report_of(words: String) -> Value {
    serde_json::from_str(&command(&format!("report {words} --format json")).await.1).unwrap()
}

fn now() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

#[tokio::test]
async fn a_slower_dependency_is_named_logged_and_exported_until_it_has_ended() {
    if ran_alone().await {
        return;
    }
    let (store, _task) = store("127.0.0.1:0").await;
    let time = Arc::new(AtomicU8::new(5));
    let service = pooled_service(store, 30, time.clone()).await;
    let proxy = Proxy::start(service, "objective = '350ms'\naccess_log = 'access.log'").await;
    load(&proxy, 8, "GET /orders", &[]).await;
    time.store(250, SeqCst);
    let began = now();
    load(&proxy, 8, "GET /orders", &[]).await;

    let report = proxy.report().await;
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([&finding["kind"], &finding["endpoint"]], ["slow_dependency", "GET /orders"], "{finding}");
    assert!(
        finding["dependency"].as_str().unwrap().contains(&store.to_string()) && finding["ended"].is_null()
    );
    assert!((finding["began"].as_f64().unwrap() - began).abs() <= 5.0, "{finding}");
    assert!(proxy.banner().await.contains("GET /orders is slow: slower calls"));
    assert_eq!(proxy.until("incident_open kind=slow_dependency", 1).await.sum("incident_open"), 1.0);
    let mut stranger = Peer::connect(proxy.admin).await;
    for path in ["/api/v1/snapshot", "/page/view"] {
        let shown =
            stranger.ask(&format!("GET {path}"), &["x-forwarded-for: 203.0.113.9"]).await.reply().await.body;
        assert!(!shown.contains("/orders") && !shown.contains(&store.to_string()), "{path}");
    }

    time.store(5, SeqCst);
    load(&proxy, 14, "GET /orders", &[]).await;
    eventually("the end", async || proxy.log().contains("an incident has ended")).await;
    assert_eq!(
        (proxy.log_lines("kind", "slow_dependency").len(), proxy.metrics().await.sum("incident_open")),
        (2, 0.0)
    );
    // A log knows no dependency, and must not guess one.
    let logged = &report_of(proxy.file("access.log").display().to_string()).await["findings"][0];
    assert!(
        logged["confidence"] == "low"
            && logged["dependency"].is_null()
            && logged["ended"].as_f64().unwrap() > began + 3.0,
        "{logged}"
    );
}

#[tokio::test]
async fn a_frozen_service_is_a_pause_that_is_over() {
    let (called, _) = Service::start().await;
    // The service is another proxy, so that it has a process of its own.
    let service = Proxy::start(called, "").await;
    let proxy = Proxy::start(service.address, "objective = '1s'").await;
    let freeze = async {
        pause(7000).await;
        service.freeze();
        pause(5000).await;
        service.signal(Signal::CONT);
    };
    tokio::join!(load(&proxy, 20, "GET /", &[]), freeze);
    let finding = &proxy.report().await["findings"][0];
    assert!(finding["kind"] == "service_paused" && finding["ended"].is_i64(), "{finding}");
}

#[tokio::test]
async fn one_bad_instance_is_named() {
    let (service, _) = Service::start().await;
    let fleet = join_all([0, 1, 2].map(|_| Proxy::start(service, ""))).await;
    let lines = ["GET /pay", "GET /pay?status=503", "GET /pay"];
    join_all(fleet.iter().zip(lines).map(|(proxy, line)| load(proxy, 3, line, &[]))).await;
    let report = report_of(format!("{} {} {}", fleet[0].admin, fleet[1].admin, fleet[2].admin)).await;
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([&finding["kind"], &finding["source"]], ["bad_instance", &fleet[1].admin.to_string()]);
    assert!(
        report["verdict"]["sentence"]
            .as_str()
            .unwrap()
            .starts_with("GET /pay fails with 503 at the instance")
    );
}

#[tokio::test]
async fn callers_are_counted_by_address_or_by_a_hash_of_their_key() {
    let (service, _) = Service::start().await;
    let proxy = Proxy::start(service, "caller_header = 'x-api-key'\naccess_log = 'access.log'").await;
    tokio::join!(
        load(&proxy, 2, "GET /", &["x-api-key: abc"]),
        load(&proxy, 1, "GET /", &["x-forwarded-for: 203.0.113.9"])
    );
    proxy.access_lines(60).await;
    for source in [proxy.admin.to_string(), proxy.file("access.log").display().to_string()] {
        let report = report_of(format!("{source} --by caller")).await;
        let parts = report["parts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|part| format!("{} {}", part["name"], part["count"]));
        // These are the first digits of the SHA-256 of "abc".
        assert_eq!(parts.collect::<Vec<_>>(), ["\"#ba7816bf\" 40", "\"203.0.113.9\" 20"]);
    }
}

#[tokio::test]
async fn an_endpoint_has_its_own_verdict_and_failures_and_a_readable_name() {
    let (service, _) = Service::start().await;
    let proxy = Proxy::start(service, "").await;
    let cafe = "/caf%C3%A9";
    load(&proxy, 1, &format!("GET {cafe}?status=500"), &["x-request-id: first"]).await;
    tokio::join!(load(&proxy, 3, "GET /pay?status=503", &[]), load(&proxy, 1, "GET /cart", &[]));
    let view = async |endpoint: &str| -> Value {
        let query = format!("/page/view?endpoint=GET+{}", endpoint.replace('%', "%25"));
        serde_json::from_str(&get(proxy.admin, &query).await.body).unwrap()
    };
    let [cart, cafe] = [view("/cart").await, view(cafe).await];
    let shown = |view: &Value, place: &str| view["fragments"][place].as_str().unwrap().to_owned();
    assert!(shown(&cart, "verdict").contains("GET /cart meets its objective") && cart["title"] == "Unwell");
    assert!(
        shown(&cafe, "verdict").contains("GET /café misses")
            && shown(&cafe, "failures").contains(">first</button>"),
        "{cafe}"
    );
    assert!(shown(&cafe, "views").contains("<td>unserved</td>") && !shown(&cafe, "views").contains("<td>60"));
}
