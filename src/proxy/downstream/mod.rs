//! A client's connection: TLS, the choice of protocol, HTTP/1 and HTTP/2, tunnels, and the waits between requests.

mod connection;
mod http1;
mod http2;
mod proxy_protocol;
mod timeouts;
mod tls;
mod transport;
mod tunnel;

pub use connection::serve;
#[cfg(fuzzing)]
pub use http2::check_frames;
