//! What the system says of this process and its neighbours. What it does not offer is left out, and logged once.

#[cfg(target_os = "linux")]
mod cgroup;
mod figures;
#[cfg(target_os = "linux")]
mod listeners;
#[cfg(target_os = "linux")]
mod process;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::net::TcpListener;

use anyhow::Result;

pub use self::figures::{Figures, Process, ServiceSocket, Throttling};
use crate::net::{self, AcceptQueue};

#[derive(Default)]
pub struct Host {
    missed: RefCell<BTreeSet<&'static str>>,
    #[cfg(target_os = "linux")]
    cpu_stat: std::cell::OnceCell<Option<std::path::PathBuf>>,
}

impl Host {
    /// `listener` is `None` once the proxy has stopped accepting.
    pub fn figures(&self, listener: Option<&TcpListener>, service: &ServiceSocket<'_>) -> Figures {
        let (process, throttling, service_queue) = self.read(service);
        Figures {
            process: self.keep("process_*", process),
            throttling: self.keep("CPU throttling", throttling),
            proxy_queue: listener.and_then(|each| {
                self.keep("the proxy's accept queue", net::accept_queue(each).map_err(Into::into))
            }),
            service_queue: self.keep("the service's accept queue", service_queue).flatten(),
        }
    }

    #[cfg(target_os = "linux")]
    fn read(
        &self,
        service: &ServiceSocket<'_>,
    ) -> (Result<Process>, Result<Throttling>, Result<Option<AcceptQueue>>) {
        let cpu_stat = self.cpu_stat.get_or_init(cgroup::find_own);
        (process::read(), cgroup::read(cpu_stat.as_deref()), listeners::accept_queue(service))
    }

    #[cfg(not(target_os = "linux"))]
    fn read(
        &self,
        _: &ServiceSocket<'_>,
    ) -> (Result<Process>, Result<Throttling>, Result<Option<AcceptQueue>>) {
        let missing = || anyhow::anyhow!("it needs Linux");
        (Err(missing()), Err(missing()), Err(missing()))
    }

    fn keep<T>(&self, figure: &'static str, read: Result<T>) -> Option<T> {
        if let Err(error) = &read
            && self.missed.borrow_mut().insert(figure)
        {
            tracing::info!(figure, cause = %error, "a figure is left out of the metrics");
        }
        read.ok()
    }
}
