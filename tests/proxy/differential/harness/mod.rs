//! Plays scripts against a proxy, and compares what the client, the service and the access log have seen.
//!
//! The fuzz targets include this folder, so it uses nothing from the other tests.

mod frames;
pub mod http1;
pub mod http2;
mod pieces;
mod rig;
mod witness;

pub use rig::{Rig, SETTINGS};
pub use witness::Witness;
