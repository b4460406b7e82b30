//! The open connections to the service that a request can use.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;

use super::http1::Http1Connection;
use super::http2::{Http2Connection, Http2Stream};
use crate::base::quota::Quota;
use crate::base::time::Nanos;

const MAX_IDLE: usize = 4096;
const SWEPT_AT_ONCE: usize = 64;
/// How long a service that has announced a close is given to do it, and how many connections may wait for that.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);
const MAX_CLOSING: usize = 512;

pub struct ConnectionPool {
    idle_timeout: Nanos,
    /// HTTP/1 connections with the time at which each expires. The most recently used is last.
    idle: RefCell<VecDeque<(Nanos, Box<Http1Connection>)>>,
    http2: RefCell<Vec<Rc<Http2Connection>>>,
    /// The connections that wait for the service to close.
    closing: Quota,
}

impl ConnectionPool {
    pub fn new(idle_timeout: Nanos) -> Self {
        ConnectionPool {
            idle_timeout,
            idle: RefCell::default(),
            http2: RefCell::default(),
            closing: Quota::default(),
        }
    }

    pub fn take_http1(&self, now: Nanos) -> Option<Box<Http1Connection>> {
        let mut idle = self.idle.borrow_mut();
        std::iter::from_fn(|| idle.pop_back()).find_map(|(expiry, mut connection)| {
            (now < expiry && connection.is_quiet()).then_some(connection)
        })
    }

    /// Keeps a connection whose request has been sent whole, if another can follow.
    pub fn put_http1(&self, connection: Box<Http1Connection>, now: Nanos) {
        let mut idle = self.idle.borrow_mut();
        if connection.is_clean() && now < connection.retires_at && idle.len() < MAX_IDLE {
            idle.push_back((now.saturating_add(self.idle_timeout), connection));
        } else if connection.service_will_close() {
            self.let_service_close(connection);
        }
    }

    /// The side that closes first cannot use its port again for a minute. The service has only one, and needs no more.
    #[cold]
    fn let_service_close(&self, mut connection: Box<Http1Connection>) {
        let Some(place) = self.closing.take(MAX_CLOSING).filter(|_| connection.is_quiet()) else { return };
        tokio::task::spawn_local(async move {
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, poll_fn(|cx| connection.poll_closed(cx))).await;
            drop(place);
        });
    }

    pub fn take_http2(&self, now: Nanos) -> Option<Http2Stream> {
        self.http2.borrow().iter().find(|each| each.has_room(now)).cloned().map(Http2Stream::on)
    }

    pub fn put_http2(&self, connection: Rc<Http2Connection>) {
        self.http2.borrow_mut().push(connection);
    }

    /// Closes what has been idle for too long.
    pub fn sweep(&self, now: Nanos) {
        let mut idle = self.idle.borrow_mut();
        while idle.pop_front_if(|(expiry, _)| now >= *expiry).is_some() {}
        // Nobody watches an idle connection, and a service that closes one may wait for our side.
        let mut unchecked = 0..SWEPT_AT_ONCE;
        idle.retain_mut(|(_, connection)| unchecked.next().is_none() || connection.is_quiet());
        self.http2.borrow_mut().retain(|connection| connection.is_wanted(now, self.idle_timeout));
    }
}
