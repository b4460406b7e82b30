//! Starts proxies and services, and reads what they report.

mod metrics;
mod peer;
mod proxy;
mod service;
mod store;

use std::time::{Duration, Instant};

pub use metrics::Metrics;
pub use peer::{Peer, Reply, get, leave};
pub use proxy::{Proxy, command, run, truetail};
pub use service::{Service, raw_service, unused_port};
pub use store::*;

pub const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
/// Far above anything that a test waits for, even on a busy machine.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(20);

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub async fn pause(count: u64) {
    tokio::time::sleep(millis(count)).await;
}

/// Runs the calling test again in a process of its own, unless it is in one. A service inside a test has the CPU and the
/// connections of its whole process.
pub async fn ran_alone() -> bool {
    const ALONE: &str = "TEST_IS_ALONE";
    if std::env::var_os(ALONE).is_some() {
        return false;
    }
    let mut test = std::process::Command::new(std::env::current_exe().unwrap());
    test.args(["--exact", std::thread::current().name().unwrap()]).env(ALONE, "1");
    let (code, printed, _) = tokio::task::spawn_blocking(move || run(&mut test)).await.unwrap();
    assert!(code == 0 && printed.contains("1 passed"), "{printed}");
    true
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < TEST_TIMEOUT, "never happened: {what}");
        pause(10).await;
    }
}
