//! For `preserve_header_case`. hyper keeps the spelling of a client's header names in a type that only its own
//! connections can read or make. So these heads pass through one, in memory.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use http::{Extensions, Method, Request, Response, request};
use http_body::{Body, Frame};
use hyper::body::Incoming;
use hyper::client::conn::http1::Builder;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

use crate::body::MAX_HEADERS;
use crate::runtime::OwnedTask;

/// Above any head that gets here.
const ROOM: usize = 1 << 30;

/// As `crate::body::write_fields`, with each name as the client wrote it.
pub async fn write_fields(head: &request::Parts, bytes: &mut BytesMut) -> Option<()> {
    let mut request = Request::new(Endless);
    (*request.headers_mut(), *request.extensions_mut()) = (head.headers.clone(), head.extensions.clone());
    let (written, ..) = send(request).await?;
    bytes.extend_from_slice(written.splitn(2, |byte| *byte == b'\n').nth(1)?);
    Some(())
}

/// The extensions with which hyper writes this head's names and reason as they are.
pub async fn of_response(head: &[u8]) -> Option<Extensions> {
    let (_, response, mut pipe, _connection) =
        send(Request::builder().method(Method::HEAD).body(Endless).ok()?).await?;
    pipe.write_all(head).await.ok()?;
    Some(response.await.ok()?.into_parts().0.extensions)
}

/// Gives the head that hyper wrote, and what it takes to answer it.
async fn send(
    request: Request<Endless>,
) -> Option<(Vec<u8>, impl Future<Output = hyper::Result<Response<Incoming>>>, DuplexStream, OwnedTask)> {
    let ((near, mut far), mut written) = (duplex(ROOM), Vec::new());
    let (mut sender, connection) = Builder::new()
        .preserve_header_case(true)
        .max_buf_size(ROOM)
        .max_headers(MAX_HEADERS)
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .handshake(TokioIo::new(near))
        .await
        .ok()?;
    let (response, connection) = (sender.send_request(request), OwnedTask::spawn(connection));
    while !written.ends_with(b"\r\n\r\n") {
        far.read_buf(&mut written).await.ok().filter(|count| *count > 0)?;
    }
    Some((written, response, far, connection))
}

/// With it, hyper leaves the framing of a GET or a HEAD as it finds it.
struct Endless;

impl Body for Endless {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Pending
    }
}
