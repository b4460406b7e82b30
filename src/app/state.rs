//! The running proxy, as its main thread holds it.

use std::cell::{Cell, RefCell};
use std::net::TcpListener;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::{error, info, warn};

use super::accept::ConnectionCounter;
use super::budget;
use super::capacity_watch::{self, CapacityWatch};
use super::catalog::Catalog;
use super::control::Control;
use super::dependency_names::DependencyNames;
use super::dependency_watch;
use super::heartbeat::Heartbeat;
use super::incident_watch::{IncidentWatch, Watched};
use super::logs;
use super::refusal_watch;
use super::service_watch::ServiceWatch;
use crate::admin::export::{Observation, ProxyStats};
use crate::admin::otlp::Pusher;
use crate::admin::{Depth, Monitored};
use crate::base::time::{Nanos, SECOND, seconds};
use crate::config::{Config, Drain, LogTarget, SettingsError, Sources, keys};
use crate::formats::access_entry::AccessLogFilter;
use crate::measure::arrivals::Quantities;
use crate::measure::dependencies::{History, Sum};
use crate::measure::pulse::{KernelLook, Look};
use crate::measure::{Details, Ledger, MissLog, PackedTimeline, Snapshot};
use crate::proxy::admit::GateStatus;
use crate::proxy::record::{Records, SharedLedger};
use crate::proxy::upstream::{Contact, Service};
use crate::proxy::{DrainStage, ProxyState, Strangers};
use crate::sys::clock;
use crate::sys::host::Host;
use crate::sys::memory;
use crate::sys::net;
use crate::wire::token::AdminToken;

/// A worker that is silent for this long is taken to be stuck.
const STUCK_AFTER: Nanos = 10 * SECOND;

pub struct State {
    /// The settings as they were at the start.
    pub config: Config,
    pub shared: Arc<ProxyState>,
    pub connections: Arc<ConnectionCounter>,
    pub heartbeats: Vec<Arc<Heartbeat>>,
    pub control: watch::Sender<Control>,
    pub drain: Cell<Drain>,
    pub final_scrape: Cell<FinalScrape>,
    /// The reference is weak, so that the drain can close the listener.
    pub listener: RefCell<Weak<TcpListener>>,
    pub dependencies: Arc<Mutex<History>>,
    pub otlp: Option<Pusher>,
    dependency_names: DependencyNames,
    started: Nanos,
    started_at: f64,
    host: Host,
    service_watch: ServiceWatch,
    capacity_watch: CapacityWatch,
    incident_watch: IncidentWatch,
    catalog: RefCell<Catalog>,
    access_log: RefCell<Option<(LogTarget, AccessLogFilter)>>,
    reloads: Cell<Reloads>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FinalScrape {
    NotDue,
    Awaited,
    Received,
}

#[derive(Clone, Copy, Default)]
struct Reloads {
    applied: u64,
    refused: u64,
    last_was_refused: bool,
}

impl State {
    pub fn new(config: Config) -> Result<Self> {
        let mut ledger = Ledger::new(config.layout.clone());
        if config.endpoints {
            ledger.learn_endpoints();
        }
        ledger.misses = config.otlp.as_ref().map(|_| MissLog::default());
        let otlp = config.otlp.clone().map(|settings| Pusher::new(settings, config.listen.port()));
        let otlp = otlp.transpose().map_err(|error| config.error("otlp", format!("{error:#}")))?;
        let mut catalog = Catalog::default();
        let routing = catalog.apply(&config, &mut ledger);
        let service = Arc::new(Service::new(config.upstream.clone()));
        config.upstream_tls.as_ref().inspect(|tls| service.set_tls(tls));

        let shared = ProxyState {
            settings: config.proxy.clone(),
            records: Arc::new(Records::new(SharedLedger::new(ledger, config.workers))),
            service,
            workers: config.workers,
            strangers: Strangers::default(),
            request_starts_ignored: 0.into(),
        };
        let mut dependencies = History::new(&config.layout.windows);
        dependencies.unseen = (!config.dependencies).then(|| "the setting dependencies is false".to_owned());
        Ok(State {
            otlp,
            dependencies: Arc::new(Mutex::new(dependencies)),
            dependency_names: DependencyNames::new(config.dependency_names.clone()),
            service_watch: ServiceWatch::new(shared.service.clone()),
            shared: Arc::new(shared),
            connections: Arc::new(ConnectionCounter::new(config.workers, config.max_connections)),
            heartbeats: (0..config.workers).map(|_| Arc::default()).collect(),
            control: watch::Sender::new(Control { routing, stage: DrainStage::Serving, stop: false }),
            drain: Cell::new(config.drain),
            final_scrape: Cell::new(FinalScrape::NotDue),
            listener: RefCell::default(),
            started: clock::now(),
            started_at: seconds(clock::wall()),
            host: Host::default(),
            capacity_watch: CapacityWatch::new(config.service_workers),
            incident_watch: IncidentWatch::default(),
            catalog: RefCell::new(catalog),
            access_log: RefCell::default(),
            reloads: Cell::default(),
            config,
        })
    }

