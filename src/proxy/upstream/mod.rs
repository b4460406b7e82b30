//! The way to the service: dialling it, one worker's connections to it, and sending a request over them.

mod address;
pub mod client;
mod connector;
mod dial;
mod error;
mod http1;
mod http2;
mod lease;
mod pool;
mod presence;
mod request_body;
mod send;
mod service;
mod settings;
mod stats;
mod stream;

pub use address::{Address, Location, Scheme};
pub use connector::Connector;
pub use lease::Lease;

#[cfg(fuzzing)]
pub use http1::oracle::check_reply;
pub use presence::Contact;
pub use send::{Caller, send};
pub use service::{Protocol, Service};
pub use settings::ConnectionSettings;
pub use stream::ServiceStream;
