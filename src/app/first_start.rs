//! Waits until a service that truetail runs listens, and finds out where.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::state::State;
use crate::proxy::upstream::Location;
use crate::sys::host;

const POLL: Duration = Duration::from_millis(20);
/// Listing all sockets takes milliseconds, so it is done only at every so many polls.
const POLLS_PER_SEARCH: u64 = 10;
const SLOW_START: Duration = Duration::from_secs(10);

pub struct FirstStart {
    /// Whatever listened before the service was started is another program.
    earlier: Vec<SocketAddr>,
}

impl FirstStart {
    /// It must be made before the service is started.
    pub fn new() -> Self {
        FirstStart { earlier: host::listening_addresses() }
    }

    pub async fn wait(self, state: &State) {
        let mut warn_at = Some(Instant::now() + SLOW_START);
        let mut polls: u64 = 0;
        while state.is_service_gone().await {
            sleep(POLL).await;
            polls += 1;
            if polls.is_multiple_of(POLLS_PER_SEARCH) {
                self.search(state);
            }
            if warn_at.take_if(|at| Instant::now() >= *at).is_some() {
                warn!(
                    upstream = %state.config.upstream,
                    new_listeners = ?self.new_listeners(),
                    "the service does not listen yet, so truetail's port is still closed; if the service ignores PORT, name its port with --upstream"
                );
            }
        }
    }

    /// Some servers listen only on the address of the host's name, as Next.js does in a container.
    fn search(&self, state: &State) {
        let upstream = &state.config.upstream;
        let Location::Tcp { port, .. } = upstream.location else { return };
        let is_ours = |address: &SocketAddr| address.port() == port && !address.ip().is_unspecified();
        if upstream.is_bare_port
            && let Some(address) = self.new_listeners().into_iter().find(is_ours)
            && !state.shared.service.known_addresses().contains(&address)
        {
            info!(%address, "found the service on another address");
            state.shared.service.move_to(address);
        }
    }

    fn new_listeners(&self) -> Vec<SocketAddr> {
        host::listening_addresses().into_iter().filter(|address| !self.earlier.contains(address)).collect()
    }
}
