//! The threads that carry traffic. The first also accepts.

use std::net::TcpListener;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::Result;
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_local;

use super::accept::{self, Accepted, ConnectionCounter};
use super::heartbeat::Heartbeat;
use super::state::State;
use crate::net::Acceptor;
use crate::proxy::{self, DrainStage, ProxyState, Routing, Worker};

/// What the workers follow.
#[derive(Clone)]
pub struct Control {
    pub routing: Arc<Routing>,
    pub stage: DrainStage,
    pub stop: bool,
}

pub struct Threads(Vec<JoinHandle<()>>);

impl Threads {
    pub fn have_ended(&self) -> bool {
        self.0.iter().all(JoinHandle::is_finished)
    }
}

struct WorkerThread {
    shared: Arc<ProxyState>,
    connections: Arc<ConnectionCounter>,
    heartbeat: Arc<Heartbeat>,
    control: watch::Receiver<Control>,
    /// The connections bounds it: each connection in it has a guard.
    inbox: mpsc::UnboundedReceiver<Accepted>,
}

pub fn start(state: &State, listener: TcpListener) -> Result<Threads> {
    let (senders, inboxes): (Vec<_>, Vec<_>) =
        state.heartbeats.iter().map(|_| mpsc::unbounded_channel()).unzip();
    let listener = Arc::new(listener);
    state.listener.replace(Arc::downgrade(&listener));
    let (mut door, mut threads) = (Some((listener, senders)), Vec::new());
    for (index, (inbox, heartbeat)) in inboxes.into_iter().zip(&state.heartbeats).enumerate() {
        let (shared, connections, control) =
            (state.shared.clone(), state.connections.clone(), state.control.subscribe());
        let (thread, door) =
            (WorkerThread { shared, connections, heartbeat: heartbeat.clone(), control, inbox }, door.take());
        let (report, started) = std::sync::mpsc::sync_channel(1);
        threads.push(std::thread::Builder::new().name(format!("worker-{index}")).spawn(move || {
            let ready = crate::runtime::build().and_then(|runtime| {
                let _context = runtime.enter();
                let door = door
                    .map(|(listener, senders)| Acceptor::new(listener).map(|acceptor| (acceptor, senders)));
                Ok((door.transpose()?, runtime))
            });
            match ready {
                Ok((door, runtime)) => {
                    drop(report);
                    runtime.block_on(thread.work(index, door));
                    // Drops what is still open, and with it its stopwatches.
                    runtime.shutdown_background();
                }
                Err(error) => drop(report.send(error)),
            }
        })?);
        if let Ok(error) = started.recv() {
            return Err(anyhow::Error::new(error).context("cannot start a worker"));
        }
    }
    Ok(Threads(threads))
}

impl WorkerThread {
    async fn work(mut self, index: usize, door: Option<(Acceptor, Vec<mpsc::UnboundedSender<Accepted>>)>) {
        let worker = Rc::new(Worker::new(index, self.shared, self.control.borrow().routing.clone()));
        if let Some((acceptor, inboxes)) = door {
            let (worker, mut control) = (worker.clone(), self.control.clone());
            spawn_local(async move {
                let stop =
                    async { drop(control.wait_for(|control| control.stage >= DrainStage::Draining).await) };
                let hand_over = |to: usize, accepted: Accepted| match to == index {
                    true => serve(&worker, accepted),
                    false => drop(inboxes[to].send(accepted)),
                };
                accept::run(acceptor, &self.connections, stop, hand_over).await;
            });
        }
        let tidied = worker.clone();
        spawn_local(async move { self.heartbeat.run(|now| tidied.tidy(now)).await });
        loop {
            tokio::select! {
                Some(accepted) = self.inbox.recv() => serve(&worker, accepted),
                changed = self.control.changed() => {
                    let control = self.control.borrow_and_update().clone();
                    worker.set_routing(control.routing);
                    worker.set_stage(control.stage);
                    if control.stop || changed.is_err() {
                        return;
                    }
                }
            }
        }
    }
}

fn serve(worker: &Rc<Worker>, Accepted { stream, address, guard }: Accepted) {
    spawn_local(proxy::serve(worker.clone(), stream, address, guard));
}
