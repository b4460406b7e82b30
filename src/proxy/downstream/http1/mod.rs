//! HTTP/1 from clients, through hyper.

mod connection;
mod departure;
mod observed_io;
mod progress;
mod read_size;
mod refusal;
mod scanner;

pub use connection::serve;
pub use refusal::refuse;
