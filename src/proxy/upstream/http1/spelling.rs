//! Keeps the spelling of header names, for `preserve_header_case`.
//!
//! hyper keeps the spelling of a client's header names in a type that only its own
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

use crate::sys::runtime::OwnedTask;
use crate::wire::failure::Cause;
use crate::wire::fields::MAX_HEADERS;
use crate::wire::forwarded::FirstHop;

/// This is larger than any head that gets here.
const ROOM: usize = 1 << 30;

/// Does what `crate::wire::fields::write_fields` does, with each name as the client wrote it.
pub async fn write_fields(
    head: &request::Parts,
    first_hop: Option<FirstHop<'_>>,
    bytes: &mut BytesMut,
) -> Result<(), Cause> {
    let mut request = Request::new(Endless);
    *request.headers_mut() = head.headers.clone();
    if let Some(hop) = first_hop {
        hop.add_to(request.headers_mut(), &head.headers);
    }
    *request.extensions_mut() = head.extensions.clone();
    let (written, ..) = send(request).await?;
    let after_request_line = written.splitn(2, |byte| *byte == b'\n').nth(1);
    bytes.extend_from_slice(after_request_line.unwrap_or_default());
    Ok(())
}

/// The extensions with which hyper writes this head's names and reason as they are.
pub async fn of_response(head: &[u8]) -> Result<Extensions, Cause> {
    let request = Request::builder().method(Method::HEAD).body(Endless)?;
    let (_, response, mut pipe, _connection) = send(request).await?;
    pipe.write_all(head).await?;
    Ok(response.await?.into_parts().0.extensions)
}

/// Gives the head that hyper wrote, and what it takes to answer it.
async fn send(
    request: Request<Endless>,
) -> Result<(Vec<u8>, impl Future<Output = hyper::Result<Response<Incoming>>>, DuplexStream, OwnedTask), Cause>
{
    let (near, mut far) = duplex(ROOM);
    let (mut sender, connection) = Builder::new()
        .preserve_header_case(true)
        .max_buf_size(ROOM)
        .max_headers(MAX_HEADERS)
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .handshake(TokioIo::new(near))
        .await?;
    let response = sender.send_request(request);
    let connection = OwnedTask::spawn(connection);
    let mut written = Vec::new();
    while !written.ends_with(b"\r\n\r\n") {
        if far.read_buf(&mut written).await? == 0 {
            return Err("the head cannot be written with its spelling".into());
        }
    }
    Ok((written, response, far, connection))
}

/// With a body that never ends, hyper leaves the framing of a GET or a HEAD as it finds it.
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
