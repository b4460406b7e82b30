//! What one thread needs to carry traffic. Nothing in it is shared but [`ProxyState`] and the pools' gates.

use std::cell::{Cell, Ref, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use http::HeaderName;

use super::dialogues::Dialogues;
use super::memory::Accounts;
use super::routing::Routing;
use super::trust::{Strangers, TrustedProxies};
use crate::base::quota::Quota;
use crate::base::time::Nanos;
use crate::proxy::record::{Recorder, Records};
use crate::proxy::upstream::{ConnectionSettings, Connector, Service};
use crate::sys::memory::{self, Pressure, Shortage, Upkeep};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub client_timeout: Nanos,
    pub client_idle_timeout: Nanos,
    pub upstream_idle_timeout: Nanos,
    pub max_head_size: usize,
    pub max_streams: usize,
    pub request_start_header: Option<HeaderName>,
    pub request_id_header: Option<HeaderName>,
    pub caller_header: Option<HeaderName>,
    pub preserve_header_case: bool,
    pub proxy_protocol: bool,
    pub send_request_start: bool,
    pub half_close: bool,
    pub server_timing: bool,
    pub trusted_proxies: TrustedProxies,
}

/// What all workers have in common.
pub struct ProxyState {
    pub settings: Settings,
    pub records: Arc<Records>,
    pub service: Arc<Service>,
    pub workers: usize,
    pub strangers: Strangers,
    pub request_starts_ignored: AtomicU64,
}

/// How far the process is on its way out.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum DrainStage {
    Serving,
    /// It still accepts connections, but keeps none alive.
    Leaving,
    /// The same, and the service has already gone, so no idle connection is of any use.
    Deserted,
    /// It finishes the requests that it has.
    Draining,
    /// The drain has run out, and what is left is shed.
    Cutting,
}

pub struct Worker {
    pub shared: Arc<ProxyState>,
    pub(super) recorder: Rc<Recorder>,
    pub(super) connector: Connector,
    /// This one is for requests whose target or host HTTP/2's usual connections cannot carry.
    pub(super) verbatim_connector: Connector,
    /// There is at most one for each client.
    private_connectors: RefCell<Vec<Weak<Connector>>>,
    /// The connections that may read in large pieces.
    pub(super) large_readers: Quota,
    /// The connections to the service that are kept open for a client that has left.
    pub(super) abandoned: Quota,
    pub(super) dialogues: Dialogues,
    upkeep: RefCell<Upkeep>,
    was_tight: Cell<bool>,
    routing: RefCell<Arc<Routing>>,
    stage: Cell<DrainStage>,
    /// Each task that works for a client has one, through which it is also woken at each new stage.
    pub(super) accounts: Accounts,
}

impl Worker {
    pub fn new(index: usize, shared: Arc<ProxyState>, routing: Arc<Routing>) -> Self {
        let connection_settings = ConnectionSettings {
            idle_timeout: shared.settings.upstream_idle_timeout,
            max_head_size: shared.settings.max_head_size,
            preserve_header_case: shared.settings.preserve_header_case,
            is_verbatim: false,
        };
        Worker {
            recorder: Rc::new(Recorder::new(shared.records.clone(), index)),
            connector: Connector::new(shared.service.clone(), connection_settings),
            verbatim_connector: Connector::new(
                shared.service.clone(),
                ConnectionSettings { is_verbatim: true, ..connection_settings },
            ),
            private_connectors: RefCell::default(),
            large_readers: Quota::default(),
            abandoned: Quota::default(),
            dialogues: Dialogues::default(),
            upkeep: RefCell::default(),
            was_tight: Cell::new(false),
            routing: RefCell::new(routing),
            stage: Cell::new(DrainStage::Serving),
            accounts: Accounts::default(),
            shared,
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    pub fn routing(&self) -> Ref<'_, Arc<Routing>> {
        self.routing.borrow()
    }

    pub fn set_routing(&self, routing: Arc<Routing>) {
        self.routing.replace(routing);
    }

    pub fn stage(&self) -> DrainStage {
        self.stage.get()
    }

    pub fn set_stage(&self, stage: DrainStage) {
        if stage == DrainStage::Cutting {
            self.recorder.begin_cutting();
        }
        if self.stage.replace(stage) != stage {
            self.accounts.wake_all();
        }
    }

    pub(super) fn private_connector(&self) -> Rc<Connector> {
        let connector = Rc::new(self.connector.private());
        self.private_connectors.borrow_mut().push(Rc::downgrade(&connector));
        connector
    }

    /// Closes idle connections to the service, and keeps the memory budget. It must be called several times a second.
    pub fn tidy(&self, now: Nanos) {
        self.connector.sweep(now);
        self.verbatim_connector.sweep(now);
        self.private_connectors
            .borrow_mut()
            .retain(|each| each.upgrade().inspect(|private| private.sweep(now)).is_some());
        self.keep_budget(now);
    }

    fn keep_budget(&self, now: Nanos) {
        if memory::limit().is_some() {
            self.accounts.weigh_some(now);
        }
        let mut upkeep = self.upkeep.borrow_mut();
        let own_share = |all: Shortage| Shortage { bytes: all.bytes.div_ceil(self.shared.workers), ..all };
        if upkeep.run(now).is_some_and(|all| self.accounts.relieve(own_share(all))) {
            upkeep.hurry();
        }
        // An idle HTTP/2 connection must shrink its windows before its client makes use of them.
        let is_tight = memory::pressure() >= Pressure::Tight;
        if !self.was_tight.replace(is_tight) && is_tight {
            self.accounts.wake_all();
        }
    }
}
