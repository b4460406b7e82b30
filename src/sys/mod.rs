//! The machine: sockets, the clock, memory, threads, and what the kernel says of them.

pub mod clock;
pub mod host;
pub mod memory;
pub mod net;
pub mod runtime;
pub mod spare_time;
pub mod stall;
pub mod timer;
