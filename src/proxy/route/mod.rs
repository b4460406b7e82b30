//! Routes: what each one is, and which one a request belongs to.

mod definition;
pub mod openapi;
mod router;

pub use definition::{Clock, Route, RouteSettings};
pub use router::{Pattern, PatternSet, Router};
