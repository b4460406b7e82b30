//! Routes: what each one is, and which one a request belongs to.

mod definition;
mod limits;
mod router;

pub use definition::{Clock, Route, RouteSettings};
pub use limits::{MAX_KNOWN_ROUTES, MAX_ROUTES};
pub use router::{Pattern, Router};
