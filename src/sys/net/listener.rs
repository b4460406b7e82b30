//! Listening sockets.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::io::unix::AsyncFd;

use super::{kernel, unsent};
use crate::base::time::{Nanos, SECOND};

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = reserve(address)?;
    open(&listener)?;
    Ok(listener)
}

/// Takes a port, which refuses connections until it is opened. `[::]` takes IPv4 too, and falls back to `0.0.0.0` on a
/// system without IPv6.
pub fn reserve(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match Socket::new(Domain::for_address(address), Type::STREAM, None) {
        Err(_) if address.is_ipv6() && address.ip().is_unspecified() => {
            return reserve((Ipv4Addr::UNSPECIFIED, address.port()).into());
        }
        socket => socket?,
    };
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    // Accepted sockets inherit these options.
    socket.set_tcp_nodelay(true)?;
    // Sandboxes may lack the option.
    let _ = kernel::limit_unsent_bytes(&socket, unsent::USUAL);
    // A system that refuses this can still carry traffic, and `try_stamps` finds it out.
    let _ = kernel::enable_timestamps(&socket);
    socket.bind(&address.into())?;
    // With this option, another program could take the port for as long as we do not listen.
    socket.set_reuse_address(false)?;
    Ok(socket.into())
}

pub fn open(reserved: &TcpListener) -> io::Result<()> {
    let socket = SockRef::from(reserved);
    socket.set_reuse_address(true)?;
    // The kernel lowers this to net.core.somaxconn. A connection that waits is timed; a dropped SYN is not.
    socket.listen(i32::from(u16::MAX))
}

/// Ends a quiet connection whose peer has answered nothing for about this long.
pub fn keepalive(timeout: Nanos) -> TcpKeepalive {
    // The kernel counts whole seconds, and refuses more than nine hours.
    let part = |divisor: u64| Duration::from_secs((timeout / SECOND / divisor).clamp(1, 3600));
    TcpKeepalive::new().with_time(part(2)).with_interval(part(6)).with_retries(3)
}

/// Accepts connections without tying them to this thread's runtime.
pub struct Acceptor(AsyncFd<Arc<TcpListener>>);

impl Acceptor {
    pub fn new(listener: Arc<TcpListener>) -> io::Result<Self> {
        // SAFETY: the listener owns its descriptor, which stays open and the same for as long as it lives.
        Ok(Acceptor(unsafe { AsyncFd::register_with_interest(listener, tokio::io::Interest::READABLE) }?))
    }

    pub async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        self.0.async_io(tokio::io::Interest::READABLE, |_| self.accept_waiting()).await
    }

    /// Fails with `WouldBlock` when no connection waits.
    pub fn accept_waiting(&self) -> io::Result<(TcpStream, SocketAddr)> {
        let listener = SockRef::from(self.0.get_ref());
        #[cfg(target_os = "linux")]
        let (socket, peer) = listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)?;
        #[cfg(not(target_os = "linux"))]
        let (socket, peer) =
            listener.accept().and_then(|each| each.0.set_nonblocking(true).map(|()| each))?;
        Ok((socket.into(), peer.as_socket().ok_or(io::ErrorKind::InvalidData)?))
    }
}
