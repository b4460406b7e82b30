//! What the system says of this process and its neighbours. What it does not offer is left out, and logged once.

#[cfg(target_os = "linux")]
mod cgroup;
#[cfg(target_os = "linux")]
mod family;
#[cfg(target_os = "linux")]
mod lanes;
#[cfg(target_os = "linux")]
mod listeners;
#[cfg(target_os = "linux")]
mod neighbours;
#[cfg(target_os = "linux")]
mod outgoing;
#[cfg(not(target_os = "linux"))]
mod portable;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod service_cpu;
mod service_socket;
#[cfg(target_os = "linux")]
mod sock_diag;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::net::TcpListener;

use anyhow::Result;

#[cfg(not(target_os = "linux"))]
pub use self::portable::*;
pub use self::service_socket::{Listeners, ServiceSocket};
use crate::measure::host::{Figures, Process, Throttling};
use crate::sys::net;

#[cfg(target_os = "linux")]
pub use self::{
    cgroup::memory_limit,
    neighbours::{children, handles_signal, listening_addresses, running_proxies},
    outgoing::Outgoing,
    service_cpu::ServiceProcesses,
};

#[derive(Default)]
pub struct Host {
    missed: RefCell<BTreeSet<&'static str>>,
    #[cfg(target_os = "linux")]
    cpu_stat: std::cell::OnceCell<Option<std::path::PathBuf>>,
}

impl Host {
    /// `listener` is `None` once the proxy has stopped accepting.
    pub fn figures(&self, listener: Option<&TcpListener>, service: &ServiceSocket<'_>) -> Figures {
        Figures {
            process: self.keep("process_*", self.process()),
            descriptor_limit: net::descriptors::limit(),
            throttling: self.keep("CPU throttling", self.throttling()),
            proxy_queue: listener.and_then(|each| {
                self.keep("the proxy's accept queue", net::accept_queue(each).map_err(Into::into))
            }),
            service_queue: self.service_listeners(service).map(|listeners| listeners.queue),
        }
    }

    /// This is `None` where the service is elsewhere, and while it does not listen.
    pub fn service_listeners(&self, service: &ServiceSocket<'_>) -> Option<Listeners> {
        self.keep("the service's accept queue", self.listeners(service)).flatten()
    }

    /// Logs the first error for each figure.
    pub fn keep<T>(&self, figure: &'static str, read: Result<T>) -> Option<T> {
        if let Err(error) = &read
            && self.missed.borrow_mut().insert(figure)
        {
            tracing::info!(figure, cause = %error, "a figure is left out of the metrics");
        }
        read.ok()
    }
}

#[cfg(target_os = "linux")]
impl Host {
    fn process(&self) -> Result<Process> {
        process::read()
    }

    fn throttling(&self) -> Result<Throttling> {
        cgroup::read(self.cpu_stat.get_or_init(cgroup::find_own).as_deref())
    }

    fn listeners(&self, service: &ServiceSocket<'_>) -> Result<Option<Listeners>> {
        listeners::find(service)
    }
}

#[cfg(not(target_os = "linux"))]
impl Host {
    fn process(&self) -> Result<Process> {
        anyhow::bail!("it needs Linux")
    }

    fn throttling(&self) -> Result<Throttling> {
        anyhow::bail!("it needs Linux")
    }

    fn listeners(&self, _: &ServiceSocket<'_>) -> Result<Option<Listeners>> {
        anyhow::bail!("it needs Linux")
    }
}
