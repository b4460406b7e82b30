//! For systems other than Linux: a request's clock starts when it is read.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsFd;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::io::ReadBuf;

use super::tcp_info::{SendState, SocketBuffers, TcpState};
use crate::base::time::Nanos;
use crate::measure::host::AcceptQueue;

pub fn enable_timestamps(_listener: &impl AsFd) -> io::Result<()> {
    Ok(())
}

pub fn receive(socket: &impl AsFd, buffer: &mut ReadBuf<'_>) -> io::Result<Option<Nanos>> {
    let received = (&*socket2::SockRef::from(socket)).read(buffer.initialize_unfilled())?;
    buffer.advance(received);
    Ok(None)
}

pub(super) fn tcp_state(_socket: &impl AsFd) -> Option<TcpState> {
    None
}

pub(super) fn has_unsent_bytes(_socket: &impl AsFd) -> bool {
    false
}

pub(super) fn send_state(_socket: &impl AsFd) -> Option<SendState> {
    None
}

pub fn socket_buffers(_socket: &impl AsFd) -> SocketBuffers {
    SocketBuffers::default()
}

pub(super) fn disconnect(socket: &impl AsFd) -> io::Result<()> {
    socket2::SockRef::from(socket).shutdown(std::net::Shutdown::Both)
}

pub(super) fn send_before_more(socket: &impl AsFd, bytes: &[u8]) -> io::Result<usize> {
    socket2::SockRef::from(socket).send(bytes)
}

pub(super) fn pipe(_size: usize) -> io::Result<(PipeReader, PipeWriter)> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn splice(_from: &impl AsFd, _to: &impl AsFd, _limit: usize) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn limit_unsent_bytes(_socket: &impl AsFd, _bytes: u32) -> io::Result<()> {
    Ok(())
}

pub fn accept_queue(_listener: &impl AsFd) -> io::Result<AcceptQueue> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn run_only_when_idle() -> io::Result<()> {
    Ok(())
}

pub fn thread_cpu_time<T>(_thread: &JoinHandle<T>) -> Option<Duration> {
    None
}

pub fn with_huge_pages<T>(spawn: impl FnOnce() -> T) -> T {
    spawn()
}

pub fn use_built_in_resolver() {}
