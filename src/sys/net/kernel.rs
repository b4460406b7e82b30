//! What only Linux has. No safe wrapper offers its receive timestamps and `TCP_INFO` without allocating.

use std::io::{self, PipeReader, PipeWriter};
use std::mem::{MaybeUninit, size_of, zeroed};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::thread::JoinHandleExt;
use std::sync::LazyLock;
use std::thread::JoinHandle;
use std::time::Duration;

use libc::c_int;
use rustix::net::SendFlags;
use rustix::pipe::SpliceFlags;
use rustix::time::{ClockId, clock_getres};
use tokio::io::ReadBuf;

use super::tcp_info::{Peer, SendState, SocketBuffers, TcpAges, TcpState};
use crate::base::time::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use crate::measure::host::AcceptQueue;

// These are from include/net/tcp_states.h.
const ESTABLISHED: u8 = 1;
const CLOSED: u8 = 7;
const CLOSE_WAIT: u8 = 8;
const MEMINFO_DROPS: usize = libc::SK_MEMINFO_DROPS as usize;

/// One jiffy, the unit of the ages in `TCP_INFO`. Asking costs a system call.
static TICK: LazyLock<Nanos> = LazyLock::new(|| clock_getres(ClockId::MonotonicCoarse).tv_nsec as Nanos);

/// Sockets accepted from this listener inherit the option, and bytes that wait for `accept` are stamped too.
pub fn enable_timestamps(listener: &impl AsFd) -> io::Result<()> {
    let on: c_int = 1;
    let fd = listener.as_fd().as_raw_fd();
    let length = size_of::<c_int>() as libc::socklen_t;
    // SAFETY: the pointer and the length describe `on`, which outlives the call.
    check(unsafe {
        libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_TIMESTAMPNS, (&raw const on).cast(), length)
    })
}

/// Reads into `buffer`, and gives the wall-clock time at which the kernel received the newest of those bytes.
pub fn receive(socket: &impl AsFd, buffer: &mut ReadBuf<'_>) -> io::Result<Option<Nanos>> {
    // SAFETY: the kernel only writes to this memory, so nothing that was initialised is undone.
    let space = unsafe { buffer.unfilled_mut() };
    let mut data = libc::iovec { iov_base: space.as_mut_ptr().cast(), iov_len: space.len() };
    let mut control = MaybeUninit::<[libc::cmsghdr; 4]>::uninit();
    // SAFETY: all zeros are a valid `msghdr`.
    let mut message: libc::msghdr = unsafe { zeroed() };
    message.msg_iov = &raw mut data;
    message.msg_iovlen = 1;
    message.msg_control = control.as_mut_ptr().cast();
    message.msg_controllen = size_of_val(&control) as _;
    // SAFETY: `message` points to `data` and `control`, which outlive the call, and states their lengths.
    let received = unsafe { libc::recvmsg(socket.as_fd().as_raw_fd(), &raw mut message, 0) };
    let received = usize::try_from(received).map_err(|_| io::Error::last_os_error())?;
    // SAFETY: the kernel has written this many bytes.
    unsafe { buffer.assume_init(received) };
    buffer.advance(received);
    // SAFETY: the kernel has set `msg_controllen` to what it wrote, so the first header is null or whole.
    let header = unsafe { libc::CMSG_FIRSTHDR(&raw const message).as_ref() };
    let header = header.filter(|h| (h.cmsg_level, h.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_TIMESTAMPNS));
    Ok(header.map(|_| {
        // SAFETY: the data of this type of message, the first in `control`, is one `timespec`.
        to_nanos(unsafe {
            libc::CMSG_DATA(control.as_ptr().cast()).cast::<libc::timespec>().read_unaligned()
        })
    }))
}

