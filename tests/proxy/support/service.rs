use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;

use super::{Peer, pause};

/// `?ms=N` holds a worker for that long, `?status=N` sets the status and `?size=N` the reply's length.
/// Otherwise it answers with the request that it got.
pub struct Service {
    pub received: AtomicUsize,
    pub most_at_once: AtomicUsize,
    at_once: AtomicUsize,
    workers: Semaphore,
}

impl Service {
    pub fn new(workers: usize) -> Arc<Self> {
        let (received, most_at_once, at_once) = Default::default();
        Arc::new(Service { received, most_at_once, at_once, workers: Semaphore::new(workers) })
    }

    pub async fn start() -> (SocketAddr, Arc<Self>) {
        let service = Service::new(100_000);
        (service.listen(unused_port(), false), service)
    }

    pub fn listen(self: &Arc<Self>, socket: TcpSocket, http2: bool) -> SocketAddr {
        let (listener, service) = (socket.listen(4096).unwrap(), self.clone());
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                tokio::spawn(service.clone().serve(stream, http2));
            }
        });
        address
    }

    pub async fn serve(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        http2: bool,
    ) {
        let (stream, service) =
            (TokioIo::new(stream), service_fn(move |request| self.clone().answer(request)));
        let _ = match http2 {
            true => {
                http2::Builder::new(TokioExecutor::new())
                    .max_concurrent_streams(10)
                    .serve_connection(stream, service)
                    .await
            }
            false => http1::Builder::new().max_headers(1000).serve_connection(stream, service).await,
        };
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> hyper::Result<Response<Full<Bytes>>> {
        self.received.fetch_add(1, SeqCst);
        self.most_at_once.fetch_max(self.at_once.fetch_add(1, SeqCst) + 1, SeqCst);
        let (head, body) = request.into_parts();
        let body = body.collect().await?;
        let number =
            |name| head.uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.parse::<u64>().ok());
        if let Some(millis) = number("ms=") {
            // As in most real services, the work goes on if its caller leaves.
            let service = self.clone();
            let work = tokio::spawn(async move {
                let _worker = service.workers.acquire().await;
                pause(millis).await;
            });
            work.await.unwrap();
        }
        let fields = head.headers.iter().chain(body.trailers().into_iter().flatten());
        let fields: String =
            fields.map(|(name, value)| format!("{name}: {}\n", value.to_str().unwrap())).collect();
        let echo = format!(
            "{} {} {:?}\n{fields}\n{}",
            head.method,
            head.uri,
            head.version,
            String::from_utf8_lossy(&body.to_bytes())
        );
        let text = number("size=").map_or(echo, |size| "x".repeat(size as usize));
        self.at_once.fetch_sub(1, SeqCst);
        Ok(Response::builder().status(number("status=").unwrap_or(200) as u16).body(text.into()).unwrap())
    }
}

/// Refuses connections until it listens, and nobody else can take its port meanwhile.
pub fn unused_port() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    socket
}

/// Runs `converse` on each connection.
pub async fn raw_service<F: Future<Output = ()> + Send + 'static>(
    converse: impl Fn(Peer) -> F + Send + 'static,
) -> SocketAddr {
    let listener: TcpListener = unused_port().listen(4096).unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(converse(Peer::new(stream)));
        }
    });
    address
}
