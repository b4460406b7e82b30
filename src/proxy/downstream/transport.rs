//! A client's byte stream, in clear or through TLS, and the bytes that have been read ahead of their use.

use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::{sleep, timeout};
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use crate::base::time::Nanos;
use crate::sys::net::{Arrival, Arrivals, ClientSocket};

/// How long a closing connection waits for the client's next bytes, and for all of them.
const LINGER_PAUSE: Duration = Duration::from_secs(1);
const LINGER_TOTAL: Duration = Duration::from_secs(30);
const UNSENT_POLL: Duration = Duration::from_millis(20);
/// Old clients send one empty line behind a body, and this allows for many.
const MAX_EMPTY_LINE_BYTES: usize = 64;

pub type Stream = Either<ClientSocket, Box<TlsStream<ClientSocket>>>;

/// A TLS handshake, whose time goes to the connection's first request.
#[derive(Clone, Copy)]
pub struct Handshake {
    pub began: Arrival,
    pub ended: Nanos,
}

pub struct Transport {
    pub stream: Stream,
    /// These bytes have been read from the stream, and not yet used.
    pub unread: Bytes,
    unread_arrivals: Arrivals,
    handshake: Option<Handshake>,
    was_used: bool,
}

impl Transport {
    pub fn clear(socket: ClientSocket) -> Self {
        Transport {
            stream: Either::Left(socket),
            unread: Bytes::new(),
            unread_arrivals: Arrivals::default(),
            handshake: None,
            was_used: false,
        }
    }

    pub fn secure(stream: TlsStream<ClientSocket>, handshake: Handshake) -> Self {
        Transport {
            stream: Either::Right(Box::new(stream)),
            unread: Bytes::new(),
            unread_arrivals: Arrivals::default(),
            handshake: Some(handshake),
            was_used: false,
        }
    }

    /// Where a request's clock starts. The first one's is moved back by the handshake, but not by any idle
    /// time after that.
    pub fn start_of(&mut self, first_bytes: Arrival) -> Arrival {
        self.was_used = true;
        let Some(Handshake { began, ended }) = self.handshake.take() else { return first_bytes };
        let idle = first_bytes.at.saturating_sub(ended);
        let waited_after = (first_bytes.at + first_bytes.waited).saturating_sub(first_bytes.at.max(ended));
        Arrival { at: began.at + idle, waited: began.waited + waited_after, ..first_bytes }
    }

    /// Whether a request has begun on it.
    pub fn was_used(&self) -> bool {
        self.was_used
    }

