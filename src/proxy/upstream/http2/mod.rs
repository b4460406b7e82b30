//! HTTP/2 to the service, through h2.

mod connection;
mod driver;
mod liveness;
mod paced;
mod verbatim;

pub use connection::{Http2Connection, Http2Stream};
