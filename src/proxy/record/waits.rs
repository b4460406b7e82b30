//! Whom a request is waiting for: its client or the service.

use std::cell::{Cell, OnceCell};
use std::rc::{Rc, Weak};
use std::task::{Context, Poll};

use super::recorder::Recorder;
use crate::base::time::Nanos;
use crate::measure::{ClientTime, Event, Operation, Ticket};
use crate::sys::{clock, stall};

/// The ledger hears of the service's progress at most this often in the length of one objective.
const REPORTS_PER_OBJECTIVE: u64 = 16;

/// Hears when a request begins and ceases to wait for its client.
pub trait ClientWatcher {
    fn wait_began(self: Rc<Self>, now: Nanos);
    fn wait_ended(&self, length: Nanos, was_for_body: bool, now: Nanos);
    /// Whether the service may have the piece of the body that has ended a wait.
    fn poll_resume(&self, cx: &mut Context<'_>) -> Poll<()>;
}

/// A request's upload, its connection and its stopwatch share this. The first two say when they wait for the client.
/// The stopwatch reads the sums, and the ledger is told so that it can judge the request in flight.
pub struct Waits {
    recorder: Rc<Recorder>,
    /// This is `None` for a request that is not judged in flight, and once it has ended.
    ticket: Cell<Option<Ticket>>,
    report_every: Nanos,
    reported_at: Cell<Nanos>,
    state: Cell<State>,
    watcher: OnceCell<Weak<dyn ClientWatcher>>,
    held_since: Cell<Option<Nanos>>,
    held: Cell<Nanos>,
    /// The upload finds this long after the stopwatch has started, and has no other way to it.
    operation: OnceCell<Operation>,
}

#[derive(Clone, Copy, Default)]
struct State {
    awaits_body_since: Option<Nanos>,
    awaits_reader: bool,
    wait_began: Nanos,
    /// The sums hold all waiting up to here.
    settled_at: Nanos,
    client_time: ClientTime,
    /// The wait for the body that no phase has taken yet.
    uploading: Nanos,
}

impl State {
    fn is_waiting(&self) -> bool {
        self.awaits_body_since.is_some() || self.awaits_reader
    }

    fn settle(&mut self, now: Nanos) {
        if self.is_waiting() {
            let elapsed = now.saturating_sub(self.settled_at);
            // While we could not run, the client may long have been waiting for us.
            let waited = elapsed.saturating_sub(stall::lost_since(self.settled_at, now));
            if self.awaits_body_since.is_some() {
                self.uploading += elapsed;
                self.client_time.sending += waited;
            } else {
                self.client_time.reading += waited;
            }
        }
        self.settled_at = self.settled_at.max(now);
    }
}

impl Waits {
    /// `for_head` is how long the client took over the request's head.
    pub(super) fn new(
        recorder: Rc<Recorder>,
        ticket: Option<Ticket>,
        objective: Nanos,
        for_head: Nanos,
        now: Nanos,
    ) -> Self {
        let client_time = ClientTime { sending: for_head, reading: 0 };
        let waits = Waits {
            recorder,
            ticket: Cell::new(ticket),
            report_every: objective / REPORTS_PER_OBJECTIVE,
            reported_at: Cell::new(now),
            watcher: OnceCell::new(),
            held_since: Cell::new(None),
            held: Cell::new(0),
            operation: OnceCell::new(),
            state: Cell::new(State { settled_at: now, client_time, ..State::default() }),
        };
        if for_head > 0 {
            waits.report(Event::ClientWait { so_far: for_head, goes_on: false }, now);
        }
        waits
    }

    /// There is at most one watcher, and it must come before the service has the request.
    pub fn watch(&self, watcher: Weak<dyn ClientWatcher>) {
        self.watcher.get_or_init(|| watcher);
    }

    pub fn poll_resume(&self, cx: &mut Context<'_>) -> Poll<()> {
        let watcher = self.watcher.get().and_then(Weak::upgrade);
        if watcher.is_some_and(|watcher| watcher.poll_resume(cx).is_pending()) {
            self.held_since.update(|since| since.or_else(|| Some(clock::now())));
            return Poll::Pending;
        }
        if let Some(since) = self.held_since.take() {
            self.held.update(|sum| sum + clock::now().saturating_sub(since));
        }
        Poll::Ready(())
    }

    /// For how long the body has waited for a slot since the last call.
    pub(super) fn take_held(&self) -> Nanos {
        self.held.take()
    }

    /// Since when the service has been ready for more of the body, while the client had none.
    pub fn awaits_body_since(&self) -> Option<Nanos> {
        self.state.get().awaits_body_since
    }

    /// A wait that is already running goes on.
    pub fn await_body(&self, is_awaited: bool, now: Nanos) {
        self.change(now, |state| {
            state.awaits_body_since = is_awaited.then(|| state.awaits_body_since.unwrap_or(now));
        });
    }

    /// The service has answered without more of the body, so it was not waiting for that, and the present wait was its own.
    pub fn disown_wait_for_body(&self, now: Nanos) {
        self.change(now, |state| {
            let waited = state.awaits_body_since.take().map_or(0, |since| now.saturating_sub(since));
            state.client_time.sending = state.client_time.sending.saturating_sub(waited);
            state.wait_began = now;
        });
    }

    pub fn name(&self, operation: &Operation, now: Nanos) {
        self.operation.get_or_init(|| operation.clone());
        self.report(Event::Named(operation.clone()), now);
    }

    pub(super) fn operation(&self) -> Option<&Operation> {
        self.operation.get()
    }

    pub fn awaits_reader(&self) -> bool {
        self.state.get().awaits_reader
    }

    /// Says whether we have more of the reply than the client takes.
    pub fn await_reader(&self, is_awaited: bool, now: Nanos) {
        self.change(now, |state| state.awaits_reader = is_awaited);
    }

    /// The service has taken more of the request, or sent more of the reply.
    pub fn note_progress(&self, kept_moving: bool, now: Nanos) {
        if now >= self.reported_at.get() + self.report_every {
            self.reported_at.set(now);
            self.report(Event::ServiceMoved { kept_moving }, now);
        }
    }

    /// The wait for the body since the last call.
    pub(super) fn take_uploading(&self, now: Nanos) -> Nanos {
        let mut state = self.state.get();
        state.settle(now);
        self.state.set(State { uploading: 0, ..state });
        state.uploading
    }

    /// The request's clock has stopped. Its ticket may soon name another, so the ledger hears no more.
    pub(super) fn end(&self, now: Nanos) -> ClientTime {
        self.ticket.set(None);
        self.change(now, |_| {});
        self.state.get().client_time
    }

    fn change(&self, now: Nanos, change: impl FnOnce(&mut State)) {
        let mut state = self.state.get();
        let (was_waiting, was_for_body) = (state.is_waiting(), state.awaits_body_since.is_some());
        state.settle(now);
        change(&mut state);
        if !was_waiting {
            state.wait_began = now;
        }
        self.state.set(state);
        if state.is_waiting() == was_waiting {
            return;
        }
        self.report(Event::ClientWait { so_far: state.client_time.total(), goes_on: !was_waiting }, now);
        match self.watcher.get().and_then(Weak::upgrade) {
            Some(watcher) if was_waiting => {
                watcher.wait_ended(now.saturating_sub(state.wait_began), was_for_body, now)
            }
            Some(watcher) => watcher.wait_began(now),
            None => {}
        }
    }

    fn report(&self, event: Event, now: Nanos) {
        if let Some(ticket) = self.ticket.get() {
            self.recorder.journal.write(now, ticket, event);
        }
    }
}