    /// Adds to `unread`, and holds no buffer while it waits. Gives false at the end of the stream.
    pub fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        let mut space = [MaybeUninit::uninit(); 16 << 10];
        let mut buffer = ReadBuf::uninit(&mut space);
        let arrivals = ready!(self.poll_stream(cx, &mut buffer, usize::MAX))?;
        if buffer.filled().is_empty() {
            return Poll::Ready(Ok(false));
        }
        self.unread_arrivals = arrivals;
        let mut unread = Vec::from(std::mem::take(&mut self.unread));
        unread.extend_from_slice(buffer.filled());
        self.unread = unread.into();
        Poll::Ready(Ok(true))
    }

    /// The arrival of the first bytes that `poll_fill` read last.
    pub fn filled_arrival(&self) -> Arrival {
        self.unread_arrivals.first()
    }

    /// The arrival of the last bytes that `poll_fill` read.
    pub fn last_arrival(&self) -> Arrival {
        self.unread_arrivals.last
    }

    /// Drops the empty lines that may come before a request (RFC 9112, 2.2), and gives whether one has begun behind
    /// them. The connection must be between two messages.
    pub fn skip_to_request(&mut self) -> bool {
        loop {
            match &self.unread[..] {
                [b'\n', ..] => self.unread.advance(1),
                [b'\r', b'\n', ..] => self.unread.advance(2),
                [b'\r'] => return false,
                [] => {
                    // Even an empty slice would keep its buffer alive.
                    self.unread = Bytes::new();
                    return false;
                }
                _ => return true,
            }
        }
    }

    /// Whether the client has sent more before its close. Behind a whole message, a few empty lines do not count. They
    /// stay unread all the same, because a tunnel may follow.
    pub fn poll_has_more(&mut self, cx: &mut Context<'_>, is_behind_message: bool) -> Poll<bool> {
        let ignored = if is_behind_message { MAX_EMPTY_LINE_BYTES } else { 0 };
        loop {
            if self.unread.len() > ignored || self.unread.iter().any(|byte| !matches!(byte, b'\r' | b'\n')) {
                return Poll::Ready(true);
            }
            if !matches!(ready!(self.poll_fill(cx)), Ok(true)) {
                return Poll::Ready(false);
            }
        }
    }

    /// Reads up to `limit` bytes, and shows them to `take`, which says how many of them go into `buffer`. The rest
    /// is left for the next read. Gives the arrivals of the bytes that were taken.
    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
        limit: usize,
        take: impl FnOnce(&[u8]) -> usize,
    ) -> Poll<io::Result<Arrivals>> {
        let count;
        if self.unread.is_empty() {
            let before = buffer.filled().len();
            self.unread_arrivals = ready!(self.poll_stream(cx, buffer, limit))?;
            let fresh = &buffer.filled()[before..];
            count = take(fresh);
            self.unread = Bytes::copy_from_slice(&fresh[count..]);
            buffer.set_filled(before + count);
        } else {
            count = take(&self.unread[..self.unread.len().min(limit).min(buffer.remaining())]);
            buffer.put_slice(&self.unread[..count]);
            self.unread.advance(count);
            if self.unread.is_empty() {
                self.unread = Bytes::new();
            }
        }
        Poll::Ready(Ok(self.unread_arrivals.take(count, count + self.unread.len())))
    }

    fn poll_stream(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
        limit: usize,
    ) -> Poll<io::Result<Arrivals>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut (&mut self.stream).take(limit as u64)).poll_read(cx, buffer))?;
        let count = buffer.filled().len() - before;
        let held_back = match &mut self.stream {
            Either::Right(tls) if tls.get_ref().0.has_merged_arrivals() => {
                // An error here comes again with the next read.
                tls.get_mut().1.process_new_packets().map_or(0, |state| state.plaintext_bytes_to_read())
            }
            _ => 0,
        };
        Poll::Ready(Ok(self.socket().take_arrivals(count, count + held_back)))
    }

    fn socket(&self) -> &ClientSocket {
        match &self.stream {
            Either::Left(socket) => socket,
            Either::Right(tls) => tls.get_ref().0,
        }
    }

    pub fn writer(&mut self) -> Pin<&mut impl AsyncWrite> {
        Pin::new(&mut self.stream)
    }

    /// Ends the connection. A clear one that has nothing on its way just closes when its socket is dropped.
    pub async fn close(mut self) {
        if self.socket().has_unsent_bytes() || self.socket().has_unread_bytes() {
            return self.linger().await;
        }
        if let Either::Right(tls) = &mut self.stream {
            let _ = timeout(LINGER_PAUSE, tls.shutdown()).await;
        }
    }

    /// Closes while the client may still be sending. Closing on unread bytes would reset the connection, and
    /// could destroy the reply before the client has read it (RFC 9112, 9.6).
    pub async fn linger(mut self) {
        let discard = async {
            let _ = self.stream.shutdown().await;
            loop {
                self.unread = Bytes::new();
                match timeout(LINGER_PAUSE, poll_fn(|cx| self.poll_fill(cx))).await {
                    Ok(Ok(true)) => {}
                    Err(_pause) if self.socket().has_unsent_bytes() => {}
                    _ => break,
                }
            }
        };
        let _ = timeout(LINGER_TOTAL, discard).await;
    }

    /// Ends the connection behind a reply that was cut. The client must see that, and still get the whole replies
    /// before it.
    pub async fn break_off(self) {
        let socket = self.socket().clone();
        // Without its closing alert, TLS too looks cut.
        drop(self);
        if !socket.will_reset() {
            return Transport::clear(socket).linger().await;
        }
        let sent = async {
            while socket.has_unsent_bytes() {
                sleep(UNSENT_POLL).await;
            }
        };
        let _ = timeout(LINGER_TOTAL, sent).await;
    }
}
