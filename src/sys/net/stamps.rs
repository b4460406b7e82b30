//! Tries whether this kernel really gives receive stamps and the ages in `TCP_INFO`. gVisor accepts the options for
//! both, and then gives no stamps and leaves the ages at 0.

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::io::ReadBuf;

use super::kernel;
use super::tcp_info::TcpAges;

/// This is longer than the longest kernel tick, which is the unit of the ages.
const PAUSE: Duration = Duration::from_millis(25);
/// The kernel begins to stamp a little after the first socket asks for it.
const ATTEMPTS: usize = 8;

static HAS_STAMPS: AtomicBool = AtomicBool::new(true);

/// This is true until `try_stamps` has shown otherwise.
pub fn has_stamps() -> bool {
    HAS_STAMPS.load(Ordering::Relaxed)
}

/// The ages of a connection, where they can be trusted.
pub(super) fn trusted(ages: TcpAges) -> Option<TcpAges> {
    has_stamps().then_some(ages)
}

/// Sends a byte to itself over loopback, and remembers the result. It blocks for at least 25 ms.
pub fn try_stamps() -> io::Result<bool> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let mut sender = TcpStream::connect(listener.local_addr()?)?;
    let (receiver, _) = listener.accept()?;
    receiver.set_read_timeout(Some(Duration::from_secs(1)))?;
    let mut works = false;
    if kernel::enable_timestamps(&receiver).is_ok() {
        for _ in 0..ATTEMPTS {
            sender.write_all(b".")?;
            std::thread::sleep(PAUSE);
            let stamp = kernel::receive(&receiver, &mut ReadBuf::new(&mut [0]))?;
            let has_aged =
                kernel::tcp_state(&receiver).is_some_and(|state| state.ages.since_data_received > 0);
            works = stamp.is_some() && has_aged;
            if works {
                break;
            }
        }
    }
    HAS_STAMPS.store(works, Ordering::Relaxed);
    Ok(works)
}
