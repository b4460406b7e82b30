//! Keeps the capacity estimate and the service's CPU figures up to date, away from the threads that carry traffic.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use crate::base::time::{Nanos, SECOND};
use crate::diagnose::capacity::{Ceilings, CpuHistory, CpuLoad, Estimate, Estimator};
use crate::measure::dependencies::History;
use crate::measure::host::ServiceCpu;
use crate::proxy::record::SharedLedger;
use crate::sys::clock;
use crate::sys::host::{Host, Listeners, ServiceProcesses};
use crate::sys::spare_time::SpareTime;

/// A peak that nobody scraped is to be remembered too.
pub const UNASKED_EVERY: Duration = Duration::from_secs(20);
/// An estimate is given again for this long.
const FRESH_FOR: Nanos = 3 * SECOND;
/// A scrape does not wait longer for `/proc`.
const CPU_TIMEOUT: Duration = Duration::from_secs(1);

pub struct CapacityWatch {
    spare_time: SpareTime,
    service_workers: Cell<Option<u32>>,
    estimator: RefCell<Estimator>,
    estimate: RefCell<Option<Estimate>>,
    ceilings: RefCell<Ceilings>,
    replacements: Cell<u64>,
    due_at: Cell<Nanos>,
    processes: Arc<Mutex<ServiceProcesses>>,
    cpu_history: RefCell<CpuHistory>,
    pub cpu: Cell<Option<ServiceCpu>>,
    pub cpu_load: Cell<Option<CpuLoad>>,
}

impl CapacityWatch {
    pub fn new(service_workers: Option<u32>) -> Self {
        CapacityWatch {
            spare_time: SpareTime::new(),
            service_workers: Cell::new(service_workers),
            estimator: RefCell::default(),
            estimate: RefCell::default(),
            ceilings: RefCell::default(),
            replacements: Cell::new(0),
            due_at: Cell::new(0),
            processes: Arc::default(),
            cpu_history: RefCell::default(),
            cpu: Cell::new(None),
            cpu_load: Cell::new(None),
        }
    }

    pub fn set_service_workers(&self, count: Option<u32>) {
        self.service_workers.set(count);
        self.due_at.set(0);
    }

    pub fn estimate(&self) -> Option<Estimate> {
        self.estimate.borrow().clone()
    }

    pub fn ceilings(&self) -> Ceilings {
        self.ceilings.borrow().clone()
    }

    /// How often all of the service's processes have been found replaced.
    pub fn replacements(&self) -> u64 {
        self.replacements.get()
    }

    /// `listeners` are the service's, where it is on this machine and listens.
    pub async fn refresh(
        &self,
        ledger: &SharedLedger,
        dependencies: &Mutex<History>,
        host: &Host,
        listeners: Option<Listeners>,
    ) {
        let cpu = match listeners {
            Some(listeners) => host.keep("the service's CPU", self.read_cpu(listeners).await),
            None => None,
        };
        let served = ledger.lock().served();
        self.cpu.set(cpu);
        cpu.inspect(|cpu| self.replacements.set(cpu.replacements));
        self.cpu_load.set(cpu.and_then(|cpu| self.cpu_history.borrow_mut().add(clock::now(), cpu, served)));
        if clock::now() >= self.due_at.get() {
            self.due_at.set(clock::now() + FRESH_FOR);
            let estimate = host.keep("the capacity estimate", self.estimate_anew(ledger, dependencies).await);
            self.estimate.replace(estimate.flatten());
        }
    }

    pub async fn read_cpu(&self, listeners: Listeners) -> Result<ServiceCpu> {
        let processes = self.processes.clone();
        let reading = tokio::task::spawn_blocking(move || {
            // Readings must not pile up behind one that hangs.
            let processes = processes.try_lock_for(CPU_TIMEOUT);
            processes.ok_or_else(|| anyhow::anyhow!("/proc does not answer"))?.read(&listeners.inodes)
        });
        tokio::time::timeout(CPU_TIMEOUT, reading).await??
    }

    async fn estimate_anew(
        &self,
        ledger: &SharedLedger,
        dependencies: &Mutex<History>,
    ) -> Result<Option<Estimate>> {
        let snapshot = ledger.lock().snapshot(clock::now());
        let visits = ledger.lock().visits();
        let routes: Vec<String> = snapshot.routes.iter().map(|route| route.name.clone()).collect();
        let estimator = self.estimator.borrow().clone();
        let service_workers = self.service_workers.get();
        let dependencies = dependencies.lock().snapshot(snapshot.now, false).all;
        let cpu = self.cpu_load.get();
        let (estimator, ceilings, mut estimate) = self
            .spare_time
            .run(move |_| {
                let mut estimator = estimator.clone();
                let fitted = estimator.update(&snapshot, &visits, service_workers);
                let (ceilings, estimate) = Ceilings::settle(fitted, cpu, &dependencies, &snapshot);
                (estimator, ceilings, estimate)
            })
            .await?;
        if let Some((used_by, users)) =
            estimate.as_mut().and_then(|each| each.used_by.as_mut()).zip(estimator.users())
        {
            let details = ledger.lock().details();
            let users = users.to_vec();
            used_by.names = self.spare_time.run(move |_| details.names(&users, &routes)).await?;
        }
        self.estimator.replace(estimator);
        self.ceilings.replace(ceilings);
        Ok(estimate)
    }
}
