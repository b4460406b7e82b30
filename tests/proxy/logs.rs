//! What the log says of failures, and of each step at `debug`.

use rustix::process::Signal;

use crate::support::*;

async fn answering(reply: &'static str, settings: &str) -> Proxy {
    let service = raw_service(move |mut peer| async move {
        peer.head().await;
        peer.send(reply).await;
    });
    Proxy::start(service.await, settings).await
}

/// The cause in the first line for this reason.
async fn cause(proxy: &Proxy, reason: &str) -> String {
    eventually(reason, async || !proxy.log_lines("reason", reason).is_empty()).await;
    proxy.log_lines("reason", reason)[0]["cause"].as_str().unwrap_or_default().to_lowercase()
}

#[tokio::test]
async fn each_fault_of_the_service_is_logged_with_its_cause() {
    for (reply, reason, words) in [
        ("HTTP/1.1 200 OK\r\nContent-Length: secret\r\n\r\n", "invalid_reply", "content-length"),
        ("SSH-2.0-secret\r\n", "invalid_reply", "http version"),
        ("HTTP/1.1 101 Switching\r\n\r\n", "invalid_reply", "switches protocols"),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nsecret\r\n", "cut_reply", "chunk's size"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", "cut_reply", "closed the connection"),
        ("", "no_reply", "ended before"),
        ("HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n", "service_status", ""),
    ] {
        let proxy = answering(reply, "").await;
        proxy.get("/").await;
        assert!(cause(&proxy, reason).await.contains(words), "{}", proxy.log());
        assert_eq!(proxy.log_lines("reason", reason)[0]["level"], "WARN");
        assert!(!proxy.log().contains("secret"));
    }
    let closed = unused_port();
    let proxy = Proxy::start(closed.local_addr().unwrap(), "").await;
    proxy.get("/").await;
    assert!(cause(&proxy, "refused").await.contains("os error"));
    let proxy = Proxy::start(format!("h2c://{}", Service::start().await.0), "").await;
    proxy.get("/").await;
    assert!(cause(&proxy, "no_reply").await.contains("http/2"));
}

#[tokio::test]
async fn each_fault_of_a_client_is_logged_with_its_cause() {
    for (request, reason, words) in [
        ("GET / HTTP/1.1\r\n\r\n", "malformed", "no host"),
        ("GET / HTTP/1.1\r\nBad Name: a\r\n\r\n", "malformed", "header"),
        ("PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", "malformed", "chunk size"),
        ("GET / HTTP/1.1\r\n", "client_too_slow", ""),
    ] {
        let proxy = Proxy::start(Service::start().await.0, "client_timeout = '200ms'").await;
        proxy.connect().await.send(request).await.reply().await;
        assert!(cause(&proxy, reason).await.contains(words), "{}", proxy.log());
        assert_eq!(proxy.log_lines("reason", reason)[0]["level"], "INFO");
    }
    let proxy = Proxy::start(Service::start().await.0, "").await;
    let leaver = proxy.ask("GET /?ms=60000", &[]).await;
    proxy.until("pool_active", 1).await;
    leaver.reset();
    assert!(cause(&proxy, "client_left").await.contains("reset"), "{}", proxy.log());
}

#[tokio::test]
async fn a_flood_of_failures_is_counted_and_hides_no_other_reason() {
    let mut proxy = answering("HTTP/1.1 200 OK\r\nContent-Length: x\r\n\r\n", "").await;
    for _ in 0..200 {
        proxy.get("/").await;
    }
    proxy.connect().await.send("GET / HTTP/1.1\r\n\r\n").await.reply().await;
    proxy.signal(Signal::INT);
    proxy.exit().await;
    let lines = proxy.log_lines("reason", "invalid_reply");
    let left_out: u64 = lines.iter().map(|line| line["left_out"].as_u64().unwrap()).sum();
    let written = lines.iter().filter(|line| line["cause"].is_string()).count() as u64;
    assert!(written + left_out == 200 && written < 10, "{}", proxy.log());
    assert_eq!(proxy.log_lines("reason", "malformed").len(), 1);
}

#[tokio::test]
async fn debug_follows_a_request_without_its_headers_or_query() {
    let proxy = Proxy::start(Service::start().await.0, "log_level = 'debug'").await;
    proxy.ask("GET /orders?token=secret", &["Authorization: secret"]).await.reply().await;
    eventually("the close", async || !proxy.log_lines("message", "closed").is_empty()).await;
    let lines = proxy.log_lines("level", "DEBUG");
    let steps = |id: serde_json::Value| {
        let own = lines.iter().filter(|line| line["span"]["id"] == id);
        own.map(|line| line["phase"].as_str().or(line["message"].as_str()).unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(steps(1.into())[..2], ["accepted", "speaks HTTP/1"]);
    assert_eq!(
        steps("1.1".into()),
        ["began", "queue", "connect", "upstream", "the service gave its status", "transfer", "ended"]
    );
    assert!(proxy.log().contains("/orders") && !proxy.log().contains("secret"));
}
