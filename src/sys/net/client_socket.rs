//! A client's socket that knows when the kernel received what was read from it.

use std::cell::Cell;
use std::io::{self, IoSlice, Write};
use std::net::{Shutdown, TcpStream};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustix::net::SendFlags;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf, Ready};

use super::arrival::{Arrival, Arrivals, Backlog};
use super::bypass::Bypass;
use super::outbox::{BatchedWriter, DirectWrite};
use super::tcp_info::{Peer, SocketBuffers, TcpAges};
use super::unsent::UnsentLimit;
use super::{kernel, stamps};
use crate::base::time::Nanos;
use crate::sys::clock;
use crate::sys::stall::{self, Stall};

/// A clone is another handle to the same socket.
#[derive(Clone)]
pub struct ClientSocket(Rc<Socket>);

struct Socket {
    fd: AsyncFd<TcpStream>,
    arrival: Cell<Arrival>,
    /// The arrivals of the bytes that have been read, and that `take_arrivals` has not given out.
    untaken: Cell<Arrivals>,
    backlog: Cell<Backlog>,
    /// At least this many segments have been read. The count wraps around, as the kernel's does.
    segments_read: Cell<u32>,
    departure: Cell<Option<Nanos>>,
    blocked_since: Cell<Option<Nanos>>,
    ends_with_burst: Cell<bool>,
    unsent_limit: UnsentLimit,
}

