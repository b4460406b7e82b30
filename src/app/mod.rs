//! The only wiring: listeners, threads, signals, reload and drain.
//!
//! The calling thread serves the admin port and the signals. Each worker has a thread and a runtime of its own.

mod accept;
mod budget;
mod capacity_watch;
mod catalog;
mod control;
mod drain;
mod heartbeat;
pub mod logs;
mod service_watch;
mod state;
mod workers;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_local;
use tracing::{info, warn};

use self::state::State;
use crate::admin::Depth;
use crate::admin::{self, Monitored};
use crate::config::{Config, SettingsError, Sources};
use crate::export::SeriesCounts;
use crate::net::{self, descriptors};
use crate::runtime;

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
    /// drain's first step.
    pub fn run(self, sources: &Sources) -> Result<()> {
        let runtime = runtime::build()?;
        let ended = runtime.block_on(async {
            let mut terminate = signal(SignalKind::terminate())?;
            let mut interrupt = signal(SignalKind::interrupt())?;
            let mut hangup = signal(SignalKind::hangup())?;
            let mut pre_stop = signal(SignalKind::user_defined1())?;
            budget::start(&self.config)?;
            let (state, threads) = self.start()?;
            let with_delay = loop {
                tokio::select! {
                    _ = hangup.recv() => state.reload(sources),
                    _ = pre_stop.recv() => drain::leave(&state),
                    _ = terminate.recv() => break true,
                    _ = interrupt.recv() => break false,
                }
            };
            drain::drain(&state, threads, with_delay, interrupt).await;
            Ok(())
        });
        // A name look-up that hangs must not hold up the exit.
        runtime.shutdown_background();
        ended
    }

    /// Serves until the process ends, and leaves the signals alone.
    pub fn run_embedded(self) -> Result<()> {
        runtime::build()?.block_on(async {
            let _running = self.start()?;
            std::future::pending().await
        })
    }

    fn start(self) -> Result<(Rc<State>, workers::Threads)> {
        let App { config, traffic, admin } = self;
        let state = Rc::new(State::new(config)?);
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
