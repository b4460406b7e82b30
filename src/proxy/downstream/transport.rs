//! A client's byte stream, in clear or through TLS, with a way to put bytes back.

use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::timeout;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use crate::net::{Arrival, Arrivals, ClientSocket};
use crate::time::Nanos;

/// How long a closing connection waits for the client's next bytes, and for all of them.
const LINGER_PAUSE: Duration = Duration::from_secs(1);
const LINGER_TOTAL: Duration = Duration::from_secs(30);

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
}

/// Empty lines before a request are not part of it (RFC 9112, 2.2).
pub fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| matches!(byte, b'\r' | b'\n'))
}

impl Transport {
    pub fn clear(socket: ClientSocket) -> Self {
        Transport {
            stream: Either::Left(socket),
            unread: Bytes::new(),
            unread_arrivals: Arrivals::default(),
            handshake: None,
        }
    }

    pub fn secure(stream: TlsStream<ClientSocket>, handshake: Handshake) -> Self {
        Transport {
            stream: Either::Right(Box::new(stream)),
            unread: Bytes::new(),
            unread_arrivals: Arrivals::default(),
            handshake: Some(handshake),
        }
    }

    /// Where a request's clock starts. The first one's is moved back by the handshake, but not by any idle
    /// time after that.
    pub fn start_of(&mut self, first_bytes: Arrival) -> Arrival {
        let Some(Handshake { began, ended }) = self.handshake.take() else { return first_bytes };
        let idle = first_bytes.at.saturating_sub(ended);
        let waited_after = (first_bytes.at + first_bytes.waited).saturating_sub(first_bytes.at.max(ended));
        Arrival { at: began.at + idle, waited: began.waited + waited_after, ..first_bytes }
    }

    /// Adds to `unread`, and holds no buffer while it waits. Gives false at the end of the stream.
    pub fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        let mut space = [MaybeUninit::uninit(); 16 << 10];
        let mut buffer = ReadBuf::uninit(&mut space);
        let arrivals = ready!(self.poll_stream(cx, &mut buffer))?;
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

    /// Puts these bytes before the unread ones. They count as having come with the socket's last read.
    pub fn put_back(&mut self, bytes: &[u8]) {
        self.unread = [bytes, &self.unread].concat().into();
        self.unread_arrivals = self.socket().arrival().into();
    }

    /// Gives the arrivals of the bytes that it adds to `buffer`.
    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<Arrivals>> {
        if self.unread.is_empty() {
            return self.poll_stream(cx, buffer);
        }
        let count = self.unread.len().min(buffer.remaining());
        let arrivals = self.unread_arrivals.take(count, self.unread.len());
        buffer.put_slice(&self.unread[..count]);
        self.unread.advance(count);
        Poll::Ready(Ok(arrivals))
    }

    fn poll_stream(&mut self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<Arrivals>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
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

    /// Ends TLS with its closing alert. A clear connection just closes when its socket is dropped.
    pub async fn close(mut self) {
        if let Either::Right(tls) = &mut self.stream {
            let _ = timeout(LINGER_PAUSE, tls.shutdown()).await;
        }
    }

    /// Closes while the client may still be sending. Closing on unread bytes would reset the connection, and
    /// could destroy the reply before the client has read it (RFC 9112, 9.6).
    pub async fn linger(mut self) {
        let discard = async {
            let _ = self.stream.shutdown().await;
            while let Ok(Ok(true)) = timeout(LINGER_PAUSE, poll_fn(|cx| self.poll_fill(cx))).await {
                self.unread.clear();
            }
        };
        let _ = timeout(LINGER_TOTAL, discard).await;
    }
}
