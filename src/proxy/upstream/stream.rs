//! A byte stream to the service.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use rustix::net::SendFlags;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::client::TlsStream;

use super::stats::ServiceStats;
use crate::sys::memory::{Held, Holder};
use crate::sys::net::{self, BatchedWriter, Bypass, DirectWrite};

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {
    /// Only the streams of tests have none.
    fn socket(&self) -> Option<BorrowedFd<'_>>;

    /// The socket, unless TLS lies between it and the bytes.
    fn bare_socket(&self) -> Option<BorrowedFd<'_>> {
        self.socket()
    }

    fn as_tcp(&self) -> Option<&TcpStream> {
        None
    }
}

impl Io for TcpStream {
    fn as_tcp(&self) -> Option<&TcpStream> {
        Some(self)
    }

    fn socket(&self) -> Option<BorrowedFd<'_>> {
        Some(self.as_fd())
    }
}

impl Io for UnixStream {
    fn socket(&self) -> Option<BorrowedFd<'_>> {
        Some(self.as_fd())
    }
}

impl Io for TlsStream<Box<dyn Io>> {
    fn socket(&self) -> Option<BorrowedFd<'_>> {
        self.get_ref().0.socket()
    }

    fn bare_socket(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

/// Reports a failed write only once all that the service sent has been read, because a service may answer an
/// upload early and close. A clone is another handle to the same stream.
#[derive(Clone)]
pub struct ServiceStream(Rc<OpenStream>);

struct OpenStream {
    io: RefCell<Box<dyn Io>>,
    write_error: Cell<Option<io::ErrorKind>>,
    is_spoilt: Cell<bool>,
    bytes_read: Cell<usize>,
    /// How much has come of a head that has not ended.
    unfinished_bytes: Cell<usize>,
    stats: Arc<ServiceStats>,
}

impl ServiceStream {
    pub(super) fn new(io: Box<dyn Io>, stats: Arc<ServiceStats>) -> Self {
        stats.opened.fetch_add(1, Ordering::Relaxed);
        stats.open.fetch_add(1, Ordering::Relaxed);
        ServiceStream(Rc::new(OpenStream {
            io: io.into(),
            write_error: Cell::new(None),
            is_spoilt: Cell::new(false),
            bytes_read: Cell::new(0),
            unfinished_bytes: Cell::new(0),
            stats,
        }))
    }

    pub fn holder(&self) -> Weak<dyn Holder> {
        Rc::<OpenStream>::downgrade(&self.0)
    }

    pub(super) fn note_unfinished_head(&self, bytes: usize) {
        self.0.unfinished_bytes.set(bytes);
    }

    /// Writes through TLS are not batched.
    pub(super) fn batched_writer(&self) -> Option<BatchedWriter> {
        self.0.io.borrow().bare_socket().map(|_| BatchedWriter::new(&self.0))
    }

    /// From now on nothing is written.
    #[cold]
    pub(super) fn note_write_error(&self, error: &io::Error) {
        self.0.write_error.update(|first| first.or(Some(error.kind())));
        self.spoil();
    }

    /// Marks the stream as holding only part of a request, so that no other request follows on it.
    pub(super) fn spoil(&self) {
        self.0.is_spoilt.set(true);
    }

    pub(super) fn is_spoilt(&self) -> bool {
        self.0.is_spoilt.get()
    }

    /// False if the runtime has heard of nothing to read. Asking costs much less than a read that has to wait.
    pub(super) fn may_be_readable(&self) -> bool {
        let is_ready = |socket: &TcpStream| socket.try_io(Interest::READABLE, || Ok(())).is_ok();
        self.0.io.borrow().as_tcp().is_none_or(is_ready)
    }

    /// How many bytes have been read since the last call.
    pub(super) fn take_bytes_read(&self) -> usize {
        self.0.bytes_read.take()
    }

    /// Waits for bytes, and then does as [`Bypass::fill`].
    pub(super) fn poll_bypass(
        &self,
        cx: &mut Context<'_>,
        bypass: &Bypass,
        limit: usize,
    ) -> Poll<io::Result<Option<Bytes>>> {
        let io = self.0.io.borrow();
        let Some(socket) = io.as_tcp() else {
            return Poll::Ready(Ok(None));
        };
        loop {
            ready!(socket.poll_read_ready(cx))?;
            match socket.try_io(Interest::READABLE, || bypass.fill(socket, limit)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                filled => return Poll::Ready(filled),
            }
        }
    }

    /// Keeps a failed write for later, and meanwhile pretends that it gave `pretended`.
    fn defer_error<T>(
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

impl Holder for OpenStream {
    fn held(&self) -> Held {
        let buffers =
            self.io.borrow().socket().map(|socket| net::socket_buffers(&socket)).unwrap_or_default();
        Held { resident: self.unfinished_bytes.get(), in_sockets: buffers.received + buffers.sending }
    }
}

impl DirectWrite for OpenStream {
    fn write_now(&self, bytes: &[u8]) -> io::Result<usize> {
        let io = self.io.borrow();
        let socket = io.bare_socket().ok_or(io::ErrorKind::Unsupported)?;
        Ok(rustix::net::send(socket, bytes, SendFlags::empty())?)
    }
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        self.stats.open.fetch_sub(1, Ordering::Relaxed);
        // Services log an error if TLS ends without its closing alert, so it is sent if there is room for it.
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
        self.0.bytes_read.update(|bytes| bytes.saturating_add(buffer.filled().len() - before));
        Poll::Ready(match self.0.write_error.get() {
            // A failed write has used up the reset, so the read sees what looks like a clean end. A broken pipe is
            // different: it follows an end that really was clean.
            Some(kind) if kind != io::ErrorKind::BrokenPipe && buffer.filled().len() == before => {
                Err(kind.into())
            }
            _ => Ok(()),
        })
    }
}

impl AsyncWrite for ServiceStream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.defer_error(bytes.len(), |io| io.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match slices {
            [only] => self.poll_write(cx, only),
            _ => self.defer_error(slices.iter().map(|slice| slice.len()).sum(), |io| {
                io.poll_write_vectored(cx, slices)
            }),
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.defer_error((), |io| io.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.defer_error((), |io| io.poll_shutdown(cx))
    }
}
