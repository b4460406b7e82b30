//! What a request and the task that carries it tell each other.
//!
//! Each request has a context of its own. Its body and its reply end independently, in either order:
//!
//! | Transition | Made by | From then on |
//! |---|---|---|
//! | `begin` | `Exchange` | `upload` is `Whole` if there is no body |
//! | `note_call` | `Exchange`, `Upload` | the reply is searched for a failure |
//! | `end_upload` | `Upload` | `upload` is `Whole` or `Cut` |
//! | `note_sent` | `Exchange`, `Forwarding`, `UploadReader` | the request need not go on if its client leaves |
//! | `end_reply` | `Reply` | `reply` is `Whole` or `Cut` |
//! | `detach_upload`, `end_detached_upload` | `Upload` | `has_detached_upload` between the two |
//! | `note_buffered`, `release` | `Reply`, the connection | `room` is smaller between the two |
//! | `await_delivery` | `Exchange`, `Reply` | a stopwatch waits for its last byte to leave |
//! | `deliver`, `take_undelivered` | the connection | no stopwatch waits |
//! | `switch_protocols` | `Exchange` | `take_upgrade` gives the service's side of a tunnel |
//! | `interrupt` | anyone | `interruption` ends each wait. It is final |

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode, Version};

use crate::base::time::Nanos;
use crate::proxy::client::{Client, HALF_CLOSE_GAP};
use crate::proxy::inspect::Call;
use crate::proxy::memory::Account;
use crate::proxy::message::hop_by_hop;
use crate::proxy::record::{Stopwatch, Waits};
use crate::proxy::task::ClientTask;
use crate::proxy::upstream::ServiceStream;
use crate::proxy::worker::Worker;
use crate::sys::clock;
use crate::sys::memory::{self, Pressure};
use crate::sys::net::Bypass;
use crate::wire::body::{LARGEST_READ, SMALLEST_READ};
use crate::wire::failure::Failure;

/// Further 1xx responses are dropped while this many wait for the client.
const MAX_WAITING_INTERIMS: usize = 8;

/// The service's side of a connection that has switched protocols.
pub struct Upgrade {
    pub service: ServiceStream,
    /// What the service sent behind its 101.
    pub unread: Bytes,
    pub stopwatch: Box<Stopwatch>,
}

/// How far a request's body has been read, or its reply been given to the HTTP library.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Open,
    Whole,
    Cut,
}

pub struct RequestContext {
    upload: Cell<Progress>,
    uploaded: Cell<u64>,
    reply: Cell<Progress>,
    /// When the last of the request left for the service, or was found never to.
    sent_at: Cell<Option<Nanos>>,
    waits: OnceCell<Rc<Waits>>,
    call: OnceCell<Call>,
    awaits_reader: Cell<bool>,
    has_detached_upload: Cell<bool>,
    /// These bytes of the reply have been given to the HTTP library, and are not yet in the socket.
    buffered: Cell<usize>,
    awaits_room: Cell<bool>,
    /// What is left of an HTTP/2 stream's window.
    window: Cell<usize>,
    interims: RefCell<Vec<Response<()>>>,
    undelivered: RefCell<Vec<Box<Stopwatch>>>,
    upgrade: RefCell<Option<Box<Upgrade>>>,
    bypass: Bypass,
    interruption: OnceCell<Failure>,
    task: Rc<ClientTask>,
}

impl RequestContext {
    pub fn new(task: Rc<ClientTask>) -> Self {
        RequestContext {
            upload: Cell::new(Progress::Open),
            uploaded: Cell::new(0),
            reply: Cell::new(Progress::Open),
            sent_at: Cell::new(None),
            waits: OnceCell::new(),
            call: OnceCell::new(),
            awaits_reader: Cell::new(false),
            has_detached_upload: Cell::new(false),
            buffered: Cell::new(0),
            awaits_room: Cell::new(false),
            window: Cell::new(usize::MAX),
            interims: RefCell::default(),
            undelivered: RefCell::default(),
            upgrade: RefCell::new(None),
            bypass: Bypass::default(),
            interruption: OnceCell::new(),
            task,
        }
    }

