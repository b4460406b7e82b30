//! Ten million requests to 100 routes, with faults, uploads, HTTP/2 and reloads.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio::task::JoinSet;

use crate::rig::{self, Rig};
use crate::support::{Metrics, OK, Peer, get, pause, raw_service};

const REQUESTS: f64 = 10_000_000.0;
const SETTINGS: &str = "timeout = '3s'\nmax_concurrency = 'auto'\nseries = 'lean'\nmax_memory = '200MiB'\n\
    send_request_start = true\naccess_log = '/dev/null'\naccess_log_filter = 'slow'";
const UPLOAD_BYTES: usize = 20_000;
const CLIENTS: u64 = 300;
const OUTCOMES: [&str; 5] = ["ok", "error", "timeout", "abandoned", "rejected"];

static IS_OVER: AtomicBool = AtomicBool::new(false);

async fn serve(mut peer: Peer) {
    loop {
        // `Peer::head` reads byte by byte, which is too slow for so many requests.
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && peer.0.read_line(&mut head).await.is_ok_and(|count| count > 0) {}
        if head.starts_with("POST") {
            peer.0.read_exact(&mut vec![0; UPLOAD_BYTES]).await.unwrap();
        }
        match head.split(['?', ' ']).nth(2).unwrap_or("reset") {
            "reset" => return peer.reset(),
            "cut" => {
                peer.send("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut").await;
                return;
            }
            "hang" => return drop(peer.rest().await),
            "now" => {}
            millis => pause(millis.parse().unwrap()).await,
        }
        peer.send(OK).await;
    }
}

/// Gives its own count of each outcome.
async fn client(seed: u64, proxy: SocketAddr) -> [u64; OUTCOMES.len()] {
    let (mut random, mut counts, mut peer) =
        (fastrand::Rng::with_seed(seed), [0; OUTCOMES.len()], Peer::connect(proxy).await);
    while !IS_OVER.load(Relaxed) {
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

/// Quick requests by both versions of HTTP, a fiftieth of them uploads. Gives their number.
fn bulk(rig: &Rig, port: u16) -> impl FnOnce() -> f64 + use<> {
    let targets: String =
        (1..=100).map(|route| format!("http://127.0.0.1:{port}/r{route}/7?now\n")).collect();
    let targets = format!("-i {}", rig.write("targets", &targets));
    let upload = rig.write("upload", &"x".repeat(UPLOAD_BYTES));
    move || {
        let mut count = 0.0;
        while count < REQUESTS {
            for version in ["-c64 --h1", "-c8 -m8"] {
                count += rig::h2load(98_000, &format!("{version} {targets}"));
                count += rig::h2load(2_000, &format!("{version} -d {upload} {targets}"));
            }
        }
        count
    }
}

/// The soak's 300 clients alone, until every window is full.
pub fn busy_routes() {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let rig = Rig::new();
        let settings = format!("timeout = '3s'\nseries = 'lean'\n{}", rig::routes(100));
        let proxy = rig.truetail_for(raw_service(serve).await.port(), &settings);
        let mut clients: JoinSet<_> =
            (0..CLIENTS).map(|seed| client(seed, ([127, 0, 0, 1], proxy.port).into())).collect();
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
        let proxy =
            rig.truetail_for(raw_service(serve).await.port(), &format!("{SETTINGS}\n{}", rig::routes(100)));
        let [address, admin] = [proxy.port, proxy.admin].map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
        let process = proxy.process();
        let clients: Vec<_> = (0..CLIENTS).map(|seed| tokio::spawn(client(seed, address))).collect();
        let bulk = tokio::task::spawn_blocking(bulk(&rig, proxy.port));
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
        IS_OVER.store(true, Relaxed);
        let mut seen = [0; OUTCOMES.len()];
        seen[0] = bulk.await.unwrap() as u64;
        for client in clients {
            seen.iter_mut().zip(client.await.unwrap()).for_each(|(sum, count)| *sum += count);
        }
        pause(2000).await;
        println!("Soak, peak memory: {:.1} MiB", proxy.peak_mib());
        let at_rest = process.fd_count().unwrap();
        println!("Soak, MiB/descriptors each minute: {}; {at_rest} descriptors at rest", levels.join(" "));
        let metrics = Metrics(get(admin, "/metrics").await.body);
        let seen: Vec<String> =
            OUTCOMES.iter().zip(seen).map(|(outcome, count)| format!("{outcome}={count}")).collect();
        println!(
            "Soak, the clients' counts: {}\nSoak, truetail's counts:   {}",
            seen.join(" "),
            metrics.outcomes()
        );
        assert!(seen.join(" ") == metrics.outcomes() && metrics.is_at_rest());
        assert_eq!(metrics.sum("config_reloads_total result=success"), levels.len() as f64);
    });
}
