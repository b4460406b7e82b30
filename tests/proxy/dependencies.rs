//! The service's calls, seen through the kernel.

use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use crate::support::*;

fn find(document: &Value, store: SocketAddr) -> Value {
    let all = document["dependencies"].as_array().unwrap();
    all.iter().find(|each| each["address"] == store.to_string()).cloned().unwrap_or_default()
}

async fn start(service: SocketAddr, store: SocketAddr, settings: &str) -> Proxy {
    let named = format!("{settings}\n[[dependency]]\nname = \"orders\"\naddress = \":{}\"", store.port());
    let proxy = Proxy::start(service, &named).await;
    proxy.get("/").await;
    proxy
}

async fn drive(proxy: &Proxy, clients: usize, requests_each: usize) {
    let client = async || {
        for _ in 0..requests_each {
            proxy.get("/").await;
        }
    };
    join_all((0..clients).map(|_| client())).await;
}

#[tokio::test]
async fn a_full_pool_is_timed_named_and_merged_over_a_fleet() {
    if ran_alone().await {
        return;
    }
    let (store, _task) = store("[::1]:0").await;
    let proxy = start(pooled_service(store, 4, Arc::new(30.into())).await, store, "").await;
    eventually("the pool", async || find(&proxy.snapshot().await, store)["connections"] == 4).await;
    drive(&proxy, 8, 50).await;

    let snapshot = proxy.snapshot().await;
    let seen = find(&snapshot, store);
    let number = |field: &str| seen[field].as_f64().unwrap_or_else(|| panic!("{field}: {seen}"));
    assert_eq!((&seen["name"], number("pool_size")), (&"orders".into(), 4.0));
    assert!(
        (1.8..2.2).contains(&number("calls_per_request")) && number("seconds_per_call") > 0.0255,
        "{seen}"
    );
    assert!(number("full_ratio") > 0.2, "{seen}");
    assert_eq!(snapshot["dependencies"].as_array().unwrap().len(), 1);
    let metrics = proxy.metrics().await;
    assert_eq!(metrics.sum("dependency_connections dependency=orders"), 4.0);
    assert!(metrics.sum("dependency_waiting_seconds_total dependency=orders") > 20.0);
    assert!((1.0..78.0).contains(&metrics.sum("estimated_dependency_capacity_rps dependency=orders")));
    assert!(metrics.sum("service_resident_memory_bytes") > 1e6);

    let file = proxy.file("snapshot.json");
    std::fs::write(&file, snapshot.to_string()).unwrap();
    let (_, json, _) = command(&format!("report {0} {0} --format json", file.display())).await;
    let fleet: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(find(&fleet, store)["connections"], 8);
    assert!(
        (find(&fleet, store)["calls_per_request"].as_f64().unwrap() - number("calls_per_request")).abs()
            < 0.001
    );
    assert!(fleet["time_split"]["dependencies"]["orders"].as_f64().unwrap() > 0.045);

    let mut stranger = Peer::connect(proxy.admin).await;
    let withheld =
        stranger.ask("GET /api/v1/snapshot", &["x-forwarded-for: 203.0.113.9"]).await.reply().await.body;
    assert!(withheld.contains("\"orders\"") && !withheld.contains(&store.to_string()));
}

#[tokio::test]
async fn a_neighbours_connection_is_left_out_and_the_setting_turns_all_off() {
    let (store, _task) = store("127.0.0.1:0").await;
    let _neighbours = TcpStream::connect(store).await.unwrap();
    let (called, _) = Service::start().await;
    // The service is another proxy, so that it has a process of its own.
    let service = Proxy::start(called, "dependencies = false").await;
    let proxy = Proxy::start(service.address, "").await;
    let _open = proxy.ask("GET /?ms=60000", &[]).await;
    eventually("the call", async || find(&proxy.snapshot().await, called)["connections"] == 1).await;
    assert_eq!(proxy.snapshot().await["dependencies"].as_array().unwrap().len(), 1);
    let off = service.snapshot().await;
    assert_eq!(off["dependencies"], Value::Array(Vec::new()));
    assert_eq!(off["dependencies_unseen"], "the setting dependencies is false");
}

#[tokio::test]
async fn writes_that_get_no_answer_have_a_reason_and_no_time() {
    if ran_alone().await {
        return;
    }
    let (store, _task) = store("127.0.0.1:0").await;
    let connection = Arc::new(Mutex::new(TcpStream::connect(store).await.unwrap()));
    let service = service_that(move || {
        let connection = connection.clone();
        async move {
            connection.lock().await.write_u8(0).await.unwrap();
            pause(50).await;
        }
    });
    let proxy = start(service.await, store, "").await;
    drive(&proxy, 1, 40).await;
    let seen = find(&proxy.snapshot().await, store);
    assert_eq!((&seen["reason"], &seen["seconds_per_call"]), (&"one_way".into(), &Value::Null), "{seen}");
    let metrics = proxy.metrics().await;
    assert_eq!(metrics.sum("dependency_connections dependency=orders"), 1.0);
    assert!(metrics.values("dependency_waiting_seconds_total dependency=orders").is_empty());
}

#[tokio::test]
async fn replies_that_the_service_leaves_unread_are_not_the_dependencys_time() {
    if ran_alone().await {
        return;
    }
    let (store, _task) = store("127.0.0.1:0").await;
    let connection = Arc::new(Mutex::new(TcpStream::connect(store).await.unwrap()));
    let service = service_that(move || {
        let connection = connection.clone();
        async move {
            let mut connection = connection.lock().await;
            connection.write_u8(1).await.unwrap();
            pause(500).await;
            connection.read_u8().await.unwrap();
        }
    });
    let proxy = start(service.await, store, "").await;
    drive(&proxy, 1, 8).await;
    let metrics = proxy.metrics().await;
    let unread = metrics.sum("dependency_unread_seconds_total dependency=orders");
    assert!(unread > 2.0 && metrics.sum("dependency_waiting_seconds_total dependency=orders") < unread / 2.0);
}

#[tokio::test]
async fn connections_that_get_no_answer_to_their_syn_have_failed_to_open() {
    if ran_alone().await {
        return;
    }
    let listener = unused_port().listen(0).unwrap();
    let store = listener.local_addr().unwrap();
    let _fills_its_queue = TcpStream::connect(store).await.unwrap();
    let service = service_that(move || async move {
        let _ = tokio::time::timeout(millis(4000), TcpStream::connect(store)).await;
    });
    let proxy = start(service.await, store, "").await;
    drive(&proxy, 3, 1).await;
    assert!(proxy.metrics().await.sum("dependency_failed_opens_total dependency=orders") >= 3.0);
}

#[tokio::test]
async fn refused_connections_are_put_down_to_the_dependency_that_has_gone() {
    if ran_alone().await {
        return;
    }
    let (store, task) = store("127.0.0.1:0").await;
    let _connection = TcpStream::connect(store).await.unwrap();
    let service = service_that(move || async move { drop(TcpStream::connect(store).await) });
    let proxy = start(service.await, store, "").await;
    proxy.until("dependency_connections dependency=orders", 1).await;
    task.abort();
    eventually("failed opens", async || {
        proxy.get("/").await;
        proxy.metrics().await.sum("dependency_failed_opens_total dependency=orders") >= 10.0
    })
    .await;
}
