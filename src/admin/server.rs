//! The admin port's connections. Each carries one request.

use std::cell::Cell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tower::{Service, ServiceExt};
use tracing::debug;

use super::access::Access;
use super::backlog::ReplyBody;
use super::routes;
use super::source::Monitored;
use crate::sys::net::descriptors;
use crate::sys::runtime::OwnedTask;

const MAX_CONNECTIONS: usize = 32;
const MAX_HEAD_SIZE: usize = 64 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// A service's layers end with the response's head. This also covers a client that does not read the body.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
const ACCEPT_BACK_OFF: Duration = Duration::from_millis(20);

pub async fn serve(listener: TcpListener, proxy: Rc<impl Monitored>) {
    let service = routes::service(proxy.clone());
    let mut open: VecDeque<OwnedTask> = VecDeque::new();
    // This descriptor is kept only to be closed when there is no other for a connection.
    let mut spare: Option<File> = None;
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                open.retain(|connection| !connection.is_finished());
                // The oldest makes way, so that idle connections cannot lock a health check out.
                if open.len() == MAX_CONNECTIONS {
                    open.pop_front();
                }
                open.push_back(OwnedTask::spawn(run(stream, service.clone(), proxy.clone())));
                spare = spare.or_else(|| File::open("/dev/null").ok());
            }
            Err(error) => {
                debug!(%error, "the admin port cannot accept a connection");
                let had_spare = spare.take().is_some();
                sleep(ACCEPT_BACK_OFF).await;
                let were_open = open.len();
                open.retain(|connection| !connection.is_finished());
                if descriptors::is_exhaustion(&error) && !had_spare && open.len() == were_open {
                    open.pop_front();
                }
            }
        }
        tokio::task::yield_now().await;
    }
}

/// A client that fails here harms only itself, so that is logged at `debug`.
async fn run<S>(stream: TcpStream, service: S, proxy: Rc<impl Monitored>)
where
    S: Service<Request<Incoming>, Response = Response<ReplyBody>, Error = Infallible> + Clone,
{
    match timeout(CONNECTION_TIMEOUT, answer(stream, service, &*proxy)).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => debug!(cause = format!("{error:#}"), "a connection to the admin port failed"),
        Err(_) => debug!("a connection to the admin port took too long"),
    }
}

async fn answer<S>(mut stream: TcpStream, service: S, proxy: &impl Monitored) -> Result<()>
where
    S: Service<Request<Incoming>, Response = Response<ReplyBody>, Error = Infallible> + Clone,
{
    let peer = stream.peer_addr()?.ip();
    let is_final_scrape = Cell::new(false);
    let service = service
        .map_request(|mut request: Request<Incoming>| {
            let access = Access::of(peer, request.headers(), proxy.admin_token());
            request.extensions_mut().insert(access);
            let is_scrape = request.method() == Method::GET && request.uri().path() == "/metrics";
            is_final_scrape.set(is_scrape && proxy.awaits_final_scrape());
            request
        })
        .map_response(|response: Response<ReplyBody>| {
            is_final_scrape.update(|is_final| is_final && response.status() == StatusCode::OK);
            response
        });
    http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_header_size(MAX_HEAD_SIZE)
        .max_buf_size(MAX_HEAD_SIZE)
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(service))
        .await?;
    if is_final_scrape.get() {
        wait_for_receipt(stream).await?;
        proxy.note_final_scrape();
    }
    Ok(())
}

/// A write succeeds even if the client has given up. But a client that closes with bytes unread, or before they
/// come, resets the connection. So a connection that both sides close without a reset was read to its end.
async fn wait_for_receipt(mut stream: TcpStream) -> io::Result<()> {
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
    // The socket has a peer until the client has acknowledged all that was sent, or has reset the connection.
    while stream.peer_addr().is_ok() {
        sleep(Duration::from_millis(5)).await;
    }
    stream.take_error()?.map_or(Ok(()), Err)
}
