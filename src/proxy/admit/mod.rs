//! Admission to a pool: a limit on concurrency, and a bounded queue. It knows no HTTP.
//!
//! [`Gate`] is the mechanism that all workers share. The policies beside it are pure, and take the time as an argument.

mod auto;
mod change;
mod dry_run;
mod gate;
mod limits;
mod log;
#[cfg(test)]
mod mixes;
mod queue;
mod refusals;
#[cfg(test)]
mod scenarios;
mod shares;
#[cfg(test)]
mod simulation;
mod slots;
#[cfg(test)]
mod tests;
mod typical;

pub use change::Why;
pub use gate::{Admission, Gate, GateStatus, Permit, Refusal, Waiter};
pub use limits::{Applicant, Concurrency, Limits, Priority, QueueOrder, SLOW_CLIENT};
