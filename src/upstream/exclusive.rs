//! An HTTP/1 connection to the service. It has no task: the request that holds it drives it, so that what is read
//! goes to the client while it is still in the CPU's cache.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use atomic_waker::AtomicWaker;
use http::{HeaderMap, Request, Response, StatusCode};
use hyper::client::conn::http1::{Connection, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::task::spawn_local;

use super::RequestBody;
use super::lease::{Retry, SendError, Task};
use super::stream::ServiceStream;
use crate::body::Inbound;
use crate::measure::{Nanos, Reason};

/// hyper's side of the connection, until that ends. Its errors reach the request that it carries.
struct Engine {
    running: RefCell<Option<Running>>,
    relay: Arc<Relay>,
    /// The relay's. It never changes, and wakes nobody while no request waits.
    waker: Waker,
}

type Running = Pin<Box<dyn Future<Output = hyper::Result<()>>>>;

#[derive(Default)]
struct Relay(AtomicWaker);

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.0.wake();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.wake();
    }
}

impl Engine {
    /// False once it has ended.
    fn run(&self) -> bool {
        let mut running = self.running.borrow_mut();
        running.take_if(|running| running.as_mut().poll(&mut Context::from_waker(&self.waker)).is_ready());
        running.is_some()
    }

    /// Runs it for the sake of `outcome`, which nothing else can make ready.
    fn run_for<T>(&self, cx: &Context<'_>, outcome: impl FnOnce(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
        self.relay.0.register(cx.waker());
        self.run();
        outcome(&mut unwatched()).map(|outcome| {
            self.relay.0.take();
            outcome
        })
    }
}

pub struct Exclusive<B> {
    sender: SendRequest<B>,
    engine: Rc<Engine>,
    /// Only while a request's body may outlast the head of its response: the two must not wait for each other.
    driver: Option<Task>,
    has_read: Arc<AtomicBool>,
    pub retires_at: Nanos,
}

fn unwatched() -> Context<'static> {
    Context::from_waker(Waker::noop())
}

impl<B: RequestBody> Exclusive<B> {
    pub fn new(
        (sender, connection): (SendRequest<B>, Connection<TokioIo<ServiceStream>, B>),
        has_read: Arc<AtomicBool>,
        retires_at: Nanos,
    ) -> Self {
        let (running, relay): (Running, Arc<Relay>) = (Box::pin(connection.with_upgrades()), Arc::default());
        let engine =
            Rc::new(Engine { running: RefCell::new(Some(running)), waker: relay.clone().into(), relay });
        Exclusive { sender, engine, driver: None, has_read, retires_at }
    }

    /// Whether it can take a request, after hearing what the service did meanwhile.
    pub fn is_usable(&mut self) -> bool {
        self.driver = None;
        self.engine.run() && self.sender.is_ready()
    }

    /// The same, but it may miss a close. hyper then gives the request back unsent.
    pub fn seems_usable(&mut self) -> bool {
        (self.driver.is_none() && self.sender.is_ready()) || self.is_usable()
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    pub fn is_sent(&self) -> bool {
        self.sender.is_ready() || self.is_closed()
    }

    pub async fn sent(&mut self) {
        self.drive_apart();
        drop(self.sender.ready().await);
    }

    pub fn send(
        &mut self,
        mut request: Request<B>,
        interim: impl Fn(StatusCode, &HeaderMap) + Send + Sync + 'static,
    ) -> impl Future<Output = Result<Response<Inbound>, SendError>> {
        hyper::ext::on_informational(&mut request, move |reply| interim(reply.status(), reply.headers()));
        self.has_read.store(false, Relaxed);
        let has_body = !request.body().is_end_stream();
        let mut response = Box::pin(self.sender.try_send_request(request));
        poll_fn(move |cx| {
            let response = std::task::ready!(self.engine.run_for(cx, |cx| response.as_mut().poll(cx)))
                .map_err(|mut failure| {
                    let (reason, retry) = match failure.take_message() {
                        Some(request) => (Reason::NoReply, Retry::Unsent(request.into_parts().0.into())),
                        None if failure.error().is_parse() => (Reason::InvalidReply, Retry::Never),
                        None if self.has_read.load(Relaxed) => (Reason::NoReply, Retry::Never),
                        None => (Reason::NoReply, Retry::IfIdempotent),
                    };
                    SendError { reason, retry }
                })?;
            if (has_body && !self.is_sent()) || response.status() == StatusCode::SWITCHING_PROTOCOLS {
                self.drive_apart();
            }
            Poll::Ready(Ok(response.map(Inbound::Http1)))
        })
    }

    /// Polls the response's body, and reads more of it where that has nothing.
    pub fn poll_with<T>(
        &self,
        cx: &mut Context<'_>,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        if self.driver.is_some() {
            return poll(cx);
        }
        if let ready @ Poll::Ready(_) = poll(&mut unwatched()) {
            return ready;
        }
        self.engine.run_for(cx, poll)
    }

    fn drive_apart(&mut self) {
        let engine = self.engine.clone();
        self.driver.get_or_insert_with(|| {
            Task(spawn_local(poll_fn(move |cx| {
                engine.run_for(cx, |_| {
                    if engine.running.borrow().is_some() { Poll::Pending } else { Poll::Ready(()) }
                })
            })))
        });
    }
}