pub(super) fn tcp_state(socket: &impl AsFd) -> Option<TcpState> {
    let info = tcp_info(socket).ok()?;
    let age = |millis: u32| Nanos::from(millis) * MILLISECOND;
    Some(TcpState {
        peer: match info.tcpi_state {
            ESTABLISHED => Peer::Connected,
            CLOSE_WAIT => Peer::Closed,
            _ => Peer::Reset,
        },
        data_segments_received: info.tcpi_data_segs_in,
        segment_size: info.tcpi_advmss,
        is_retransmitting: info.tcpi_retransmits > 0,
        ages: TcpAges {
            since_data_received: age(info.tcpi_last_data_recv),
            since_segment_received: age(info.tcpi_last_ack_recv),
            since_data_sent: age(info.tcpi_last_data_sent),
            tick: *TICK,
        },
    })
}

pub(super) fn has_unsent_bytes(socket: &impl AsFd) -> bool {
    // Each close asks, and this call costs much less than `TCP_INFO`.
    let mut unsent: c_int = 0;
    // SAFETY: this request writes one `int`, to `unsent`.
    let status = unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), libc::SIOCOUTQNSD as _, &raw mut unsent) };
    if status == 0 && unsent == 0 {
        return false;
    }
    // A socket that was reset keeps the count, although it will send nothing.
    tcp_info(socket).is_ok_and(|info| info.tcpi_state != CLOSED && info.tcpi_notsent_bytes > 0)
}

pub(super) fn send_state(socket: &impl AsFd) -> Option<SendState> {
    let memory = memory_info(socket).ok()?;
    let size = memory[libc::SK_MEMINFO_SNDBUF as usize];
    let queued = memory[libc::SK_MEMINFO_WMEM_QUEUED as usize];
    // The kernel counts its own overhead too, so a quarter is left for that.
    let free = (size > 0).then_some(size.saturating_sub(queued) as usize / 4 * 3)?;
    let info = tcp_info(socket).ok()?;
    let bytes = |segments: u32| segments as usize * info.tcpi_snd_mss as usize;
    Some(SendState {
        free,
        window: bytes(info.tcpi_snd_cwnd).min(info.tcpi_snd_wnd as usize),
        in_flight: bytes(info.tcpi_unacked),
        unsent: info.tcpi_notsent_bytes as usize,
        round_trip: Nanos::from(info.tcpi_min_rtt) * MICROSECOND,
    })
}

/// A sandbox that does not report the buffers shows them as empty.
pub fn socket_buffers(socket: &impl AsFd) -> SocketBuffers {
    let memory = memory_info(socket).unwrap_or_default();
    SocketBuffers {
        received: memory[libc::SK_MEMINFO_RMEM_ALLOC as usize] as usize,
        sending: memory[libc::SK_MEMINFO_WMEM_QUEUED as usize] as usize,
    }
}

/// Resets the connection and empties its buffers, while the descriptor stays open. Whoever waits on it is woken.
pub(super) fn disconnect(socket: &impl AsFd) -> io::Result<()> {
    Ok(rustix::net::connect_unspec(socket)?)
}

fn memory_info(socket: &impl AsFd) -> io::Result<[u32; MEMINFO_DROPS + 1]> {
    // SAFETY: any bytes are valid integers.
    unsafe { option(socket, libc::SOL_SOCKET, libc::SO_MEMINFO) }
}

/// Sends bytes that wait for the next write or for the close, so that both leave in one segment.
pub(super) fn send_before_more(socket: &impl AsFd, bytes: &[u8]) -> io::Result<usize> {
    Ok(rustix::net::send(socket, bytes, SendFlags::MORE)?)
}

pub(super) fn pipe(size: usize) -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    rustix::pipe::fcntl_setpipe_size(&writer, size)?;
    Ok((reader, writer))
}

/// Moves bytes between a socket and a pipe, without blocking.
pub(super) fn splice(from: &impl AsFd, to: &impl AsFd, limit: usize) -> io::Result<usize> {
    Ok(rustix::pipe::splice(from, None, to, None, limit, SpliceFlags::NONBLOCK)?)
}

