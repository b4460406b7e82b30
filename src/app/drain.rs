//! The way out: keep accepting, finish, cut, and wait for a last scrape.

use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::logs;
use super::state::{FinalScrape, State};
use super::workers::Threads;
use crate::proxy::DrainStage;
use crate::time::{MILLISECOND, Nanos, SECOND};

/// How long the requests that are cut get to be told so.
const CUT_GRACE: Nanos = 300 * MILLISECOND;

/// Each SIGINT skips one wait.
pub async fn drain(state: &State, threads: Threads, with_delay: bool, mut interrupt: Signal) {
    let settings = state.drain.get();
    let mut wait = async |limit: Nanos, is_done: &dyn Fn() -> bool| {
        let done = async {
            while !is_done() {
                sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::select! {
            _ = timeout(Duration::from_nanos(limit), done) => {}
            _ = interrupt.recv() => {}
        }
        is_done()
    };
    let enter = |stage: DrainStage| state.control.send_modify(|control| control.stage = stage);

    info!(connections = state.connections.open(), "draining");
    enter(DrainStage::Leaving);
    wait(if with_delay { settings.delay } else { 0 }, &|| false).await;
    enter(DrainStage::Draining);
    if !wait(settings.timeout, &|| state.connections.is_drained()).await {
        warn!(connections = state.connections.open(), "the drain has run out; shedding what is left");
        enter(DrainStage::Cutting);
        wait(CUT_GRACE, &|| state.connections.is_drained()).await;
    }
    state.control.send_modify(|control| control.stop = true);
    wait(SECOND, &|| threads.have_ended()).await;
    state.shared.records.failure_log.flush(Nanos::MAX);
    if let Some(log) = &state.shared.records.access_log {
        log.spool.flush(logs::FLUSH_TIMEOUT);
    }

    if settings.final_scrape > 0 {
        state.final_scrape.set(FinalScrape::Awaited);
        info!("waiting for a final scrape");
        if !wait(settings.final_scrape, &|| state.final_scrape.get() == FinalScrape::Received).await {
            warn!("no final scrape came");
        }
    }
    info!("stopped");
}
