//! From measurements to what a person reads: sources, and pages in each format.

mod banner;
mod comparison;
pub mod dependency_tables;
mod listing;
pub mod live;
pub mod render;
pub mod route_tables;
pub mod sources;
mod statistics;
mod summary;
pub mod web;

pub use comparison::Comparison;
pub use summary::{Grouping, Report, ReportOptions};
