//! HTTP/1 to the service.
//!
//! httparse reads the syntax. hyper's client would add a channel each way, and a sixth to a request's cost.

mod body;
mod connection;
mod error;
mod fields;
mod head;
#[cfg(any(test, fuzzing))]
pub mod oracle;
mod outgoing;
mod spelling;
#[cfg(test)]
mod tests;

pub use connection::Http1Connection;
