//! One request, whatever its HTTP version: from its head to the last byte of its reply.

mod application;
mod context;
mod exchange;
mod forwarding;
mod hold;
mod outset;
mod relay;
mod reply;
mod timeouts;
mod upload;
mod upload_watch;
mod watch;

pub use context::{Progress, RequestContext, Upgrade};
pub use exchange::Exchange;
pub use reply::Reply;
