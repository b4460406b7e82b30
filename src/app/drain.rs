//! The way out: keep accepting, finish, cut, and wait for a last scrape.

use std::rc::Rc;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::logs;
use super::state::{FinalScrape, State};
use super::workers::Threads;
use crate::base::time::{MILLISECOND, Nanos, SECOND};
use crate::proxy::DrainStage;

/// How long the requests that are cut get to be told so.
const CUT_GRACE: Nanos = 300 * MILLISECOND;

/// During a drain, a connection may bring a request until it has been quiet for about this long.
const LAST_REQUESTS: Duration = Duration::from_millis(600);

/// The OTLP receiver gets this long for the last push.
const LAST_PUSH: Nanos = 3 * SECOND;

/// How often the service is looked for while we are leaving.
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// Takes the first step, and stays there: not ready, and no connection is kept alive, but new ones are served.
pub fn leave(state: &Rc<State>) {
    if state.is_leaving() {
        return;
    }
    info!(connections = state.connections.open(), "sending clients away");
    state.control.send_modify(|control| control.stage = DrainStage::Leaving);
    spawn_local(watch_service(state.clone()));
}

/// A service that exits closes its idle connections, and so its clients learn of it. Ours must learn of it too.
async fn watch_service(state: Rc<State>) {
    while state.control.borrow().stage < DrainStage::Draining {
        let stage = if state.is_service_gone().await { DrainStage::Deserted } else { DrainStage::Leaving };
        state.control.send_if_modified(|control| {
            control.stage < DrainStage::Draining && std::mem::replace(&mut control.stage, stage) != stage
        });
        sleep(WATCH_INTERVAL).await;
    }
}

/// Ends when a service that truetail runs should get its signal, though the drain goes on. Streams end only when the
/// service ends them, so they are not waited for.
pub async fn until_service_is_due(state: &State) {
    // This fails only without a sender, which the state holds.
    let _ = state.control.subscribe().wait_for(|control| control.stage >= DrainStage::Draining).await;
    let only_streams_are_left = async {
        let mut quiet_since = Instant::now();
        while quiet_since.elapsed() < LAST_REQUESTS {
            sleep(WATCH_INTERVAL).await;
            if state.shared.records.ledger.lock().has_open_requests() {
                quiet_since = Instant::now();
            }
        }
    };
    let _ = timeout(Duration::from_nanos(state.drain.get().signal_timeout), only_streams_are_left).await;
}

/// Each SIGINT skips one wait.
/// `on_drained` is called as soon as no request is left.
pub async fn drain(
    state: &Rc<State>,
    threads: Threads,
    with_delay: bool,
    interrupt: &mut Signal,
    on_drained: impl FnOnce(),
) {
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
    leave(state);
    wait(if with_delay { settings.delay } else { 0 }, &|| false).await;
    enter(DrainStage::Draining);
    if !wait(settings.timeout, &|| state.connections.is_drained()).await {
        warn!(connections = state.connections.open(), "the drain has run out; shedding what is left");
        enter(DrainStage::Cutting);
        wait(CUT_GRACE, &|| state.connections.is_drained()).await;
    }
    state.control.send_modify(|control| control.stop = true);
    on_drained();
    wait(SECOND, &|| threads.have_ended()).await;
    state.shared.records.failure_log.flush(Nanos::MAX);
    if let Some(spool) = state.shared.records.access_log.spool() {
        spool.flush(logs::FLUSH_TIMEOUT);
    }

    if let Some(pusher) = &state.otlp {
        pusher.stop();
        if !wait(LAST_PUSH, &|| pusher.has_ended()).await {
            warn!("the OTLP receiver did not take the last push in time");
        }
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
