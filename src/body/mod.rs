//! Message bodies of either HTTP version, as both sides of the proxy need them.

mod error;
mod inbound;
mod pump;

pub use error::BodyError;
pub use inbound::{Inbound, STREAM_WINDOW, size_hint};
pub use pump::{Outlet, pump};
