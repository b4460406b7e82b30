//! Runs long work in the time that traffic leaves over, so that a scrape does not hold up a worker on its core.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use crate::net;

/// A full core leaves no time over. An answer matters most just then, so after this long it takes its fair share.
const PATIENCE: Duration = Duration::from_millis(500);

static THREAD: Semaphore = Semaphore::const_new(1);

/// `work` may run twice, and must take no lock that a worker needs.
pub async fn run<T: Send + 'static>(work: impl Fn() -> T + Send + Sync + 'static) -> T {
    let (work, (finished, result)) = (Arc::new(work), oneshot::channel());
    let theirs = work.clone();
    let in_spare_time = async {
        let turn = THREAD.acquire().await.ok()?;
        let thread = std::thread::Builder::new().name("render".to_owned()).spawn(move || {
            // Where a sandbox refuses, it runs as any other thread.
            let (_turn, _) = (turn, net::run_only_when_idle());
            let _ = finished.send(theirs());
        });
        thread.ok()?;
        result.await.ok()
    };
    timeout(PATIENCE, in_spare_time).await.ok().flatten().unwrap_or_else(|| work())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_that_gets_no_time_is_done_by_the_caller() {
        let _starved = THREAD.acquire().await.unwrap();
        assert_eq!(run(|| std::thread::current().id()).await, std::thread::current().id());
    }
}
