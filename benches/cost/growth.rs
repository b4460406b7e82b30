//! What rest costs, and how cost grows with ten times the routes, connections and input.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::cpu;
use crate::rig::{self, Front, Rig, Server, TRUETAIL, alternate, wrk};

const HTTP1_REQUEST: &[u8] = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n";
/// The preface, empty settings, the acknowledgement of the server's, and a `GET /`.
const HTTP2_REQUEST: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0\0\0\0\x04\x01\0\0\0\0\
    \0\0\x06\x01\x05\0\0\0\x01\x82\x86\x84\x41\x01a";

/// The growth of the peak, in KiB for each connection that has made one request.
fn idle_connection(proxy: &Server, request: &[u8], count: usize) -> f64 {
    let before = proxy.peak_mib();
    let open = |_| {
        let mut stream = TcpStream::connect(("127.0.0.1", proxy.port)).unwrap();
        stream.write_all(request).unwrap();
        let mut reply = Vec::new();
        while !reply.ends_with(&[b'x'; 128]) {
            let mut piece = [0; 1024];
            let length = stream.read(&mut piece).unwrap();
            assert!(length > 0);
            reply.extend_from_slice(&piece[..length]);
        }
        std::thread::sleep(Duration::from_micros(500));
        stream
    };
    let _open: Vec<TcpStream> = (0..count).map(open).collect();
    (proxy.peak_mib() - before) * 1024.0 / count as f64
}

pub fn idle() {
    let rig = Rig::new();
    for (name, front, request) in
        [("HTTP/1.1", Front::Http1, HTTP1_REQUEST), ("HTTP/2", Front::Http2, HTTP2_REQUEST)]
    {
        let [ours, nginx, _] = rig.proxies(front);
        let [ours, nginx] = [ours, nginx].map(|proxy| idle_connection(&proxy, request, 8000));
        println!("Memory for an idle {name} connection, of 8,000: {ours:.1} KiB; nginx {nginx:.1}");
    }
    let proxy = rig.truetail("");
    std::thread::sleep(Duration::from_secs(1));
    let before = proxy.cpu_seconds();
    std::thread::sleep(Duration::from_secs(20));
    println!("CPU without traffic: {:.3}% of a core", (proxy.cpu_seconds() - before) / 20.0 * 100.0);
}

pub fn tenfold() {
    let rig = Rig::new();
    let busy = [1000, 100].map(|count| {
        let proxy = rig.truetail(&rig::routes(count));
        wrk(&format!("-c64 -d5s {} http://127.0.0.1:{}/", rig.round_the_routes(count), proxy.port));
        proxy
    });
    let [many, few] = alternate(&busy, |proxy| {
        let began = Instant::now();
        proxy.scrape();
        began.elapsed().as_secs_f64()
    });
    println!(
        "1,000 routes against 100: a scrape's time {}, peak memory {:.1}x",
        rig::ratio(&many, &few),
        busy[0].peak_mib() / busy[1].peak_mib()
    );

    let costs = rig.proxies(Front::Http1).map(|proxy| {
        let [many, few] = alternate(&[640, 64], |count| {
            cpu::each(&proxy, |port| wrk(&format!("-c{count} -d1s http://127.0.0.1:{port}/a")))
        });
        rig::ratio(&many, &few)
    });
    println!(
        "CPU a request at 640 connections against 64: {}; nginx {}, HAProxy {}",
        costs[0], costs[1], costs[2]
    );
    let [many, few] = [8000, 800].map(|count| idle_connection(&rig.truetail(""), HTTP1_REQUEST, count));
    let memory = 10.0 * many / few;
    println!("Memory for 8,000 idle connections against 800: {memory:.1}x");

    let [(long, long_mib), (short, short_mib)] = [5_000_000, 500_000].map(report_on);
    println!(
        "A report on 5,000,000 rows against 500,000: {long:.1} s, {:.1}x; peak memory {long_mib} against {short_mib} MiB",
        long / short
    );

    let proxy = rig.truetail("workers = 2");
    wrk(&format!("-c64 -d5s http://127.0.0.1:{}/a", proxy.port));
    let workers: Vec<f64> = proxy
        .thread_seconds()
        .into_iter()
        .filter(|(name, _)| name.starts_with("worker"))
        .map(|(_, seconds)| seconds)
        .collect();
    println!(
        "Two workers, 64 connections: the first has {:.1}% of their CPU time",
        100.0 * workers[0] / (workers[0] + workers[1])
    );
}

/// Its seconds, and its peak memory before the input ends.
fn report_on(rows: u32) -> (f64, u64) {
    let mut random = fastrand::Rng::with_seed(1);
    let text: String = (0..rows)
        .map(|row| format!("{:.3},{:.3}\n", f64::from(row) / 1000.0, (7.0 * random.f64()).exp()))
        .collect();
    let began = Instant::now();
    let mut child = Command::new(&*TRUETAIL)
        .args(["report", "-", "--unit=ms"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    let peak =
        procfs::process::Process::new(child.id() as i32).unwrap().status().unwrap().vmhwm.unwrap() / 1024;
    assert!(child.wait().unwrap().success());
    (began.elapsed().as_secs_f64(), peak)
}
