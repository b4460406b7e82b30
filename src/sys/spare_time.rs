//! Runs long work in the time that traffic leaves over, so that a scrape does not hold up a worker on its core.
//!
//! Full cores leave no time over, and an answer matters most just then. A thread cannot get its priority back,
//! so work that is starved is cancelled, and begun again on a thread that gets a fair share.

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::sys::net;

const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// Work that has had less than this share of a core so far is starved.
const MIN_SHARE: f64 = 0.25;

/// There is at most one thread of each priority, however many callers have given up.
pub struct SpareTime {
    idle_thread: Arc<Semaphore>,
    fair_thread: Arc<Semaphore>,
}

impl SpareTime {
    pub fn new() -> Self {
        SpareTime { idle_thread: Arc::new(Semaphore::new(1)), fair_thread: Arc::new(Semaphore::new(1)) }
    }

    /// `work` should end soon once its token is cancelled, and must take no lock that a worker needs.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Fn(CancellationToken) -> T + Send + Sync + 'static,
    ) -> io::Result<T> {
        let work = Arc::new(work);
        let in_spare_time = async {
            let work = work.clone();
            let permit = acquire(&self.idle_thread);
            // If earlier work has not even had the time to end, this work would be starved too.
            let Ok(permit) = tokio::time::timeout(CHECK_INTERVAL, permit).await else { return Ok(None) };
            let mut running = Running::start(permit?, move |cancel| {
                // Where a sandbox refuses this, the thread runs as any other does.
                let _ = net::run_only_when_idle();
                work(cancel)
            })?;
            tokio::select! {
                biased;
                result = &mut running.result => result.map(Some).map_err(io::Error::other),
                () = starvation(|| net::thread_cpu_time(&running.thread)) => Ok(None),
            }
        };
        if let Some(result) = in_spare_time.await? {
            return Ok(result);
        }
        let running = Running::start(acquire(&self.fair_thread).await?, move |cancel| work(cancel))?;
        running.result.await.map_err(io::Error::other)
    }
}

async fn acquire(thread: &Arc<Semaphore>) -> io::Result<OwnedSemaphorePermit> {
    thread.clone().acquire_owned().await.map_err(io::Error::other)
}

/// Ends when a thread with this CPU time has had too little of it. Slow work that runs is left alone.
async fn starvation(cpu_time: impl Fn() -> Option<Duration>) {
    let began = Instant::now();
    loop {
        sleep(CHECK_INTERVAL).await;
        if cpu_time().is_some_and(|used| used < began.elapsed().mul_f64(MIN_SHARE)) {
            return;
        }
    }
}

/// Work on a thread of its own. Dropping this cancels it.
struct Running<T> {
    thread: JoinHandle<()>,
    result: oneshot::Receiver<T>,
    _cancel: DropGuard,
}

impl<T: Send + 'static> Running<T> {
    fn start(
        permit: OwnedSemaphorePermit,
        work: impl FnOnce(CancellationToken) -> T + Send + 'static,
    ) -> io::Result<Self> {
        let cancel = CancellationToken::new();
        let token = cancel.clone();
        let (sender, result) = oneshot::channel();
        let thread = std::thread::Builder::new().name("spare-time".to_owned()).spawn(move || {
            let result = work(token);
            drop(permit);
            // This fails only if the caller has given up.
            let _ = sender.send(result);
        })?;
        Ok(Running { thread, result, _cancel: cancel.drop_guard() })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn slow_work_is_not_starved_while_it_has_its_share() {
        for (share, is_starved) in [(1.0, false), (0.3, false), (0.1, true)] {
            let began = Instant::now();
            let starved = starvation(|| Some(began.elapsed().mul_f64(share)));
            assert_eq!(timeout(Duration::from_secs(60), starved).await.is_ok(), is_starved);
        }
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn work_that_gets_no_time_is_cancelled_and_done_on_another_thread() {
        let runs = AtomicUsize::new(0);
        let spare_time = SpareTime::new();
        let result = spare_time.run(move |cancel| {
            let run = runs.fetch_add(1, Ordering::Relaxed);
            while run == 0 && !cancel.is_cancelled() {
                std::thread::sleep(Duration::from_millis(20));
            }
            std::thread::current().id()
        });
        assert_ne!(result.await.unwrap(), std::thread::current().id());
        assert!(timeout(Duration::from_secs(20), acquire(&spare_time.idle_thread)).await.is_ok());
    }
}
