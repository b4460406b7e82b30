//! A byte stream to the service.

use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, RawFd};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::client::TlsStream;

use super::dial::Service;
use crate::net::Tray;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {
    /// Where bytes go to a socket as they are.
    fn bare_socket(&self) -> Option<RawFd>;
}

impl Io for TcpStream {
    fn bare_socket(&self) -> Option<RawFd> {
        Some(self.as_raw_fd())
    }
}

impl Io for UnixStream {
    fn bare_socket(&self) -> Option<RawFd> {
        Some(self.as_raw_fd())
    }
}

impl Io for TlsStream<Box<dyn Io>> {
    fn bare_socket(&self) -> Option<RawFd> {
        None
    }
}

/// Reports a failed write only once all that the service sent has been read. A service may answer an upload
/// early and close, and hyper would drop that answer on the write error.
pub struct ServiceStream {
    /// Before the socket, to be dropped first. Only HTTP/1 in clear has one.
    tray: Option<Tray>,
    io: Box<dyn Io>,
    write_error: Option<io::ErrorKind>,
    service: Arc<Service>,
    /// Set by each read that brings bytes.
    pub has_read: Arc<AtomicBool>,
}

impl ServiceStream {
    pub fn new(io: Box<dyn Io>, service: Arc<Service>, http2: bool) -> Self {
        service.stats.opened.fetch_add(1, Ordering::Relaxed);
        service.stats.open.fetch_add(1, Ordering::Relaxed);
        let tray = io.bare_socket().filter(|_| !http2).map(|socket| Tray::new(&socket));
        ServiceStream { tray, io, write_error: None, service, has_read: Arc::default() }
    }

    fn poll_tray(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(tray) = &mut self.tray else { return Poll::Ready(Ok(())) };
        tray.poll_clear(|bytes| Pin::new(&mut self.io).poll_write(cx, bytes))
    }

    fn forgive<T>(
        &mut self,
        pretended: T,
        write: impl FnOnce(&mut Self) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if self.write_error.is_none() {
            match ready!(write(self)) {
                Err(error) => self.write_error = Some(error.kind()),
                written => return Poll::Ready(written),
            }
        }
        Poll::Ready(Ok(pretended))
    }
}

impl Drop for ServiceStream {
    fn drop(&mut self) {
        self.service.stats.open.fetch_sub(1, Ordering::Relaxed);
    }
}

impl AsyncRead for ServiceStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.io).poll_read(cx, buffer))?;
        if buffer.filled().len() > before {
            self.has_read.store(true, Ordering::Relaxed);
        }
        Poll::Ready(match self.write_error {
            // The write took the reset, so the read sees what looks like a clean end. A broken pipe follows
            // a real one.
            Some(kind) if kind != io::ErrorKind::BrokenPipe && buffer.filled().len() == before => {
                Err(kind.into())
            }
            _ => Ok(()),
        })
    }
}

impl AsyncWrite for ServiceStream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.forgive(slices.iter().map(|slice| slice.len()).sum(), |this| {
            ready!(this.poll_tray(cx))?;
            // Only before the response, while hyper is sure to flush again what a burst leaves behind.
            let tray = this.tray.as_mut().filter(|_| !this.has_read.load(Ordering::Relaxed));
            match tray.and_then(|tray| tray.hold(cx, slices, None)) {
                Some(size) => Poll::Ready(Ok(size)),
                None => Pin::new(&mut this.io).poll_write_vectored(cx, slices),
            }
        })
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    /// Nothing here is timed by a flush, so it need not wait for the burst.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.tray.as_ref().is_some_and(Tray::is_queued) {
            return Poll::Ready(Ok(()));
        }
        self.forgive((), |this| {
            ready!(this.poll_tray(cx))?;
            Pin::new(&mut this.io).poll_flush(cx)
        })
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.forgive((), |this| {
            ready!(this.poll_tray(cx))?;
            Pin::new(&mut this.io).poll_shutdown(cx)
        })
    }
}
