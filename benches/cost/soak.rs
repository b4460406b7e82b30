//! Ten million requests to 100 routes, with faults, mixed traffic, overloads, OTLP and reloads.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio::task::JoinSet;

use crate::mixed::{Caller, Deed, Inside};
use crate::rig::{self, Rig};
use crate::support::{Metrics, OK, Peer, get, pause, raw_service, store};

const REQUESTS: u64 = 10_000_000;
const SETTINGS: &str = "timeout = '3s'\nmax_concurrency = 'auto'\nseries = 'lean'\nmax_memory = '200MiB'\n\
    send_request_start = true\naccess_log = '/dev/null'\naccess_log_filter = 'slow'";
const CLIENTS: u64 = 300;
const OUTCOMES: [&str; 6] = ["ok", "error", "timeout", "shed", "abandoned", "rejected"];

static PUSHES: AtomicU64 = AtomicU64::new(0);

/// What the clients of one proxy share. Each part has its own, since the parts run in one process.
#[derive(Default)]
struct Tally {
    is_over: AtomicBool,
    /// The clients' own count of each outcome.
    seen: [AtomicU64; OUTCOMES.len()],
    sent_in_bulk: AtomicU64,
    slowest_connect_millis: AtomicU64,
}

impl Tally {
    fn count(&self, outcome: &str) {
        self.seen[OUTCOMES.iter().position(|each| *each == outcome).unwrap()].fetch_add(1, Relaxed);
    }
}

async fn serve(mut peer: Peer, inside: Arc<Inside>) {
    loop {
        // `Peer::head` reads byte by byte, which is too slow for so many requests.
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && peer.0.read_line(&mut head).await.is_ok_and(|count| count > 0) {}
        let mut words = head.split(['?', ' ']).skip(2);
        let word = words.next().unwrap_or("reset");
        if let Some((deed, number)) = Deed::named(word).zip(words.next()) {
            inside.answer(&mut peer, deed, number).await;
            continue;
        }
        match word {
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

async fn client(seed: u64, proxy: SocketAddr, tally: Arc<Tally>) {
    let (mut random, mut peer) = (fastrand::Rng::with_seed(seed), Peer::connect(proxy).await);
    while !tally.is_over.load(Relaxed) {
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
                503 => "shed",
                504 => "timeout",
                400 => "rejected",
                _ => "error",
            },
        };
        tally.count(outcome);
        if outcome != "ok" {
            // The client leaves first. Otherwise a slow connect would keep it waiting until the timeout.
            drop(peer);
            let began = Instant::now();
            peer = Peer::connect(proxy).await;
            tally.slowest_connect_millis.fetch_max(began.elapsed().as_millis() as u64, Relaxed);
        }
    }
}

/// Sends mixed requests, one after the other, until all such callers together have sent enough.
async fn bulk(seed: u64, mut caller: Caller, tally: Arc<Tally>) {
    let mut random = fastrand::Rng::with_seed(seed);
    while let number @ ..REQUESTS = tally.sent_in_bulk.fetch_add(1, Relaxed) {
        tally.count(caller.ask(Deed::draw(&mut random), random.u32(1..=100), number).await);
    }
}

/// In each minute, one endpoint has half of its capacity for 45 s, and then three times it.
async fn surges(proxy: SocketAddr, tally: Arc<Tally>) {
    let (began, mut calls) = (Instant::now(), JoinSet::new());
    let mut due = began;
    while !tally.is_over.load(Relaxed) {
        let rate = if began.elapsed().as_secs() % 60 < 45 { 100 } else { 600 };
        due += Duration::from_secs(1) / rate;
        tokio::time::sleep_until(due.into()).await;
        let tally = tally.clone();
        calls.spawn(async move {
            tally.count(Caller::http1(proxy).await.ask(Deed::Work, 0, fastrand::u64(..)).await)
        });
        while let Some(ended) = calls.try_join_next() {
            ended.unwrap();
        }
    }
    calls.join_all().await;
}

async fn start_service() -> SocketAddr {
    let inside = Inside::new(store("127.0.0.1:0").await.0).await;
    raw_service(move |peer| serve(peer, inside.clone())).await
}

async fn receive_otlp(mut peer: Peer) {
    let head = peer.head().await;
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    peer.0.read_exact(&mut vec![0; length.unwrap()]).await.unwrap();
    PUSHES.fetch_add(1, Relaxed);
    peer.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").await;
}

/// The soak's 300 clients alone, until every window is full.
pub fn busy_routes() {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let rig = Rig::new();
        let settings = format!("timeout = '3s'\nseries = 'lean'\n{}", rig::routes(100));
        let proxy = rig.truetail_for(start_service().await.port(), &settings);
        let address = SocketAddr::from(([127, 0, 0, 1], proxy.port));
        let tally = Arc::new(Tally::default());
        let mut clients: JoinSet<_> = (0..CLIENTS).map(|seed| client(seed, address, tally.clone())).collect();
        for _ in 0..24 {
            pause(15_000).await;
            proxy.scrape();
        }
        clients.shutdown().await;
        println!(
            "Peak memory with 100 busy routes, lean series and full windows: {:.1} MiB",
            proxy.peak_mib()
        );
    });
}

