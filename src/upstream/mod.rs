//! The way to the service: dialling it, and one worker's connections to it.

mod address;
mod dial;
mod http1;
mod http2;
mod lease;
mod pool;
mod stream;

pub use address::{Address, Endpoint, Scheme};
pub use dial::{Protocol, Service};
pub use lease::{Lease, SendError};
pub use pool::{Pool, PoolSettings};
pub use stream::ServiceStream;

/// What a request's body must be to go to the service.
pub trait RequestBody:
    http_body::Body<Data = bytes::Bytes, Error = crate::body::Broken> + Unpin + 'static
{
}

impl<B: http_body::Body<Data = bytes::Bytes, Error = crate::body::Broken> + Unpin + 'static> RequestBody
    for B
{
}
