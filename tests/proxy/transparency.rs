//! What works without truetail works with it, and what a client must not say is not passed on.

use std::net::SocketAddr;

use crate::http2::{OPENING, answer, ask, handshake, request};
use crate::support::*;

const ODD_TARGET: &str = "/a\"<b>`?q=<\"x\">`&r=%3C";

/// Answers with the head that it got.
async fn echoing_service() -> SocketAddr {
    raw_service(async |mut peer| {
        while let head = peer.head().await
            && !head.is_empty()
        {
            peer.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{head}", head.len())).await;
        }
    })
    .await
}

/// A GET on this stream, in literal fields.
fn headers_frame(stream: u8, authority: &str, path: &str) -> Vec<u8> {
    let field = |name_index: u8, value: &str| [&[name_index, value.len() as u8], value.as_bytes()].concat();
    let block = [vec![0x82, 0x86], field(4, path), field(1, authority)].concat();
    [vec![0, 0, block.len() as u8, 1, 5, 0, 0, 0, stream], block].concat()
}

#[tokio::test]
async fn odd_targets_and_hosts_pass_between_all_versions() {
    const HOST: &str = "10.0.0.1:80%2C10.0.0.2:80";
    let to_http1 = Proxy::start(echoing_service().await, "").await;
    // No HTTP/2 library in Rust takes these, so the first proxy is the second one's HTTP/2 service.
    let to_http2 = Proxy::start(format!("h2c://{}", to_http1.address), "").await;
    for proxy in [&to_http1, &to_http2] {
        let mut peer = proxy.connect().await;
        let head = |target: &str| format!("GET {target} HTTP/1.1\r\nHost: {HOST}\r\n\r\n");
        peer.send([ODD_TARGET, "/plain", ODD_TARGET].map(head).concat()).await;
        for target in [ODD_TARGET, "/plain", ODD_TARGET] {
            let echo = peer.reply().await.body;
            assert!(echo.starts_with(&format!("GET {target} HTTP/1.1\r\n")), "{echo}");
            assert!(echo.contains(&format!("\nhost: {HOST}\r")), "{echo}");
        }

        let mut peer = proxy.connect().await;
        peer.send(OPENING).await;
        for (stream, target) in [(1, ODD_TARGET), (3, "/plain")] {
            let echo = peer.send(headers_frame(stream, HOST, target)).await.head().await;
            assert!(echo.contains(&format!("GET {target} HTTP/1.1\r\n")), "{echo}");
            assert!(echo.contains(&format!("\nhost: {HOST}\r")), "{echo}");
        }
    }
}

#[tokio::test]
async fn an_odd_byte_excuses_no_space_or_control_character_and_a_body_is_left_alone() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    for target in ["/< b", "/<\tb", "/<\x7f", "/<\0"] {
        assert_eq!(proxy.get(target).await.status, 400, "{target:?}");
    }
    let body = "GET /<a> HTTP/1.1\r\n\r\n";
    let sized = (format!("Content-Length: {}", body.len()), body.to_owned());
    let chunked =
        ("Transfer-Encoding: chunked".to_owned(), format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len()));
    for (header, framed) in [sized, chunked] {
        assert!(proxy.ask("POST /", &[&header]).await.send(framed).await.reply().await.body.ends_with(body));
    }
}

