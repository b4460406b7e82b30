//! truetail: a latency sidecar whose p99 is the one your clients saw. ARCHITECTURE.md is the map.
//!
//! This is a library only so that the fuzz targets can link to it. It has no interface for other programs.

mod admin;
mod app;
mod base;
mod cli;
mod config;
mod diagnose;
mod formats;
#[cfg(fuzzing)]
pub mod fuzzing;
mod load;
mod measure;
mod proxy;
mod report;
mod sys;
#[cfg(test)]
mod testing;
mod wire;

#[doc(hidden)]
pub use cli::main;
