//! Sends a body on an HTTP/2 stream.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use http_body::{Body, Frame};

use super::error::BodyError;
use crate::base::time::Nanos;
use crate::sys::clock;

/// The receiving end of [`pump`].
pub trait Outlet {
    type Chunk: Buf;

    fn wrap(&mut self, bytes: Bytes) -> Self::Chunk;

    /// How many bytes the connection could send now. With none, earlier chunks must leave first, and the task is
    /// woken when they have.
    fn room(&mut self) -> Option<usize> {
        Some(0)
    }

    /// The peer's window has room for this much of that. The body is about to be read.
    fn note_window(&mut self, _bytes: usize) {}

    /// Polled while the peer has taken nothing since `since`. When it is ready, the stream is given up.
    fn poll_timeout(&mut self, cx: &mut Context<'_>, since: Nanos) -> Poll<()>;
}

/// Sends `body`, never more of it than the peer's window allows. On failure the stream is reset, so that the
/// peer cannot take what it got for the whole.
pub async fn pump<O: Outlet>(
    body: &mut (impl Body<Data = Bytes, Error = BodyError> + Unpin),
    stream: &mut h2::SendStream<O::Chunk>,
    outlet: &mut O,
) -> Result<(), BodyError> {
    let sent = send_frames(body, stream, outlet).await;
    if sent.is_err() {
        stream.send_reset(h2::Reason::INTERNAL_ERROR);
    }
    sent
}

async fn send_frames<O: Outlet>(
    body: &mut (impl Body<Data = Bytes, Error = BodyError> + Unpin),
    stream: &mut h2::SendStream<O::Chunk>,
    outlet: &mut O,
) -> Result<(), BodyError> {
    loop {
        let (mut data, is_last) =
            match next_frame(body, stream, outlet).await.transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => (data, body.is_end_stream()),
                Some(Err(frame)) => {
                    return Ok(stream.send_trailers(frame.into_trailers().unwrap_or_default())?);
                }
                None => (Bytes::new(), true),
            };
        loop {
            stream.reserve_capacity(data.len());
            if !data.is_empty() && stream.capacity() == 0 {
                wait_for_window(stream, outlet).await?;
            }
            let piece = data.split_to(data.len().min(stream.capacity()));
            stream.send_data(outlet.wrap(piece), is_last && data.is_empty())?;
            if data.is_empty() {
                break;
            }
        }
        if is_last {
            return Ok(());
        }
        // One read can hold thousands of tiny chunks, and other requests want their turn.
        tokio::task::coop::consume_budget().await;
    }
}

async fn next_frame<O: Outlet>(
    body: &mut (impl Body<Data = Bytes, Error = BodyError> + Unpin),
    stream: &mut h2::SendStream<O::Chunk>,
    outlet: &mut O,
) -> Option<Result<Frame<Bytes>, BodyError>> {
    let mut full_since = None;
    poll_fn(|cx| {
        if let Poll::Ready(code) = stream.poll_reset(cx)? {
            return Poll::Ready(Some(Err(BodyError::cut(format!("the stream was reset: {code:?}")))));
        }
        let Some(room) = outlet.room() else {
            let since = *full_since.get_or_insert_with(clock::now);
            return outlet
                .poll_timeout(cx, since)
                .map(|()| Some(Err(BodyError::cut("the peer takes nothing"))));
        };
        // h2 shows the window only to a stream that claims it. One that waits must leave it to the others.
        stream.reserve_capacity(room);
        outlet.note_window(stream.capacity());
        let frame = Pin::new(&mut *body).poll_frame(cx);
        if frame.is_pending() {
            stream.reserve_capacity(0);
        }
        frame
    })
    .await
}

async fn wait_for_window<O: Outlet>(
    stream: &mut h2::SendStream<O::Chunk>,
    outlet: &mut O,
) -> Result<(), BodyError> {
    let since = clock::now();
    poll_fn(|cx| match stream.poll_capacity(cx)? {
        Poll::Ready(Some(_)) => Poll::Ready(Ok(())),
        Poll::Ready(None) => Poll::Ready(Err(BodyError::cut("the stream was closed"))),
        Poll::Pending => {
            outlet.poll_timeout(cx, since).map(|()| Err(BodyError::cut("the peer grants no window")))
        }
    })
    .await
}
