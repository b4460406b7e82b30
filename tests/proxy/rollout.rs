//! A pod's termination, in the order of Kubernetes: the hooks, the application's exit, and only then our SIGTERM.

use std::cell::Cell;
use std::net::SocketAddr;

use futures_util::future::join_all;
use rustix::process::Signal;
use tokio::task::JoinSet;

use crate::http2::{answer, handshake, request};
use crate::support::*;

/// Gives its address, and what makes it exit when it is dropped.
fn application() -> (SocketAddr, JoinSet<()>) {
    let listener = unused_port().listen(128).unwrap();
    let address = listener.local_addr().unwrap();
    let mut process = JoinSet::new();
    process.spawn(async move {
        let service = Service::new(100);
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            connections.spawn(service.clone().serve(stream, false));
        }
    });
    (address, process)
}

/// Where new connections go, and `None` once the test is over.
type Endpoint = Cell<Option<SocketAddr>>;

/// Each client keeps its connection for as long as it may, retries nothing, and gives its count of requests.
async fn keep_alive_client(endpoint: &Endpoint) -> usize {
    let mut served = 0;
    while let Some(address) = endpoint.get() {
        let mut peer = Peer::connect(address).await;
        while endpoint.get().is_some() {
            let reply = peer.ask("POST /?ms=5", &[]).await.reply().await;
            assert_eq!(reply.status, 200);
            served += 1;
            if reply.head.contains("connection: close") {
                break;
            }
        }
    }
    served
}

async fn http2_client(endpoint: &Endpoint) -> usize {
    let mut served = 0;
    while let Some(address) = endpoint.get() {
        let mut sender = handshake(Peer::connect(address).await.0).await;
        // After a GOAWAY, h2 refuses to begin a request.
        while endpoint.get().is_some()
            && let Ok((response, _)) = sender.send_request(request("POST", "/?ms=5").body(()).unwrap(), true)
        {
            assert_eq!(answer(response).await.unwrap().0, 200);
            served += 1;
        }
    }
    served
}

#[tokio::test]
async fn a_termination_loses_no_request() {
    let (address, old_application) = application();
    let mut old = Proxy::start(address, "").await;
    let new = Proxy::start(Service::start().await.0, "").await;
    let endpoint = Cell::new(Some(old.address));
    let served = async |proxy: &Proxy| proxy.metrics().await.values("requests_total").iter().sum::<f64>();
    let terminate = async {
        eventually("traffic", async || served(&old).await > 100.0).await;
        assert_eq!(command(&format!("pre-stop --pid {}", old.pid())).await.0, 0);
        eventually("unreadiness", async || get(old.admin, "/readyz").await.status == 503).await;
        // Load balancers need a moment, in which new connections still come here.
        pause(300).await;
        endpoint.set(Some(new.address));
        pause(1000).await;
        drop(old_application);
        pause(500).await;
        let by_old = served(&old).await;
        old.signal(Signal::TERM);
        assert!(old.exit().await.success());
        endpoint.set(None);
        by_old
    };
    let (by_old, by_http1, by_http2) = tokio::join!(
        terminate,
        join_all((0..4).map(|_| keep_alive_client(&endpoint))),
        join_all((0..4).map(|_| http2_client(&endpoint)))
    );
    let all: usize = by_http1.iter().chain(&by_http2).sum();
    new.settled(&format!("ok={}", all - by_old as usize)).await;
}

#[tokio::test]
async fn idle_clients_learn_that_the_application_has_exited() {
    let (address, application) = application();
    let proxy = Proxy::start(address, "").await;
    let mut idle = proxy.ask("GET /", &[]).await;
    assert_eq!(idle.reply().await.status, 200);
    proxy.signal(Signal::USR1);
    drop(application);
    assert_eq!(idle.rest().await, "");
}

#[tokio::test]
async fn a_refused_request_ends_its_clients_connection() {
    let socket = unused_port();
    let proxy = Proxy::start(socket.local_addr().unwrap(), "").await;
    let mut peer = proxy.ask("GET /", &[]).await;
    assert!(peer.reply().await.head.contains("connection: close") && peer.rest().await.is_empty());
    let sender = handshake(proxy.connect().await.0).await;
    assert_eq!(answer(crate::http2::ask(&sender, request("GET", "/"))).await.unwrap().0, 502);
    eventually("a GOAWAY", async || sender.clone().ready().await.is_err()).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn pre_stop_finds_the_one_proxy_of_its_program() {
    // The other tests' proxies are of another program than this link.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = folder.path().join("truetail");
    std::fs::hard_link(env!("CARGO_BIN_EXE_truetail"), &program).unwrap();
    let pre_stop = || run(std::process::Command::new(&program).arg("pre-stop"));
    assert!(pre_stop().2.contains("no truetail runs here"));
    let proxy = Proxy::start_with(std::process::Command::new(&program), Service::start().await.0, "").await;
    assert_eq!(get(proxy.admin, "/readyz").await.status, 200);
    assert_eq!(pre_stop().0, 0);
    eventually("unreadiness", async || get(proxy.admin, "/readyz").await.status == 503).await;
}
