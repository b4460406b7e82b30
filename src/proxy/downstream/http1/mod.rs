//! HTTP/1 from clients. Each request has a hyper server of its own, which is given that request's bytes and no others.
//!
//! `state.rs` says where a connection is, and is the place to start.

mod boundary;
mod connection;
mod departure;
mod driver;
mod observed_io;
mod output;
#[cfg(test)]
mod pins;
mod read_size;
mod refusal;
mod stand_ins;
mod state;

pub use connection::serve;
pub use refusal::refuse;
