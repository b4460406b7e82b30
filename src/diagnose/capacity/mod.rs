//! The service's own pool and CPU, inferred from ordinary traffic. Pure. docs/capacity.md explains the method.

mod ceilings;
mod cpu;
mod estimate;
mod estimator;
mod evidence;
mod figure;
mod fit;
mod inner;
mod little;
mod pool;
mod queueing;
mod search;
#[cfg(test)]
mod shape_tests;
#[cfg(test)]
pub mod simulation;
#[cfg(test)]
mod tests;
mod turns;

pub use ceilings::Ceilings;
pub use cpu::{CpuHistory, CpuLoad};
pub use estimate::Estimate;
pub use estimator::Estimator;
pub use figure::Figure;
pub use little::Little;
