//! Accepts connections, and gives each to the worker that has the fewest.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use tokio::time::sleep;

use crate::measure::Reason;
use crate::proxy::ConnectionGuard;
use crate::sys::memory::{self, Pressure};
use crate::sys::net::{Acceptor, descriptors};

/// How long we pause after `accept` fails, or while even refusals have no room. Connections wait in the kernel
/// meanwhile, and that time is counted.
const BACK_OFF: Duration = Duration::from_millis(20);
/// Even a refusal takes memory, so only this many are held at once while there is none.
const FEW_REFUSALS: usize = 32;

pub struct Accepted {
    pub stream: TcpStream,
    pub address: IpAddr,
    pub guard: ConnectionGuard,
}

/// How many connections are open.
pub struct ConnectionCounter {
    by_worker: Vec<Arc<AtomicUsize>>,
    over_limit: Arc<AtomicUsize>,
    limit: usize,
    listening: AtomicBool,
}

impl ConnectionCounter {
    pub fn new(workers: usize, limit: usize) -> Self {
        let by_worker = (0..workers).map(|_| Arc::default()).collect();
        ConnectionCounter { by_worker, over_limit: Arc::default(), limit, listening: AtomicBool::new(false) }
    }

    pub fn begin_listening(&self) {
        self.listening.store(true, Ordering::Release);
    }

    pub fn open(&self) -> usize {
        self.by_worker.iter().map(|count| count.load(Ordering::Relaxed)).sum()
    }

    pub fn limit(&self) -> u64 {
        descriptors::client_limit().min(self.limit as u64)
    }

    pub fn is_drained(&self) -> bool {
        !self.listening.load(Ordering::Acquire) && self.open() + self.over_limit.load(Ordering::Relaxed) == 0
    }

    fn can_refuse(&self) -> bool {
        let room = if memory::pressure() == Pressure::Exhausted { FEW_REFUSALS } else { usize::MAX };
        self.over_limit.load(Ordering::Relaxed) < descriptors::room_for_refusals().min(room)
    }

    fn assign(&self, (stream, peer): (TcpStream, SocketAddr)) -> (usize, Accepted) {
        let load = |worker: &usize| self.by_worker[*worker].load(Ordering::Relaxed);
        let worker = (0..self.by_worker.len()).min_by_key(load).unwrap_or(0);
        let refusal = if self.open() >= self.limit || !descriptors::has_room_for_client(&stream) {
            Some(Reason::ConnectionLimit)
        } else {
            (memory::pressure_on_arrival() == Pressure::Exhausted).then_some(Reason::Memory)
        };
        let count = if refusal.is_some() { &self.over_limit } else { &self.by_worker[worker] };
        let guard = ConnectionGuard::new(count, refusal);
        (worker, Accepted { stream, address: peer.ip(), guard })
    }
}

/// Accepts until `stop`, and then closes the listener.
pub async fn run(
    acceptor: Acceptor,
    connections: &ConnectionCounter,
    stop: impl Future<Output = ()>,
    hand_over: impl Fn(usize, Accepted),
) {
    let admit = |connection: (TcpStream, SocketAddr)| {
        let (worker, accepted) = connections.assign(connection);
        hand_over(worker, accepted);
    };
    let accepting = async {
        let mut failing = false;
        loop {
            while !connections.can_refuse() {
                sleep(BACK_OFF).await;
            }
            match acceptor.accept().await {
                Ok(connection) => {
                    failing = false;
                    admit(connection);
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if !std::mem::replace(&mut failing, true) {
                        tracing::warn!(%error, "cannot accept connections for now");
                    }
                    sleep(BACK_OFF).await;
                }
            }
        }
    };
    tokio::select! {
        () = accepting => {}
        () = stop => {}
    }
    // Closing the listener would reset those that the kernel has already accepted for us.
    while connections.can_refuse()
        && let Ok(connection) = acceptor.accept_waiting()
    {
        admit(connection);
    }
    drop(acceptor);
    connections.listening.store(false, Ordering::Release);
}
