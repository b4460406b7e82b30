//! The one answer to "is it well, and if not, why". The live page's banner, the summary of `report` and its exit
//! status all come from [`decide`]. This module is pure.

mod decision;
mod facts;
mod objective;
#[cfg(test)]
mod tests;
mod timeline;

pub use decision::{Ground, State, Verdict, decide};
pub use facts::{Facts, RouteFacts, Stuck};
pub use objective::{Charge, Objective, Target};
pub use timeline::{Timeline, WALL_CLOCK_FROM};
