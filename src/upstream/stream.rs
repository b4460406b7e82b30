//! A byte stream to the service.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, RawFd};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Waker, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::client::TlsStream;

use super::Address;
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

/// Reports a failed write only once all that the service sent has been read, because a service may answer an
/// upload early and close. A clone is another handle to the same stream.
#[derive(Clone)]
pub struct ServiceStream(Rc<Open>);

struct Open {
    io: RefCell<Box<dyn Io>>,
    write_error: Cell<Option<io::ErrorKind>>,
    is_spoilt: Cell<bool>,
    service: Arc<Service>,
}

impl ServiceStream {
    pub(super) fn new(io: Box<dyn Io>, service: Arc<Service>) -> Self {
        service.stats.opened.fetch_add(1, Ordering::Relaxed);
        service.stats.open.fetch_add(1, Ordering::Relaxed);
        ServiceStream(Rc::new(Open {
            io: io.into(),
            write_error: Cell::new(None),
            is_spoilt: Cell::new(false),
            service,
        }))
    }

    pub(super) fn address(&self) -> &Address {
        &self.0.service.address
    }

    pub(super) fn tray(&self) -> Option<Tray> {
        self.0.io.borrow().bare_socket().map(|socket| Tray::new(&socket))
    }

    /// From now on nothing is written.
    pub(super) fn note_write_error(&self, error: &io::Error) {
        self.0.write_error.update(|first| first.or(Some(error.kind())));
        self.spoil();
    }

    /// Marks it as holding only part of a request.
    pub(super) fn spoil(&self) {
        self.0.is_spoilt.set(true);
    }

    pub(super) fn is_spoilt(&self) -> bool {
        self.0.is_spoilt.get()
    }

    fn forgive<T>(
        &self,
        pretended: T,
        write: impl FnOnce(Pin<&mut Box<dyn Io>>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if self.0.write_error.get().is_none() {
            match ready!(write(Pin::new(&mut self.0.io.borrow_mut()))) {
                Err(error) => self.note_write_error(&error),
                written => return Poll::Ready(written),
            }
        }
        Poll::Ready(Ok(pretended))
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.service.stats.open.fetch_sub(1, Ordering::Relaxed);
        // TLS's closing alert, if there is room for it. Services log an error without it.
        let io = self.io.get_mut();
        if io.bare_socket().is_none() {
            let _ = Pin::new(io).poll_shutdown(&mut Context::from_waker(Waker::noop()));
        }
    }
}

impl AsyncRead for ServiceStream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut *self.0.io.borrow_mut()).poll_read(cx, buffer))?;
        Poll::Ready(match self.0.write_error.get() {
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
        self.forgive(bytes.len(), |io| io.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match slices {
            [only] => self.poll_write(cx, only),
            _ => self.forgive(slices.iter().map(|slice| slice.len()).sum(), |io| {
                io.poll_write_vectored(cx, slices)
            }),
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.forgive((), |io| io.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.forgive((), |io| io.poll_shutdown(cx))
    }
}
