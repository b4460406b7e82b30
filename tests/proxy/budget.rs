//! The budget holds whatever a peer sends. The counts stay within the usual limit of 1,024 descriptors.

use std::io::{Read, Write};
use std::net::SocketAddr;

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;
use tokio::time::timeout;

use crate::http2::OPENING;
use crate::support::*;

const BUDGET_MIB: u64 = 48;
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const CONTINUATION: u8 = 9;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
/// `POST http://a/`, in HPACK.
const POST: &[u8] = b"\x83\x86\x84\x01\x01a";

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

async fn start(upstream: impl ToString, settings: &str) -> Proxy {
    Proxy::start(upstream, &format!("max_memory = '{BUDGET_MIB}MiB'\n{settings}")).await
}

/// Clients with a small window, which send what the proxy takes of these bytes, and read nothing.
async fn crowd(proxy: &Proxy, count: usize, bytes: &[u8]) -> Vec<Peer> {
    let mut peers = Vec::new();
    for _ in 0..count {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(4096).unwrap();
        peers.push(Peer::new(socket.connect(proxy.address).await.unwrap()));
    }
    join_all(peers.iter_mut().map(|peer| timeout(millis(3000), peer.send(bytes)))).await;
    peers
}

/// New requests are served again while the crowd is still there, and the budget has held.
async fn assert_recovers(proxy: &Proxy) {
    eventually("an eviction", async || proxy.metrics().await.sum("failures_total reason=memory") > 0.0).await;
    eventually("a request is served", async || proxy.get("/small").await.status == 200).await;
    assert!(proxy.peak_memory_mib() <= BUDGET_MIB, "{} MiB", proxy.peak_memory_mib());
}

/// Answers `/small` briefly, and all else with these bytes.
async fn service_of(reply: Vec<u8>) -> SocketAddr {
    let reply = bytes::Bytes::from(reply);
    raw_service(move |mut peer| {
        let reply = reply.clone();
        async move {
            while peer.head().await.contains("/small") {
                peer.send(OK).await;
            }
            let _ = peer.send(reply).await.0.read_u8().await;
        }
    })
    .await
}

/// What waits in the queues of the proxy's own sockets.
fn socket_mib(proxy: &Proxy, service: SocketAddr) -> u64 {
    let sockets = procfs::net::tcp().unwrap().into_iter();
    let ours = sockets.filter(|each| each.local_address == proxy.address || each.remote_address == service);
    ours.map(|each| u64::from(each.rx_queue) + u64::from(each.tx_queue)).sum::<u64>() >> 20
}

#[tokio::test]
async fn unfinished_heads_make_way() {
    let http1 = format!("GET / HTTP/1.1\r\nx: {}", "a".repeat(60_000)).into_bytes();
    let more = frame(CONTINUATION, 0, 1, &[0; 16_000]).repeat(30);
    let http2 = [OPENING, &frame(HEADERS, END_STREAM, 1, POST), &more].concat();
    for (count, bytes) in [(450, http1), (120, http2)] {
        let proxy = start(Service::start().await.0, "").await;
        let _crowd = crowd(&proxy, count, &bytes).await;
        assert_recovers(&proxy).await;
    }
}