impl ClientSocket {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        let unsent_limit = UnsentLimit::of_accepted(&stream);
        // SAFETY: the stream owns its descriptor, which stays open and the same for as long as it lives.
        let fd = unsafe { AsyncFd::register(stream) }?;
        Ok(ClientSocket(Rc::new(Socket {
            fd,
            arrival: Cell::default(),
            untaken: Cell::default(),
            backlog: Cell::default(),
            segments_read: Cell::new(0),
            departure: Cell::new(None),
            blocked_since: Cell::new(None),
            ends_with_burst: Cell::new(false),
            unsent_limit,
        })))
    }

    pub fn batched_writer(&self) -> BatchedWriter {
        BatchedWriter::new(&self.0)
    }

    /// What the outbox holds is the last that will be sent. The close then travels with it, which saves a segment.
    pub fn end_with_burst(&self) {
        self.0.ends_with_burst.set(true);
    }

    /// Sends up to `limit` of the bytes that wait in `bypass`.
    pub fn poll_drain(&self, cx: &mut Context<'_>, bypass: &Bypass, limit: usize) -> Poll<io::Result<usize>> {
        self.poll_send(cx, |stream| bypass.drain(stream, limit))
    }

    /// The arrival of the last byte that was read.
    pub fn arrival(&self) -> Arrival {
        self.0.arrival.get()
    }

    /// The arrivals of the next `part` of the `whole` that has been read. The two differ where TLS holds some back.
    pub fn take_arrivals(&self, part: usize, whole: usize) -> Arrivals {
        let mut untaken = self.0.untaken.get();
        let taken = untaken.take(part, whole);
        self.0.untaken.set(untaken);
        taken
    }

    pub fn has_merged_arrivals(&self) -> bool {
        self.0.untaken.get().is_range()
    }

    /// When the client closed its side, if it has: never too early, and at most two kernel ticks too late.
    #[cold]
    pub fn departure(&self) -> Option<Nanos> {
        if self.0.departure.get().is_none() {
            let state = kernel::tcp_state(&self.0.fd)?;
            self.0.departure.set(match state.peer {
                Peer::Connected => None,
                Peer::Closed => {
                    let age = stamps::trusted(state.ages)
                        .map_or(0, |ages| ages.since_segment_received.saturating_sub(ages.tick));
                    Some(clock::now().saturating_sub(age))
                }
                Peer::Reset => Some(clock::now()),
            });
        }
        self.0.departure.get()
    }

    /// When the client's last byte reached the kernel, whether or not it has been read.
    pub fn last_data_at(&self) -> Nanos {
        self.ages().map_or(self.arrival().at, |ages| clock::now().saturating_sub(ages.since_data_received))
    }

    /// Whether `departure` may be the time of a mere acknowledgement. The kernel dates only the newest segment, so that
    /// is so if we have written since the client's last byte, and within `gap` of that segment.
    pub fn may_have_closed_sooner(&self, gap: Nanos) -> bool {
        let state = kernel::tcp_state(&self.0.fd).filter(|state| state.peer == Peer::Closed);
        state.and_then(|state| stamps::trusted(state.ages)).is_some_and(|ages| {
            ages.since_data_sent < ages.since_data_received
                && ages.since_data_sent <= ages.since_segment_received + gap
        })
    }

    /// Ends when the client closes its sending side or resets the connection, even behind unread data.
    #[cfg(target_os = "linux")]
    pub async fn closed(&self) {
        // Those who wait for urgent data hear of a close, and of no other bytes. An error means that the runtime ends.
        let _ = self.0.fd.ready(Interest::PRIORITY).await;
    }

    #[cfg(not(target_os = "linux"))]
    pub async fn closed(&self) {
        // Bytes that nobody reads yet keep the socket ready, so there is no event to wait for.
        while self.0.fd.readable().await.is_ok_and(|guard| !guard.ready().is_read_closed()) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        self.0.departure.update(|known| known.or_else(|| Some(clock::now())));
    }

    /// Ends when the connection has been reset, or has timed out.
    pub async fn broken(&self) {
        let _ = self.0.fd.ready(Interest::ERROR).await;
    }

    /// Why the connection broke, unless a read or a write has already said so.
    #[cold]
    pub fn take_error(&self) -> Option<io::Error> {
        self.0.fd.get_ref().take_error().unwrap_or_else(Some)
    }

    /// Since when a write has been waiting for the client.
    pub fn blocked_since(&self) -> Option<Nanos> {
        self.0.blocked_since.get()
    }

    /// Whether the kernel has sent data during the blockage, which then counts from there. It wakes a writer
    /// only when much of the socket's buffer is free, so a slow reader can look like a dead one.
    pub fn made_progress(&self) -> bool {
        let Some(since) = self.blocked_since() else { return false };
        let Some(ages) = self.ages() else { return false };
        let sent = clock::now().saturating_sub(ages.since_data_sent);
        self.0.blocked_since.set(Some(sent.max(since)));
        sent > since + 2 * ages.tick
    }

    fn ages(&self) -> Option<TcpAges> {
        stamps::trusted(kernel::tcp_state(&self.0.fd)?.ages)
    }

    /// Makes the close a reset, which no client can take for the end of a reply.
    pub fn reset_on_close(&self) {
        // This fails only on a socket that is already gone.
        let _ = socket2::SockRef::from(&self.0.fd).set_linger(Some(Duration::ZERO));
    }

    pub fn will_reset(&self) -> bool {
        socket2::SockRef::from(&self.0.fd).linger().is_ok_and(|linger| linger == Some(Duration::ZERO))
    }

    /// How much a write would take now, where the system says.
    pub fn send_room(&self) -> Option<usize> {
        self.0.unsent_limit.room(&self.0.fd)
    }

    pub fn buffers(&self) -> SocketBuffers {
        kernel::socket_buffers(&self.0.fd)
    }

    /// Resets the connection at once, from outside its task. That task then finds it broken.
    pub fn disconnect(&self) {
        self.reset_on_close();
        // This fails only on a socket that is already gone.
        let _ = kernel::disconnect(&self.0.fd);
    }

    /// Whether the kernel holds bytes for which the client has had no room yet. A reset would destroy them.
    pub fn has_unsent_bytes(&self) -> bool {
        kernel::has_unsent_bytes(&self.0.fd)
    }

    /// For how long the client has been silent, if the kernel is sending to it in vain.
    pub fn unanswered_for(&self) -> Nanos {
        let state = kernel::tcp_state(&self.0.fd).filter(|state| state.is_retransmitting);
        state.and_then(|state| stamps::trusted(state.ages)).map_or(0, |ages| ages.since_segment_received)
    }

    /// Whether bytes wait to be read, whatever the runtime has heard so far.
    pub fn has_unread_bytes(&self) -> bool {
        self.0.fd.get_ref().peek(&mut [0]).is_ok_and(|count| count > 0)
    }

    /// `count` bytes have been read. `stamp` is the wall-clock time at which the kernel received the newest.
    fn note_arrival(&self, count: usize, stamp: Option<Nanos>, peer_closed: bool) {
        let now = clock::now();
        let mut at = stamp.map_or(now, |stamp| clock::from_stamp(stamp, now));
        // The kernel merges waiting segments and keeps the newest stamp, even that of a FIN.
        if peer_closed && let Some(ages) = self.ages() {
            self.departure();
            let data_at = now.saturating_sub(ages.since_data_received);
            if data_at + ages.tick < at {
                at = data_at;
            }
        }
        let newest = Arrival::exact(at, now);
        let previous = self.arrival();
        let mut backlog = self.0.backlog.get();
        if let Some(stall) = stall::behind(at, now)
            && previous.at + previous.waited < stall.ended
        {
            backlog = self.find_backlog(stall, count, newest, now).unwrap_or_default();
        } else if backlog.bytes == 0 {
            self.0.segments_read.update(|segments| segments.wrapping_add(1));
        }
        let arrivals = if backlog.bytes > 0 { backlog.take(count, now) } else { newest.into() };
        self.0.backlog.set(backlog);
        self.0.arrival.set(arrivals.last);
        self.0.untaken.update(|untaken| untaken.followed_by(arrivals));
    }

    /// Asks the kernel whether the first read after a stall began a backlog that came in several pieces.
    #[cold]
    fn find_backlog(&self, stall: Stall, count: usize, newest: Arrival, now: Nanos) -> Option<Backlog> {
        let state = kernel::tcp_state(&self.0.fd)?;
        let ages = stamps::trusted(state.ages)?;
        let unread = rustix::io::ioctl_fionread(&self.0.fd).unwrap_or(0) as usize;
        let bytes = count + unread;
        let segments = state
            .data_segments_received
            .wrapping_sub(self.0.segments_read.replace(state.data_segments_received));
        // One large write needs several segments too.
        if segments as usize <= bytes.div_ceil(state.segment_size.max(1) as usize) {
            return None;
        }
        let last = match unread {
            0 => newest,
            _ => Arrival {
                is_estimated: true,
                ..Arrival::exact(now.saturating_sub(ages.since_data_received).max(newest.at), now)
            },
        };
        let is_new = self.arrival().at == 0;
        let connected_at = if is_new { now.saturating_sub(ages.since_data_sent) } else { 0 };
        Some(Backlog { arrivals: Arrivals::between(stall.began.max(connected_at), last), bytes })
    }

    fn poll_send(
        &self,
        cx: &mut Context<'_>,
        send: impl Fn(&TcpStream) -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        // A socket nearly always has room, so the runtime is asked only after it had none.
        if self.blocked_since().is_none() {
            match send(self.0.fd.get_ref()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.0.blocked_since.set(Some(clock::now()))
                }
                sent => return Poll::Ready(sent),
            }
        }
        loop {
            let mut guard = ready!(self.0.fd.poll_write_ready(cx))?;
            if let Ok(sent) = guard.try_io(|fd| send(fd.get_ref())) {
                self.0.blocked_since.set(None);
                return Poll::Ready(sent);
            }
        }
    }
}

