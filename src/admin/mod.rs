//! The admin port. It is read-only, and runs apart from the traffic, so that it answers during an overload.

mod access;
mod backlog;
mod chunks;
pub mod export;
pub mod otlp;
mod render;
mod routes;
mod server;
mod source;

pub use server::serve;
pub use source::{Depth, Monitored};