    /// Opens the access log anew, or switches it off.
    pub fn apply_access_log(&self, config: &Config) -> Result<(), SettingsError> {
        self.open_access_log(access_log_of(config))
            .map_err(|error| config.error("access_log", format!("cannot open it: {error}")))
    }

    fn open_access_log(&self, setting: Option<(LogTarget, AccessLogFilter)>) -> std::io::Result<()> {
        let log = &self.shared.records.access_log;
        match &setting {
            Some((target, filter)) => log.switch_on(logs::open(target)?, *filter)?,
            None => log.switch_off(),
        }
        self.access_log.replace(setting);
        Ok(())
    }

    /// Applies all of the new settings or none. The access log is opened anew either way, for log rotation.
    pub fn reload(&self, sources: &Sources) {
        let present = self.access_log.borrow().clone();
        if let Err(error) = self.open_access_log(present) {
            error!(%error, "the access log cannot be opened anew, and stays where it was");
        }
        let mut reloads = self.reloads.get();
        let sources = Sources { series_in_force: Some(self.config.series), ..sources.clone() };
        let apply = |mut config: Config| {
            // The memory that the new routes need depends on these two, which do not reload.
            config.classic_buckets = self.config.classic_buckets;
            config.workers = self.config.workers;
            self.apply(&config)
        };
        match Config::load(&sources).and_then(apply) {
            Ok(()) => {
                info!("settings reloaded");
                reloads.applied += 1;
                reloads.last_was_refused = false;
            }
            Err(error) => {
                error!(%error, "reload refused; the old settings stay");
                reloads.refused += 1;
                reloads.last_was_refused = true;
            }
        }
        self.reloads.set(reloads);
    }

    fn apply(&self, config: &Config) -> Result<(), SettingsError> {
        if config.server_tls.is_some() != self.config.server_tls.is_some() {
            return Err(config.error("tls_cert", "turning TLS on or off needs a restart"));
        }
        budget::check_reload(config)?;
        Catalog::check_room(config, &self.shared.records.ledger.lock())?;
        if access_log_of(config) != *self.access_log.borrow() {
            self.apply_access_log(config)?;
        }
        budget::make_room_for_scrapes(config);
        let routing = self.catalog.borrow_mut().apply(config, &mut self.shared.records.ledger.lock());
        self.control.send_modify(|control| control.routing = routing);
        if let (Some(tls), Some(_)) = (&config.upstream_tls, &self.config.upstream_tls) {
            self.shared.service.set_tls(tls);
        }
        self.drain.set(config.drain);
        self.dependency_names.set(config.dependency_names.clone());
        self.capacity_watch.set_service_workers(config.service_workers);
        config.skipped_operations().for_each(|sentence| warn!("{sentence}"));
        for key in self.config.differences(config).filter(|key| !keys::RELOADABLE.contains(key)) {
            warn!(key, "this setting changes only with a restart");
        }
        Ok(())
    }

