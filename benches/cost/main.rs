//! What truetail costs, beside nginx and HAProxy in the same run. docs/performance.md has the method.
//!
//! `cargo bench` runs every part, and `cargo bench -- cpu soak` the named ones. It needs two idle cores, and
//! Debian's nginx-light, haproxy, wrk and nghttp2-client.

mod cpu;
mod crowd;
mod growth;
mod latency;
mod memory;
mod mixed;
mod rig;
mod soak;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/proxy/support/mod.rs"]
mod support;

const PARTS: [(&str, fn()); 17] = [
    ("cpu", cpu::http1),
    ("browser", cpu::browser),
    ("features", cpu::features),
    ("routes", cpu::routes),
    ("http2", cpu::http2),
    ("grpc", cpu::grpc),
    ("tls", cpu::tls),
    ("connect", cpu::new_connections),
    ("large", cpu::large_bodies),
    ("latency", latency::added),
    ("scrape", latency::under_scrapes),
    ("overload", latency::overload),
    ("idle", growth::idle),
    ("memory", memory::under_load),
    ("growth", growth::tenfold),
    ("windows", soak::busy_routes),
    ("soak", soak::run),
];

fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names = PARTS.map(|(name, _)| name);
    assert!(chosen.iter().all(|word| names.contains(&word.as_str())), "the parts are {names:?}");
    rig::prepare();
    for (_, run) in
        PARTS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name))
    {
        run();
    }
}
