//! GraphQL and JSON-RPC have an endpoint for each operation, and their failures inside a 200 are errors.

use std::net::SocketAddr;

use crate::support::*;

const OUTAGE: &str = r#"{"errors":[{"message":"the database is gone","path":["orders"]}],"data":null}"#;

/// `Orders` fails, `Typo` is refused, `Stuck` hangs, and `Large` fails before a megabyte of data.
async fn graphql() -> SocketAddr {
    raw_service(async |mut peer| {
        let mut request = peer.head().await;
        if request.starts_with("POST") {
            request = peer.until("\n").await;
        }
        let body = match () {
            () if request.contains("Orders") => OUTAGE.to_owned(),
            () if request.contains("Typo") => r#"{"errors":[{"message":"no such field"}]}"#.to_owned(),
            () if request.contains("Large") => {
                OUTAGE.replace("null", &format!("\"{}\"", "x".repeat(1 << 20)))
            }
            () if request.contains("Stuck") => return pause(60_000).await,
            () => r#"{"data":{"cart":{"errors":[]}}}"#.to_owned(),
        };
        peer.send(format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len()))
            .await;
        // The body comes by itself, so that a large one could take the bypass.
        pause(5).await;
        peer.send(body).await;
    })
    .await
}

async fn post(proxy: &Proxy, path: &str, body: &str) -> Peer {
    let mut peer =
        proxy.ask(&format!("POST {path}"), &[&format!("Content-Length: {}", body.len() + 1)]).await;
    peer.send(format!("{body}\n")).await;
    peer
}

async fn call(proxy: &Proxy, name: &str) -> Peer {
    post(proxy, "/graphql", &format!(r#"{{"variables":{{"key":"hunter"}},"query":"query {name} {{ a }}"}}"#))
        .await
}

fn operations(snapshot: &serde_json::Value) -> Vec<String> {
    let all = snapshot["endpoints"].as_array().unwrap().iter();
    let mut names: Vec<_> = all.map(|each| format!("{} {}", each["operation"], each["misses"])).collect();
    names.sort();
    names
}

#[tokio::test]
async fn an_outage_inside_200s_fails_the_gate_and_names_its_operation() {
    let proxy = Proxy::start(graphql().await, "objective = '10s'\naccess_log = 'access.log'").await;
    for name in ["Cart", "Orders", "Typo"].repeat(8).into_iter().chain(["OrdersOfAnn"]) {
        assert_eq!(call(&proxy, name).await.reply().await.status, 200);
    }
    let metrics = proxy.settled("ok=16 error=9").await;
    assert_eq!(metrics.sum("failures_total reason=error_in_body"), 9.0);
    assert_eq!(metrics.sum("requests_total code=200"), 25.0);
    assert!(!metrics.0.contains("Orders"));
    let snapshot = proxy.snapshot().await;
    assert_eq!(operations(&snapshot), ["\"Cart\" 0", "\"Orders\" 8", "\"{rare}\" 1"]);
    assert!(snapshot["slowest"].as_array().unwrap().iter().any(|each| each["operation"] == "Orders"));
    assert_eq!(proxy.access_lines(25).await[1]["operation"], "Orders");
    let written = format!("{snapshot}{}", proxy.log());
    assert!(["hunter", "is gone", "Ann", "Typo"].iter().all(|secret| !written.contains(secret)), "{written}");
    for source in [proxy.admin.to_string(), proxy.file("access.log").display().to_string()] {
        let (code, text, _) = command(&format!("report {source} --objective 10s")).await;
        assert!(code == 1 && text.contains("POST /graphql Orders fails"), "{text}");
    }
    assert_eq!(command(&format!("routes {}", proxy.admin)).await.1.matches("[[route]]").count(), 1);
    let mut stranger = Peer::connect(proxy.admin).await;
    assert!(!stranger.ask("GET /api/v1/snapshot", &[]).await.reply().await.body.contains("Orders"));
}

#[tokio::test]
async fn a_get_and_a_large_reply_are_read_too_and_pass_unchanged() {
    let proxy = Proxy::start(graphql().await, "").await;
    assert_eq!(proxy.get("/graphql?query=query+Orders%7Ba%7D").await.body, OUTAGE);
    assert_eq!(
        call(&proxy, "Large").await.reply().await.body.replace('x', ""),
        OUTAGE.replace("null", "\"\"")
    );
    proxy.settled("error=2").await;
}

#[tokio::test]
async fn a_request_that_hangs_has_its_operation() {
    let proxy = Proxy::start(graphql().await, "objective = '50ms'").await;
    let _peers = futures_util::future::join_all([(); 6].map(|()| call(&proxy, "Stuck"))).await;
    proxy.until("inflight_stuck_requests", 6).await;
    let snapshot = proxy.snapshot().await;
    assert_eq!(operations(&snapshot), ["\"Stuck\" 6"]);
    assert_eq!(snapshot["routes"][0]["oldest_in_flight"][0]["operation"], "Stuck");
}

#[tokio::test]
async fn it_can_be_switched_off_for_all_or_for_a_route() {
    let route = "objective = '10s'\n[[route]]\nname = 'a'\npath = '/graphql'\n";
    for settings in [format!("operations = false\n{route}"), format!("{route}operations = false")] {
        let proxy = Proxy::start(graphql().await, &settings).await;
        call(&proxy, "Orders").await.reply().await;
        proxy.settled("ok=1").await;
        assert_eq!(operations(&proxy.snapshot().await), ["null 0"]);
    }
}

#[tokio::test]
async fn a_failure_in_an_event_stream_stands_though_its_client_then_leaves() {
    let service = raw_service(async |mut peer| {
        peer.head().await;
        peer.begin_chunks("text/event-stream")
            .await
            .chunk("data: {\"method\":\"notifications/progress\"}\n\n")
            .await;
        pause(20).await;
        peer.chunk("data: {\"id\":1,\"err").await.chunk("or\":{\"code\":-32603}}\n\n").await.rest().await;
    });
    let proxy = Proxy::start(service.await, "").await;
    let mut peer = post(&proxy, "/mcp", r#"{"jsonrpc":"2.0","id":1,"method":"tools/call"}"#).await;
    peer.until("32603").await;
    leave(peer).await;
    let metrics = proxy.settled("error=1").await;
    assert_eq!(
        (metrics.sum("failures_total reason=error_in_body"), metrics.sum("objective_misses_total")),
        (1.0, 1.0)
    );
}
