//! The threads that carry traffic. The first also accepts.

use std::net::TcpListener;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::Result;
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_local;

use super::accept::{self, Accepted, Census};
use super::pulse::Pulse;
use super::state::State;
use crate::net::Acceptor;
use crate::proxy::{self, Routing, Shared, Stage, Worker};

/// What the workers follow.
#[derive(Clone)]
pub struct Orders {
    pub routing: Arc<Routing>,
    pub stage: Stage,
    pub stop: bool,
}

pub struct Threads(Vec<JoinHandle<()>>);

impl Threads {
    pub fn have_ended(&self) -> bool {
        self.0.iter().all(JoinHandle::is_finished)
    }
}

struct Crew {
    shared: Arc<Shared>,
    census: Arc<Census>,
    pulse: Arc<Pulse>,
    orders: watch::Receiver<Orders>,
    /// The census bounds it: each connection in it has a seat.
    inbox: mpsc::UnboundedReceiver<Accepted>,
}

pub fn start(state: &State, listener: TcpListener) -> Result<Threads> {
    let (senders, inboxes): (Vec<_>, Vec<_>) = state.pulses.iter().map(|_| mpsc::unbounded_channel()).unzip();
    let listener = Arc::new(listener);
    state.listener.replace(Arc::downgrade(&listener));
    let (mut door, mut threads) = (Some((listener, senders)), Vec::new());
    for (index, (inbox, pulse)) in inboxes.into_iter().zip(&state.pulses).enumerate() {
        let (shared, census, orders) = (state.shared.clone(), state.census.clone(), state.orders.subscribe());
        let (crew, door) = (Crew { shared, census, pulse: pulse.clone(), orders, inbox }, door.take());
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
                    runtime.block_on(crew.work(index, door));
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

impl Crew {
    async fn work(mut self, index: usize, door: Option<(Acceptor, Vec<mpsc::UnboundedSender<Accepted>>)>) {
        let worker = Rc::new(Worker::new(index, self.shared, self.orders.borrow().routing.clone()));
        if let Some((acceptor, inboxes)) = door {
            let (worker, mut orders) = (worker.clone(), self.orders.clone());
            spawn_local(async move {
                let stop = async { drop(orders.wait_for(|orders| orders.stage >= Stage::Draining).await) };
                let hand_over = |to: usize, accepted: Accepted| match to == index {
                    true => serve(&worker, accepted),
                    false => drop(inboxes[to].send(accepted)),
                };
                accept::run(acceptor, &self.census, stop, hand_over).await;
            });
        }
        let tidied = worker.clone();
        spawn_local(async move { self.pulse.run(|now| tidied.tidy(now)).await });
        loop {
            tokio::select! {
                Some(accepted) = self.inbox.recv() => serve(&worker, accepted),
                changed = self.orders.changed() => {
                    let orders = self.orders.borrow_and_update().clone();
                    worker.set_routing(orders.routing);
                    worker.set_stage(orders.stage);
                    if orders.stop || changed.is_err() {
                        return;
                    }
                }
            }
        }
    }
}

fn serve(worker: &Rc<Worker>, Accepted { stream, address, seat }: Accepted) {
    spawn_local(proxy::serve(worker.clone(), stream, address, seat));
}
