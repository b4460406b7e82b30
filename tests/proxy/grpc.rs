//! tonic on both sides.

use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Request};
use tonic_health::ServingStatus;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::support::*;

async fn client(proxy: &Proxy) -> HealthClient<Channel> {
    HealthClient::new(
        Channel::from_shared(format!("http://{}", proxy.address)).unwrap().connect().await.unwrap(),
    )
}

fn about(service: &str) -> Request<HealthCheckRequest> {
    Request::new(HealthCheckRequest { service: service.to_owned() })
}

#[tokio::test]
async fn unary_and_streaming_calls_are_judged_by_their_status() {
    let socket = unused_port();
    let settings = "timeout = '2s'\nmax_concurrency = 1\n[[route]]\nname = 'watch'\npath = '/grpc.health.v1.Health/Watch'\nclock = 'none'\ntimeout = '300ms'";
    let proxy = Proxy::start(socket.local_addr().unwrap(), settings).await;
    assert_eq!(client(&proxy).await.check(about("")).await.unwrap_err().code(), Code::Unavailable);

    let (reporter, health) = tonic_health::server::health_reporter();
    tokio::spawn(
        Server::builder().serve_with_incoming(health, TcpIncoming::from(socket.listen(16).unwrap())),
    );
    let mut client = client(&proxy).await;
    let mut updates = client.watch(about("")).await.unwrap().into_inner();
    assert_eq!(updates.message().await.unwrap().unwrap().status, 1);
    assert_eq!(client.check(about("")).await.unwrap().into_inner().status, 1);
    assert_eq!(client.check(about("nobody")).await.unwrap_err().code(), Code::NotFound);
    pause(500).await;
    reporter.set_service_status("", ServingStatus::NotServing).await;
    assert_eq!(updates.message().await.unwrap().unwrap().status, 2);

    let metrics = proxy.settled("ok=2 error=1").await;
    for selector in [
        "streams_open",
        "requests_total code=OK",
        "requests_total code=NOT_FOUND",
        "requests_total code=UNAVAILABLE",
    ] {
        assert_eq!(metrics.sum(selector), 1.0, "{selector}");
    }
    drop(updates);
    assert_eq!(proxy.until("streams_total route=watch outcome=abandoned", 1).await.sum("streams_open"), 0.0);
}

#[tokio::test]
async fn a_watch_needs_no_route() {
    let socket = unused_port();
    let proxy = Proxy::start(socket.local_addr().unwrap(), "timeout = '1s'\nobjective = '1s'").await;
    let (reporter, health) = tonic_health::server::health_reporter();
    tokio::spawn(
        Server::builder().serve_with_incoming(health, TcpIncoming::from(socket.listen(16).unwrap())),
    );
    let mut updates = client(&proxy).await.watch(about("")).await.unwrap().into_inner();
    updates.message().await.unwrap().unwrap();
    assert!(proxy.until("streams_open", 1).await.is_at_rest());
    pause(1300).await;
    reporter.set_service_status("", ServingStatus::NotServing).await;
    assert_eq!(updates.message().await.unwrap().unwrap().status, 2);
    drop(updates);
    let metrics = proxy.settled("ok=1").await;
    assert_eq!((metrics.sum("objective_misses_total"), metrics.sum("failures_total")), (0.0, 0.0));
}

#[tokio::test]
async fn a_passed_deadline_is_a_timeout_whoever_notices_first() {
    let silent = unused_port().listen(16).unwrap();
    let proxy = Proxy::start(silent.local_addr().unwrap(), "").await;
    let mut request = about("");
    request.set_timeout(millis(2000));
    assert!(client(&proxy).await.check(request).await.is_err());
    let reply =
        proxy.ask("POST /", &["Content-Type: application/grpc", "Grpc-Timeout: 50m"]).await.reply().await;
    assert!(reply.status == 200 && reply.head.contains("grpc-status: 4"), "{reply:?}");
    assert_eq!(proxy.settled("timeout=2").await.sum("requests_total code=DEADLINE_EXCEEDED"), 2.0);
}

#[tokio::test]
async fn a_reply_without_a_status_is_an_error() {
    let proxy = Proxy::start(Service::new(1).listen(unused_port(), true), "").await;
    assert!(client(&proxy).await.check(about("")).await.is_err());
    let sender = crate::http2::handshake(proxy.connect().await.0).await;
    let call = crate::http2::request("POST", "/?status=404").header("content-type", "application/grpc");
    assert_eq!(crate::http2::answer(crate::http2::ask(&sender, call)).await.unwrap().0, 404);
    proxy.settled("error=2").await;
}
