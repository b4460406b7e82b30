//! A service behaves behind the proxy as it does without it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Barrier;

use crate::support::*;

/// A proxy in front of a service that answers each connection's first request with these bytes, and closes.
async fn answering(reply: &'static str, settings: &str) -> Proxy {
    let service = raw_service(move |mut peer| async move {
        peer.head().await;
        peer.send(reply).await;
    });
    Proxy::start(service.await, settings).await
}

#[tokio::test]
async fn only_the_hop_headers_change() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    let headers = [
        "X-Tag: 1",
        "X-Tag: 2",
        "X-Forwarded-For: a",
        "X-Forwarded-For: b",
        "Connection: X-Hop, Upgrade, Host",
        "X-Hop: 1",
        "Upgrade: h2c",
    ];
    let echo = proxy.ask("GET //a%2Fb/../c?x=%2f+1", &headers).await.reply().await.body;
    let mut lines: Vec<_> = echo.trim().lines().collect();
    lines[1..].sort_unstable();
    let forwarded = "x-forwarded-for: a, b, 127.0.0.1|x-forwarded-host: shop.test|x-forwarded-proto: http";
    assert_eq!(
        lines.join("|"),
        format!("GET //a%2Fb/../c?x=%2f+1 HTTP/1.1|host: shop.test|{forwarded}|x-tag: 1|x-tag: 2")
    );

    let echo = proxy.ask("GET http://other.test?q", &["X-Forwarded-Proto: https"]).await.reply().await.body;
    assert!(
        echo.starts_with("GET /?q HTTP/1.1\nhost: other.test\n") && echo.contains("proto: https"),
        "{echo}"
    );
    assert!(proxy.ask("OPTIONS *", &[]).await.reply().await.body.starts_with("OPTIONS * "));
}

#[tokio::test]
async fn chunked_bodies_trailers_and_pipelines_pass() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    let mut peer = proxy.connect().await;
    let chunked = "GET /1 HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\nTrailer: X-Sum\r\n\r\n2\r\nhi\r\n0\r\nHost: b\r\nTE: c\r\nX-Sum: 7\r\n\r\n";
    peer.send(format!(
        "{chunked}GET /2?ms=200 HTTP/1.1\r\nHost: a\r\n\r\nGET /3 HTTP/1.1\r\nHost: a\r\n\r\n"
    ))
    .await;
    let echo = peer.reply().await.body;
    assert!(
        echo.ends_with("x-sum: 7\n\nhi") && !echo.contains("host: b") && !echo.contains("te: c"),
        "{echo}"
    );
    assert!(peer.reply().await.body.starts_with("GET /2") && peer.reply().await.body.starts_with("GET /3"));
    assert!(
        proxy.settled("ok=3").await.sum("request_duration_seconds_sum") >= 0.4,
        "the third waited for the second"
    );
}

#[tokio::test]
async fn a_request_that_comes_during_another_is_timed_from_its_arrival_and_a_close_ends_the_wait() {
    let (address, service) = Service::start().await;
    let proxy = Proxy::start(address, "").await;
    let mut peer = proxy.ask("GET /1?ms=1000", &[]).await;
    eventually("the first request", async || service.received.load(SeqCst) == 1).await;
    let second_sent = std::time::Instant::now();
    peer.ask("POST /2", &["Content-Length: 20000"]).await.send("x".repeat(20_000)).await;
    assert!(peer.reply().await.body.starts_with("GET /1"));
    let second_waited = second_sent.elapsed().as_secs_f64();
    assert!(peer.reply().await.body.ends_with(&"x".repeat(20_000)));
    assert!(proxy.settled("ok=2").await.sum("request_duration_seconds_sum") >= 1.0 + second_waited / 2.0);

    peer.ask("POST /3?ms=60000", &["Content-Length: 2"]).await.send("hi").await;
    eventually("the third request", async || service.received.load(SeqCst) == 3).await;
    leave(peer).await;
    proxy.settled("ok=2 abandoned=1").await;
}

#[tokio::test]
async fn header_case_interim_replies_and_half_close() {
    let reply = "HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\nHTTP/1.1 200 Fine\r\nX-LegacyID: 1\r\nContent-Length: 9\r\n\r\n";
    let proxy = answering(reply, "preserve_header_case = true\nhalf_close = true").await;
    let mut peer = proxy.ask("HEAD /", &[]).await;
    peer.0.shutdown().await.unwrap();
    assert_eq!(peer.head().await, "HTTP/1.1 103 Early Hints\r\nlink: </a.css>\r\n\r\n");
    assert!(peer.rest().await.starts_with("HTTP/1.1 200 Fine\r\nX-LegacyID: 1\r\nContent-Length: 9\r\n"));
    assert!(
        proxy.connect().await.send("HEAD / HTTP/1.0\r\n\r\n").await.rest().await.starts_with("HTTP/1.0 200")
    );
    proxy.settled("ok=2").await;
}

