//! What one thread needs to carry traffic. Nothing in it is shared but [`Shared`] and the pools' gates.

use std::cell::{Cell, Ref, RefCell};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::task::Waker;

use http::HeaderName;
use slab::Slab;

use super::{AccessLog, Routing};
use crate::record::{Journal, SharedLedger};
use crate::time::Nanos;
use crate::upstream::{Pool, PoolSettings, Service};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub client_timeout: Nanos,
    pub client_idle_timeout: Nanos,
    pub upstream_idle_timeout: Nanos,
    pub max_head_size: usize,
    pub max_streams: usize,
    pub request_start_header: Option<HeaderName>,
    pub preserve_header_case: bool,
    pub half_close: bool,
    pub server_timing: bool,
}

/// What all workers have in common.
pub struct Shared {
    pub settings: Settings,
    pub recorder: Arc<SharedLedger>,
    pub service: Arc<Service>,
    pub access_log: Option<AccessLog>,
    pub request_starts_ignored: AtomicU64,
}

/// How far the process is on its way out.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Stage {
    Serving,
    /// Still accepts connections, but keeps none alive.
    Leaving,
    /// Finishes what it has.
    Draining,
    /// The drain has run out, and what is left is shed.
    Cutting,
}

pub struct Worker {
    pub shared: Arc<Shared>,
    pub(super) journal: Journal,
    pub(super) upstream: Pool,
    routing: RefCell<Arc<Routing>>,
    stage: Cell<Stage>,
    /// Of the tasks that must hear of a new stage.
    pub(super) wakers: RefCell<Slab<Waker>>,
}

impl Worker {
    pub fn new(index: usize, shared: Arc<Shared>, routing: Arc<Routing>) -> Self {
        let pool_settings = PoolSettings {
            idle_timeout: shared.settings.upstream_idle_timeout,
            max_head_size: shared.settings.max_head_size,
            preserve_header_case: shared.settings.preserve_header_case,
        };
        Worker {
            journal: Journal::new(shared.recorder.clone(), index),
            upstream: Pool::new(shared.service.clone(), pool_settings),
            routing: RefCell::new(routing),
            stage: Cell::new(Stage::Serving),
            wakers: RefCell::default(),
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

    pub fn stage(&self) -> Stage {
        self.stage.get()
    }

    pub fn set_stage(&self, stage: Stage) {
        if self.stage.replace(stage) != stage {
            self.wakers.borrow().iter().for_each(|(_, waker)| waker.wake_by_ref());
        }
    }

    /// To be called several times a second.
    pub fn tidy(&self, now: Nanos) {
        self.upstream.sweep(now);
    }
}
