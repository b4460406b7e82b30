//! A task that works for a client: one for each connection, and one for each HTTP/2 stream.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use super::client::Client;
use super::memory::Account;
use super::worker::{DrainStage, Worker};
use crate::base::time::Nanos;
use crate::measure::Reason;
use crate::sys::clock;
use crate::sys::timer::Timer;

/// It has the task's one timer and its account of memory, and has the task woken at each stage of a drain.
pub struct ClientTask {
    pub client: Rc<Client>,
    pub timer: Timer,
    pub account: Rc<Account>,
    account_key: usize,
    /// When the kernel is next asked whether the client still answers.
    next_check: Cell<Option<Nanos>>,
}

impl ClientTask {
    /// The calling task is the one that runs this client's connection.
    pub async fn of_connection(client: Rc<Client>) -> Self {
        ClientTask::current(client, true).await
    }

    /// The calling task runs one stream of this client's connection.
    pub async fn of_stream(client: Rc<Client>) -> Self {
        ClientTask::current(client, false).await
    }

    async fn current(client: Rc<Client>, has_socket: bool) -> Self {
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let connection = has_socket.then(|| (client.socket.clone(), client.recorder.clone()));
        let account = Rc::new(Account::new(waker, connection));
        let account_key = client.worker.accounts.insert(account.clone());
        ClientTask { client, timer: Timer::default(), account, account_key, next_check: Cell::new(None) }
    }

    pub fn worker(&self) -> &Worker {
        &self.client.worker
    }

    pub fn wake(&self) {
        self.account.waker.wake_by_ref();
    }

    /// Why the task must end what it is doing, if it must: the drain has run out, or its memory is needed.
    pub fn cut_for(&self) -> Option<Reason> {
        match self.worker().stage() {
            DrainStage::Cutting => Some(Reason::Drain),
            _ => self.account.is_evicted().then_some(Reason::Memory),
        }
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
        self.client.worker.accounts.remove(self.account_key);
    }
}
