//! Message bodies of either HTTP version, as both sides of the proxy need them.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes};
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, HeaderValue};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

/// How much of one HTTP/2 body may wait in the proxy.
pub const STREAM_WINDOW: u32 = 256 << 10;

/// The most header fields in one HTTP/1 message.
pub const MAX_HEADERS: usize = 1024;

/// The items of a field that is a list.
pub fn tokens(value: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    value.as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii)
}

/// As HTTP/1 lines, with the empty one that ends them. Neither a name nor a value can hold a line's end.
pub fn write_fields(fields: &HeaderMap, bytes: &mut impl BufMut) {
    for (name, value) in fields {
        bytes.put_slice(name.as_ref());
        bytes.put_slice(b": ");
        bytes.put_slice(value.as_bytes());
        bytes.put_slice(b"\r\n");
    }
    bytes.put_slice(b"\r\n");
}

/// A body that a client or the service is sending to us.
pub enum Inbound {
    Http1(Incoming),
    Http2 { stream: h2::RecvStream, remaining: Option<u64> },
}

/// How a body can fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Broken {
    Cut,
    Malformed,
}

impl std::fmt::Display for Broken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "broken body: {self:?}")
    }
}

impl std::error::Error for Broken {}

impl From<hyper::Error> for Broken {
    fn from(error: hyper::Error) -> Self {
        let cause = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<io::Error>());
        match cause.map(io::Error::kind) {
            Some(io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData) => Broken::Malformed,
            _ => Broken::Cut,
        }
    }
}

impl From<h2::Error> for Broken {
    fn from(error: h2::Error) -> Self {
        if error.is_library() { Broken::Malformed } else { Broken::Cut }
    }
}

impl Inbound {
    pub fn http2(stream: h2::RecvStream, headers: &HeaderMap) -> Self {
        let length = headers.get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
        Inbound::Http2 { remaining: if stream.is_end_stream() { Some(0) } else { length }, stream }
    }

    pub fn remaining(&self) -> Option<u64> {
        match self {
            Inbound::Http1(body) => body.size_hint().exact(),
            Inbound::Http2 { remaining, .. } => *remaining,
        }
    }

    pub fn has_ended(&self) -> bool {
        match self {
            Inbound::Http1(body) => body.is_end_stream(),
            Inbound::Http2 { stream, .. } => stream.is_end_stream(),
        }
    }

    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Broken>>> {
        let (stream, remaining) = match self {
            Inbound::Http1(body) => return Pin::new(body).poll_frame(cx).map_err(Broken::from),
            Inbound::Http2 { stream, remaining } => (stream, remaining),
        };
        let Some(data) = ready!(stream.poll_data(cx)?) else {
            return Poll::Ready(
                ready!(stream.poll_trailers(cx))?.map(|trailers| Ok(Frame::trailers(trailers))),
            );
        };
        // It fails only on a stream that is gone, which the next poll reports.
        let _ = stream.flow_control().release_capacity(data.len());
        *remaining = remaining.map(|bytes| bytes.saturating_sub(data.len() as u64));
        Poll::Ready(Some(Ok(Frame::data(data))))
    }
}

pub fn size_hint(remaining: Option<u64>) -> SizeHint {
    remaining.map(SizeHint::with_exact).unwrap_or_default()
}

/// The receiving end of [`pump`].
pub trait Outlet {
    type Chunk: Buf;

    fn wrap(&self, bytes: Bytes) -> Self::Chunk;

    /// Polled while the peer grants no window, which it last did at most `since`. Ready gives up.
    fn poll_patience(&mut self, cx: &mut Context<'_>, since: crate::time::Nanos) -> Poll<()>;
}

/// Sends `body` on an HTTP/2 stream, never more than the peer's window allows. On failure the stream is
/// reset, so that the peer cannot take what it got for the whole.
pub async fn pump<O: Outlet>(
    body: &mut (impl Body<Data = Bytes> + Unpin),
    stream: &mut h2::SendStream<O::Chunk>,
    outlet: &mut O,
) -> Result<(), Broken> {
    let sent = send_frames(body, stream, outlet).await;
    if sent.is_err() {
        stream.send_reset(h2::Reason::INTERNAL_ERROR);
    }
    sent
}

async fn send_frames<O: Outlet>(
    body: &mut (impl Body<Data = Bytes> + Unpin),
    stream: &mut h2::SendStream<O::Chunk>,
    outlet: &mut O,
) -> Result<(), Broken> {
    loop {
        let frame = poll_fn(|cx| match stream.poll_reset(cx) {
            Poll::Ready(_) => Poll::Ready(Some(Err(Broken::Cut))),
            Poll::Pending => Pin::new(&mut *body).poll_frame(cx).map_err(|_| Broken::Cut),
        });
        let (mut data, last) = match frame.await.transpose()?.map(Frame::into_data) {
            Some(Ok(data)) => (data, body.is_end_stream()),
            Some(Err(frame)) => return Ok(stream.send_trailers(frame.into_trailers().unwrap_or_default())?),
            None => (Bytes::new(), true),
        };
        loop {
            stream.reserve_capacity(data.len());
            if !data.is_empty() && stream.capacity() == 0 {
                let since = crate::clock::now();
                let window = poll_fn(|cx| match stream.poll_capacity(cx) {
                    Poll::Pending => outlet.poll_patience(cx, since).map(|()| None),
                    granted => granted,
                });
                window.await.ok_or(Broken::Cut)??;
            }
            let piece = data.split_to(data.len().min(stream.capacity()));
            stream.send_data(outlet.wrap(piece), last && data.is_empty())?;
            if data.is_empty() {
                break;
            }
        }
        if last {
            return Ok(());
        }
        // One read can hold thousands of tiny chunks, and other requests want their turn.
        tokio::task::coop::consume_budget().await;
    }
}