/// Makes a writer wait for its peer, where it would otherwise see megabytes vanish into the socket.
pub fn limit_unsent_bytes(socket: &impl AsFd, bytes: u32) -> io::Result<()> {
    socket2::SockRef::from(socket).set_tcp_notsent_lowat(bytes)
}

/// From now on, any other thread takes the core from the calling one at once. There is no way back.
pub fn run_only_when_idle() -> io::Result<()> {
    // SAFETY: all zeros are a valid `sched_param`.
    let parameters: libc::sched_param = unsafe { zeroed() };
    // SAFETY: the thread is the running one, and the call only reads `parameters`.
    match unsafe {
        libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_IDLE, &raw const parameters)
    } {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(error)),
    }
}

/// The allocator has switched transparent huge pages off for this process, and a child would inherit that.
pub fn with_huge_pages<T>(spawn: impl FnOnce() -> T) -> T {
    let set_disabled = |is_disabled: libc::c_ulong| {
        let unused: libc::c_ulong = 0;
        // SAFETY: this option takes only integers.
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, is_disabled, unused, unused, unused) }
    };
    set_disabled(0);
    let spawned = spawn();
    set_disabled(1);
    spawned
}

/// Keeps a statically linked program to `/etc/hosts` and DNS, which glibc has built in. For any other source in
/// `nsswitch.conf` it would load the system's module, which crashes unless it was built for this very glibc.
/// No other thread may be running yet.
pub fn use_built_in_resolver() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, sources: *const libc::c_char) -> c_int;
        }
        // SAFETY: this call only reads what the kernel gave the process. A static program has no loader's address there.
        if unsafe { libc::getauxval(libc::AT_BASE) } == 0 {
            // SAFETY: both are constant strings, as <nss.h> asks, and no look-up runs meanwhile.
            unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
        }
    }
}

/// How long a thread has run so far, or nothing if it has ended.
pub fn thread_cpu_time<T>(thread: &JoinHandle<T>) -> Option<Duration> {
    let mut clock: libc::clockid_t = 0;
    // SAFETY: all zeros are a valid `timespec`.
    let mut time: libc::timespec = unsafe { zeroed() };
    // SAFETY: a thread's id is valid until it is joined or detached, which the borrowed handle rules out. The two
    // calls write only to `clock` and `time`.
    let is_known = unsafe {
        libc::pthread_getcpuclockid(thread.as_pthread_t() as libc::pthread_t, &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    is_known.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

pub fn accept_queue(listener: &impl AsFd) -> io::Result<AcceptQueue> {
    // For a listener, the kernel puts the queue's length and limit into these two fields.
    let libc::tcp_info { tcpi_unacked: waiting, tcpi_sacked: limit, .. } = tcp_info(listener)?;
    let memory = memory_info(listener);
    if limit == 0 {
        return Err(io::Error::other("the kernel does not report it"));
    }
    Ok(AcceptQueue {
        waiting: waiting.into(),
        limit: limit.into(),
        drops: memory.ok().map(|all| all[MEMINFO_DROPS].into()),
    })
}

fn tcp_info(socket: &impl AsFd) -> io::Result<libc::tcp_info> {
    // SAFETY: `tcp_info` holds only integers.
    unsafe { option(socket, libc::IPPROTO_TCP, libc::TCP_INFO) }
}

/// # Safety
/// Any bytes must be a valid `T`.
unsafe fn option<T>(socket: &impl AsFd, level: c_int, name: c_int) -> io::Result<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    let mut length = size_of::<T>() as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes to `value`.
    check(unsafe {
        libc::getsockopt(socket.as_fd().as_raw_fd(), level, name, value.as_mut_ptr().cast(), &raw mut length)
    })?;
    // SAFETY: each byte is zero or the kernel's, and the caller vouches for both.
    Ok(unsafe { value.assume_init() })
}

fn to_nanos(time: libc::timespec) -> Nanos {
    (time.tv_sec as Nanos).wrapping_mul(SECOND).wrapping_add(time.tv_nsec as Nanos)
}

fn check(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