pub fn run() {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let rig = Rig::new();
        let settings =
            format!("{SETTINGS}\notlp = '{}'\n{}", raw_service(receive_otlp).await, rig::routes(100));
        let proxy = rig.truetail_for(start_service().await.port(), &settings);
        let [address, admin] = [proxy.port, proxy.admin].map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
        let process = proxy.process();
        let tally = Arc::new(Tally::default());
        let mut clients: JoinSet<_> = (0..CLIENTS).map(|seed| client(seed, address, tally.clone())).collect();
        clients.spawn(surges(address, tally.clone()));
        let mut callers = Vec::new();
        for _ in 0..8 {
            callers.extend(Caller::http2(address, 8).await);
            callers.extend(join_all([address; 8].map(Caller::http1)).await);
        }
        let callers: JoinSet<_> =
            (0..).zip(callers).map(|(seed, caller)| bulk(seed, caller, tally.clone())).collect();
        let bulk = tokio::spawn(callers.join_all());
        let mut levels = Vec::new();
        while !bulk.is_finished() {
            for _ in 0..4 {
                pause(15_000).await;
                proxy.scrape();
            }
            let resident = process.status().unwrap().vmrss.unwrap() / 1024;
            levels.push(format!("{resident}/{}", process.fd_count().unwrap()));
            kill_process(Pid::from_raw(process.pid).unwrap(), Signal::HUP).unwrap();
        }
        tally.is_over.store(true, Relaxed);
        bulk.await.unwrap();
        clients.join_all().await;
        pause(2000).await;
        println!("Soak, peak memory: {:.1} MiB", proxy.peak_mib());
        println!("Soak, the slowest connect: {:?} ms", tally.slowest_connect_millis);
        let at_rest = process.fd_count().unwrap();
        println!("Soak, MiB/descriptors each minute: {}; {at_rest} descriptors at rest", levels.join(" "));
        let metrics = Metrics(get(admin, "/metrics").await.body);
        let seen: Vec<String> =
            OUTCOMES.iter().zip(&tally.seen).map(|(outcome, count)| format!("{outcome}={count:?}")).collect();
        println!(
            "Soak, the clients' counts: {}\nSoak, truetail's counts:   {}",
            seen.join(" "),
            metrics.outcomes()
        );
        assert!(seen.join(" ") == metrics.outcomes() && metrics.is_at_rest());
        assert!(PUSHES.load(Relaxed) > 0 && metrics.sum("otlp_failures_total") == 0.0);
        assert!(metrics.sum("pool_limit_changes_total reason=overload") > 0.0);
        assert!(metrics.sum("dependency_connections") > 0.0);
        assert_eq!(metrics.sum("config_reloads_total result=success"), levels.len() as f64);
    });
}
