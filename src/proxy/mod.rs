//! The life of a request.
//!
//! [`serve`] takes a client's connection and hands it to `http1` or `http2`. Both give each request to
//! `exchange`, which is the place to start reading.

mod access_log;
mod alarm;
mod client;
mod connection;
mod exchange;
mod failure;
mod grpc;
mod headers;
mod http1;
mod http2;
mod interim;
mod patience;
mod provenance;
mod reply;
mod routing;
mod stopwatch;
mod transport;
mod tunnel;
mod upload;
mod worker;

pub use access_log::{AccessLog, AccessLogFilter};
pub use client::Seat;
pub use connection::serve;
pub use routing::{Clock, Route, RouteSettings, Routing};
pub use worker::{Settings, Shared, Stage, Worker};
