//! HTTP/2 on either side.

use std::future::poll_fn;
use std::sync::atomic::Ordering::SeqCst;

use bytes::Bytes;
use futures_util::future::join_all;
use h2::client::{ResponseFuture, SendRequest};
use http::Request;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::support::*;

pub async fn handshake(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> SendRequest<Bytes> {
    let (sender, connection) =
        h2::client::Builder::new().initial_connection_window_size(1 << 30).handshake(stream).await.unwrap();
    tokio::spawn(connection);
    sender
}

pub fn request(method: &str, target: &str) -> http::request::Builder {
    Request::builder().method(method).uri(format!("http://shop.test{target}"))
}

pub fn ask(sender: &SendRequest<Bytes>, request: http::request::Builder) -> ResponseFuture {
    sender.clone().send_request(request.body(()).unwrap(), true).unwrap().0
}

pub async fn answer(response: ResponseFuture) -> Result<(u16, String), h2::Error> {
    let (head, mut body) = response.await?.into_parts();
    let mut text = String::new();
    while let Some(data) = body.data().await.transpose()? {
        let _ = body.flow_control().release_capacity(data.len());
        text += &String::from_utf8_lossy(&data);
    }
    Ok((head.status.as_u16(), text))
}

#[tokio::test]
async fn it_is_translated_for_an_http1_service() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    let sender = handshake(proxy.connect().await.0).await;
    let head = request("GET", "/a?b").header("cookie", "a=1").header("cookie", "b=2").body(()).unwrap();
    let (response, mut body) = sender.clone().send_request(head, false).unwrap();
    body.send_data("x".repeat(1_000_000).into(), true).unwrap();
    let echo = answer(response).await.unwrap().1;
    assert!(echo.starts_with("GET /a?b HTTP/1.1\n") && echo.ends_with(&"x".repeat(1_000_000)));
    assert!(echo.contains("\nhost: shop.test\n") && echo.contains("\ncookie: a=1; b=2\n"));
    assert_eq!(ask(&sender, request("HEAD", "/?size=77")).await.unwrap().headers()["content-length"], "77");
    assert_eq!(answer(ask(&sender, request("GET", "/?status=204"))).await.unwrap(), (204, String::new()));
    proxy.settled("ok=3").await;
}

#[tokio::test]
async fn an_http2_service_gets_more_connections_when_its_streams_run_out() {
    let service = Service::new(1000);
    let proxy = Proxy::start(format!("h2c://{}", service.listen(unused_port(), true)), "").await;
    let echo = proxy
        .ask("POST /a", &["Transfer-Encoding: chunked"])
        .await
        .send("2\r\nhi\r\n0\r\n\r\n")
        .await
        .reply()
        .await
        .body;
    assert!(echo.starts_with("POST http://shop.test/a HTTP/2.0\n") && echo.ends_with("\nhi"), "{echo}");
    let hanging = join_all((0..35).map(|_| proxy.ask("GET /?ms=60000", &[]))).await;
    eventually("all at the service", async || service.most_at_once.load(SeqCst) == 35).await;
    assert_eq!(proxy.metrics().await.sum("upstream_connections"), 4.0);
    leave(hanging).await;
    proxy.settled("ok=1 abandoned=35").await;
}

#[tokio::test]
async fn limits_are_refused_with_a_reason_and_counted() {
    let proxy = Proxy::start(Service::start().await.0, "max_streams = 2\nmax_head_size = '8KiB'").await;
    let sender = handshake(proxy.connect().await.0).await;
    assert_eq!(answer(ask(&sender, request("GET", "/").header("x", "y".repeat(9000)))).await.unwrap().0, 431);
    proxy.settled("rejected=1").await;
    let hanging = [(); 2].map(|()| ask(&sender, request("GET", "/?ms=60000")));
    assert_eq!(answer(ask(&sender, request("GET", "/"))).await.unwrap().0, 503);
    drop(hanging);
    assert_eq!(
        proxy.settled("shed=1 abandoned=2 rejected=1").await.sum("failures_total reason=stream_limit"),
        1.0
    );
}

pub const OPENING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
/// A HEADERS frame for `GET http://a/` on stream 1.
const GET: &[u8] = b"\0\0\x06\x01\x05\0\0\0\x01\x82\x86\x84\x01\x01a";

