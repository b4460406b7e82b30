//! Message bodies of either HTTP version, as both sides of the proxy need them.

mod error;
mod inbound;
mod pump;
mod unread;
mod windows;

pub use error::BodyError;
pub use inbound::{Inbound, size_hint};
pub use pump::{Outlet, pump};
pub use windows::{Receiver, Windows};

/// The most and the least of a body that one read asks for. The least is what a slow receiver costs.
pub const LARGEST_READ: usize = 256 << 10;
pub const SMALLEST_READ: usize = 4 << 10;
/// Less than this is cheaper to copy than to pass through a pipe.
pub const SMALLEST_BYPASS: usize = 32 << 10;
