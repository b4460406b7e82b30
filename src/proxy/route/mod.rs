//! Routes: what each one is, and which one a request belongs to.

mod definition;
mod limits;
pub mod openapi;
mod router;

pub use definition::{Clock, Route, RouteSettings};
pub use limits::{MAX_KNOWN_ROUTES, MAX_NAME_LENGTH, MAX_ROUTES};
pub use router::{Pattern, PatternSet, Router};
