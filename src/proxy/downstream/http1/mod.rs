//! HTTP/1 from clients. hyper is given one request's bytes at a time, and none of the next until that one has ended.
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