    fn proxy_stats(&self, snapshot: &Snapshot) -> ProxyStats {
        let service = &self.shared.service.stats;
        let reloads = self.reloads.get();
        let presence = self.shared.service.presence.lock().clone();
        ProxyStats {
            pushes: self.otlp.as_ref().map(Pusher::counts).unwrap_or_default(),
            started: self.started,
            started_at: self.started_at,
            upstream: self.config.upstream.to_string(),
            listen: self.listener.borrow().upgrade().and_then(|listener| listener.local_addr().ok()).map(
                |address| {
                    format!("{}://{address}", if self.config.server_tls.is_some() { "https" } else { "http" })
                },
            ),
            stalled_seconds: seconds(
                self.heartbeats.iter().map(|heartbeat| heartbeat.stalled()).max().unwrap_or(0),
            ),
            memory_limit: memory::limit().map(|bytes| bytes as u64),
            client_connections: self.connections.open() as u64,
            client_connection_limit: self.connections.limit(),
            upstream_up: self.service_watch.is_up(snapshot),
            upstream_outages: presence.outages,
            // A service that is handed its socket can restart without ever ceasing to listen.
            service_restarts: presence.restarts.max(self.capacity_watch.replacements()),
            upstream_connections: service.open.load(Relaxed),
            upstream_connects: service.opened.load(Relaxed),
            upstream_connect_failures: service.failed.load(Relaxed),
            upstream_retries: service.retries.load(Relaxed),
            request_starts_ignored: self.shared.request_starts_ignored.load(Relaxed),
            arrivals_estimated: self.shared.records.arrivals_estimated.load(Relaxed),
            has_receive_stamps: net::has_stamps(),
            log_lines_dropped: logs::dropped(),
            access_log_lines_dropped: self
                .shared
                .records
                .access_log
                .spool()
                .map_or(0, |spool| spool.dropped()),
            reloads: reloads.applied,
            reload_failures: reloads.refused,
            settings_are_stale: reloads.last_was_refused,
        }
    }

    async fn refresh_capacity(&self) {
        let listeners = self.host.service_listeners(&self.service_watch.socket());
        self.capacity_watch
            .refresh(&self.shared.records.ledger, &self.dependencies, &self.host, listeners)
            .await;
    }

    /// Logs incidents, and who is being refused.
    pub async fn watch_incidents(self: Rc<Self>) {
        let gates = || self.catalog.borrow().gate_statuses(clock::now());
        tokio::join!(self.incident_watch.run(&*self), refusal_watch::run(gates, || self.observe_details()));
    }

    pub async fn push(self: Rc<Self>) {
        if let Some(pusher) = &self.otlp {
            let ledger = &self.shared.records.ledger;
            pusher.run(&*self, || ledger.lock().misses.as_mut().map(MissLog::take).unwrap_or_default()).await;
        }
    }

    pub async fn watch_dependencies(&self) {
        if self.config.dependencies {
            let own_ports = [self.config.listen.port(), self.config.admin.port()];
            match dependency_watch::start(self.shared.clone(), self.dependencies.clone(), own_ports) {
                Ok(()) => self.dependency_names.keep_applying(&self.dependencies).await,
                Err(error) => {
                    error!(%error, "cannot start the thread that watches the service's dependencies")
                }
            }
        }
    }

    pub async fn watch_capacity(self: Rc<Self>) {
        // Resolving now makes the service's socket known before the first request. If that fails, requests will say so.
        let _ = self.shared.service.resolve().await;
        loop {
            self.refresh_capacity().await;
            tokio::time::sleep(capacity_watch::UNASKED_EVERY).await;
        }
    }

    pub async fn is_service_gone(&self) -> bool {
        self.host.service_listeners(&self.service_watch.socket()).is_none()
            && self.shared.service.contact().await == Contact::Refused
    }

