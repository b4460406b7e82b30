//! HTTP's own matter, whichever side it comes from: fields, bodies, frames, targets, and the status of a failure.

pub mod body;
pub mod failure;
pub mod fields;
pub mod forwarded;
pub mod frames;
pub mod hpack;
pub mod target;
pub mod token;