#[tokio::test]
async fn the_service_gets_header_names_as_the_client_spelt_them() {
    let service = raw_service(async |mut peer| {
        loop {
            let request = peer.until("|").await;
            if request.is_empty() {
                break;
            }
            peer.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{request}", request.len())).await;
        }
    });
    let proxy = Proxy::start(service.await, "preserve_header_case = true").await;
    for (framing, body) in [("CONTENT-length: 1", "|"), ("Transfer-Encoding: chunked", "1\r\n|\r\n0\r\n\r\n")]
    {
        let mut peer = proxy.ask("POST /a?b", &["SOAPAction: 1", "soapACTION: 2", framing]).await;
        let echo = peer.send(body).await.reply().await.body;
        assert!(
            echo.starts_with("POST /a?b HTTP/1.1\r\nHost: shop.test\r\nSOAPAction: 1\r\nsoapACTION: 2\r\n"),
            "{echo}"
        );
        assert!(echo.contains(framing), "{echo}");
    }
}

#[tokio::test]
async fn what_a_service_sends_unasked_is_nobodys_reply() {
    let service = raw_service(async |mut peer| {
        peer.head().await;
        peer.send(OK).await;
        pause(50).await;
        peer.send("HTTP/1.1 408 Idle\r\nContent-Length: 0\r\n\r\n").await.rest().await;
    });
    let proxy = Proxy::start(service.await, "upstream_idle_timeout = '1m'").await;
    for _ in 0..2 {
        assert_eq!(proxy.ask("POST /", &[]).await.reply().await.status, 200);
        proxy.until("upstream_connections", 0).await;
    }
}

#[tokio::test]
async fn hundreds_of_connections_that_the_service_has_closed_are_all_passed_over() {
    let (all_in, close) = (Arc::new(Barrier::new(400)), Arc::new(Barrier::new(401)));
    let closing = close.clone();
    let service = raw_service(move |mut peer| {
        let (all_in, close) = (all_in.clone(), closing.clone());
        async move {
            if peer.head().await.starts_with("POST") {
                peer.send(OK).await;
                return;
            }
            all_in.wait().await;
            peer.send(OK).await;
            close.wait().await;
            drop(peer);
            close.wait().await;
        }
    });
    let proxy = Proxy::start(service.await, "upstream_idle_timeout = '1m'").await;
    futures_util::future::join_all((0..400).map(|_| proxy.get("/"))).await;
    close.wait().await;
    close.wait().await;
    pause(20).await;
    assert_eq!(proxy.ask("POST /", &[]).await.reply().await.status, 200);
}

#[tokio::test]
async fn endless_interim_replies_are_no_progress() {
    let service = raw_service(async |mut peer| {
        let flood = "HTTP/1.1 100 Continue\r\n\r\n".repeat(10_000);
        peer.head().await;
        while peer.0.write_all(flood.as_bytes()).await.is_ok() {}
    });
    assert_eq!(Proxy::start(service.await, "timeout = '600ms'").await.get("/").await.status, 504);
}

#[tokio::test]
async fn an_upload_ends_when_its_service_has_answered_and_closed() {
    let service = raw_service(async |mut peer| {
        peer.head().await;
        peer.send(OK).await.0.shutdown().await.unwrap();
        pause(60_000).await;
    });
    let proxy = Proxy::start(service.await, "").await;
    let mut peer = proxy.ask("PUT /", &["Content-Length: 30000000"]).await;
    tokio::time::timeout(TEST_TIMEOUT, peer.send(vec![0; 30_000_000])).await.unwrap();
    assert_eq!(peer.reply().await.body, "ok");
}

