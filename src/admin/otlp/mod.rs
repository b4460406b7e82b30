//! Pushes metrics, and spans for the requests that miss, to an OpenTelemetry receiver. docs/otlp.md describes both.

mod delivery;
mod messages;
mod metrics;
mod push;
mod settings;
mod spans;

pub use push::Pusher;
pub use settings::{HEADER_VARIABLES, Settings};
