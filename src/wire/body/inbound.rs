//! A body that a client or the service is sending to us.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_LENGTH;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::error::BodyError;
use super::windows::{TrackedBody, Windows};

pub enum Inbound {
    Http1(Incoming),
    Http2 {
        stream: h2::RecvStream,
        remaining: Option<u64>,
        tracked: Option<TrackedBody>,
        /// The size of the last piece. It is still in memory until its reader asks for the next.
        handed_out: usize,
    },
}

impl Inbound {
    pub fn http2(mut stream: h2::RecvStream, headers: &HeaderMap, windows: &Rc<Windows>) -> Self {
        let length = headers.get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
        // An empty body may end in a frame of its own. While no data has been received, polling loses none.
        while !stream.is_end_stream()
            && stream.flow_control().used_capacity() == 0
            && let Poll::Ready(Some(Ok(_))) = stream.poll_data(&mut Context::from_waker(Waker::noop()))
        {
        }
        if stream.is_end_stream() {
            return Inbound::Http2 { stream, remaining: Some(0), tracked: None, handed_out: 0 };
        }
        let tracked = Some(windows.track(stream.flow_control()));
        Inbound::Http2 { stream, remaining: length, tracked, handed_out: 0 }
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

    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let (stream, remaining, tracked, handed_out) = match self {
            Inbound::Http1(body) => return Pin::new(body).poll_frame(cx).map_err(BodyError::from),
            Inbound::Http2 { stream, remaining, tracked, handed_out } => {
                (stream, remaining, tracked, handed_out)
            }
        };
        if let Some(tracked) = tracked.as_ref().filter(|_| *handed_out > 0) {
            // This fails only on a stream that is gone, which the poll below reports.
            let _ = stream.flow_control().release_capacity(*handed_out);
            tracked.note_taken(std::mem::take(handed_out));
        }
        let Some(data) = ready!(stream.poll_data(cx)?) else {
            return Poll::Ready(
                ready!(stream.poll_trailers(cx))?.map(|trailers| Ok(Frame::trailers(trailers))),
            );
        };
        *handed_out = data.len();
        *remaining = remaining.map(|bytes| bytes.saturating_sub(data.len() as u64));
        Poll::Ready(Some(Ok(Frame::data(data))))
    }
}

pub fn size_hint(remaining: Option<u64>) -> SizeHint {
    remaining.map(SizeHint::with_exact).unwrap_or_default()
}