#[tokio::test]
async fn a_service_may_answer_while_the_upload_goes_on() {
    let service = raw_service(async |mut peer| {
        peer.head().await;
        peer.send("HTTP/1.1 200 OK\r\nContent-Length: 20000000\r\n\r\n")
            .await
            .send(vec![b'x'; 10_000_000])
            .await;
        let (reader, mut writer) = tokio::io::split(peer.0);
        tokio::io::copy(&mut reader.take(10_000_000), &mut writer).await.unwrap();
    });
    let proxy = Proxy::start(service.await, "").await;
    let (mut reader, mut writer) =
        tokio::io::split(proxy.ask("PUT /", &["Content-Length: 10000000"]).await.0);
    tokio::spawn(async move { writer.write_all(&vec![b'y'; 10_000_000]).await });
    let mut count = 0;
    while count < 10_000_000 {
        let mut piece = Vec::with_capacity(1 << 16);
        assert!(reader.read_buf(&mut piece).await.unwrap() > 0);
        count += piece.iter().filter(|byte| **byte == b'y').count();
    }
    proxy.settled("ok=1").await;
}

#[tokio::test]
async fn an_early_reply_passes_on_that_the_service_closes() {
    let proxy = answering("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", "").await;
    let reply = proxy.ask("PUT /", &["Content-Length: 9000000"]).await.send("some").await.reply().await;
    assert!(reply.status == 200 && reply.head.contains("connection: close"), "{reply:?}");
}

#[tokio::test]
async fn a_cut_reply_looks_cut_in_both_versions() {
    let proxy = answering("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", "").await;
    assert!(proxy.ask("GET /", &[]).await.rest().await.ends_with("half\r\n"));
    let mut old = proxy.connect().await;
    assert!(old.send("GET / HTTP/1.0\r\n\r\n").await.0.read_to_end(&mut Vec::new()).await.is_err());
    assert_eq!(proxy.settled("error=2").await.sum("failures_total reason=cut_reply"), 2.0);
}

#[tokio::test]
async fn a_reply_that_is_not_http_is_a_502() {
    for reply in [
        "hello\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        "HTTP/1.1 101 X\r\n\r\n",
    ] {
        assert!(answering(reply, "").await.get("/").await.head.contains("invalid_reply"), "{reply}");
    }
}

#[tokio::test]
async fn ambiguous_requests_never_reach_the_service() {
    let (address, service) = Service::start().await;
    let proxy = Proxy::start(address, "").await;
    for headers in [
        &["Content-Length: 1", "Content-Length: 2"][..],
        &["Content-Length: +1"],
        &["Transfer-Encoding: gzip"],
        &["Transfer-Encoding: identity, chunked"],
        &["Transfer-Encoding: chunked", "Transfer-Encoding: chunked"],
        &["Transfer-Encoding : chunked"],
        &["X: a", " folded"],
        &["Host: second"],
    ] {
        assert_eq!(
            proxy.ask("POST /", headers).await.send("0\r\n\r\n").await.reply().await.status,
            400,
            "{headers:?}"
        );
    }
    for request in ["GET / HTTP/1.1\r\n\r\n", "CONNECT a:1 HTTP/1.1\r\nHost: a\r\n\r\n"] {
        assert_eq!(proxy.connect().await.send(request).await.reply().await.status, 400);
    }
    assert_eq!(service.received.load(SeqCst), 0);
    assert_eq!(
        proxy.ask("POST /", &["Transfer-Encoding: chunked"]).await.send("zz\r\n").await.reply().await.status,
        400
    );
    proxy.settled("rejected=11").await;
}

#[tokio::test]
async fn a_stale_connection_is_retried_only_where_that_is_safe() {
    let posts = Arc::new(AtomicUsize::new(0));
    let counted = posts.clone();
    let service = raw_service(move |mut peer| {
        let posts = counted.clone();
        async move {
            for answers in [true, false] {
                let head = peer.head().await;
                posts.fetch_add(head.starts_with("POST").into(), SeqCst);
                let body = if head.starts_with("PUT") { peer.until("body").await } else { "none".to_owned() };
                if answers {
                    peer.send(format!("HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n{body}")).await;
                }
            }
        }
    });
    let proxy = Proxy::start(service.await, "upstream_idle_timeout = '1m'").await;
    let mut peer = proxy.connect().await;
    for _ in 0..2 {
        assert_eq!(peer.ask("GET /", &[]).await.reply().await.status, 200);
    }
    assert_eq!(peer.ask("PUT /", &["Content-Length: 4"]).await.send("body").await.reply().await.body, "body");
    assert_eq!(peer.ask("POST /", &[]).await.reply().await.status, 502);
    assert_eq!(
        (posts.load(SeqCst), proxy.settled("ok=3 error=1").await.sum("upstream_retries_total")),
        (1, 2.0)
    );
}

