//! What has come of an HTTP/2 body, and has not been read yet.
//!
//! A window bounds only the bytes of the data. h2 keeps each frame apart, at some 300 bytes however little it holds. So
//! while the reader is busy, small frames are taken from h2 and joined.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Bytes, BytesMut};
use http_body::Frame;

use super::error::BodyError;
use crate::sys::memory::{Held, Holder};

/// A frame below this size is copied. It may also keep alive the larger buffer into which it was read.
const SMALL_FRAME: usize = 4 << 10;

/// The body's reader and its connection's task share this.
pub struct Unread(RefCell<Queue>);

struct Queue {
    stream: h2::RecvStream,
    /// These come before all that h2 still has.
    pieces: VecDeque<Bytes>,
    /// The small frames behind the last piece.
    joined: BytesMut,
    /// The size of the last piece that was read. It is still in memory until the reader asks for the next.
    handed_out: usize,
    /// h2 has the reader's waker, which a poll of ours would replace.
    is_awaited: bool,
}

impl Unread {
    pub fn new(stream: h2::RecvStream) -> Self {
        let queue = Queue {
            stream,
            pieces: VecDeque::new(),
            joined: BytesMut::new(),
            handed_out: 0,
            is_awaited: false,
        };
        Unread(RefCell::new(queue))
    }

    /// The bytes that count against the stream's window.
    pub fn size(&self) -> usize {
        self.0.borrow_mut().stream.flow_control().used_capacity()
    }

    pub fn has_ended(&self) -> bool {
        let queue = self.0.borrow();
        queue.pieces.is_empty() && queue.joined.is_empty() && queue.stream.is_end_stream()
    }

    pub fn join_small_frames(&self) {
        let queue = &mut *self.0.borrow_mut();
        // An error or the end stays in h2, and the reader meets it there.
        while !queue.is_awaited
            && let Poll::Ready(Some(Ok(data))) =
                queue.stream.poll_data(&mut Context::from_waker(Waker::noop()))
        {
            if data.len() < SMALL_FRAME {
                queue.joined.extend_from_slice(&data);
            }
            if data.len() >= SMALL_FRAME || queue.joined.len() >= SMALL_FRAME {
                let joined = queue.take_joined();
                queue.pieces.extend(joined);
            }
            if data.len() >= SMALL_FRAME {
                queue.pieces.push_back(data);
            }
        }
    }

    /// Gives the last piece's share of the window back to the sender, and says how much that was.
    pub fn release(&self) -> usize {
        let queue = &mut *self.0.borrow_mut();
        let size = std::mem::take(&mut queue.handed_out);
        if size > 0 {
            // This fails only on a stream that is gone, which the next poll reports.
            let _ = queue.stream.flow_control().release_capacity(size);
        }
        size
    }

    /// A window that has shrunk below zero may be owed an update, which h2 sends only after a release.
    pub fn send_owed_update(&self) {
        let _ = self.0.borrow_mut().stream.flow_control().release_capacity(0);
    }

    /// The caller must have released the piece before.
    pub fn poll_next(&self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let queue = &mut *self.0.borrow_mut();
        let next = queue.poll_next(cx);
        queue.is_awaited = next.is_pending();
        if let Poll::Ready(Some(Ok(frame))) = &next {
            queue.handed_out = frame.data_ref().map_or(0, Bytes::len);
        }
        next
    }
}

impl Queue {
    fn take_joined(&mut self) -> Option<Bytes> {
        (!self.joined.is_empty()).then(|| std::mem::take(&mut self.joined).freeze())
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        if let Some(piece) = self.pieces.pop_front().or_else(|| self.take_joined()) {
            return Poll::Ready(Some(Ok(Frame::data(piece))));
        }
        Poll::Ready(match ready!(self.stream.poll_data(cx)?) {
            Some(data) => Some(Ok(Frame::data(data))),
            None => ready!(self.stream.poll_trailers(cx))?.map(|trailers| Ok(Frame::trailers(trailers))),
        })
    }
}

impl Holder for Unread {
    fn held(&self) -> Held {
        Held::resident(self.size())
    }
}
