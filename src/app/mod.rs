//! The only wiring: listeners, threads, signals, reload and drain.
//!
//! The calling thread serves the admin port and the signals. Each worker has a thread and a runtime of its own.

mod accept;
mod budget;
mod capacity_watch;
mod catalog;
mod child;
mod control;
mod drain;
pub mod guardian;
mod heartbeat;
pub mod logs;
mod service_watch;
mod state;
mod workers;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use self::child::Child;
pub use self::child::{LaunchError, ServiceCommand};
use self::state::State;
use crate::admin::export::SeriesCounts;
use crate::admin::{self, Depth, Monitored};
use crate::config::{Config, SettingsError, Sources};
use crate::sys::net::{self, descriptors};
use crate::sys::runtime;

const START_POLL: Duration = Duration::from_millis(20);
const SLOW_START: Duration = Duration::from_secs(10);

/// A proxy that has its ports, and does not answer on them yet.
pub struct App {
    config: Config,
    traffic: TcpListener,
    admin: TcpListener,
}

impl App {
    pub fn bind(mut config: Config) -> Result<Self> {
        descriptors::limit();
        let admin = listen(&config, "admin", config.admin)?;
        let traffic = listen(&config, "listen", config.listen)?;
        // Accepted sockets inherit this. It finds the clients that vanish while nothing is sent.
        socket2::SockRef::from(&traffic).set_tcp_keepalive(&net::keepalive(config.proxy.client_timeout))?;
        config.listen = traffic.local_addr()?;
        config.admin = admin.local_addr()?;
        Ok(App { config, traffic, admin })
    }

    /// The addresses of the traffic port and the admin port.
    pub fn addresses(&self) -> (SocketAddr, SocketAddr) {
        (self.config.listen, self.config.admin)
    }

    /// Serves until SIGTERM or SIGINT, and then drains. SIGHUP reloads from `sources`, and SIGUSR1 takes the
    /// drain's first step. With a `command` it also runs the service, and ends when and as that does.
    pub fn run(self, sources: &Sources, command: Option<ServiceCommand>) -> Result<ExitCode> {
        let runtime = runtime::build()?;
        let ended = runtime.block_on(self.serve(sources, command));
        // A name look-up that hangs must not hold up the exit.
        runtime.shutdown_background();
        ended
    }

    async fn serve(self, sources: &Sources, command: Option<ServiceCommand>) -> Result<ExitCode> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut hangup = signal(SignalKind::hangup())?;
        let mut pre_stop = signal(SignalKind::user_defined1())?;
        budget::start(&self.config, command.is_some())?;
        let child = command.map(Child::spawn).transpose()?;
        let (state, threads) = self.start(child.clone())?;
        let service_exit = async || match &child {
            Some(child) => child.exit().await,
            None => std::future::pending().await,
        };
        let stop_signal = loop {
            tokio::select! {
                _ = hangup.recv() => state.reload(sources),
                _ = pre_stop.recv() => drain::leave(&state),
                _ = terminate.recv() => break Some(Signal::TERM),
                _ = interrupt.recv() => break Some(Signal::INT),
                _ = service_exit() => break None,
            }
        };
        let stop_service = || {
            if let (Some(child), Some(signal)) = (&child, stop_signal) {
                child.stop(signal);
            }
        };
        let with_delay = stop_signal == Some(Signal::TERM);
        drain::drain(&state, threads, with_delay, &mut interrupt, stop_service).await;
        match child {
            Some(child) => Ok(child.finish().await),
            None => Ok(ExitCode::SUCCESS),
        }
    }

    /// Serves until the process ends, and leaves the signals alone.
    pub fn run_embedded(self) -> Result<()> {
        runtime::build()?.block_on(async {
            let _running = self.start(None)?;
            std::future::pending().await
        })
    }

    fn start(self, child: Option<Rc<Child>>) -> Result<(Rc<State>, workers::Threads)> {
        let App { config, traffic, admin } = self;
        let state = Rc::new(State::new(config)?);
        if let Some(child) = child {
            state.shared.service.is_starting.send_replace(true);
            spawn_local(await_first_start(state.clone(), child));
        }
        state.apply_access_log(&state.config)?;
        let threads = workers::start(&state, traffic)?;
        spawn_local(admin::serve(tokio::net::TcpListener::from_std(admin)?, state.clone()));
        spawn_local(logs::flush_failure_counts(state.shared.records.clone()));
        spawn_local(budget::give_back());
        spawn_local(state.clone().watch_capacity());
        let config = &state.config;
        info!(listen = %config.listen, admin = %config.admin, upstream = %config.upstream, workers = config.workers, "truetail is running");
        tokio::task::spawn_blocking(try_stamps);
        Ok((state, threads))
    }
}

/// Lets the waiting requests go once the service listens, or has ended without doing so.
async fn await_first_start(state: Rc<State>, child: Rc<Child>) {
    let listens = async || {
        while state.is_service_gone().await {
            sleep(START_POLL).await;
        }
    };
    let started = async {
        if timeout(SLOW_START, listens()).await.is_err() {
            warn!(upstream = %state.config.upstream, "the service does not listen yet, and requests wait for it; if it ignores PORT, name its port with --upstream");
            listens().await;
        }
    };
    tokio::select! {
        () = started => info!("the service listens"),
        _ = child.exit() => {}
    }
    state.shared.service.is_starting.send_replace(false);
}

fn try_stamps() {
    match net::try_stamps() {
        Ok(true) => {}
        Ok(false) => warn!(
            "this system has no receive timestamps: the clock starts when a request is read, and misses the proxy's own stalls"
        ),
        Err(error) => warn!(%error, "cannot try the kernel's receive timestamps over loopback"),
    }
}

/// How many series these settings export before any traffic.
pub fn count_series(config: Config) -> Result<SeriesCounts> {
    budget::check(&config)?;
    Ok(State::new(config)?.observe(Depth::Totals).most_series())
}

fn listen(config: &Config, key: &str, address: SocketAddr) -> Result<TcpListener, SettingsError> {
    net::listen(address).map_err(|error| {
        let problem = match error.kind() {
            io::ErrorKind::AddrInUse => {
                format!("the port is in use; stop what listens there, or choose another with --{key}")
            }
            io::ErrorKind::PermissionDenied => {
                "a port below 1024 needs CAP_NET_BIND_SERVICE; choose a higher one".to_owned()
            }
            io::ErrorKind::AddrNotAvailable => {
                format!("this machine has no such address; \":{}\" means every interface", address.port())
            }
            _ => format!("cannot listen there: {error}"),
        };
        config.error(key, problem)
    })
}
