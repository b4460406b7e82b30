//! A body that a client or the service is sending to us.

use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_LENGTH;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::error::BodyError;
use super::unread::Unread;
use super::windows::{TrackedBody, Windows};
use crate::sys::memory::Holder;

pub enum Inbound {
    Http1(Incoming),
    Http2 { body: TrackedBody, remaining: Option<u64> },
    EmptyHttp2 { _stream: h2::RecvStream },
}

impl Inbound {
    pub fn http2(mut stream: h2::RecvStream, headers: &HeaderMap, windows: &Rc<Windows>) -> Self {
        // An empty body may end in a frame of its own. While no data has been received, polling loses none.
        while !stream.is_end_stream()
            && stream.flow_control().used_capacity() == 0
            && let Poll::Ready(Some(Ok(_))) = stream.poll_data(&mut Context::from_waker(Waker::noop()))
        {
        }
        if stream.is_end_stream() {
            return Inbound::EmptyHttp2 { _stream: stream };
        }
        let length = headers.get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
        Inbound::Http2 { body: windows.track(stream), remaining: length }
    }

    pub fn remaining(&self) -> Option<u64> {
        match self {
            Inbound::Http1(body) => body.size_hint().exact(),
            Inbound::Http2 { remaining, .. } => *remaining,
            Inbound::EmptyHttp2 { .. } => Some(0),
        }
    }

    pub fn has_ended(&self) -> bool {
        match self {
            Inbound::Http1(body) => body.is_end_stream(),
            Inbound::Http2 { body, .. } => body.unread.has_ended(),
            Inbound::EmptyHttp2 { .. } => true,
        }
    }

    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        match self {
            Inbound::Http1(body) => Pin::new(body).poll_frame(cx).map_err(BodyError::from),
            Inbound::Http2 { body, remaining } => body.poll_next(cx).map_ok(|frame| {
                let size = frame.data_ref().map_or(0, Bytes::len);
                *remaining = remaining.map(|bytes| bytes.saturating_sub(size as u64));
                frame
            }),
            Inbound::EmptyHttp2 { .. } => Poll::Ready(None),
        }
    }

    /// What waits of an HTTP/1 body is in its socket, and only HTTP/2 has a holder of its own.
    pub fn holder(&self) -> Option<Weak<dyn Holder>> {
        let Inbound::Http2 { body, .. } = self else { return None };
        Some(Rc::<Unread>::downgrade(&body.unread))
    }
}

pub fn size_hint(remaining: Option<u64>) -> SizeHint {
    remaining.map(SizeHint::with_exact).unwrap_or_default()
}
