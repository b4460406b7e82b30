//! Takes each completed request to everything that keeps a record of it.

use std::cell::{Cell, Ref, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::access_log::AccessLog;
use super::completed::CompletedRequest;
use super::failure_log::FailureLog;
use super::journal::{Journal, SharedLedger};
use crate::base::time::{Nanos, SECOND};
use crate::measure::{Event, Outcome, Reason, RecentEndings, RouteId, Templates, Ticket};

/// The records that all workers write to.
pub struct Records {
    pub ledger: Arc<SharedLedger>,
    pub access_log: AccessLog,
    pub failure_log: FailureLog,
    pub arrivals_estimated: AtomicU64,
}

impl Records {
    pub fn new(ledger: SharedLedger) -> Self {
        Records {
            ledger: Arc::new(ledger),
            access_log: AccessLog::default(),
            failure_log: FailureLog::default(),
            arrivals_estimated: AtomicU64::new(0),
        }
    }
}

/// One worker's way to the records.
pub struct Recorder {
    pub(super) journal: Journal,
    pub(super) records: Arc<Records>,
    is_cutting: Cell<bool>,
    /// There is one for each route. A worker sees a fair sample of the traffic, so it need not ask the others.
    endings: RefCell<Vec<RecentEndings>>,
    templates: RefCell<Option<Templates>>,
    templates_expire: Cell<Nanos>,
}

impl Recorder {
    pub fn new(records: Arc<Records>, worker: usize) -> Self {
        Recorder {
            journal: Journal::new(records.ledger.clone(), worker),
            records,
            is_cutting: Cell::new(false),
            endings: RefCell::default(),
            templates: RefCell::default(),
            templates_expire: Cell::new(0),
        }
    }

    /// The drain has run out. From now on, a request that just ends was cut by us and not left by its client.
    pub fn begin_cutting(&self) {
        self.is_cutting.set(true);
    }

    pub(super) fn is_logging(&self) -> bool {
        self.records.access_log.is_on()
    }

    pub(super) fn is_cutting(&self) -> bool {
        self.is_cutting.get()
    }

    /// A copy is enough for the access log and the automatic limit, and spares each request the ledger's lock.
    pub fn templates(&self, now: Nanos) -> Ref<'_, Option<Templates>> {
        if now >= self.templates_expire.get() {
            self.templates_expire.set(now + SECOND);
            if let Some(fresh) = self.records.ledger.try_templates() {
                self.templates.replace(Some(fresh));
            }
        }
        self.templates.borrow()
    }

    #[cold]
    pub(super) fn count_estimated_arrival(&self) {
        self.records.arrivals_estimated.fetch_add(1, Ordering::Relaxed);
    }

    /// Notes how a caller's wait for the service ended, and says whether it looks like one who left unserved.
    pub(super) fn note_ending(
        &self,
        route: RouteId,
        reason: Option<Reason>,
        waited: Nanos,
        now: Nanos,
    ) -> bool {
        let mut endings = self.endings.borrow_mut();
        if route.index() >= endings.len() {
            endings.resize_with(route.index() + 1, RecentEndings::default);
        }
        let endings = &mut endings[route.index()];
        match reason {
            None | Some(Reason::ServiceStatus | Reason::ErrorInBody | Reason::RateLimited) => {
                endings.note_answer(waited)
            }
            Some(reason) if reason.outcome() == Outcome::Abandoned => {
                return endings.note_leaver(waited, now);
            }
            Some(_) => {}
        }
        false
    }

    pub(super) fn complete(&self, ticket: Ticket, request: &CompletedRequest<'_>, now: Nanos) {
        self.journal.write(now, ticket, Event::Ended(Box::new(request.sample())));
        if self.records.access_log.is_on() {
            self.records.access_log.write(request, self.templates(now).as_ref());
        }
        if let Some(failure) = request.failure {
            self.records.failure_log.write(request, failure, now);
        }
    }
}
