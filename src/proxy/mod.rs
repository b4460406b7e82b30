//! The request path.
//!
//! `downstream` runs a client's connection, and gives each request on it to `request`, which changes heads with
//! `message`. A request finds its `route`, waits in `admit`, goes to the service by `upstream`, and is timed by `record`.
//! `inspect` reads bodies as they pass, and `memory` knows what each client holds. The loose files are what the first three share. `request/exchange.rs` is the place to start.

pub mod admit;
mod client;
mod dialogues;
mod downstream;
mod guard;
mod inspect;
mod memory;
mod message;
pub mod record;
mod request;
mod room;
pub mod route;
mod routing;
mod task;
mod trust;
pub mod upstream;
mod worker;

pub use downstream::serve;
pub use guard::ConnectionGuard;
pub use routing::Routing;
pub use trust::{Strangers, TrustedProxies};
pub use worker::{DrainStage, ProxyState, Settings, Worker};
#[cfg(fuzzing)]
pub use {
    downstream::check_frames, inspect::check_body, message::request_start::parse_request_start,
    message::trace::parse_traceparent,
};
