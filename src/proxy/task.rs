//! A task that works for a client: one for each connection, and one for each HTTP/2 stream.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use super::client::Client;
use super::worker::{DrainStage, Worker};
use crate::base::time::Nanos;
use crate::measure::Reason;
use crate::sys::clock;
use crate::sys::timer::Timer;

/// It holds the task's one timer, and has the task woken at each stage of a drain.
pub struct ClientTask {
    pub client: Rc<Client>,
    pub timer: Timer,
    waker: Waker,
    waker_key: usize,
    /// When the kernel is next asked whether the client still answers.
    next_check: Cell<Option<Nanos>>,
}

impl ClientTask {
    /// The result belongs to the task that calls this.
    pub async fn current(client: Rc<Client>) -> Self {
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let waker_key = client.worker.wakers.borrow_mut().insert(waker.clone());
        ClientTask { client, timer: Timer::default(), waker, waker_key, next_check: Cell::new(None) }
    }

    pub fn worker(&self) -> &Worker {
        &self.client.worker
    }

    pub fn wake(&self) {
        self.waker.wake_by_ref();
    }

    /// Whether the drain has run out, so that the task must end what it is doing.
    pub fn is_cut(&self) -> bool {
        self.worker().stage() == DrainStage::Cutting
    }

    /// Ready when the client has acknowledged nothing of what we sent for `client_timeout`. TCP's keep-alive watches
    /// only a connection on which nothing is sent, and the kernel would try again for a quarter of an hour.
    pub fn poll_vanished(&self, cx: &mut Context<'_>) -> Poll<()> {
        let timeout = self.worker().settings().client_timeout;
        loop {
            let due = self.next_check.get().unwrap_or_else(|| clock::now() + timeout);
            self.next_check.set(Some(due));
            ready!(self.timer.poll(cx, due));
            if self.client.socket.unanswered_for() >= timeout {
                return Poll::Ready(());
            }
            self.next_check.set(Some(clock::now() + timeout / 2));
        }
    }

    /// Ready when the client has taken nothing from a full socket for `client_timeout`. The connection then
    /// counts as given up.
    pub fn poll_not_reading(&self, cx: &mut Context<'_>) -> Poll<()> {
        while let Some(since) = self.client.socket.blocked_since() {
            ready!(self.timer.poll(cx, since + self.worker().settings().client_timeout));
            if !self.client.socket.made_progress() {
                self.client.recorder.give_up(Reason::ClientNotReading.into());
                return Poll::Ready(());
            }
        }
        Poll::Pending
    }
}

impl Drop for ClientTask {
    fn drop(&mut self) {
        self.client.worker.wakers.borrow_mut().try_remove(self.waker_key);
    }
}
