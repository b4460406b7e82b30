//! The admin port under scrapers that misbehave, and with many routes.

use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

fn routes(count: usize) -> String {
    (0..count).map(|index| format!("[[route]]\nname = 'r{index}'\npath = '/{index}'\n")).collect()
}

async fn ask_admin(proxy: &Proxy, line: &str) -> Peer {
    let mut peer = Peer::connect(proxy.admin).await;
    peer.ask(line, &[]).await;
    peer
}

#[tokio::test]
async fn scrapers_that_do_not_read_lose_their_replies_and_hold_up_no_health_check() {
    let proxy = Proxy::start(Service::start().await.0, &format!("series = 'full'\n{}", routes(500))).await;
    let mut idle = Vec::new();
    for _ in 0..4 {
        let mut peer = ask_admin(&proxy, "GET /metrics").await;
        assert_eq!(get(proxy.admin, "/healthz").await.status, 200);
        assert!(peer.head().await.starts_with("HTTP/1.1 200"));
        idle.push(peer);
    }
    let whole = proxy.metrics().await.0.len();
    assert!(whole > 13 << 20, "{whole}");
    for mut peer in idle {
        let mut body = Vec::new();
        let _ = peer.0.read_to_end(&mut body).await;
        assert!(body.len() < whole / 2, "{} of {whole}", body.len());
    }
}

#[tokio::test]
async fn only_a_scrape_that_was_received_is_the_final_one() {
    let mut proxy = Proxy::start(Service::start().await.0, "final_scrape = '1m'").await;
    proxy.signal(Signal::TERM);
    eventually("the wait", async || proxy.log().contains("waiting for a final scrape")).await;
    assert_eq!(ask_admin(&proxy, "POST /metrics").await.reply().await.status, 405);
    ask_admin(&proxy, "HEAD /metrics").await.rest().await;
    drop(ask_admin(&proxy, "GET /metrics").await);
    let mut aborted = ask_admin(&proxy, "GET /metrics").await;
    aborted.head().await;
    drop(aborted);
    pause(500).await;

    let mut scraper = ask_admin(&proxy, "GET /metrics").await;
    scraper.0.shutdown().await.unwrap();
    assert_eq!(scraper.reply().await.status, 200);
    assert!(proxy.exit().await.success() && !proxy.log().contains("no final scrape"));
}

#[tokio::test]
async fn the_page_and_the_report_take_as_many_routes_as_the_settings() {
    let proxy = Proxy::start(Service::start().await.0, &routes(5000)).await;
    proxy.get("/4999").await;
    let view = get(proxy.admin, "/page/view").await;
    assert!(view.status == 200 && view.body.contains("r4999"), "{}", view.head);
    let (_, report, errors) = command(&format!("report http://{} --by route", proxy.admin)).await;
    assert!(report.contains("r4999"), "{errors}");
}