#[tokio::test]
async fn an_early_reply_reaches_a_client_that_reads_only_after_its_upload() {
    let proxy = answering("HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n", "").await;
    for size in [10, 300_000, 30_000_000] {
        let mut peer = proxy.ask("POST /", &[&format!("Content-Length: {size}")]).await;
        assert_eq!(peer.send(vec![0; size]).await.reply().await.status, 413);
    }
    proxy.settled("ok=3").await;
}

#[tokio::test]
async fn a_refused_upload_leaves_the_connection_usable() {
    let proxy = Proxy::start(Service::start().await.0, "max_concurrency = 1\nmax_queue = 0").await;
    let holder = proxy.ask("GET /?ms=60000", &[]).await;
    proxy.until("pool_active", 1).await;
    let mut peer = proxy.ask("POST /", &["Content-Length: 4"]).await;
    assert_eq!(peer.reply().await.status, 503);
    leave(holder).await;
    proxy.until("pool_active", 0).await;
    assert!(peer.send("late").await.ask("GET /next", &[]).await.reply().await.body.starts_with("GET /next"));
}

#[tokio::test]
async fn the_service_decides_on_expect() {
    let service = raw_service(async |mut peer| {
        let head = peer.head().await;
        if head.contains("/no") {
            peer.send("HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n").await;
        } else {
            peer.send(if head.contains("/yes") { "HTTP/1.1 100 Continue\r\n\r\n" } else { "" })
                .await
                .until("body")
                .await;
            peer.send(OK.replace("OK\r\n", "OK\r\nConnection: close\r\n")).await;
        }
    });
    let (proxy, headers) =
        (Proxy::start(service.await, "").await, ["Content-Length: 4", "Expect: 100-continue"]);
    let refused = proxy.ask("PUT /no", &headers).await.reply().await;
    assert!(refused.status == 401 && refused.head.contains("connection: close"));
    for line in ["PUT /yes", "PUT /silent"] {
        let mut peer = proxy.ask(line, &headers).await;
        assert_eq!([peer.reply().await.status, peer.send("body").await.reply().await.status], [100, 200]);
    }
    assert_eq!(proxy.ask("PUT /silent", &headers).await.send("body").await.reply().await.status, 200);
}

#[tokio::test]
async fn the_clock_runs_until_the_last_byte_is_written() {
    let proxy = Proxy::start(Service::start().await.0, "timeout = '10s'").await;
    let mut peer = proxy.ask("GET /?size=20000000", &[]).await;
    peer.0.get_ref().readable().await.unwrap();
    pause(500).await;
    assert_eq!(proxy.metrics().await.sum("inflight_requests"), 1.0);
    assert_eq!(peer.reply().await.body.len(), 20_000_000);
    assert!(proxy.settled("ok=1").await.sum("phase_seconds_total phase=transfer") >= 0.5);
}

#[tokio::test]
async fn a_service_on_a_unix_socket_may_start_late() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("app.sock");
    let proxy = Proxy::start(format!("unix:{}", path.display()), "").await;
    assert_eq!((proxy.get("/").await.status, get(proxy.admin, "/readyz").await.status), (502, 503));
    let listener = tokio::net::UnixListener::bind(path).unwrap();
    tokio::spawn(async move { Service::new(1).serve(listener.accept().await.unwrap().0, false).await });
    assert!(
        proxy.connect().await.send("GET / HTTP/1.0\r\n\r\n").await.rest().await.contains("host: localhost")
    );
}

#[tokio::test]
async fn a_request_is_not_sent_again_once_its_reply_has_begun() {
    let service = raw_service(async |mut peer| {
        peer.head().await;
        peer.send(OK).await.head().await;
        peer.send("HTTP/1.1 200 OK\r\nX-").await;
    });
    let proxy = Proxy::start(service.await, "").await;
    assert_eq!([proxy.get("/").await.status, proxy.get("/").await.status], [200, 502]);
}

#[tokio::test]
async fn a_reply_that_ends_its_connection_does_not_say_keep_alive() {
    let proxy =
        answering("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", "").await;
    let reply =
        proxy.connect().await.send("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").await.rest().await;
    assert!(reply.ends_with("\r\n\r\nok") && !reply.contains("keep-alive"), "{reply}");
}

#[tokio::test]
async fn hundreds_of_header_fields_pass() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    let fields: Vec<String> = (0..500).map(|number| format!("x-{number}: v")).collect();
    let mut peer = proxy.ask("GET /", &[]).await;
    peer.reply().await;
    let echo =
        peer.ask("GET /", &fields.iter().map(String::as_str).collect::<Vec<_>>()).await.reply().await.body;
    assert!(echo.contains("x-499: v"), "{echo}");
    proxy.settled("ok=2").await;
}
