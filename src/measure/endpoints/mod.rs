//! Endpoints: methods and path templates that are learnt from traffic, each with its own numbers.
//!
//! A segment becomes a parameter by its look (`segment.rs`), or because its place has too many values (`tree.rs`).
//! Any other is shown only once there is evidence that it is a route's word (`evidence.rs`).
//! The proxy and `report` both learn with [`Endpoints`], so an access log gives the same templates.

mod contest;
mod evidence;
mod first_waits;
mod leaf;
mod learner;
mod randomness;
mod segment;
mod stats;
mod streams;
#[cfg(test)]
mod tests;
mod tree;
mod vocabulary;

pub use learner::{Endpoint, Endpoints, OTHER, Sighting, teaches};
pub use segment::{RARE, is_keyword};
pub use stats::{Ended, EndpointSummary, Figures};
pub use streams::StreamSummary;
pub use tree::Templates;
