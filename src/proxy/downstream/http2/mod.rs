//! HTTP/2 from clients. It uses h2 without hyper, which can neither time a stream's last byte, nor end a stream
//! whose client grants no window, nor send a 1xx.

mod activity;
mod connection;
mod delivery;
mod farewell;
mod heads;
mod keepalive;
mod observed_io;
#[cfg(test)]
mod pins;
mod stand_ins;
mod stream;

pub use connection::serve;
#[cfg(fuzzing)]
pub use heads::check_frames;
