//! Finds the stretches of time in which the objective suffers, and the measured cause of each. Pure.
//! docs/incidents.md explains the method.

mod announcer;
mod cause;
mod course;
mod fleet;
mod incident;
mod kind;
#[cfg(test)]
mod scenarios;
#[cfg(test)]
mod simulation;
mod stretches;
mod terms;
#[cfg(test)]
mod tests;

pub use announcer::{Announcer, News};
pub use cause::Growth;
pub use course::{Baseline, Course, Names, Period, Step};
pub use fleet::{Instance, of_fleet};
pub use incident::{Context, Incident, RouteShare, Setting, find};
pub use kind::Kind;
pub use terms::{Part, Term, terms};
