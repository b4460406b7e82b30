//! Shares out the process's file descriptors, so that traffic cannot take the last ones.
//!
//! The kernel always hands out the lowest free number, so a new descriptor's number says how many are open.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

static LIMIT: LazyLock<u64> = LazyLock::new(|| {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // A system may refuse its own hard limit: macOS stops at 10,240.
    let mut wishes = [maximum.unwrap_or(1 << 20), 10_240].into_iter().filter(|wish| Some(*wish) > current);
    let raised =
        wishes.find(|wish| setrlimit(Resource::Nofile, Rlimit { current: Some(*wish), maximum }).is_ok());
    raised.or(current).unwrap_or(u64::MAX)
});

/// The soft limit, which the first call raises as far as it can.
pub fn limit() -> u64 {
    *LIMIT
}

/// Clients may fill three quarters.
pub fn client_limit() -> u64 {
    limit() / 4 * 3
}

pub fn has_room_for_client(new: &impl AsRawFd) -> bool {
    (new.as_raw_fd() as u64) < client_limit()
}

/// How many more clients may be held at once, only to be told that there is no room.
pub fn room_for_refusals() -> usize {
    (limit() / 16).clamp(1, 1024) as usize
}

/// Connections to the service leave the last few to the admin port.
pub fn has_room_for_service(new: &impl AsRawFd) -> bool {
    (new.as_raw_fd() as u64) < limit() - (limit() / 8).min(64)
}

pub fn is_exhaustion(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}
