//! What something holds on a peer's behalf.

use std::ops::Add;

/// These are estimates, in bytes. They decide who is closed first, and the measured total decides whether anyone is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Held {
    pub resident: usize,
    /// The kernel's buffers, which a container pays for too.
    pub in_sockets: usize,
}

impl Held {
    pub fn resident(bytes: usize) -> Self {
        Held { resident: bytes, in_sockets: 0 }
    }

    pub fn total(self) -> usize {
        self.resident + self.in_sockets
    }
}

impl Add for Held {
    type Output = Held;

    fn add(self, other: Held) -> Held {
        Held { resident: self.resident + other.resident, in_sockets: self.in_sockets + other.in_sockets }
    }
}

pub trait Holder {
    /// This may cost a system call. It is asked between two polls of the holder, and never from within one.
    fn held(&self) -> Held;
}
