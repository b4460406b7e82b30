//! The admin port. It is read-only, and runs apart from the traffic, so that it answers during an overload.

mod background;
mod routes;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::fs::File;
use std::rc::Rc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};

use crate::export::Observation;
use crate::measure::Timeline;
use crate::net::descriptors;

const MAX_CONNECTIONS: usize = 32;
const MAX_HEAD_SIZE: usize = 64 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(30);

/// The running proxy, as the admin routes see it.
pub trait Subject: 'static {
    fn observe(&self) -> Observation;
    /// Of one route, or of all.
    fn timeline(&self, route: Option<&str>) -> Timeline;
    /// The error says what is wrong.
    fn health(&self) -> Result<(), &'static str>;
    async fn readiness(&self) -> Result<(), &'static str>;
    /// Called before a scrape's observation. What it gives is dropped when the scrape has been sent.
    fn begin_scrape(&self) -> Box<dyn std::any::Any>;
}

pub async fn serve(listener: TcpListener, subject: Rc<impl Subject>) {
    let mut open: VecDeque<JoinHandle<()>> = VecDeque::new();
    let mut spare = None;
    loop {
        open.retain(|connection| !connection.is_finished());
        match listener.accept().await {
            Ok((stream, _)) => {
                open.push_back(spawn_local(answer(stream, subject.clone())));
                spare = spare.or_else(|| File::open("/dev/null").ok());
            }
            Err(error) => {
                // Makes room: first with the descriptor kept for this, then at the oldest client's cost.
                let overdue =
                    open.front().is_some() && spare.take().is_none() && descriptors::is_exhaustion(&error);
                spare = None;
                sleep(Duration::from_millis(20)).await;
                open.pop_front_if(|_| overdue).inspect(|oldest| oldest.abort());
            }
        }
        // The oldest makes way, so that idle connections cannot lock a health check out.
        if open.len() > MAX_CONNECTIONS {
            open.pop_front().inspect(|oldest| oldest.abort());
        }
        tokio::task::yield_now().await;
    }
}

async fn answer(stream: TcpStream, subject: Rc<impl Subject>) {
    let scrape = std::cell::Cell::new(None);
    let service = service_fn(|request| {
        if request.uri().path() == "/metrics" {
            scrape.set(Some(subject.begin_scrape()));
        }
        let subject = subject.clone();
        async move { Ok::<_, Infallible>(routes::respond(&request, &*subject).await) }
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_header_size(MAX_HEAD_SIZE)
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .serve_connection(TokioIo::new(stream), service);
    // A client that fails here harms only itself.
    let _ = timeout(TOTAL_TIMEOUT, connection).await;
}