impl DirectWrite for Socket {
    fn write_now(&self, bytes: &[u8]) -> io::Result<usize> {
        let stream = self.fd.get_ref();
        if !self.ends_with_burst.get() {
            return Ok(rustix::net::send(stream, bytes, SendFlags::empty())?);
        }
        let sent = kernel::send_before_more(stream, bytes)?;
        if sent == bytes.len() {
            stream.shutdown(Shutdown::Write)?;
        }
        Ok(sent)
    }
}

impl AsyncRead for ClientSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        loop {
            let mut guard = ready!(self.0.fd.poll_read_ready(cx))?;
            let Ok(received) = guard.try_io(|fd| kernel::receive(fd, buffer)) else { continue };
            let stamp = received?;
            let count = buffer.filled().len() - before;
            if count > 0 {
                self.note_arrival(count, stamp, guard.ready().is_read_closed());
                // A short read has emptied the socket. Asking again would cost a system call for each request.
                if buffer.remaining() > 0 {
                    guard.clear_ready_matching(Ready::READABLE);
                }
            }
            return Poll::Ready(Ok(()));
        }
    }
}

impl AsyncWrite for ClientSocket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_send(cx, |mut stream| stream.write(bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll_send(cx, |stream| socket2::SockRef::from(stream).send_vectored(slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.0.fd.get_ref().shutdown(Shutdown::Write))
    }
}