    pub fn task(&self) -> &ClientTask {
        &self.task
    }

    pub fn client(&self) -> &Client {
        &self.task.client
    }

    pub fn worker(&self) -> &Worker {
        self.task.worker()
    }

    pub fn account(&self) -> &Account {
        &self.task.account
    }

    pub(super) fn begin(&self, waits: Rc<Waits>, has_body: bool) {
        self.waits.get_or_init(|| waits);
        if !has_body {
            self.upload.set(Progress::Whole);
        }
    }

    /// The request has turned out to be GraphQL or JSON-RPC.
    pub(super) fn note_call(&self, call: Call, now: Nanos) {
        if let Some(waits) = self.waits.get() {
            waits.name(&call.operation, now);
        }
        self.call.get_or_init(|| call);
    }

    pub(super) fn call(&self) -> Option<&Call> {
        self.call.get()
    }

    /// No more of the body will be read. The first end stands.
    pub(super) fn end_upload(&self, how: Progress) {
        if self.upload() == Progress::Open {
            self.upload.set(how);
            self.task.wake();
        }
    }

    pub fn upload(&self) -> Progress {
        self.upload.get()
    }

    pub(super) fn note_uploaded(&self, bytes: usize) {
        self.uploaded.update(|sum| sum + bytes as u64);
        self.account().note_progress();
    }

    /// How many bytes of the body have been read.
    pub fn uploaded(&self) -> u64 {
        self.uploaded.get()
    }

    /// The HTTP library has taken all that it will of the reply.
    pub(super) fn end_reply(&self, how: Progress) {
        self.reply.set(how);
        // The service's connection may go on to another request.
        self.account().set_from_service(None);
    }

    pub fn reply(&self) -> Progress {
        self.reply.get()
    }

    /// Says when the service was sent the last of the request, or with `None` that this is yet to come.
    pub(super) fn note_sent(&self, at: Option<Nanos>) {
        self.sent_at.set(at);
        if self.client().has_left() {
            self.task.wake();
        }
    }

    /// Ready when a request whose client has left may be dropped. It first goes to the service. Our close then follows
    /// after a pause, because a service would take a close right behind the request for a half-close.
    pub fn poll_abandoned(&self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(left_at) = self.client().left_at() else { return Poll::Pending };
        let until = match self.sent_at.get() {
            Some(sent_at) => sent_at + HALF_CLOSE_GAP,
            None => left_at + self.worker().settings().client_timeout,
        };
        if until <= clock::now() { Poll::Ready(()) } else { self.task.timer.poll(cx, until) }
    }

    /// The connection says here whether the reply waits for the client to read. Such a wait counts as the client's time.
    pub fn await_reader(&self, is_awaited: bool) {
        if !self.awaits_reader.replace(is_awaited) && !is_awaited {
            return;
        }
        self.account().await_client(is_awaited);
        let undelivered = self.undelivered.borrow();
        for waits in self.waits.get().into_iter().chain(undelivered.iter().map(|stopwatch| stopwatch.waits()))
        {
            if waits.awaits_reader() != is_awaited {
                waits.await_reader(is_awaited, clock::now());
            }
        }
    }

    /// How much of the reply may be read from the service now. With none, the task is woken when there is room.
    pub(super) fn room(&self) -> Option<usize> {
        Some(self.connection_room()?.min(self.window.get()).max(SMALLEST_READ))
    }

    /// How much of the reply the client's socket has room for. A reply that has nothing buffered always gets a small
    /// piece, so that one stream cannot starve another.
    pub fn connection_room(&self) -> Option<usize> {
        let client = self.client();
        let available = client.room.available(&client.socket);
        let is_full = self.buffered.get() > 0 && (available < SMALLEST_READ || self.bypass.has_bytes());
        self.awaits_room.set(is_full);
        // When the kernel itself is short of memory, it takes less than it has promised.
        let largest = if memory::pressure() >= Pressure::Tight { 4 * SMALLEST_READ } else { LARGEST_READ };
        (!is_full).then(|| available.clamp(SMALLEST_READ, largest))
    }

