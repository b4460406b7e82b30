//! What all requests on one client's connection have in common.

use std::net::IpAddr;
use std::rc::Rc;

use http::HeaderValue;

use super::guard::ConnectionGuard;
use super::worker::Worker;
use crate::clock;
use crate::failure::Failure;
use crate::measure::Kind;
use crate::net::{Arrival, ClientSocket};
use crate::record::{ConnectionRecorder, Start, Stopwatch};

pub struct Client {
    pub worker: Rc<Worker>,
    pub socket: ClientSocket,
    pub recorder: Rc<ConnectionRecorder>,
    /// The client's address, ready for `X-Forwarded-For`.
    pub address: HeaderValue,
    pub is_secure: bool,
    pub guard: ConnectionGuard,
}

impl Client {
    pub fn new(
        worker: Rc<Worker>,
        socket: ClientSocket,
        address: IpAddr,
        is_secure: bool,
        guard: ConnectionGuard,
    ) -> Self {
        let address = address.to_canonical();
        // With `half_close`, a closed side does not mean that the client has left.
        let watched = (!worker.settings().half_close).then(|| socket.clone());
        let recorder = Rc::new(ConnectionRecorder::new(worker.recorder.clone(), address, watched));
        let address =
            HeaderValue::try_from(address.to_string()).unwrap_or(HeaderValue::from_static("unknown"));
        Client { worker, socket, recorder, address, is_secure, guard }
    }

    /// Whether the reads so far have shown that the client left. This costs no system call.
    pub fn was_seen_leaving(&self) -> bool {
        !self.worker.settings().half_close && self.socket.was_seen_closed()
    }

    /// Ends when the client leaves, even behind bytes that nobody has read.
    pub async fn leaving(&self) {
        if self.worker.settings().half_close {
            std::future::pending().await
        } else {
            self.socket.closed().await
        }
    }

    /// The stopwatch of a request that failed before it had a whole head. It records when it is dropped.
    pub fn fail_without_head(&self, arrival: Arrival, failure: Failure) -> Box<Stopwatch> {
        let route = self.worker.routing().default_route();
        let now = clock::now();
        // All the time since its first bytes were read, we have waited for the client.
        let start =
            Start { route, kind: Kind::Invalid, head: None, trace: None, arrival, front: 0, head_ended: now };
        let mut stopwatch = Stopwatch::start(&self.recorder, start, now);
        stopwatch.fail(failure);
        stopwatch
    }
}
