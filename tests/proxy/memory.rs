//! What slow requests cost, and the budget. The counts stay within the usual limit of 1,024 descriptors.

use bytes::Bytes;
use futures_util::future::join_all;

use crate::http2::{answer, ask, handshake, request};
use crate::support::*;

#[tokio::test]
async fn unread_downloads_are_left_with_the_service() {
    const COUNT: u64 = 150;
    let service = raw_service(async |mut peer| {
        peer.head().await;
        peer.send("HTTP/1.1 200 OK\r\nContent-Length: 99999999\r\n\r\n").await;
        peer.send(vec![b'x'; 400_000]).await.rest().await;
    });
    let proxy = Proxy::start(service.await, "").await;
    let sender = handshake(proxy.connect().await.0).await;
    let _first = ask(&sender, request("GET", "/")).await.unwrap();
    let before = proxy.resident_kib();
    let _unread = join_all((0..COUNT).map(|_| ask(&sender, request("GET", "/")))).await;
    pause(1000).await;
    let each = proxy.resident_kib().saturating_sub(before) / COUNT;
    assert!(each <= 40, "{each} KiB each");
}

#[tokio::test]
async fn idle_connections_are_parked_and_still_serve() {
    const WAVES: u64 = 10;
    const WAVE: u64 = 40;
    let proxy = Proxy::start(Service::start().await.0, "workers = 1").await;
    let wave = async || {
        let mut peers = Vec::new();
        for _ in 0..WAVE {
            let mut peer = proxy.ask("GET /", &[]).await;
            assert_eq!(peer.reply().await.status, 200);
            peers.push(peer);
        }
        pause(200).await;
        peers
    };
    let mut peers = wave().await;
    let before = proxy.resident_kib();
    for _ in 0..WAVES {
        peers.extend(wave().await);
    }
    let each = proxy.resident_kib().saturating_sub(before) / (WAVES * WAVE);
    assert!(each <= 8, "{each} KiB each");
    assert_eq!(peers[0].send("GET / HTTP/1.1\r\nHost: a\r\n\r\n").await.reply().await.status, 200);
}

#[tokio::test]
async fn the_budget_sheds_new_requests_while_admitted_ones_finish() {
    const COUNT: usize = 1500;
    const BUDGET_MIB: u64 = 64;
    let settings = format!(
        "max_memory = '{BUDGET_MIB}MiB'\nmax_concurrency = 20\nmax_queue = {COUNT}\nqueue_timeout = '1m'\n\
         [[route]]\nname = 'health'\npath = '/health'\nprobe = true"
    );
    let proxy = Proxy::start(Service::start().await.0, &settings).await;
    let holders = join_all((0..20).map(|_| proxy.ask("GET /?ms=60000", &[]))).await;
    proxy.until("pool_active", 20).await;
    let sender = handshake(proxy.connect().await.0).await;
    let mut uploads = Vec::new();
    for _ in 0..COUNT {
        let head = request("POST", "/?size=2").body(()).unwrap();
        let (response, mut body) = sender.clone().ready().await.unwrap().send_request(head, false).unwrap();
        body.send_data(Bytes::from_static(&[b'x'; 100_000]), true).unwrap();
        uploads.push(tokio::spawn(answer(response)));
        tokio::task::yield_now().await;
    }
    let shed = async || proxy.metrics().await.sum("failures_total reason=memory");
    eventually("all have come", async || {
        shed().await + proxy.metrics().await.sum("pool_queued") == COUNT as f64
    })
    .await;
    // On a busy machine the heads outrun their bodies. Those can then take memory past 93%, where probes are shed too.
    let probe = proxy.get("/health").await.status;
    assert!(probe == 200 || proxy.peak_memory_mib() >= BUDGET_MIB * 90 / 100, "{probe}");
    leave(holders).await;

    let statuses: Vec<u16> =
        join_all(uploads).await.into_iter().map(|each| each.unwrap().unwrap().0).collect();
    let [served, refused] = [200, 503].map(|status| statuses.iter().filter(|each| **each == status).count());
    assert!(served >= 300 && refused > 0 && served + refused == COUNT, "{served} and {refused}");
    assert_eq!(shed().await, refused as f64);
    assert!(proxy.peak_memory_mib() <= BUDGET_MIB, "{} MiB", proxy.peak_memory_mib());
    eventually("the memory's return", async || {
        proxy.resident_kib() + (8 << 10) < proxy.peak_memory_mib() << 10
    })
    .await;
    assert_eq!(proxy.get("/").await.status, 200);
}

#[test]
fn routes_that_cannot_fit_are_refused_with_the_figure() {
    let folder = tempfile::tempdir().unwrap();
    let routes: String = (0..1000).map(|n| format!("[[route]]\nname = 'r{n}'\npath = '/{n}'\n")).collect();
    std::fs::write(folder.path().join("t.toml"), format!("upstream = 'a:1'\n{routes}")).unwrap();
    let check =
        |limit: &str| run(truetail().current_dir(&folder).args(["check", "t.toml", "--max-memory", limit]));
    let (code, _, message) = check("32MiB");
    assert_eq!(code, 2);
    let figure =
        message.split_once("at least ").and_then(|(_, rest)| rest.split(',').next()).expect(&message);
    assert_eq!(check(figure).0, 0);
}
