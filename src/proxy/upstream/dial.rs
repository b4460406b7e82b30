//! Opens one socket to the service, and says why that failed.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Duration;

use socket2::{Domain, SockRef, Socket, Type};
use tokio::net::{TcpSocket, TcpStream, UnixStream};
use tokio::time::sleep;

use super::stats::ServiceStats;
use super::stream::Io;
use crate::base::time::{Nanos, SECOND};
use crate::measure::Reason;
use crate::sys::memory::{self, Pressure};
use crate::sys::net::{self, descriptors};
use crate::wire::failure::Failure;

const VANISHED_AFTER: Nanos = 60 * SECOND;
const MAX_UNSENT_BYTES: u32 = 256 << 10;
/// The kernel doubles these for its own overhead. Left alone, it would let a stalled reply fill megabytes.
const RECEIVE_BUFFER: u32 = 128 << 10;
const RECEIVE_BUFFER_WHEN_TIGHT: u32 = 32 << 10;
/// A large reply costs less CPU through this one, so the first few connections get it.
const WIDE_RECEIVE_BUFFER: u32 = 512 << 10;
const MOST_WIDE: usize = 64;
/// When all of them are full, the wide buffers take an eighth of the budget.
const BUDGET_FOR_EACH_WIDE: usize = 16 * WIDE_RECEIVE_BUFFER as usize;

/// Only a service that `is_near` gets a fixed receive buffer. A far one needs more to be fast.
pub async fn connect_to(address: SocketAddr, is_near: bool, stats: &ServiceStats) -> io::Result<TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    if !descriptors::has_room_for_service(&socket) {
        return Err(io::Error::from_raw_os_error(libc::EMFILE));
    }
    socket.set_nodelay(true)?;
    // With few unsent bytes, an upload that the service reads slowly is seen to move. Sandboxes may lack the option.
    let _ = net::limit_unsent_bytes(&socket, MAX_UNSENT_BYTES);
    let first_size = (is_near || address.ip().is_loopback()).then(|| receive_buffer(stats));
    if let Some(size) = first_size {
        socket.set_recv_buffer_size(size)?;
    }
    // A stream without a timeout would wait for ever for a machine that has gone.
    if !address.ip().is_loopback() {
        let _ = SockRef::from(&socket).set_tcp_keepalive(&net::keepalive(VANISHED_AFTER));
    }
    let stream = socket.connect(address).await?;
    // In a burst, many others have been opened meanwhile.
    let size = receive_buffer(stats);
    if first_size.is_some_and(|first| first != size) {
        SockRef::from(&stream).set_recv_buffer_size(size as usize)?;
    }
    Ok(stream)
}

fn receive_buffer(stats: &ServiceStats) -> u32 {
    let most_wide = memory::limit().map_or(MOST_WIDE, |limit| MOST_WIDE.min(limit / BUDGET_FOR_EACH_WIDE));
    match memory::pressure() {
        Pressure::Ample if stats.open.load(Ordering::Relaxed) < most_wide as u64 => WIDE_RECEIVE_BUFFER,
        Pressure::Ample => RECEIVE_BUFFER,
        _ => RECEIVE_BUFFER_WHEN_TIGHT,
    }
}

pub async fn connect_unix(path: &Path) -> io::Result<Box<dyn Io>> {
    loop {
        match UnixStream::connect(path).await {
            // The backlog is full. A blocking client would wait for room, and so do we.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => sleep(Duration::from_millis(5)).await,
            Ok(stream) if !descriptors::has_room_for_service(&stream) => {
                return Err(io::Error::from_raw_os_error(libc::EMFILE));
            }
            connected => return Ok(Box::new(connected?)),
        }
    }
}

/// Linux gives the same error where there is no local address to send from, as with `::1` while IPv6 is off. A UDP
/// socket has ports of its own and sends nothing when it connects, so it tells the two apart.
pub fn is_out_of_ports(error: &io::Error, address: SocketAddr) -> bool {
    let has_source =
        || Socket::new(Domain::for_address(address), Type::DGRAM, None)?.connect(&address.into());
    error.kind() == io::ErrorKind::AddrInUse
        || (error.kind() == io::ErrorKind::AddrNotAvailable && has_source().is_ok())
}

pub fn classify(error: io::Error) -> Failure {
    let reason = match error.kind() {
        _ if descriptors::is_exhaustion(&error) => Reason::ConnectionLimit,
        io::ErrorKind::TimedOut => Reason::ConnectTimeout,
        _ => Reason::Refused,
    };
    Failure::new(reason, error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_that_can_be_reached_is_out_of_ports() {
        let no_address = io::Error::from(io::ErrorKind::AddrNotAvailable);
        let loopback = "127.0.0.1:9".parse().unwrap();
        assert!(is_out_of_ports(&no_address, loopback));
        assert!(!is_out_of_ports(&io::ErrorKind::ConnectionRefused.into(), loopback));
        // Without an interface, a link-local address has no source. No packet is sent.
        assert!(!is_out_of_ports(&no_address, "[fe80::1]:9".parse().unwrap()));
    }
}
