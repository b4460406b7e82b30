//! A plain hyper server that notes each request. It is the service, and also says what a client's bytes mean.
//!
//! The first segment of a path chooses the reply: `early`, `denied` (early too), `slow`, `large`, `chunked`, or
//! `goaway`, after which an HTTP/2 connection ends.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Cursor};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, Version, request};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::frames;
use super::pieces::shown;

/// The service never answers this.
pub const HELD: &str = "/refused/held";
/// The proxy sends a reply of this size through a pipe.
const LARGE: usize = 200_000;

#[derive(Clone, Default)]
pub struct Seen {
    /// The method and the target.
    pub line: String,
    pub body: Vec<u8>,
    pub is_whole: bool,
    /// The head says how its body ends.
    pub has_framing: bool,
    /// What came behind a 101.
    pub tunnel: Vec<u8>,
}

impl fmt::Debug for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = if self.is_whole { "whole" } else { "cut" };
        write!(f, "{} {} {end}, then {}", self.line, shown(&self.body), shown(&self.tunnel))
    }
}

type Record = Arc<Mutex<Seen>>;

#[derive(Default)]
pub struct Witness {
    /// By the client's address. Requests that the proxy did not write have none.
    seen: Mutex<HashMap<String, Vec<Record>>>,
    /// It gives every request the same reply, once that is whole.
    is_plain: bool,
    tunnel: Mutex<Option<JoinHandle<io::Result<()>>>>,
}

/// The body of the service's reply to the request with this line.
pub fn reply_to(line: &str) -> Vec<u8> {
    let size = if line.contains(" /large/") { LARGE } else { line.len() };
    line.bytes().cycle().take(size).collect()
}

/// hyper refuses `<` in a target, and treats it like `(` anywhere else that matters.
pub fn tame(byte: u8) -> u8 {
    if byte == b'<' { b'(' } else { byte }
}

/// The requests in these bytes, and whether there is anything behind them that is no request.
pub async fn interpret(bytes: &[u8]) -> (Vec<Seen>, bool) {
    let witness = Arc::new(Witness { is_plain: true, ..Witness::default() });
    let result = witness.clone().serve_http1(Cursor::new(bytes.to_vec()), tokio::io::sink()).await;
    let tunnel = witness.tunnel.lock().unwrap().take();
    if let Some(tunnel) = tunnel {
        tunnel.await.unwrap().unwrap();
    }
    (witness.seen_from(""), result.is_err())
}

impl Witness {
    /// Gives the proxy's `upstream` setting.
    pub fn listen(self: &Arc<Self>, is_http2: bool) -> String {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(4096).unwrap();
        let upstream =
            format!("{}://{}", if is_http2 { "h2c" } else { "http" }, listener.local_addr().unwrap());
        let witness = self.clone();
        tokio::spawn(async move {
            for number in 0.. {
                let stream = listener.accept().await.unwrap().0;
                stream.set_nodelay(true).unwrap();
                if is_http2 {
                    tokio::spawn(witness.clone().serve_http2(stream, number));
                } else {
                    let (reader, writer) = stream.into_split();
                    tokio::spawn(witness.clone().serve_http1(reader, writer));
                }
            }
        });
        upstream
    }

    pub fn seen_from(&self, client: &str) -> Vec<Seen> {
        let seen = self.seen.lock().unwrap();
        seen.get(client).into_iter().flatten().map(|record| record.lock().unwrap().clone()).collect()
    }

    pub fn forget(&self, client: &str) {
        self.seen.lock().unwrap().remove(client);
    }

    async fn serve_http1(
        self: Arc<Self>,
        reader: impl AsyncRead + Unpin + Send + 'static,
        writer: impl AsyncWrite + Unpin + Send + 'static,
    ) -> hyper::Result<()> {
        let io = TokioIo::new(tokio::io::join(Tamed(reader), writer));
        let mut builder = http1::Builder::new();
        builder.half_close(self.is_plain);
        builder
            .serve_connection(io, service_fn(move |request| self.clone().answer(request)))
            .with_upgrades()
            .await
    }

