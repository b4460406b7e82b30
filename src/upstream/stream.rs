//! A byte stream to the service.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::dial::Service;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// Reports a failed write only once all that the service sent has been read. A service may answer an upload
/// early and close, and hyper would drop that answer on the write error.
pub struct ServiceStream {
    io: Box<dyn Io>,
    write_error: Option<io::ErrorKind>,
    service: Arc<Service>,
    /// Set by each read that brings bytes.
    pub has_read: Arc<AtomicBool>,
}

impl ServiceStream {
    pub fn new(io: Box<dyn Io>, service: Arc<Service>) -> Self {
        service.stats.opened.fetch_add(1, Ordering::Relaxed);
        service.stats.open.fetch_add(1, Ordering::Relaxed);
        ServiceStream { io, write_error: None, service, has_read: Arc::default() }
    }

    fn forgive<T>(
        &mut self,
        pretended: T,
        write: impl FnOnce(Pin<&mut dyn Io>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if self.write_error.is_none() {
            match ready!(write(Pin::new(&mut *self.io))) {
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
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.forgive(bytes.len(), |io| io.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.forgive(slices.iter().map(|slice| slice.len()).sum(), |io| io.poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.forgive((), |io| io.poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.forgive((), |io| io.poll_shutdown(cx))
    }
}
