//! A request's hold on a slot of its pool, which lasts for as long as the service works on the request.
//!
//! That is less than the request's life when its client is slow, and more when its client leaves.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::spawn_local;
use tokio::time::{Sleep, sleep, timeout};

use crate::base::quota::QuotaGuard;
use crate::base::time::Nanos;
use crate::proxy::admit::{Permit, SLOW_CLIENT, Waiter};
use crate::proxy::record::{ClientWatcher, Waits};
use crate::proxy::upstream::{Lease, ServiceStream};
use crate::proxy::worker::{DrainStage, Worker};
use crate::sys::clock;
use crate::sys::net::descriptors;
use crate::sys::runtime::OwnedTask;

/// One worker keeps at most this many connections open for clients that have left.
const MAX_ABANDONED: usize = 4096;

/// If it is dropped without `answered` or `release`, the client has left.
pub struct Hold {
    worker: Rc<Worker>,
    permit: RefCell<Option<Permit>>,
    timeout: Nanos,
    /// The HTTP/1 connection that carries the request.
    service: RefCell<Option<ServiceStream>>,
    /// The sum of the waits for the client that have ended.
    client_time: Cell<Nanos>,
    awaits_client: Cell<bool>,
    /// This task lends the slot if the present wait for the client goes on.
    lending: RefCell<Option<OwnedTask>>,
    regaining: RefCell<Option<Box<Regaining>>>,
}

/// More of the body has come, and waits for the slot that was lent.
struct Regaining {
    waiter: Waiter,
    overdue: Pin<Box<Sleep>>,
    reader: Waker,
}

/// However the wait ends, the body must go on.
impl Drop for Regaining {
    fn drop(&mut self) {
        self.reader.wake_by_ref();
    }
}

impl Hold {
    pub fn new(worker: Rc<Worker>, permit: Permit, timeout: Nanos, waits: &Waits) -> Rc<Self> {
        let hold = Rc::new(Hold {
            worker,
            permit: RefCell::new(Some(permit)),
            timeout,
            service: RefCell::default(),
            client_time: Cell::new(0),
            awaits_client: Cell::new(false),
            lending: RefCell::default(),
            regaining: RefCell::default(),
        });
        let watcher: Weak<Hold> = Rc::downgrade(&hold);
        waits.watch(watcher);
        hold
    }

    pub fn note_lease(&self, lease: &Lease) {
        self.service.replace(lease.http1_stream());
    }

    /// The service has finished its reply.
    pub fn answered(self: Rc<Self>, now: Nanos) {
        if let Some(permit) = self.permit.take() {
            permit.answered(self.client_time.get(), now);
        }
    }

    /// The request has failed, and the service is not at work on it, or has had its `timeout`.
    pub fn release(self: Rc<Self>) {
        self.permit.take();
    }

    pub fn has_permit(&self) -> bool {
        self.permit.borrow().is_some()
    }

    /// The service has been silent for `timeout`. The request goes on, and keeps nobody else out any more.
    pub fn expire(&self) {
        self.permit.take();
    }

    fn with_permit(&self, change: impl FnOnce(&mut Permit)) {
        if let Some(permit) = self.permit.borrow_mut().as_mut() {
            change(permit);
        }
    }
}

impl ClientWatcher for Hold {
    fn wait_began(self: Rc<Self>, now: Nanos) {
        self.awaits_client.set(true);
        self.regaining.take();
        let grace = SLOW_CLIENT.saturating_sub(self.client_time.get());
        if grace == 0 {
            return self.with_permit(|permit| permit.lend(now));
        }
        let hold = Rc::downgrade(&self);
        self.lending.replace(Some(OwnedTask::spawn(async move {
            sleep(Duration::from_nanos(grace)).await;
            if let Some(hold) = hold.upgrade() {
                hold.with_permit(|permit| permit.lend(clock::now()));
            }
        })));
    }

    fn wait_ended(&self, length: Nanos, was_for_body: bool, now: Nanos) {
        self.awaits_client.set(false);
        self.client_time.update(|sum| sum + length);
        self.lending.take();
        self.with_permit(|permit| match was_for_body.then(|| permit.ask_back(now)).flatten() {
            Some(waiter) => {
                let overdue = Box::pin(sleep(Duration::from_nanos(waiter.until.saturating_sub(now))));
                let reader = Waker::noop().clone();
                self.regaining.replace(Some(Box::new(Regaining { waiter, overdue, reader })));
            }
            None => permit.reclaim(None, now),
        });
    }

    fn poll_resume(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut regaining = self.regaining.borrow_mut();
        let Some(wait) = regaining.as_mut() else { return Poll::Ready(()) };
        wait.reader.clone_from(cx.waker());
        let won = match wait.waiter.poll_turn(cx) {
            Poll::Ready(turn) => turn.ok(),
            Poll::Pending => ready!(wait.overdue.as_mut().poll(cx).map(|()| None)),
        };
        *regaining = None;
        self.with_permit(|permit| permit.reclaim(won, clock::now()));
        Poll::Ready(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let (Some(permit), Some(service)) = (self.permit.take(), self.service.take()) else { return };
        let most = MAX_ABANDONED.min(descriptors::client_limit() as usize / 2);
        // At the end of a drain there is no runtime left to watch the service.
        if self.worker.stage() < DrainStage::Draining
            && let Some(place) = self.worker.abandoned.take(most)
        {
            let left = (permit.admitted + self.timeout).saturating_sub(clock::now());
            let client_time = Some(self.client_time.get()).filter(|_| !self.awaits_client.get());
            spawn_local(outlast(permit, service, left, client_time, place));
        }
    }
}

/// Many services go on with a request whose client has left. Closing only our sending side tells those that listen,
/// and lets us see when the others are done. Without a `client_time`, it was waiting for the client, and its answer
/// says nothing of its speed.
async fn outlast(
    permit: Permit,
    mut service: ServiceStream,
    at_most: Nanos,
    client_time: Option<Nanos>,
    _place: QuotaGuard,
) {
    let next_word = async {
        service.shutdown().await?;
        service.read_u8().await
    };
    if let Ok(Ok(_)) = timeout(Duration::from_nanos(at_most), next_word).await
        && let Some(client_time) = client_time
    {
        permit.answered(client_time, clock::now());
    }
}
