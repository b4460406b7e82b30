//! Thousands of slow clients, and a service that never makes them wait for anything but themselves.

use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use futures_util::stream;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream, UnixListener};
use tokio_rustls::TlsConnector;

use crate::support::{pause, unused_port};

static PIECE: [u8; 64 << 10] = [b'x'; 64 << 10];
const DOWNLOAD_PIECES: usize = 1000;
const UPLOAD_HEAD: &str = "POST /sink HTTP/1.1\r\nHost: a\r\nContent-Length: 99999999\r\n\r\n";

/// Gives its address, and the count of its requests. An HTTP/1 service has a connection for each request, so it
/// listens on a unix socket in `folder`, which spares the machine's TCP memory.
pub fn start_service(folder: &Path, is_http2: bool) -> (String, Arc<AtomicUsize>) {
    let received = Arc::new(AtomicUsize::new(0));
    let count = received.clone();
    let service = service_fn(move |request| {
        count.fetch_add(1, SeqCst);
        answer(request)
    });
    if is_http2 {
        let listener = unused_port().listen(4096).unwrap();
        let address = format!("h2c://{}", listener.local_addr().unwrap());
        let builder = http2::Builder::new(TokioExecutor::new());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(builder.serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        return (address, received);
    }
    let path = folder.join("service");
    let listener = UnixListener::bind(&path).unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
        }
    });
    (format!("unix:{}", path.display()), received)
}

async fn answer(
    request: Request<Incoming>,
) -> hyper::Result<Response<impl http_body::Body<Data = Bytes, Error = Infallible>>> {
    let (head, mut body) = request.into_parts();
    if head.uri.path() == "/hang" {
        pending::<()>().await;
    }
    while body.frame().await.transpose()?.is_some() {}
    let pieces = (0..DOWNLOAD_PIECES).map(|_| Ok(Frame::data(Bytes::from_static(&PIECE))));
    let mut response = Response::new(StreamBody::new(stream::iter(pieces)));
    if head.uri.query() != Some("chunked") {
        response.headers_mut().insert("content-length", (DOWNLOAD_PIECES * PIECE.len()).into());
    }
    Ok(response)
}

trait Connection: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Connection for T {}

/// Clients of one proxy. They stay for as long as their runtime.
pub struct Crowd {
    port: u16,
    tls: Option<TlsConnector>,
    connections: Vec<Box<dyn Connection>>,
    replies: Vec<h2::client::ResponseFuture>,
}

impl Crowd {
    pub fn new(port: u16, tls: Option<TlsConnector>) -> Self {
        Crowd { port, tls, connections: Vec::new(), replies: Vec::new() }
    }

    /// It has a real network's segment size, and a small window.
    async fn connect(&self) -> TcpStream {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(16 << 10).unwrap();
        SockRef::from(&socket).set_tcp_mss(1460).unwrap();
        SockRef::from(&socket).set_linger(Some(std::time::Duration::ZERO)).unwrap();
        socket.connect(([127, 0, 0, 1], self.port).into()).await.unwrap()
    }

    async fn send_heads(&mut self, count: usize, head: &str) {
        for number in 0..count {
            let stream = self.connect().await;
            let mut connection: Box<dyn Connection> = match &self.tls {
                Some(tls) => Box::new(tls.connect("localhost".try_into().unwrap(), stream).await.unwrap()),
                None => Box::new(stream),
            };
            connection.write_all(head.as_bytes()).await.unwrap();
            self.connections.push(connection);
            if number % 50 == 0 {
                pause(10).await;
            }
        }
    }

    /// Each has a connection of its own, and reads nothing.
    pub async fn get(&mut self, count: usize, target: &str) {
        self.send_heads(count, &format!("GET {target} HTTP/1.1\r\nHost: a\r\n\r\n")).await;
    }

    pub async fn upload_slowly(&mut self, count: usize) {
        self.send_heads(count, UPLOAD_HEAD).await;
        for _ in 0..10 {
            pause(200).await;
            for connection in &mut self.connections {
                connection.write_all(&PIECE[..8000]).await.unwrap();
            }
        }
    }

    async fn connect_http2(&self) -> h2::client::SendRequest<Bytes> {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        let (mut sender, connection) = h2::client::Builder::new()
            .initial_connection_window_size(1 << 30)
            .handshake(stream)
            .await
            .unwrap();
        tokio::spawn(connection);
        poll_fn(|cx| sender.poll_ready(cx)).await.unwrap();
        sender
    }

    /// All share one connection, and read nothing.
    pub async fn get_by_http2(&mut self, count: usize) {
        let mut sender = self.connect_http2().await;
        for number in 0..count {
            let request = Request::get("http://a/down").body(()).unwrap();
            sender = sender.ready().await.unwrap();
            self.replies.push(sender.send_request(request, true).unwrap().0);
            if number % 50 == 0 {
                pause(10).await;
            }
        }
    }

    /// A hundred share each connection, and send as much as they may.
    pub async fn upload_by_http2(&mut self, count: usize) {
        for _ in 0..count / 100 {
            let mut sender = self.connect_http2().await;
            for _ in 0..100 {
                sender = sender.ready().await.unwrap();
                let (reply, mut body) =
                    sender.send_request(Request::post("http://a/hang").body(()).unwrap(), false).unwrap();
                for piece in 1..=16 {
                    body.send_data(Bytes::from_static(&PIECE), piece == 16).unwrap();
                }
                self.replies.push(reply);
            }
        }
    }
}
