//! What the service waits for, worked out from repeated readings of its outgoing TCP connections.
//! docs/dependencies.md explains the method.
//!
//! The [`Tracker`] turns each round of readings into [`Usage`], and the [`History`] keeps that in sliding windows.

mod connection;
mod exchange;
mod habits;
mod history;
mod moment;
mod names;
mod pace;
mod pool;
mod reading;
#[cfg(test)]
mod simulation;
mod steps;
#[cfg(test)]
mod tests;
mod tracker;
mod usage;
mod wait;

pub use history::{Dependency, DependencySnapshot, History, MAX_NAMES};
pub use names::{Names, Place};
pub use pace::Pace;
pub use pool::PoolSize;
pub use reading::{Counters, Flow, Reading, ServiceWork, SocketId, SocketState, Survey};
pub use tracker::Tracker;
pub use usage::{Misfit, Sum, Usage};
