//! What the numbers mean: the capacity, the verdict and the findings. Like `measure`, it is pure.

pub mod callers;
pub mod capacity;
pub mod dataset;
pub mod dependencies;
pub mod endpoints;
pub mod findings;
pub mod incidents;
pub mod period;
pub mod requests;
pub mod verdict;
