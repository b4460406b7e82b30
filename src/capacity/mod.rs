//! The service's own pool, inferred from ordinary traffic. Pure. docs/capacity.md explains the method.

mod estimate;
mod evidence;
mod figure;
mod fit;
mod little;
mod queueing;
#[cfg(test)]
pub mod simulation;
#[cfg(test)]
mod tests;

pub use estimate::Estimate;
pub use figure::Figure;
pub use little::Little;