    pub fn bypass(&self) -> &Bypass {
        &self.bypass
    }

    /// TLS and HTTP/2 need a reply's bytes in our memory.
    pub(super) fn bypass_for(&self, client_version: Version) -> Option<&Bypass> {
        (client_version != Version::HTTP_2 && !self.client().is_secure).then_some(&self.bypass)
    }

    pub(super) fn awaits_room(&self) -> bool {
        self.awaits_room.get()
    }

    pub fn note_window(&self, bytes: usize) {
        self.window.set(bytes);
    }

    pub(super) fn note_buffered(&self, bytes: usize) {
        self.buffered.update(|buffered| buffered + bytes);
        self.client().room.note_buffered(bytes);
        self.account().set_unsent(self.buffered.get());
    }

    /// Up to this many of the bytes that were buffered have left.
    pub fn release(&self, bytes: usize) {
        let bytes = bytes.min(self.buffered.get());
        if bytes == 0 {
            return;
        }
        self.buffered.update(|buffered| buffered - bytes);
        self.client().room.release(bytes);
        self.account().set_unsent(self.buffered.get());
        self.account().note_progress();
        if self.buffered.get() == 0 && self.awaits_room.replace(false) {
            self.task.wake();
        }
    }

    /// The reply has ended first, and another task sees to the rest of the request's body.
    pub(super) fn detach_upload(&self) {
        self.has_detached_upload.set(true);
    }

    pub(super) fn end_detached_upload(&self) {
        self.has_detached_upload.set(false);
        self.task.wake();
    }

    pub fn has_detached_upload(&self) -> bool {
        self.has_detached_upload.get()
    }

    /// The HTTP library has all the bytes that this stopwatch times. It runs on until they are in the socket.
    pub(super) fn await_delivery(&self, stopwatch: Box<Stopwatch>) {
        self.undelivered.borrow_mut().push(stopwatch);
    }

    pub fn has_undelivered(&self) -> bool {
        !self.undelivered.borrow().is_empty()
    }

    /// All that the HTTP library was given is in the socket.
    pub fn deliver(&self, now: Nanos) {
        for stopwatch in self.undelivered.borrow_mut().drain(..) {
            stopwatch.deliver(now);
        }
    }

    /// The caller must deliver these stopwatches. Dropped, they record that their replies never arrived.
    pub fn take_undelivered(&self) -> Vec<Box<Stopwatch>> {
        self.undelivered.take()
    }

    /// Queues a 1xx for the client. A 100 is never dropped, because the client waits for it.
    pub(super) fn push_interim(&self, status: StatusCode, headers: &HeaderMap) {
        let mut interims = self.interims.borrow_mut();
        if status != StatusCode::CONTINUE && interims.len() >= MAX_WAITING_INTERIMS {
            return;
        }
        let mut interim = Response::new(());
        *interim.status_mut() = status;
        interim.headers_mut().clone_from(headers);
        hop_by_hop::strip(interim.headers_mut());
        interims.push(interim);
        self.task.wake();
    }

    pub fn take_interims(&self) -> Vec<Response<()>> {
        self.interims.take()
    }

    pub(super) fn switch_protocols(&self, upgrade: Upgrade) {
        self.upgrade.replace(Some(Box::new(upgrade)));
    }

    pub fn has_upgrade(&self) -> bool {
        self.upgrade.borrow().is_some()
    }

    pub fn take_upgrade(&self) -> Option<Box<Upgrade>> {
        self.upgrade.take()
    }

    /// Ends the request from outside it. The first interruption stands.
    pub fn interrupt(&self, failure: Failure) {
        self.interruption.get_or_init(|| failure);
        self.task.wake();
    }

    /// Why the request must stop waiting, if it must.
    pub fn interruption(&self) -> Option<Failure> {
        match self.interruption.get() {
            Some(failure) => Some(failure.clone()),
            None => self.task.cut_for().map(Failure::from),
        }
    }
}

impl Drop for RequestContext {
    fn drop(&mut self) {
        self.release(usize::MAX);
    }
}
