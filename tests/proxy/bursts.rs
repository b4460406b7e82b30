//! Many connections at once, so that the proxy sends in bursts.

use tokio::io::AsyncReadExt;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn under_load_every_kind_of_ending_is_delivered_whole() {
    let proxy = Proxy::start(Service::start().await.0, "half_close = true").await;
    let plain = "GET /?size=3 HTTP/1.1\r\nHost: a\r\n";
    let clients = (0..48).map(|number| {
        let address = proxy.address;
        tokio::spawn(async move {
            for _ in 0..25 {
                let (requests, statuses) = match number % 3 {
                    0 => (format!("{plain}\r\n{plain}Connection: close\r\n\r\n"), ["200", "200"].as_slice()),
                    1 => (format!("{plain}\r\nnot http\r\n\r\n"), ["200", "400"].as_slice()),
                    _ => (
                        format!("{plain}Connection: upgrade, close\r\nUpgrade: x\r\n\r\n"),
                        ["200"].as_slice(),
                    ),
                };
                let all = Peer::connect(address).await.send(requests).await.rest().await;
                let found: Vec<&str> = all.split("HTTP/1.1 ").skip(1).map(|reply| &reply[..3]).collect();
                assert!(found == statuses && all.contains("\r\n\r\nxxx"), "{all}");
            }
        })
    });
    futures_util::future::try_join_all(clients).await.unwrap();
    proxy.settled("ok=1600 rejected=400").await;
}

#[tokio::test]
async fn many_clients_that_ask_for_a_close_get_their_whole_replies_and_then_the_close() {
    let proxy = Proxy::start(Service::start().await.0, "workers = 1").await;
    let client = async |size: usize| {
        let mut peer = proxy.ask(&format!("GET /?size={size}"), &["Connection: close"]).await;
        assert_eq!(peer.reply().await.body.len(), size);
        assert_eq!(peer.0.read(&mut [0]).await.unwrap(), 0);
    };
    futures_util::future::join_all((0..200).map(|number| client(number * number))).await;
    proxy.settled("ok=200").await;
}

#[tokio::test]
async fn small_replies_that_fill_the_socket_all_arrive_before_the_close() {
    let proxy = Proxy::start(Service::start().await.0, "workers = 1").await;
    let client = async |_| {
        let mut peer = proxy.connect().await;
        peer.send("GET /?size=3900 HTTP/1.1\r\nHost: a\r\n\r\n".repeat(1200) + "bad\r\n\r\n").await;
        pause(1500).await;
        for _ in 0..1200 {
            assert_eq!(peer.reply().await.body.len(), 3900);
        }
        assert_eq!(peer.reply().await.status, 400);
    };
    futures_util::future::join_all((0..4).map(client)).await;
    proxy.settled("ok=4800 rejected=4").await;
}

#[tokio::test]
async fn connections_whose_replies_left_in_a_burst_still_time_out() {
    let proxy = Proxy::start(Service::start().await.0, "workers = 1\nclient_idle_timeout = '1s'").await;
    let client = async |_| {
        let mut peer = proxy.ask("GET /?ms=300", &[]).await;
        assert_eq!(peer.reply().await.status, 200);
        assert_eq!(peer.rest().await, "");
    };
    futures_util::future::join_all((0..100).map(client)).await;
    proxy.settled("ok=100").await;
}
