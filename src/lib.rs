//! truetail: a latency sidecar whose p99 is the one your clients saw. ARCHITECTURE.md is the map.
//!
//! This is a library only so that the fuzz targets can link to it. It has no interface for other programs.

mod admin;
mod admit;
mod app;
mod body;
mod capacity;
mod cli;
mod clock;
mod config;
mod export;
mod failure;
mod fields;
mod forwarded;
mod frames;
#[cfg(fuzzing)]
pub mod fuzzing;
mod host;
mod hpack;
mod load;
mod measure;
mod memory;
mod net;
mod proxy;
mod record;
mod report;
mod route;
mod runtime;
mod spare_time;
mod spool;
mod stall;
mod target;
#[cfg(test)]
mod testing;
mod text;
mod time;
mod timer;
mod upstream;
mod verdict;
mod web;

#[doc(hidden)]
pub use cli::main;
