//! A request as HTTP/1.1 bytes.

use std::io::Write;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::buf::Chain;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, request};
use http_body::Frame;
use tokio::io::AsyncWrite;
use tokio_util::io::poll_write_buf;

use crate::proxy::upstream::request_body::RequestBody;
use crate::proxy::upstream::stream::ServiceStream;
use crate::wire::body::BodyError;
use crate::wire::fields::write_fields;
use crate::wire::target::VerbatimTarget;

/// Pieces are copied together up to this size, so that they leave in one write.
const GATHERED_SIZE: usize = 4 << 10;
/// A browser's fields and its cookie fit into this much for each.
const USUAL_FIELD_SIZE: usize = 64;
/// This is room for the rest of the request line, and for the fields that name the client.
const ADDED_LINES: usize = 3;
const LINE_END: &[u8] = b"\r\n";

/// The framing is always our own, so that the service cannot read it otherwise than we write it.
pub fn announce(fields: &mut HeaderMap, length: Option<u64>) {
    // Most requests have no body and say nothing of one. A look at their names is quicker than two searches.
    if length == Some(0) && !fields.keys().any(|name| name == CONTENT_LENGTH || name == TRANSFER_ENCODING) {
        return;
    }
    fields.remove(if length.is_some() { TRANSFER_ENCODING } else { CONTENT_LENGTH });
    match length {
        Some(0) if !fields.contains_key(CONTENT_LENGTH) => None,
        Some(length) => fields.insert(CONTENT_LENGTH, length.into()),
        None => fields.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
    };
}

pub fn request_line(head: &request::Parts) -> BytesMut {
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str()).as_bytes();
    let target = head.extensions.get().map_or(target, |VerbatimTarget(target)| target);
    let mut bytes =
        BytesMut::with_capacity(target.len() + (ADDED_LINES + head.headers.len()) * USUAL_FIELD_SIZE);
    for piece in [head.method.as_str().as_bytes(), b" ", target, b" HTTP/1.1\r\n"] {
        bytes.extend_from_slice(piece);
    }
    bytes
}

pub struct Outgoing<B> {
    /// These are small pieces copied together, one large piece, and the line end of its chunk.
    unwritten: Chain<BytesMut, Chain<Bytes, &'static [u8]>>,
    /// This is kept until all is written, because its owner takes its drop for that.
    body: B,
    /// No more of the body will be read.
    is_read: bool,
    /// `None` for a chunked body.
    remaining: Option<u64>,
    is_broken: bool,
}

impl<B: RequestBody> Outgoing<B> {
    pub fn new(head: BytesMut, body: B) -> Self {
        let unwritten = head.chain(Bytes::new().chain(&[][..]));
        let remaining = body.size_hint().exact();
        Outgoing { unwritten, body, is_read: remaining == Some(0), remaining, is_broken: false }
    }

    /// The whole request, if it is small and all there.
    pub fn gather_whole(&mut self, cx: &mut Context<'_>) -> Option<&[u8]> {
        self.gather(cx);
        let is_whole = self.is_read && !self.is_broken && !self.unwritten.last_ref().has_remaining();
        is_whole.then_some(self.unwritten.first_ref())
    }

    /// Ready when the body has ended or broken. Once the service is gone the stream swallows the rest, so that a
    /// client which reads only after its upload gets to the reply.
    pub fn poll_send(&mut self, cx: &mut Context<'_>, stream: &mut ServiceStream) -> Poll<()> {
        loop {
            // The client is asked only while the service takes more, so that each wait is put down to its cause.
            if !self.unwritten.has_remaining() {
                // Even an empty piece keeps its buffer alive.
                self.unwritten = BytesMut::new().chain(Bytes::new().chain(&[][..]));
                self.gather(cx);
            }
            if !self.is_broken && !self.unwritten.has_remaining() {
                let _ = ready!(Pin::new(stream).poll_flush(cx));
                return if self.is_read { Poll::Ready(()) } else { Poll::Pending };
            }
            if self.is_broken
                || !matches!(ready!(poll_write_buf(Pin::new(&mut *stream), cx, &mut self.unwritten)), Ok(1..))
            {
                stream.spoil();
                return Poll::Ready(());
            }
        }
    }

    /// Takes what is there of the body, up to its first large piece.
    fn gather(&mut self, cx: &mut Context<'_>) {
        while !self.unwritten.last_ref().has_remaining()
            && !self.is_read
            && let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(cx)
        {
            let added = frame.transpose().and_then(|frame| match frame.map(Frame::into_data) {
                Some(Ok(data)) => self.add(data),
                Some(Err(trailers)) => self.end(trailers.into_trailers().unwrap_or_default()),
                None => self.end(HeaderMap::new()),
            });
            // The body has told its own request why it broke. All that is left is to stop sending.
            if added.is_err() {
                self.is_read = true;
                self.is_broken = true;
            }
        }
    }

    fn add(&mut self, data: Bytes) -> Result<(), BodyError> {
        let small = self.unwritten.first_mut();
        let size = data.len() as u64;
        let end = match &mut self.remaining {
            // An empty chunk would end the body.
            _ if size == 0 => return Ok(()),
            Some(remaining) => {
                *remaining = remaining
                    .checked_sub(size)
                    .ok_or_else(|| BodyError::malformed("it is longer than its content-length"))?;
                self.is_read = *remaining == 0;
                &[]
            }
            None => {
                write!(small.writer(), "{size:x}\r\n").map_err(BodyError::cut)?;
                LINE_END
            }
        };
        if small.len() + data.len() <= GATHERED_SIZE {
            small.put(data.chain(end));
        } else {
            *self.unwritten.last_mut() = data.chain(end);
        }
        Ok(())
    }

    fn end(&mut self, trailers: HeaderMap) -> Result<(), BodyError> {
        if self.remaining.is_some() {
            return Err(BodyError::cut("it is shorter than its content-length"));
        }
        self.is_read = true;
        self.unwritten.first_mut().extend_from_slice(b"0\r\n");
        write_fields(&trailers, self.unwritten.first_mut());
        Ok(())
    }
}