#[tokio::test]
async fn a_length_among_a_replys_trailers_is_dropped() {
    let service = raw_service(async |mut peer| {
        peer.head().await;
        let trailers = "Content-Length: 9\r\nX-Sum: 7";
        peer.send(format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n{trailers}\r\n\r\n"))
            .await;
    });
    let proxy = Proxy::start(service.await, "").await;
    let sender = handshake(proxy.connect().await.0).await;
    let mut body = ask(&sender, request("GET", "/")).await.unwrap().into_body();
    let trailers = body.trailers().await.unwrap().unwrap();
    assert_eq!(trailers.keys().collect::<Vec<_>>(), ["x-sum"]);
}

#[tokio::test]
async fn a_cut_reply_spares_the_whole_one_before_it() {
    const SIZE: usize = 300_000;
    let service = raw_service(async |mut peer| {
        while peer.head().await.contains("/whole") {
            peer.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {SIZE}\r\n\r\n{}", "x".repeat(SIZE))).await;
        }
        peer.send("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut").await;
    });
    let proxy = Proxy::start(service.await, "").await;
    let mut peer = proxy.ask("GET /whole", &[]).await;
    // The third request is never read, and closing on unread bytes would reset the connection.
    peer.ask("GET /cut", &[]).await;
    pause(300).await;
    peer.ask("GET /unread", &[]).await;
    pause(300).await;
    let whole = peer.reply().await;
    assert_eq!((whole.status, whole.body.len()), (200, SIZE));
    assert_eq!(peer.reply().await.status, 0);
}

const CLAIMS: [&str; 6] = [
    "X-Forwarded-For: 192.0.2.7",
    "X-Forwarded-Ssl: on",
    "X-Forwarded-Host: bank.test",
    "Forwarded: for=192.0.2.7",
    "SCRIPT_NAME: /admin",
    "X-Start: t=1",
];

#[tokio::test]
async fn a_stranger_cannot_speak_for_a_proxy() {
    let settings = "trusted_proxies = ['10.0.0.0/8', '::1']\nrequest_start_header = 'X-Start'";
    let proxy = Proxy::start(echoing_service().await, settings).await;
    let by_http1 = proxy.ask("GET /", &CLAIMS).await.reply().await.body;
    let claims = CLAIMS.iter().filter_map(|claim| claim.split_once(": "));
    let head = claims.fold(request("GET", "/"), |head, (name, value)| head.header(name, value));
    let by_http2 = answer(ask(&handshake(proxy.connect().await.0).await, head)).await.unwrap().1;
    for echo in [by_http1, by_http2] {
        let mut fields: Vec<&str> = echo.trim().lines().skip(1).collect();
        fields.sort_unstable();
        let ours = ["x-forwarded-for: 127.0.0.1", "x-forwarded-host: shop.test", "x-forwarded-proto: http"];
        assert_eq!(fields, [&["host: shop.test"], &ours[..]].concat());
    }
    assert_eq!(proxy.metrics().await.sum("request_start_ignored_total"), 0.0);
}

#[tokio::test]
async fn a_trusted_peer_is_believed_and_never_contradicted() {
    for settings in ["trusted_proxies = ['127.0.0.0/8']", ""] {
        let proxy = Proxy::start(echoing_service().await, settings).await;
        let echo = proxy.ask("GET /", &CLAIMS).await.reply().await.body;
        for kept in ["x-forwarded-for: 192.0.2.7, 127.0.0.1", "x-forwarded-ssl: on", "script_name: /admin"] {
            assert!(echo.contains(kept), "{echo}");
        }
        assert!(!echo.contains("x-forwarded-proto"), "{echo}");
    }
}

#[tokio::test]
async fn by_default_a_stranger_loses_only_its_claims_and_is_named_once() {
    let head_from = async |proxy: &Proxy, peer: &str| {
        let mut connection = proxy.connect().await;
        connection.send(format!("PROXY TCP4 {peer} 192.0.2.1 5000 80\r\n")).await;
        let headers = [
            "X-Forwarded-Proto: https",
            "X_Real_IP: https",
            "X.Forwarded.Ssl: https",
            "Remote_User: https",
            "api_key: k",
        ];
        connection.ask("GET /", &headers).await.reply().await.body
    };
    let proxy = Proxy::start(echoing_service().await, "proxy_protocol = true").await;
    for peer in ["198.51.100.7", "198.51.100.8", "10.0.0.9", "10.0.0.9"] {
        let echo = head_from(&proxy, peer).await;
        assert!(!echo.contains("https") && echo.contains("api_key: k"), "{echo}");
    }
    eventually("the balancer is named", async || proxy.log_lines("peer", "10.0.0.9").len() == 1).await;
    assert_eq!(
        (proxy.log().matches("trusted_proxies").count(), proxy.log_lines("peer", "198.51.100.7").len()),
        (2, 1)
    );
    for (word, believed) in [("private", [true, false]), ("all", [true, true])] {
        let proxy = Proxy::start(
            echoing_service().await,
            &format!("proxy_protocol = true\ntrusted_proxies = '{word}'"),
        )
        .await;
        let echoes = [head_from(&proxy, "169.254.1.1").await, head_from(&proxy, "198.51.100.7").await];
        assert_eq!(echoes.map(|echo| echo.contains("x-forwarded-proto: https")), believed);
    }
}
