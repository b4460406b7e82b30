//! Takes each completed request to everything that keeps a record of it.

use std::cell::Cell;
use std::sync::Arc;

use super::access_log::AccessLog;
use super::completed::CompletedRequest;
use super::failure_log::FailureLog;
use super::journal::{Journal, SharedLedger};
use crate::measure::{Event, Ticket};
use crate::time::Nanos;

/// The records that all workers write to.
pub struct Records {
    pub ledger: Arc<SharedLedger>,
    pub access_log: Option<AccessLog>,
    pub failure_log: FailureLog,
}

impl Records {
    pub fn new(ledger: SharedLedger, access_log: Option<AccessLog>) -> Self {
        Records { ledger: Arc::new(ledger), access_log, failure_log: FailureLog::default() }
    }
}

/// One worker's way to the records.
pub struct Recorder {
    pub(super) journal: Journal,
    records: Arc<Records>,
    is_cutting: Cell<bool>,
}

impl Recorder {
    pub fn new(records: Arc<Records>, worker: usize) -> Self {
        Recorder {
            journal: Journal::new(records.ledger.clone(), worker),
            records,
            is_cutting: Cell::new(false),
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