#[tokio::test]
async fn large_reply_heads_that_nobody_reads_make_way() {
    let fields = format!("x: {}\r\n", "a".repeat(4000)).repeat(60);
    let service = service_of(format!("HTTP/1.1 200 OK\r\n{fields}Content-Length: 9\r\n\r\n").into()).await;
    let proxy = start(service, "").await;
    let _crowd = crowd(&proxy, 200, b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
    assert_recovers(&proxy).await;
}

#[tokio::test]
async fn stalled_downloads_make_way_for_the_kernels_sake_and_one_that_moves_does_not() {
    const SIZE: usize = 3 << 20;
    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {SIZE}\r\n\r\n");
    let service = service_of([head.as_bytes(), &vec![b'x'; SIZE]].concat()).await;
    let proxy = start(service, "").await;
    // Making the crowd can hold up this thread for seconds, so the one that moves has its own.
    let mut mover = std::net::TcpStream::connect(proxy.address).unwrap();
    let reading = tokio::task::spawn_blocking(move || {
        mover.write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
        for _ in 0..SIZE >> 14 {
            mover.read_exact(&mut [0; 1 << 14]).unwrap();
            std::thread::sleep(millis(20));
        }
        mover
    });
    pause(1000).await;
    let _crowd = crowd(&proxy, 220, b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
    assert_recovers(&proxy).await;
    assert!((proxy.resident_kib() >> 10) + socket_mib(&proxy, service) <= BUDGET_MIB * 5 / 4);
    let _mover = reading.await.unwrap();
    assert_eq!(proxy.metrics().await.sum("failures_total outcome=abandoned"), 0.0);
}

#[tokio::test]
async fn a_clients_tiny_frames_wait_in_little_room_and_all_arrive() {
    let (lengths, mut received) = tokio::sync::mpsc::unbounded_channel();
    let service = raw_service(move |mut peer| {
        let lengths = lengths.clone();
        async move {
            if peer.head().await.starts_with("POST") {
                lengths.send(peer.until("\r\n0\r\n\r\n").await.matches('x').count()).unwrap();
                peer.send(OK).await;
            }
            peer.rest().await;
        }
    });
    let proxy = start(service.await, "max_concurrency = 1\nqueue_timeout = '1m'").await;
    let holder = proxy.ask("GET /", &[]).await;
    proxy.until("pool_active", 1).await;
    let body = [frame(DATA, 0, 1, b"x").repeat(15_000), frame(DATA, END_STREAM, 1, b"")].concat();
    let _crowd = crowd(&proxy, 1, &[OPENING, &frame(HEADERS, END_HEADERS, 1, POST), &body].concat()).await;
    proxy.until("pool_queued", 1).await;
    let before = proxy.resident_kib();
    let _more = crowd(&proxy, 8, &[OPENING, &frame(HEADERS, END_HEADERS, 1, POST), &body].concat()).await;
    proxy.until("pool_queued", 9).await;
    pause(1000).await;
    let each = proxy.resident_kib().saturating_sub(before) / 8;
    assert!(each < 1500, "{each} KiB each, where the frames alone would take 4,000");
    leave(holder).await;
    assert_eq!(timeout(TEST_TIMEOUT, received.recv()).await.unwrap(), Some(15_000));
}

#[tokio::test]
async fn a_services_tiny_messages_wait_in_little_room() {
    const STREAMS: u32 = 20;
    let service = raw_service(async |mut peer| {
        peer.until("SM\r\n\r\n").await;
        peer.send([frame(SETTINGS, 0, 0, b""), frame(SETTINGS, 1, 0, b"")].concat()).await;
        let mut header = [0; 9];
        while peer.0.read_exact(&mut header).await.is_ok() {
            let length = u32::from_be_bytes([0, header[0], header[1], header[2]]);
            peer.0.read_exact(&mut vec![0; length as usize]).await.unwrap();
            let stream = u32::from_be_bytes(header[5..].try_into().unwrap());
            if header[3] == HEADERS {
                let reply = [
                    frame(HEADERS, END_HEADERS, stream, b"\x88"),
                    frame(DATA, 0, stream, b"x").repeat(10_000),
                ];
                peer.0.write_all(&reply.concat()).await.unwrap();
            }
        }
    });
    let proxy = start(format!("h2c://{}", service.await), "").await;
    // This client grants no window.
    let mut client = proxy.connect().await;
    client.send(OPENING).await.send(frame(SETTINGS, 0, 0, b"\0\x04\0\0\0\0")).await;
    for number in 0..STREAMS {
        client.send(frame(HEADERS, END_HEADERS | END_STREAM, 2 * number + 1, POST)).await;
    }
    proxy.until("inflight_requests", STREAMS).await;
    pause(2500).await;
    assert_eq!(proxy.metrics().await.sum("inflight_requests"), f64::from(STREAMS));
    assert!(proxy.peak_memory_mib() <= BUDGET_MIB * 3 / 4, "{} MiB", proxy.peak_memory_mib());
}
