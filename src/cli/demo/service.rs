//! The demo's service: a few workers, a slow tenth, and a periodic pause, as a garbage collector makes.

use std::cell::RefCell;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::rc::Rc;

use bytes::Bytes;
use http::Response;
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::spawn_local;
use tokio::time::sleep_until;

use crate::clock;
use crate::measure::Distribution;
use crate::time::{MILLISECOND, Nanos, SECOND};

pub const WORKERS: usize = 4;
pub const USUAL: Nanos = 5 * MILLISECOND;
pub const SLOW: Nanos = 50 * MILLISECOND;
pub const PAUSE: Nanos = 500 * MILLISECOND;
pub const PAUSE_EVERY: Nanos = 10 * SECOND;
const FIRST_PAUSE: Nanos = 2 * SECOND;

pub struct Service {
    pub address: SocketAddr,
    /// What its own instrumentation would show: the time from a worker's taking a request to its answer.
    pub own_view: RefCell<Distribution>,
    workers: Semaphore,
    started: Nanos,
}

impl Service {
    pub async fn start() -> std::io::Result<Rc<Self>> {
        let listener = TcpListener::from_std(crate::net::listen(([127, 0, 0, 1], 0).into())?)?;
        let address = listener.local_addr()?;
        let workers = Semaphore::new(WORKERS);
        let service =
            Rc::new(Service { address, own_view: RefCell::default(), workers, started: clock::now() });
        let serving = service.clone();
        spawn_local(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let service = serving.clone();
                spawn_local(
                    http1::Builder::new().serve_connection(
                        TokioIo::new(stream),
                        service_fn(move |_| service.clone().answer()),
                    ),
                );
            }
        });
        Ok(service)
    }

    async fn answer(self: Rc<Self>) -> Result<Response<Full<Bytes>>, Infallible> {
        let _worker = self.workers.acquire().await;
        let began = clock::now();
        let done = began + if fastrand::u8(0..10) == 0 { SLOW } else { USUAL };
        let into_pause = (done + PAUSE_EVERY - FIRST_PAUSE - self.started) % PAUSE_EVERY;
        sleep_until(clock::instant(done + PAUSE.saturating_sub(into_pause))).await;
        self.own_view.borrow_mut().record(clock::now() - began);
        Ok(Response::new("ok\n".into()))
    }
}