    async fn serve_http2(self: Arc<Self>, stream: TcpStream, seed: u64) {
        let (mut reader, writer) = stream.into_split();
        let (written, plain_frames) = tokio::io::duplex(1 << 16);
        tokio::spawn(frames::relay(plain_frames, writer, seed));
        let leave = Arc::new(Notify::new());
        let service = service_fn(|request: Request<Incoming>| {
            if request.uri().path().starts_with("/goaway/") {
                leave.notify_one();
            }
            self.clone().answer(request)
        });
        let io = TokioIo::new(tokio::io::join(&mut reader, written));
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.max_pending_accept_reset_streams(10_000);
        let mut connection = Box::pin(builder.serve_connection(io, service));
        if tokio::select! { _ = &mut connection => false, () = leave.notified() => true } {
            connection.as_mut().graceful_shutdown();
            let _ = (&mut connection).await;
        }
        drop(connection);
        // A close on unread bytes would destroy the last replies.
        let _ = tokio::io::copy(&mut reader, &mut tokio::io::sink()).await;
    }

    async fn answer(
        self: Arc<Self>,
        mut request: Request<Incoming>,
    ) -> hyper::Result<Response<BoxBody<Bytes, std::convert::Infallible>>> {
        let upgrade = hyper::upgrade::on(&mut request);
        let (head, body) = request.into_parts();
        let record = self.note(&head);
        let line = record.lock().unwrap().line.clone();
        let kind = if self.is_plain { "" } else { head.uri.path().split('/').nth(1).unwrap_or("") };
        let mut reply = Response::builder().header("x-for", &line);
        if matches!(kind, "early" | "denied") && !asks_for_tunnel(&head) {
            tokio::spawn(read_body(body, record));
            // After an early reply, hyper takes a body's trailers for the next request.
            if head.headers.contains_key("transfer-encoding") {
                reply = reply.header("connection", "close");
            }
            reply = reply.status(if kind == "early" { 200 } else { 413 });
            return Ok(reply.body(Full::from(reply_to(&line)).boxed()).unwrap());
        }
        read_body(body, record.clone()).await?;
        if asks_for_tunnel(&head) {
            *self.tunnel.lock().unwrap() = Some(tokio::spawn(echo(upgrade, record)));
            let reply = reply.status(101).header("connection", "upgrade").header("upgrade", "echo");
            return Ok(reply.body(BoxBody::default()).unwrap());
        }
        let body = Full::from(reply_to(&line));
        match kind {
            "refused" if head.uri.path() == HELD => std::future::pending().await,
            "slow" => tokio::time::sleep(Duration::from_millis(40)).await,
            // A mapped body does not know its length.
            "chunked" => return Ok(reply.body(body.map_frame(|frame| frame).boxed()).unwrap()),
            _ => {}
        }
        Ok(reply.body(body.boxed()).unwrap())
    }

    fn note(&self, head: &request::Parts) -> Record {
        let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let record = Arc::new(Mutex::new(Seen {
            line: format!("{} {}{query}", head.method, head.uri.path()),
            has_framing: head.version == Version::HTTP_2
                || ["content-length", "transfer-encoding"]
                    .iter()
                    .any(|name| head.headers.contains_key(*name)),
            ..Seen::default()
        }));
        let forwarded = head.headers.get("x-forwarded-for").filter(|_| !self.is_plain);
        let forwarded = String::from_utf8_lossy(forwarded.map_or(&[], |value| value.as_bytes()));
        let client = forwarded.rsplit(' ').next().unwrap().to_owned();
        self.seen.lock().unwrap().entry(client).or_default().push(record.clone());
        record
    }
}

fn asks_for_tunnel(head: &request::Parts) -> bool {
    let lists = |name: &str, token: &[u8]| {
        let mut tokens =
            head.headers.get_all(name).iter().flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
        tokens.any(|each| each.trim_ascii().eq_ignore_ascii_case(token))
    };
    let is_refused = head.uri.path().starts_with("/refused/");
    !is_refused
        && head.version == Version::HTTP_11
        && lists("connection", b"upgrade")
        && lists("upgrade", b"echo")
}

async fn read_body(mut body: Incoming, record: Record) -> hyper::Result<()> {
    while let Some(frame) = body.frame().await {
        record.lock().unwrap().body.extend(frame?.into_data().unwrap_or_default());
    }
    record.lock().unwrap().is_whole = true;
    Ok(())
}

async fn echo(upgrade: OnUpgrade, record: Record) -> io::Result<()> {
    let mut tunnel = TokioIo::new(upgrade.await.map_err(io::Error::other)?);
    let mut bytes = Vec::new();
    tunnel.read_to_end(&mut bytes).await?;
    record.lock().unwrap().tunnel.clone_from(&bytes);
    tunnel.write_all(&bytes).await
}

struct Tamed<R>(R);

impl<R: AsyncRead + Unpin> AsyncRead for Tamed<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.0).poll_read(cx, buffer))?;
        buffer.filled_mut().iter_mut().for_each(|byte| *byte = tame(*byte));
        Poll::Ready(Ok(()))
    }
}
