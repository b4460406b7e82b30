//! Takes each completed request to everything that keeps a record of it.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::access_log::AccessLog;
use super::completed::CompletedRequest;
use super::failure_log::FailureLog;
use super::journal::{Journal, SharedLedger};
use crate::measure::{Event, Outcome, Reason, RecentEndings, RouteId, Ticket};
use crate::time::Nanos;

/// The records that all workers write to.
pub struct Records {
    pub ledger: Arc<SharedLedger>,
    pub access_log: Option<AccessLog>,
    pub failure_log: FailureLog,
    pub arrivals_estimated: AtomicU64,
}

impl Records {
    pub fn new(ledger: SharedLedger, access_log: Option<AccessLog>) -> Self {
        Records {
            ledger: Arc::new(ledger),
            access_log,
            failure_log: FailureLog::default(),
            arrivals_estimated: AtomicU64::new(0),
        }
    }
}

/// One worker's way to the records.
pub struct Recorder {
    pub(super) journal: Journal,
    records: Arc<Records>,
    is_cutting: Cell<bool>,
    /// There is one for each route. A worker sees a fair sample of the traffic, so it need not ask the others.
    endings: RefCell<Vec<RecentEndings>>,
}

impl Recorder {
    pub fn new(records: Arc<Records>, worker: usize) -> Self {
        Recorder {
            journal: Journal::new(records.ledger.clone(), worker),
            records,
            is_cutting: Cell::new(false),
            endings: RefCell::default(),
        }
    }

    /// The drain has run out. From now on, a request that just ends was cut by us and not left by its client.
    pub fn begin_cutting(&self) {
        self.is_cutting.set(true);
    }

    pub(super) fn is_cutting(&self) -> bool {
        self.is_cutting.get()
    }

    /// Copying a request's path costs an allocation, so it is done only if something shows it.
    pub(super) fn needs_request_lines(&self) -> bool {
        self.records.access_log.is_some()
    }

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
            None | Some(Reason::ServiceStatus | Reason::RateLimited) => endings.note_answer(waited),
            Some(reason) if reason.outcome() == Outcome::Abandoned => {
                return endings.note_leaver(waited, now);
            }
            Some(_) => {}
        }
        false
    }

    pub(super) fn complete(&self, ticket: Ticket, request: &CompletedRequest<'_>, now: Nanos) {
        self.journal.write(now, ticket, Event::Ended(request.sample()));
        if let Some(access_log) = &self.records.access_log {
            access_log.write(request);
        }
        if let Some(failure) = request.failure {
            self.records.failure_log.write(request, failure, now);
        }
    }
}
