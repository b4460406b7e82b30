//! What an HTTP/2 connection's task knows of its streams, each of which has a task of its own.

use std::cell::Cell;

use crate::base::time::Nanos;
use crate::proxy::task::ClientTask;
use crate::sys::clock;

/// By default, gRPC's C++, Python, Ruby and PHP clients keep no more than this of a call for sending it again.
const GRPC_RETRY_BUFFER: u64 = 256 << 10;

pub struct Activity {
    pub task: ClientTask,
    open: Cell<usize>,
    idle_since: Cell<Nanos>,
    has_had_request: Cell<bool>,
    has_had_grpc: Cell<bool>,
    has_had_large_call: Cell<bool>,
}

impl Activity {
    pub fn new(task: ClientTask) -> Self {
        Activity {
            task,
            open: Cell::new(0),
            idle_since: Cell::new(clock::now()),
            has_had_request: Cell::new(false),
            has_had_grpc: Cell::new(false),
            has_had_large_call: Cell::new(false),
        }
    }

    pub fn begin_stream(&self, is_grpc: bool) {
        self.open.update(|open| open + 1);
        self.has_had_request.set(true);
        self.has_had_grpc.update(|has_had| has_had || is_grpc);
    }

    /// `uploaded` is the size of the request's body.
    pub fn end_stream(&self, is_grpc: bool, uploaded: u64) {
        if is_grpc && uploaded > GRPC_RETRY_BUFFER {
            self.has_had_large_call.set(true);
        }
        self.open.update(|open| open - 1);
        if self.open() == 0 {
            self.idle_since.set(clock::now());
        }
        if self.open() == 0 || self.task.client.is_sent_away() {
            self.task.wake();
        }
    }

    pub fn open(&self) -> usize {
        self.open.get()
    }

    /// Since when no stream has been open, if none is.
    pub fn idle_since(&self) -> Option<Nanos> {
        (self.open() == 0).then(|| self.idle_since.get())
    }

    pub fn has_had_request(&self) -> bool {
        self.has_had_request.get()
    }

    pub fn has_had_grpc(&self) -> bool {
        self.has_had_grpc.get()
    }

    /// Whether the client makes gRPC calls that it could not send again.
    pub fn has_had_large_call(&self) -> bool {
        self.has_had_large_call.get()
    }
}
