//! What the kernel and the estimator say of the proxy and its service.

use std::net::SocketAddr;

use rustix::process::Signal;
use socket2::{Domain, Socket, Type};

use crate::support::*;

/// Listens, and never accepts.
fn deaf_listener(address: &str, backlog: i32) -> (Socket, u16) {
    let address: SocketAddr = address.parse().unwrap();
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None).unwrap();
    socket.bind(&address.into()).unwrap();
    socket.listen(backlog).unwrap();
    let port = socket.local_addr().unwrap().as_socket().unwrap().port();
    (socket, port)
}

async fn three_wait_at(upstream: String) -> Metrics {
    let proxy = Proxy::start(upstream, "").await;
    let _clients =
        [proxy.ask("GET /", &[]).await, proxy.ask("GET /", &[]).await, proxy.ask("GET /", &[]).await];
    // The proxy's own look at a quiet service may be waiting there too.
    eventually("three wait", async || proxy.metrics().await.sum("accept_queue side=upstream") >= 3.0).await;
    proxy.metrics().await
}

#[tokio::test]
async fn a_local_services_accept_queue_is_found_however_it_listens() {
    for (bound, dialled) in [
        ("127.0.0.1:0", "127.0.0.1"),
        ("127.0.0.1:0", "localhost"),
        ("0.0.0.0:0", "127.0.0.1"),
        ("[::]:0", "127.0.0.1"),
        ("[::]:0", "[::1]"),
        ("[::1]:0", "[::1]"),
    ] {
        let (_listener, port) = deaf_listener(bound, 17);
        let metrics = three_wait_at(format!("{dialled}:{port}")).await;
        assert_eq!(metrics.sum("accept_queue_limit side=upstream"), 17.0, "{bound} as {dialled}");
    }
    let folder = tempfile::tempdir().unwrap();
    let (socket, path) =
        (Socket::new(Domain::UNIX, Type::STREAM, None).unwrap(), folder.path().join("socket"));
    socket.bind(&socket2::SockAddr::unix(&path).unwrap()).unwrap();
    socket.listen(19).unwrap();
    let metrics = three_wait_at(format!("unix:{}", path.display())).await;
    assert_eq!(metrics.sum("accept_queue_limit side=upstream"), 19.0);
    assert!(metrics.values("accept_drops_total side=upstream").is_empty());
}

#[tokio::test]
async fn an_overflowing_accept_queue_counts_drops() {
    let (_listener, port) = deaf_listener("127.0.0.1:0", 1);
    let proxy = Proxy::start(format!("127.0.0.1:{port}"), "").await;
    assert_eq!(proxy.metrics().await.sum("accept_drops_total"), 0.0);
    let mut clients = Vec::new();
    for _ in 0..6 {
        clients.push(proxy.ask("GET /", &[]).await);
    }
    eventually("drops", async || proxy.metrics().await.sum("accept_drops_total side=upstream") >= 4.0).await;
}

#[tokio::test]
async fn what_cannot_be_known_is_absent_and_logged_once() {
    // This address is not one of ours. It is link-local and names no interface, so the kernel sends nothing to it.
    let (_same_port_here, port) = deaf_listener("[::]:0", 5);
    let proxy = Proxy::start(format!("[fe80::1]:{port}"), "").await;
    for _ in 0..3 {
        let metrics = proxy.metrics().await;
        assert!(metrics.values("accept_queue side=upstream").is_empty());
        assert!(!metrics.0.contains("truetail_estimated"));
        assert!(metrics.sum("accept_queue_limit side=proxy") > 0.0);
        assert!(metrics.sum("process_open_fds") < metrics.sum("process_max_fds"));
    }
    eventually("the log line", async || proxy.log().contains("dependencies cannot be seen")).await;
    assert_eq!(proxy.log_lines("figure", "the service's accept queue").len(), 1);
    assert_eq!(proxy.log().matches("another machine").count(), 2);
}

#[tokio::test]
async fn a_frozen_proxy_reports_its_stall() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    assert_eq!(proxy.get("/").await.status, 200);
    proxy.freeze();
    pause(600).await;
    proxy.signal(Signal::CONT);
    eventually("the stall", async || proxy.metrics().await.sum("stalled_seconds_total") >= 0.5).await;
}

#[tokio::test]
async fn a_hidden_pool_is_found_from_its_traffic() {
    let proxy = Proxy::start(Service::new(3).listen(unused_port(), false), "objective = '5s'").await;
    // These bursts visit every level of the queue, so the evidence does not depend on luck. The simulations in
    // `capacity` cover random arrivals. The estimator wants 20 s of traffic, and a noisy machine only makes it more.
    let mut rounds = 0..300;
    let (metrics, snapshot) = loop {
        assert!(rounds.next().is_some(), "no estimate of three workers");
        for size in [2, 12, 1, 7] {
            futures_util::future::join_all((0..size).map(|_| get(proxy.address, "/?ms=50"))).await;
        }
        let metrics = proxy.metrics().await;
        let snapshot = proxy.snapshot().await;
        if metrics.values("estimated_workers") == [3.0] && snapshot["estimates"]["workers"]["value"] == 3.0 {
            break (metrics, snapshot);
        }
    };
    assert!(metrics.sum("estimated_service_seconds") >= 0.048);
    assert!(metrics.sum("estimated_capacity_rps") <= 3.0 / 0.048);
    assert!(metrics.sum("estimated_knee_rps") < metrics.sum("estimated_capacity_rps"));
    let capacity =
        ["low", "value", "high"].map(|end| snapshot["estimates"]["capacity_rps"][end].as_f64().unwrap());
    assert!(capacity[0] < capacity[1] && capacity[1] < capacity[2]);
    assert_eq!(snapshot["littles_law"]["steady"], true);
    assert_eq!(proxy.reload("service_workers = 5").await.sum("estimated_workers"), 5.0);
}

/// The service is a second truetail, which knows its own CPU time.
#[tokio::test]
async fn the_services_cpu_is_followed_through_a_restart() {
    let behind = Service::start().await.0;
    let reserved = unused_port();
    reserved.set_reuseaddr(true).unwrap();
    let address = reserved.local_addr().unwrap().to_string();
    let proxy = Proxy::start(&address, "").await;
    assert!(!proxy.metrics().await.0.contains("service_cpu"));
    let mut counted = 0.0;
    for _ in 0..2 {
        let mut command = truetail();
        command.args(["--listen", &address]);
        let service = Proxy::start_with(command, &behind, "").await;
        eventually("CPU is counted, and gives a ceiling", async || {
            for _ in 0..200 {
                assert_eq!(proxy.get("/").await.status, 200);
            }
            let metrics = proxy.metrics().await;
            assert!(metrics.sum("service_cpu_seconds_total") >= counted);
            metrics.sum("service_cpu_seconds_total") >= counted + 0.1
                && metrics.0.contains("estimated_cpu_capacity_rps")
        })
        .await;
        let metrics = proxy.metrics().await;
        let added = metrics.sum("service_cpu_seconds_total") - counted;
        assert!(added <= service.metrics().await.sum("process_cpu_seconds_total") + 0.001);
        assert!(metrics.sum("service_cpu_cores") > 0.0);
        counted += added;
    }
}
