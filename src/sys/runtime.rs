//! The single-threaded runtime that each thread runs, and a way to stop waiting for a future on it.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::runtime::{Builder, LocalOptions, LocalRuntime};
use tokio::task::{JoinHandle, spawn_local};

use super::clock;
use crate::base::time::Nanos;

pub fn build() -> io::Result<LocalRuntime> {
    Builder::new_current_thread().enable_all().max_blocking_threads(4).build_local(LocalOptions::default())
}

/// Sleeps until the next multiple of `period`. Tasks that do so wake together, and a wake-up costs more than their work.
pub async fn tick(period: Nanos) {
    tokio::time::sleep_until(clock::instant((clock::now() / period + 1) * period)).await;
}

/// Runs `work` until it ends, or until `poll_abort` gives a cause to stop. Work that is ready always wins.
///
/// The caller pins `work`, because an `async fn` that did so would keep room for it twice.
pub fn or_abort<T, E>(
    mut work: impl Future<Output = T> + Unpin,
    mut poll_abort: impl FnMut(&mut Context<'_>) -> Poll<E>,
) -> impl Future<Output = Result<T, E>> {
    poll_fn(move |cx| match Pin::new(&mut work).poll(cx) {
        Poll::Ready(done) => Poll::Ready(Ok(done)),
        Poll::Pending => poll_abort(cx).map(Err),
    })
}

/// A task of this thread that is ended when its handle is dropped, even if it is stuck in a write.
pub struct OwnedTask(JoinHandle<()>);

impl OwnedTask {
    pub fn spawn(work: impl Future + 'static) -> Self {
        OwnedTask(spawn_local(async move { drop(work.await) }))
    }

    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// The caller must not poll again once this has been ready.
    pub fn poll_finished(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.0).poll(cx).map(drop)
    }
}

impl Drop for OwnedTask {
    fn drop(&mut self) {
        self.0.abort();
    }
}