#[tokio::test]
async fn what_the_library_refuses_by_itself_is_counted_too() {
    let proxy = Proxy::start(Service::start().await.0, "client_timeout = '300ms'").await;
    let (mut methodless, mut slow) = (proxy.connect().await, proxy.connect().await);
    methodless.send(OPENING).await.send(b"\0\0\x02\x01\x05\0\0\0\x01\x86\x84").await;
    slow.send(OPENING).await.send(&GET[..11]).await.rest().await;
    let metrics = proxy.settled("rejected=2").await;
    assert_eq!(metrics.sum("failures_total reason=client_too_slow"), 1.0);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_client_that_left_during_a_stall_is_counted_and_its_request_forwarded() {
    let (address, service) = Service::start().await;
    let proxy = Proxy::start(address, "").await;
    proxy.freeze();
    let mut peer = proxy.connect().await;
    peer.send([OPENING, GET].concat()).await;
    pause(600).await;
    drop(peer);
    proxy.signal(rustix::process::Signal::CONT);
    assert!(proxy.settled("abandoned=1").await.sum("request_duration_seconds_sum") > 0.59);
    eventually("the request", async || service.received.load(SeqCst) == 1).await;
}

#[tokio::test]
async fn a_stream_that_is_not_read_holds_its_clock_and_nobody_else() {
    let proxy = Proxy::start(Service::start().await.0, "client_timeout = '1s'").await;
    let sender = handshake(proxy.connect().await.0).await;
    let _unread = ask(&sender, request("GET", "/?size=70000")).await.unwrap();
    assert_eq!(answer(ask(&sender, request("GET", "/?size=900000"))).await.unwrap().1.len(), 900_000);
    let metrics = proxy.settled("ok=1 abandoned=1").await;
    assert!(
        metrics.sum("failures_total reason=client_not_reading") == 1.0
            && metrics.sum("request_duration_seconds_sum outcome=abandoned") >= 1.0
    );
}

#[tokio::test]
async fn interim_early_and_cut_replies_reach_the_client() {
    let service = raw_service(async |mut peer| {
        let reply = match peer.head().await {
            head if head.contains("/cut") => {
                "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"
            }
            _ => {
                "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 413 No\r\nConnection: close\r\nContent-Length: 2\r\n\r\nno"
            }
        };
        peer.send(reply).await;
    });
    let proxy = Proxy::start(service.await, "").await;
    let sender = handshake(proxy.connect().await.0).await;
    assert!(answer(ask(&sender, request("GET", "/cut"))).await.is_err());
    let head = request("PUT", "/").header("expect", "100-continue").body(()).unwrap();
    let (mut response, _open) = sender.clone().send_request(head, false).unwrap();
    assert_eq!(poll_fn(|cx| response.poll_informational(cx)).await.unwrap().unwrap().status(), 100);
    assert_eq!(answer(response).await.unwrap(), (413, "no".to_owned()));
    proxy.settled("ok=1 error=1").await;
}

#[tokio::test]
async fn a_refused_stream_is_sent_again_with_its_body() {
    let service = raw_service(async |peer| {
        let mut connection = h2::server::handshake(peer.0).await.unwrap();
        connection.accept().await.unwrap().unwrap().1.send_reset(h2::Reason::REFUSED_STREAM);
        let (request, mut respond) = connection.accept().await.unwrap().unwrap();
        tokio::spawn(async move { connection.accept().await.map(drop) });
        let data = request.into_body().data().await.unwrap().unwrap();
        let head = http::Response::builder().header("content-length", data.len()).body(()).unwrap();
        respond.send_response(head, false).unwrap().send_data(data, true).unwrap();
    });
    let proxy = Proxy::start(format!("h2c://{}", service.await), "").await;
    assert_eq!(proxy.ask("POST /", &["Content-Length: 3"]).await.send("pay").await.reply().await.body, "pay");
}

#[tokio::test]
async fn lengths_and_trailers_that_only_http1_bears_with_are_mended() {
    for (reply, expected) in [
        ("200 OK\r\nContent-Length: 2\r\nContent-Length: 2, 2\r\n\r\nok", (200, "ok")),
        ("204 No Content\r\nContent-Length: 20\r\n\r\n", (204, "")),
        (
            "200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nConnection: x\r\nA: b\r\n\r\n",
            (200, "ok"),
        ),
    ] {
        let service = raw_service(move |mut peer| async move {
            peer.head().await;
            peer.send(format!("HTTP/1.1 {reply}")).await.rest().await;
        });
        let proxy = Proxy::start(service.await, "").await;
        let sender = handshake(proxy.connect().await.0).await;
        assert_eq!(
            answer(ask(&sender, request("GET", "/"))).await.unwrap(),
            (expected.0, expected.1.to_owned())
        );
        proxy.settled("ok=1").await;
    }
}

#[tokio::test]
async fn trailers_behind_a_length_reach_an_http1_client() {
    let service = raw_service(async |peer| {
        let mut connection = h2::server::handshake(peer.0).await.unwrap();
        let head = http::Response::builder().header("content-length", 2).header("trailer", "x-sum");
        let mut respond = connection.accept().await.unwrap().unwrap().1;
        let mut stream = respond.send_response(head.body(()).unwrap(), false).unwrap();
        stream.send_data("ok".into(), false).unwrap();
        stream.send_trailers([("x-sum".parse().unwrap(), 7.into())].into_iter().collect()).unwrap();
        connection.accept().await;
    });
    let proxy = Proxy::start(format!("h2c://{}", service.await), "").await;
    let reply = proxy.ask("GET /", &["TE: trailers", "Connection: close"]).await.rest().await;
    assert!(reply.ends_with("ok\r\n0\r\nx-sum: 7\r\n\r\n"), "{reply}");
}

#[tokio::test]
async fn a_client_that_answers_no_ping_has_vanished() {
    let proxy =
        Proxy::start(raw_service(async |mut peer| drop(peer.rest().await)).await, "client_timeout = '500ms'")
            .await;
    let patient = handshake(proxy.connect().await.0).await;
    let _waiting = ask(&patient, request("GET", "/"));
    let mut silent = proxy.connect().await;
    silent.send([OPENING, GET].concat()).await;
    let metrics = proxy.until("failures_total outcome=abandoned", 1).await;
    assert!(metrics.sum("request_duration_seconds_sum") >= 1.0);
    pause(1000).await;
    assert_eq!(proxy.metrics().await.sum("inflight_requests"), 1.0);
}

#[tokio::test]
async fn a_head_with_as_many_names_as_a_map_can_hold_is_refused() {
    let proxy = Proxy::start(Service::start().await.0, "max_head_size = '1MiB'").await;
    let sender = handshake(proxy.connect().await.0).await;
    for (names, status) in [(24_576, 431), (1025, 431), (50, 200)] {
        let head = (0..names).fold(request("GET", "/"), |head, name| head.header(format!("{name:x}"), ""));
        assert_eq!(answer(ask(&sender, head)).await.unwrap().0, status);
    }
    proxy.settled("ok=1 rejected=2").await;
}
