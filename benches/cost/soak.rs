//! Ten minutes of 100 busy routes with faults, which also fills every window.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use crate::rig::{self, Rig};
use crate::support::{Metrics, OK, Peer, get, pause, raw_service};

const MINUTES: u64 = 10;
const CLIENTS: u64 = 300;
const OUTCOMES: [&str; 5] = ["ok", "error", "timeout", "abandoned", "rejected"];

async fn serve(mut peer: Peer) {
    loop {
        let head = peer.head().await;
        match head.split(['?', ' ']).nth(2).unwrap_or("reset") {
            "reset" => return peer.reset(),
            "cut" => {
                peer.send("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut").await;
                return;
            }
            "hang" => return drop(peer.rest().await),
            millis => pause(millis.parse().unwrap()).await,
        }
        peer.send(OK).await;
    }
}

/// Gives its own count of each outcome.
async fn client(seed: u64, proxy: SocketAddr, until: Instant) -> [u64; OUTCOMES.len()] {
    let (mut random, mut counts, mut peer) =
        (fastrand::Rng::with_seed(seed), [0; OUTCOMES.len()], Peer::connect(proxy).await);
    while Instant::now() < until {
        let (route, fault) = (random.u32(1..=100), random.u32(..1000));
        // Spread evenly from 1 to 400 ms on a logarithmic scale, so that the histograms are wide.
        let millis = (6.0 * random.f64()).exp().round().to_string();
        let deed = [(10, "reset"), (20, "cut"), (32, "hang")]
            .iter()
            .find(|(below, _)| fault < *below)
            .map_or(&*millis, |each| each.1);
        peer.ask(&format!("GET /r{route}/7?{deed}"), if fault >= 990 { &["bad header"] } else { &[] }).await;
        let outcome = match fault {
            20..30 => {
                pause(50).await;
                "abandoned"
            }
            _ => match peer.reply().await.status {
                200 => "ok",
                504 => "timeout",
                400 => "rejected",
                _ => "error",
            },
        };
        counts[OUTCOMES.iter().position(|each| *each == outcome).unwrap()] += 1;
        if outcome != "ok" {
            peer = Peer::connect(proxy).await;
        }
    }
    counts
}

pub fn run() {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let rig = Rig::new();
        let proxy = rig.truetail_for(
            raw_service(serve).await.port(),
            &format!("timeout = '3s'\nmax_concurrency = 280\n{}", rig::routes(100)),
        );
        let [address, admin] = [proxy.port, proxy.admin].map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
        let began = Instant::now();
        let clients: Vec<_> = (0..CLIENTS)
            .map(|seed| tokio::spawn(client(seed, address, began + Duration::from_secs(60 * MINUTES))))
            .collect();
        let mut levels = Vec::new();
        for scrape in 1..=4 * MINUTES {
            tokio::time::sleep_until((began + Duration::from_secs(15 * scrape)).into()).await;
            if scrape % 4 == 0 {
                let process = proxy.process();
                levels.push(format!(
                    "{}/{}",
                    process.status().unwrap().vmrss.unwrap() / 1024,
                    process.fd_count().unwrap()
                ));
            }
            proxy.scrape();
        }
        let mut seen = [0; OUTCOMES.len()];
        for client in clients {
            seen.iter_mut().zip(client.await.unwrap()).for_each(|(sum, count)| *sum += count);
        }
        pause(2000).await;
        println!("Peak memory with 100 busy routes and full windows: {:.1} MiB", proxy.peak_mib());
        println!(
            "Soak, MiB/descriptors each minute: {}; {} descriptors at rest",
            levels.join(" "),
            proxy.process().fd_count().unwrap()
        );
        let metrics = Metrics(get(admin, "/metrics").await.body);
        let seen: Vec<String> =
            OUTCOMES.iter().zip(seen).map(|(outcome, count)| format!("{outcome}={count}")).collect();
        println!(
            "Soak, the clients' counts: {}\nSoak, truetail's counts:   {}",
            seen.join(" "),
            metrics.outcomes()
        );
        assert!(seen.join(" ") == metrics.outcomes() && metrics.is_at_rest());
    });
}
