//! Reads a socket as soon as the runtime hears that it is ready, before the task that waits for it runs.
//!
//! The runtime hears of many sockets at once. So their reads come in one burst, and then their tasks run in another.
//! Each kind of code stays in the CPU's cache for its turn, whereas a read within a task would drive out the task's.

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::mem::MaybeUninit;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use slab::Slab;
use tokio::io::ReadBuf;

use crate::time::Nanos;

/// An early read costs a copy, which for more bytes would outweigh what the burst saves.
const MAX_SIZE: usize = 16 << 10;

thread_local! {
    /// A waker may go to any thread and a socket may not, so the waker finds its socket here. There is at most one
    /// entry for each open socket.
    static SOCKETS: RefCell<Slab<Weak<dyn EarlyRead>>> = const { RefCell::new(Slab::new()) };
}

/// What a read has shown beside its bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Receipt {
    /// The wall-clock time at which the kernel received the newest byte.
    pub stamp: Option<Nanos>,
    pub peer_closed: bool,
}

/// A socket that can be read from outside the task that owns it. Its owner must look into the inbox before any read.
pub trait EarlyRead: 'static {
    fn inbox(&self) -> &Inbox;

    /// Reads from the socket itself.
    fn poll_receive(&self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<Receipt>>;

    /// Reads what the inbox has, and otherwise from the socket.
    fn poll_read(&self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<Receipt>> {
        match self.inbox().take(buffer) {
            Some(result) => Poll::Ready(result),
            None => self.poll_receive(cx, buffer),
        }
    }
}

struct Received {
    bytes: Vec<u8>,
    receipt: Receipt,
}

/// Holds the result of one early read, until the socket's owner takes it.
#[derive(Default)]
pub struct Inbox {
    result: RefCell<Option<io::Result<Received>>>,
    /// How many bytes the owner waits for. With 0 nothing is read early.
    wanted: Cell<usize>,
    owner: RefCell<Option<Waker>>,
    /// This is the key in `SOCKETS`, and the waker that has the socket read.
    registration: OnceCell<(usize, Waker)>,
}

impl Inbox {
    /// Calls `poll`, which must wait for nothing but this socket's bytes, and must not call its waker itself. If it has
    /// to wait, up to `limit` bytes are read before the task is woken.
    pub fn poll_with<T>(
        socket: &Rc<impl EarlyRead>,
        cx: &Context<'_>,
        limit: usize,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let inbox = socket.inbox();
        inbox.owner.borrow_mut().get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
        // The runtime still has the waker of an earlier call, and will call it.
        if inbox.wanted.get() > 0 {
            return Poll::Pending;
        }
        let (_, waker) = inbox.registration.get_or_init(|| {
            let socket = Rc::downgrade(socket);
            let key = SOCKETS.with_borrow_mut(|sockets| sockets.insert(socket));
            (key, Arc::new(ReadOnWake(key)).into())
        });
        let polled = poll(&mut Context::from_waker(waker));
        if polled.is_pending() {
            inbox.wanted.set(limit.min(MAX_SIZE));
        }
        polled
    }

    /// Whether it has bytes, the end of the stream or an error.
    pub fn has_result(&self) -> bool {
        self.result.borrow().is_some()
    }

    pub fn unread_bytes(&self) -> usize {
        self.result.borrow().iter().flatten().map(|received| received.bytes.len()).sum()
    }

    /// Hands over the bytes that were read early, without a copy. An error or the end is left for a read.
    pub fn take_bytes(&self) -> Option<Vec<u8>> {
        let has_bytes =
            |result: &mut io::Result<Received>| result.as_ref().is_ok_and(|read| !read.bytes.is_empty());
        Some(self.result.borrow_mut().take_if(has_bytes)?.ok()?.bytes)
    }

    fn take(&self, buffer: &mut ReadBuf<'_>) -> Option<io::Result<Receipt>> {
        // This reader may be another task, which an early read would not wake.
        self.wanted.set(0);
        Some(self.result.take()?.map(|Received { mut bytes, receipt }| {
            let count = bytes.len().min(buffer.remaining());
            buffer.put_slice(&bytes[..count]);
            if count < bytes.len() {
                self.result.replace(Some(Ok(Received { bytes: bytes.split_off(count), receipt })));
            }
            receipt
        }))
    }

    fn fill(&self, socket: &dyn EarlyRead) {
        let wanted = self.wanted.take();
        if wanted > 0 && !self.has_result() {
            let mut space = [MaybeUninit::uninit(); MAX_SIZE];
            let mut buffer = ReadBuf::uninit(&mut space[..wanted]);
            // If there is nothing after all, the owner finds that out, and waits again.
            if let Poll::Ready(result) =
                socket.poll_receive(&mut Context::from_waker(Waker::noop()), &mut buffer)
            {
                self.result.replace(Some(
                    result.map(|receipt| Received { bytes: buffer.filled().to_vec(), receipt }),
                ));
            }
        }
        if let Some(owner) = &*self.owner.borrow() {
            owner.wake_by_ref();
        }
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        if let Some((key, _)) = self.registration.get() {
            // If the thread is ending, its table is already gone.
            let _ = SOCKETS.try_with(|sockets| sockets.borrow_mut().try_remove(*key));
        }
    }
}

/// Only the runtime of the socket's own thread calls this waker. It does so outside any task, and without the socket's
/// lock, so the read may ask it about the socket.
struct ReadOnWake(usize);

impl Wake for ReadOnWake {
    fn wake(self: Arc<Self>) {
        if let Ok(Some(socket)) = SOCKETS.try_with(|sockets| sockets.borrow().get(self.0)?.upgrade()) {
            socket.inbox().fill(&*socket);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::io::Write;
    use std::net::TcpListener;
    use std::pin::Pin;

    use tokio::io::AsyncRead;
    use tokio::net::TcpStream;

    use super::*;

    struct Socket(RefCell<TcpStream>, Inbox);

    impl EarlyRead for Socket {
        fn inbox(&self) -> &Inbox {
            &self.1
        }

        fn poll_receive(&self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<Receipt>> {
            Pin::new(&mut *self.0.borrow_mut()).poll_read(cx, buffer).map_ok(|()| Receipt::default())
        }
    }

    /// Waits for up to four bytes, which `act` may send. Gives how many were read early, and all later reads of three.
    fn read_after(act: impl FnOnce(std::net::TcpStream)) -> (usize, Vec<Result<String, io::ErrorKind>>) {
        let outcome = crate::runtime::build().unwrap().block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            let socket = Rc::new(Socket(stream.into(), Inbox::default()));
            let mut act = Some(act);
            poll_fn(|cx| {
                let Some(act) = act.take() else { return Poll::Ready(()) };
                assert!(
                    Inbox::poll_with(&socket, cx, 4, |cx| socket.0.borrow().poll_read_ready(cx)).is_pending()
                );
                act(listener.accept().unwrap().0);
                Poll::Pending
            })
            .await;
            assert!(socket.1.has_result());
            let early = socket.1.unread_bytes();
            let mut reads = Vec::new();
            loop {
                let mut space = [0; 3];
                let mut buffer = ReadBuf::new(&mut space);
                let read = poll_fn(|cx| socket.poll_read(cx, &mut buffer)).await;
                reads.push(
                    read.map(|_| buffer.filled().escape_ascii().to_string()).map_err(|error| error.kind()),
                );
                if buffer.filled().is_empty() {
                    return (early, reads);
                }
            }
        });
        assert!(SOCKETS.with_borrow(Slab::is_empty));
        outcome
    }

    #[test]
    fn bytes_that_were_read_early_come_first_and_only_once() {
        let reads = ["abc", "d", "ef", ""].map(|text| Ok(text.to_owned()));
        assert_eq!(read_after(|mut peer| peer.write_all(b"abcdef").unwrap()), (4, reads.into()));
    }

    #[test]
    fn a_reset_does_not_become_a_clean_end() {
        let reset = |peer| socket2::SockRef::from(&peer).set_linger(Some(std::time::Duration::ZERO)).unwrap();
        assert_eq!(read_after(reset), (0, vec![Err(io::ErrorKind::ConnectionReset)]));
        assert_eq!(read_after(drop), (0, vec![Ok(String::new())]));
    }
}
