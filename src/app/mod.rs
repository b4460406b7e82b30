//! The only wiring: listeners, threads, signals, reload and drain.
//!
//! The calling thread serves the admin port and the signals. Each worker has a thread and a runtime of its own.

mod accept;
mod budget;
mod capacity_watch;
mod catalog;
mod child;
mod control;
mod dependency_names;
mod dependency_watch;
mod drain;
mod first_start;
pub mod guardian;
mod heartbeat;
mod incident_watch;
mod leftovers;
pub mod logs;
mod refusal_watch;
mod service_watch;
mod signals;
mod state;
mod workers;

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::Result;
use rustix::process::Signal;
use tokio::task::spawn_local;
use tracing::{info, warn};

use self::child::Child;
pub use self::child::{LaunchError, ServiceCommand};
use self::first_start::FirstStart;
pub use self::signals::PRE_STOP;
use self::signals::Signals;
use self::state::State;
use self::workers::Threads;
use crate::admin::export::SeriesCounts;
use crate::admin::{self, Depth, Monitored};
use crate::config::{Config, SettingsError, Sources};
use crate::sys::net::{self, descriptors};
use crate::sys::runtime;

/// A proxy that has its ports, and does not answer on them yet.
pub struct App {
    config: Config,
    traffic: TcpListener,
    admin: TcpListener,
    service: Option<ServiceCommand>,
}

impl App {
    /// With a `service` to run, the traffic port refuses connections until that listens. Platforms take an open port
    /// for a started service, and retire the instance before it.
    pub fn bind(mut config: Config, service: Option<ServiceCommand>) -> Result<Self> {
        descriptors::limit();
        let admin =
            net::listen(config.admin).map_err(|error| explain(&config, "admin", config.admin, &error))?;
        let traffic =
            if service.is_some() { net::reserve(config.listen) } else { net::listen(config.listen) };
        let traffic = traffic.map_err(|error| explain(&config, "listen", config.listen, &error))?;
        // Accepted sockets inherit this. It finds the clients that vanish while nothing is sent.
        socket2::SockRef::from(&traffic).set_tcp_keepalive(&net::keepalive(config.proxy.client_timeout))?;
        config.listen = traffic.local_addr()?;
        config.admin = admin.local_addr()?;
        Ok(App { config, traffic, admin, service })
    }

    /// The addresses of the traffic port and the admin port.
    pub fn addresses(&self) -> (SocketAddr, SocketAddr) {
        (self.config.listen, self.config.admin)
    }

    /// Serves until SIGTERM or SIGINT, and then drains. SIGHUP reloads from `sources`. With a service to run, it ends
    /// when and as that does.
    pub fn run(self, sources: &Sources) -> Result<ExitCode> {
        let runtime = runtime::build()?;
        let ended = runtime.block_on(self.serve(sources));
        // A name look-up that hangs must not hold up the exit.
        runtime.shutdown_background();
        ended
    }

    async fn serve(self, sources: &Sources) -> Result<ExitCode> {
        let App { config, traffic, admin, service } = self;
        let mut signals = Signals::listen(service.is_some())?;
        // All that can be refused comes before the service is started.
        budget::start(&config, service.is_some())?;
        let state = prepare(config)?;
        let Some(service) = service else {
            let threads = workers::start(&state, traffic)?;
            start_admin(&state, admin)?;
            let signal = signals.until_stop(&state, sources).await;
            drain::drain(&state, threads, signal == Signal::TERM, &mut signals.interrupt, || {}).await;
            return Ok(ExitCode::SUCCESS);
        };

        let first_start = FirstStart::new();
        let child = Child::spawn(service)?;
        start_admin(&state, admin)?;
        let mut threads = Threads::default();
        let open_port = async {
            first_start.wait(&state).await;
            net::open(&traffic)
                .map_err(|error| explain(&state.config, "listen", state.config.listen, &error))?;
            threads = workers::start(&state, traffic)?;
            info!("the service listens");
            std::future::pending::<Result<Infallible>>().await
        };
        let signal = tokio::select! {
            signal = signals.until_stop(&state, sources) => Some(signal),
            _ = child.exit() => None,
            Err(error) = open_port => return Err(error),
        };
        let stop_service = || signal.into_iter().for_each(|signal| child.stop(signal));
        let with_delay = signal == Some(Signal::TERM) && !threads.have_ended();
        let stop_early = async {
            drain::until_service_is_due(&state).await;
            stop_service();
            std::future::pending().await
        };
        tokio::select! {
            () = drain::drain(&state, threads, with_delay, &mut signals.interrupt, stop_service) => {}
            () = stop_early => {}
        }
        Ok(child.finish().await)
    }

    /// Serves until the process ends, and leaves the signals alone.
    pub fn run_embedded(self) -> Result<()> {
        runtime::build()?.block_on(async {
            let state = prepare(self.config)?;
            let _running = workers::start(&state, self.traffic)?;
            start_admin(&state, self.admin)?;
            std::future::pending().await
        })
    }
}

fn prepare(config: Config) -> Result<Rc<State>> {
    let state = State::new(config)?;
    state.apply_access_log(&state.config)?;
    Ok(Rc::new(state))
}

/// Starts the admin port, and the main thread's other tasks.
fn start_admin(state: &Rc<State>, listener: TcpListener) -> Result<()> {
    spawn_local(admin::serve(tokio::net::TcpListener::from_std(listener)?, state.clone()));
    spawn_local(logs::report_omissions(state.shared.records.clone()));
    spawn_local(budget::give_back());
    spawn_local(state.clone().watch_capacity());
    spawn_local(state.clone().watch_incidents());
    spawn_local(state.clone().push());
    let config = &state.config;
    info!(listen = %config.listen, admin = %config.admin, upstream = %config.upstream, workers = config.workers, "truetail is running");
    let state = state.clone();
    spawn_local(async move {
        // This makes a connection of our own, which must not be taken for the service's.
        let _ = tokio::task::spawn_blocking(try_stamps).await;
        state.watch_dependencies().await;
    });
    Ok(())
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

/// Says why the port of the setting `key` cannot be had.
fn explain(config: &Config, key: &str, address: SocketAddr, error: &io::Error) -> SettingsError {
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
}
