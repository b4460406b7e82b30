//! Reads one reply both with our code and with hyper's, for the property tests and the fuzz target.

use std::future::poll_fn;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method, Request, StatusCode, response};
use http_body::Frame;
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::task::spawn_local;

use super::connection::Http1Connection;
use crate::proxy::upstream::request_body::RequestBody;
use crate::proxy::upstream::settings::ConnectionSettings;
use crate::proxy::upstream::stream::{Io, ServiceStream};
use crate::sys::runtime::OwnedTask;
use crate::wire::body::LARGEST_READ;

/// Panics if we accept a reply that hyper rejects, or take its status or its body to be something else. We may
/// be the stricter one. The reply reaches us `step` bytes at a time.
pub fn check_reply(reply: &[u8], step: usize) {
    let (ours, theirs) = run(async {
        let ours = read(answering(reply, step), &Method::GET).await;
        (ours, read_by_hyper(answering(reply, reply.len() + 1), &Method::GET).await)
    });
    let Some(((status, _, body, _), _)) = ours else { return };
    assert_eq!(
        Some((status, body)),
        theirs.map(|(status, _, body, _)| (status, body)),
        "{}",
        reply.escape_ascii()
    );
}

impl Io for DuplexStream {
    fn socket(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

pub fn connection(pipe: DuplexStream) -> Http1Connection {
    let stream = ServiceStream::new(Box::new(pipe), Arc::default());
    Http1Connection::new(stream, ConnectionSettings::default(), 0)
}

pub fn run<T>(work: impl Future<Output = T>) -> T {
    crate::sys::runtime::build().unwrap().block_on(work)
}

/// A service that gives this reply, `step` bytes at a time, and closes.
pub fn answering(reply: &[u8], step: usize) -> DuplexStream {
    let (near, mut far) = duplex(step);
    let reply = reply.to_vec();
    spawn_local(async move {
        let mut request = Vec::new();
        while !request.ends_with(b"\r\n\r\n") {
            request.push(far.read_u8().await.unwrap());
        }
        far.write_all(&reply).await
    });
    near
}

pub fn request(method: &Method) -> Request<impl RequestBody + use<>> {
    Request::builder().method(method).body(Empty::new().map_err(|never| match never {})).unwrap()
}

type Meaning = (StatusCode, HeaderMap, Vec<u8>, HeaderMap);

fn meaning(mut head: response::Parts, frames: Vec<Frame<Bytes>>) -> Meaning {
    head.headers.remove("connection");
    let data = frames.iter().filter_map(Frame::data_ref).flatten().copied().collect();
    (
        head.status,
        head.headers,
        data,
        frames.into_iter().find_map(|frame| frame.into_trailers().ok()).unwrap_or_default(),
    )
}

/// Also gives whether the connection would be used again.
pub async fn read(pipe: DuplexStream, method: &Method) -> Option<(Meaning, bool)> {
    let mut connection = connection(pipe);
    let (mut head, body) = request(method).into_parts();
    let mut frames = Vec::new();
    let head = connection.send(&mut head, None, body, LARGEST_READ, &mut None, |_, _| {}).await.ok()?;
    while let Some(frame) = poll_fn(|cx| connection.poll_body(cx, || Some(LARGEST_READ), None)).await {
        frames.push(frame.ok()?);
    }
    Some((meaning(head, frames), connection.is_clean()))
}

pub async fn read_by_hyper(pipe: DuplexStream, method: &Method) -> Option<Meaning> {
    let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .handshake(TokioIo::new(pipe))
        .await
        .unwrap();
    let _task = OwnedTask::spawn(connection);
    let (head, mut body) = sender.send_request(request(method)).await.ok()?.into_parts();
    let mut frames = Vec::new();
    while let Some(frame) = body.frame().await {
        frames.push(frame.ok()?);
    }
    Some(meaning(head, frames))
}
