//! The threads that carry traffic. The first also accepts.

use std::io;
use std::net::TcpListener;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_local;

use super::accept::{self, Accepted, ConnectionCounter};
use super::control::Control;
use super::heartbeat::Heartbeat;
use super::state::State;
use crate::proxy::{self, DrainStage, ProxyState, Worker};
use crate::sys::net::Acceptor;

#[derive(Default)]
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
    /// `max_connections` bounds this, because each connection in it is already counted.
    inbox: mpsc::UnboundedReceiver<Accepted>,
}

/// What the first worker needs to accept connections for all.
struct Intake<L> {
    listener: L,
    inboxes: Vec<mpsc::UnboundedSender<Accepted>>,
}

pub fn start(state: &State, listener: TcpListener) -> Result<Threads> {
    let (senders, inboxes): (Vec<_>, Vec<_>) =
        state.heartbeats.iter().map(|_| mpsc::unbounded_channel()).unzip();
    state.connections.begin_listening();
    let listener = Arc::new(listener);
    state.listener.replace(Arc::downgrade(&listener));
    let mut intake = Some(Intake { listener, inboxes: senders });
    let mut threads = Vec::new();
    for (index, (inbox, heartbeat)) in inboxes.into_iter().zip(&state.heartbeats).enumerate() {
        let thread = WorkerThread {
            shared: state.shared.clone(),
            connections: state.connections.clone(),
            heartbeat: heartbeat.clone(),
            control: state.control.subscribe(),
            inbox,
        };
        threads.push(thread.spawn(index, intake.take()).context("cannot start a worker")?);
    }
    Ok(Threads(threads))
}

impl WorkerThread {
    /// Returns once the thread has its runtime, or has failed to get one.
    fn spawn(self, index: usize, intake: Option<Intake<Arc<TcpListener>>>) -> io::Result<JoinHandle<()>> {
        let (report_error, errors) = std::sync::mpsc::sync_channel(1);
        let thread = std::thread::Builder::new().name(format!("worker-{index}")).spawn(move || {
            let ready = crate::sys::runtime::build().and_then(|runtime| {
                let _context = runtime.enter();
                let intake = match intake {
                    Some(Intake { listener, inboxes }) => {
                        Some(Intake { listener: Acceptor::new(listener)?, inboxes })
                    }
                    None => None,
                };
                Ok((runtime, intake))
            });
            match ready {
                Ok((runtime, intake)) => {
                    drop(report_error);
                    runtime.block_on(self.work(index, intake));
                    // This drops what is still open, and so its stopwatches record.
                    runtime.shutdown_background();
                }
                Err(error) => drop(report_error.send(error)),
            }
        })?;
        errors.recv().map_or(Ok(thread), Err)
    }

    async fn work(mut self, index: usize, intake: Option<Intake<Acceptor>>) {
        let worker = Rc::new(Worker::new(index, self.shared, self.control.borrow().routing.clone()));
        if let Some(Intake { listener, inboxes }) = intake {
            let worker = worker.clone();
            let mut control = self.control.clone();
            let (connections, heartbeat) = (self.connections.clone(), self.heartbeat.clone());
            spawn_local(async move {
                let stop =
                    async { drop(control.wait_for(|control| control.stage >= DrainStage::Draining).await) };
                let hand_over = |to: usize, accepted: Accepted| {
                    if to == index {
                        serve(&worker, &heartbeat, accepted)
                    } else {
                        drop(inboxes[to].send(accepted))
                    }
                };
                accept::run(listener, &connections, stop, hand_over).await;
            });
        }
        let tidied = worker.clone();
        let heartbeat = self.heartbeat.clone();
        spawn_local(
            async move { heartbeat.run(|| self.connections.open() > 0, |now| tidied.tidy(now)).await },
        );
        loop {
            tokio::select! {
                Some(accepted) = self.inbox.recv() => serve(&worker, &self.heartbeat, accepted),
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

fn serve(worker: &Rc<Worker>, heartbeat: &Heartbeat, Accepted { stream, address, guard }: Accepted) {
    heartbeat.note_connection();
    spawn_local(proxy::serve(worker.clone(), stream, address, guard));
}
