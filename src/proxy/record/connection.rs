//! The little that a stopwatch needs to know of the connection that its request came on.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use tracing::{Level, Span, debug, debug_span};

use super::recorder::Recorder;
use crate::base::time::Nanos;
use crate::measure::Reason;
use crate::sys::clock;
use crate::sys::net::ClientSocket;
use crate::wire::failure::{Cause, Failure};

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// Records the requests of one client connection, and answers for those that end without a word.
pub struct ConnectionRecorder {
    pub(super) recorder: Rc<Recorder>,
    pub client: IpAddr,
    socket: ClientSocket,
    /// The client has closed only its sending side, so that close does not say when it left.
    is_half_closed: Cell<bool>,
    failure: RefCell<Option<Failure>>,
    span: Span,
    id: u64,
    requests: Cell<u64>,
}

impl ConnectionRecorder {
    pub fn new(recorder: Rc<Recorder>, client: IpAddr, socket: ClientSocket) -> Self {
        // Only the debug log shows the id, and the workers should not contend for the counter without need.
        let id = if tracing::enabled!(Level::DEBUG) { NEXT_ID.fetch_add(1, Ordering::Relaxed) } else { 0 };
        let span = debug_span!("connection", id, %client);
        debug!(parent: &span, "accepted");
        ConnectionRecorder {
            recorder,
            client,
            socket,
            is_half_closed: Cell::new(false),
            failure: RefCell::new(None),
            span,
            id,
            requests: Cell::new(0),
        }
    }

    pub fn span(&self) -> &Span {
        &self.span
    }

    /// The connection's id and the request's number on it, as in `12.3`.
    pub(super) fn next_request_id(&self) -> String {
        self.requests.update(|count| count + 1);
        format!("{}.{}", self.id, self.requests.get())
    }

    /// When the client left, if it has. This costs a system call.
    pub fn departure(&self) -> Option<Nanos> {
        if self.is_half_closed() { None } else { self.socket.departure() }
    }

    pub fn note_half_close(&self) {
        debug!(parent: &self.span, "the client closed its sending side");
        self.is_half_closed.set(true);
    }

    pub fn is_half_closed(&self) -> bool {
        self.is_half_closed.get()
    }

    /// We give the whole connection up, and with it each request that is still open.
    #[cold]
    pub fn give_up(&self, failure: Failure) {
        debug!(parent: &self.span, reason = failure.reason.label(), "given up");
        self.failure.replace(Some(failure));
    }

    #[cold]
    pub fn log_failure(&self, failure: &Failure) {
        self.recorder.records.failure_log.write_for_connection(self.client, failure, clock::now());
    }

    /// The connection has broken. Each request that is still open ends with this cause.
    #[cold]
    pub fn note_error(&self, cause: impl Into<Cause>) {
        let failure = Failure::new(self.default_failure().reason, cause);
        debug!(parent: &self.span, cause = failure.cause_text(), "broken");
        self.failure.borrow_mut().get_or_insert(failure);
    }

    /// Why a request that simply got no further did not.
    #[cold]
    pub fn default_failure(&self) -> Failure {
        match &*self.failure.borrow() {
            Some(failure) => failure.clone(),
            None if self.recorder.is_cutting() => Reason::Drain.into(),
            None => Reason::ClientLeft.into(),
        }
    }
}

impl Drop for ConnectionRecorder {
    fn drop(&mut self) {
        debug!(parent: &self.span, "closed");
    }
}
