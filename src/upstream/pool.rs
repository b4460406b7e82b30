//! One worker's connections to the service.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::task::spawn_local;

use super::RequestBody;
use super::dial::{Protocol, Service};
use super::exclusive::Exclusive;
use super::lease::{Connection, Lease, Shared, Task};
use super::stream::ServiceStream;
use crate::body::STREAM_WINDOW;
use crate::clock;
use crate::measure::{Nanos, Reason, SECOND};

const MAX_IDLE: usize = 4096;
const SWEPT_AT_ONCE: usize = 64;
/// A busy connection to a named service is replaced after this long, so that traffic follows its address.
const NAMED_LIFETIME: Nanos = 10 * SECOND;

#[derive(Clone, Copy, Debug)]
pub struct PoolSettings {
    pub idle_timeout: Nanos,
    pub max_head_size: usize,
    pub max_headers: usize,
    pub preserve_header_case: bool,
}

pub struct Pool<B> {
    pub service: Arc<Service>,
    settings: PoolSettings,
    /// The most recently used last.
    idle: RefCell<VecDeque<(Nanos, Box<Exclusive<B>>)>>,
    shared: RefCell<Vec<Rc<Shared>>>,
    /// Held while an HTTP/2 connection is opened, so that a burst of requests opens only one.
    dialling: tokio::sync::Mutex<()>,
    prefers_http2: Cell<bool>,
}

impl<B: RequestBody> Pool<B> {
    pub fn new(service: Arc<Service>, settings: PoolSettings) -> Self {
        let (idle, shared, dialling, prefers_http2) = Default::default();
        Pool { service, settings, idle, shared, dialling, prefers_http2 }
    }

    /// An open connection that can take a request now.
    pub fn reuse(&self, protocol: Protocol, now: Nanos) -> Option<Lease<B>> {
        let exclusive = if protocol == Protocol::Http2 { None } else { self.take_idle(now) };
        let connection = exclusive.map(Connection::Http1).or_else(|| self.share(protocol, now))?;
        Some(Lease { connection, reused: true })
    }

    fn take_idle(&self, now: Nanos) -> Option<Box<Exclusive<B>>> {
        let mut idle = self.idle.borrow_mut();
        std::iter::from_fn(|| idle.pop_back()).find_map(|(since, mut connection)| {
            (now < since + self.settings.idle_timeout && connection.seems_usable()).then_some(connection)
        })
    }

    fn share(&self, protocol: Protocol, now: Nanos) -> Option<Connection<B>> {
        let shared = self.shared.borrow();
        let mut usable =
            shared.iter().filter(|each| protocol != Protocol::Http1 && now < each.retires_at.get());
        // Each lease holds a reference, and so does the pool.
        let free = usable.find(|each| Rc::strong_count(each) <= each.sender.current_max_send_streams())?;
        Some(Connection::Http2 { shared: free.clone(), upload: None })
    }

    pub async fn connect(&self, protocol: Protocol) -> Result<Lease<B>, Reason> {
        let mut _turn = None;
        if protocol == Protocol::Http2 || (protocol == Protocol::Either && self.prefers_http2.get()) {
            _turn = Some(self.dialling.lock().await);
            if let Some(connection) = self.share(protocol, clock::now()) {
                return Ok(Lease { connection, reused: true });
            }
        }
        let (stream, http2) = self.service.dial(protocol).await?;
        if protocol == Protocol::Either {
            self.prefers_http2.set(http2);
        }
        let retires_at =
            if self.service.address.is_named() { clock::now() + NAMED_LIFETIME } else { Nanos::MAX };
        let connection = if http2 {
            self.open_http2(stream, retires_at).await
        } else {
            self.open_http1(stream, retires_at).await
        };
        Ok(Lease { connection: connection.ok_or(Reason::NoReply)?, reused: false })
    }

    async fn open_http1(&self, stream: ServiceStream, retires_at: Nanos) -> Option<Connection<B>> {
        let has_read = stream.has_read.clone();
        let halves = http1::Builder::new()
            .writev(false)
            .max_buf_size(self.settings.max_head_size.max(STREAM_WINDOW as usize))
            .max_headers(self.settings.max_headers)
            .preserve_header_case(self.settings.preserve_header_case)
            // RFC 9112, 5.1 and 5.2: a proxy mends these two in a response.
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .handshake(TokioIo::new(stream))
            .await
            .ok()?;
        let mut connection = Box::new(Exclusive::new(halves, has_read, retires_at));
        // If the service has closed it already, sending says so.
        connection.is_usable();
        Some(Connection::Http1(connection))
    }

    async fn open_http2(&self, stream: ServiceStream, retires_at: Nanos) -> Option<Connection<B>> {
        let (sender, mut connection) = h2::client::Builder::new()
            .enable_push(false)
            .initial_max_send_streams(0)
            .initial_window_size(STREAM_WINDOW)
            // Only the streams' windows hold the service back, so that a slow reader stalls no other request.
            .initial_connection_window_size(i32::MAX as u32)
            .max_send_buffer_size(STREAM_WINDOW as usize)
            .max_header_list_size(self.settings.max_head_size.max(STREAM_WINDOW as usize) as u32)
            // Clients that cancel must not cost the others their connection.
            .max_concurrent_reset_streams(4096)
            .max_local_error_reset_streams(None)
            .handshake(stream)
            .await
            .ok()?;
        // Its SETTINGS say how many requests it takes.
        let greeted = poll_fn(|cx| match Pin::new(&mut connection).poll(cx) {
            Poll::Ready(_) => Poll::Ready(None),
            Poll::Pending if connection.max_concurrent_send_streams() > 0 => Poll::Ready(Some(())),
            Poll::Pending => Poll::Pending,
        });
        greeted.await?;
        let task = Task(spawn_local(async move { drop(connection.await) }));
        let (retires_at, used_at) = (Cell::new(retires_at), Cell::new(clock::now()));
        let shared = Rc::new(Shared { sender, retires_at, used_at, task });
        self.shared.borrow_mut().push(shared.clone());
        Some(Connection::Http2 { shared, upload: None })
    }

    /// Takes back a connection whose exchange has ended cleanly. Any other lease is dropped, which closes it.
    pub fn release(&self, lease: Lease<B>, now: Nanos) {
        match lease.connection {
            Connection::Http1(connection) => {
                let mut idle = self.idle.borrow_mut();
                if now < connection.retires_at && idle.len() < MAX_IDLE && !connection.is_closed() {
                    idle.push_back((now, connection));
                }
            }
            Connection::Http2 { shared, .. } => shared.used_at.set(now),
        }
    }

    /// Closes what has been idle for too long.
    pub fn sweep(&self, now: Nanos) {
        let mut idle = self.idle.borrow_mut();
        while idle.pop_front_if(|(since, _)| now >= *since + self.settings.idle_timeout).is_some() {}
        // Nobody watches an idle connection, and a service that closes one may wait for our side.
        let mut unchecked = 0..SWEPT_AT_ONCE;
        idle.retain_mut(|(_, connection)| unchecked.next().is_none() || connection.is_usable());
        self.shared.borrow_mut().retain(|shared| {
            if Rc::strong_count(shared) > 1 {
                shared.used_at.set(now);
            }
            !shared.task.0.is_finished() && now <= shared.used_at.get() + self.settings.idle_timeout
        });
    }
}