    pub fn is_leaving(&self) -> bool {
        self.control.borrow().stage > DrainStage::Serving
    }
}

fn access_log_of(config: &Config) -> Option<(LogTarget, AccessLogFilter)> {
    config.access_log.clone().map(|target| (target, config.access_log_filter))
}

impl Watched for State {
    fn look(&self, now: Nanos) -> Look {
        let usage = self.dependencies.lock().total();
        Look {
            at: now,
            load: self.shared.records.ledger.lock().load(now),
            waiting_seconds: usage[Sum::WaitingSeconds] + usage[Sum::UnacknowledgedSeconds],
            unread_seconds: usage[Sum::UnreadSeconds],
            kernel: None,
        }
    }

    async fn ask_kernel(&self) -> Option<KernelLook> {
        let listeners = self.host.service_listeners(&self.service_watch.socket())?;
        let accept_queue = listeners.queue.waiting;
        Some(KernelLook { cpu: self.capacity_watch.read_cpu(listeners).await.ok(), accept_queue })
    }

    fn add_vitals(&self, vitals: &Quantities) {
        self.shared.records.ledger.lock().add_vitals(vitals);
    }

    fn misses_within(&self, time: Nanos) -> u64 {
        self.shared.records.ledger.lock().misses_within(time)
    }

    fn observe_details(&self) -> Observation {
        self.observe(Depth::Details)
    }
}

impl Monitored for State {
    async fn refresh(&self) {
        let answered_at = self.shared.records.ledger.lock().answered_at();
        self.service_watch.refresh(&self.host, answered_at).await;
        self.refresh_capacity().await;
    }

    fn observe(&self, depth: Depth) -> Observation {
        let now = clock::now();
        let mut ledger = self.shared.records.ledger.lock();
        let mut snapshot = ledger.snapshot(now);
        let details = if depth == Depth::Details { ledger.details() } else { Details::default() };
        drop(ledger);
        let gates = self.catalog.borrow().gate_statuses(now);
        for pool in &mut snapshot.pools {
            pool.limit = gates.get(&pool.name).and_then(GateStatus::limit);
        }
        let service = self.service_watch.socket();
        Observation {
            estimate: self.capacity_watch.estimate(),
            open_incidents: self.incident_watch.open_kinds(),
            baseline: self.incident_watch.baseline(),
            ceilings: self.capacity_watch.ceilings(),
            dependencies: self.dependencies.lock().snapshot(now, depth == Depth::Details),
            service_cpu: self.capacity_watch.cpu.get(),
            cpu_load: self.capacity_watch.cpu_load.get(),
            host: self.host.figures(self.listener.borrow().upgrade().as_deref(), &service),
            proxy_stats: self.proxy_stats(&snapshot),
            snapshot,
            classic_buckets: self.config.classic_buckets,
            series: self.config.series,
            details,
            gates,
        }
    }

    fn timeline(&self, route: Option<&str>) -> PackedTimeline {
        self.shared.records.ledger.lock().timeline(route)
    }

    fn health(&self) -> Result<(), &'static str> {
        let is_stuck = self.heartbeats.iter().any(|heartbeat| heartbeat.is_overdue_by(STUCK_AFTER));
        if is_stuck && !self.is_leaving() { Err("a worker has stopped running") } else { Ok(()) }
    }

    async fn readiness(&self) -> Result<(), &'static str> {
        if self.is_leaving() {
            return Err("shutting down");
        }
        match self.shared.service.contact().await {
            // A service that is too busy to take connections is still there.
            Contact::Accepted | Contact::Silent => Ok(()),
            Contact::Refused => Err("the service refuses connections"),
        }
    }

    fn admin_token(&self) -> Option<&AdminToken> {
        self.config.admin_token.as_ref()
    }

    fn awaits_final_scrape(&self) -> bool {
        self.final_scrape.get() == FinalScrape::Awaited
    }

    fn note_final_scrape(&self) {
        self.final_scrape.set(FinalScrape::Received);
    }
}
