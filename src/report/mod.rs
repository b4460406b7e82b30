//! From measurements to what a person reads: sources, findings, and pages in each format.

mod blocks;
mod charts;
mod comparison;
mod dataset;
mod endpoints;
mod findings;
mod html;
mod listing;
pub mod live;
mod page;
mod period;
pub mod ramp;
pub mod route_tables;
pub mod sources;
mod statistics;
mod summary;
pub mod web;

pub use comparison::Comparison;
pub use dataset::Dataset;
pub use page::Page;
pub use period::{Moment, Period};
pub use summary::{Grouping, Report, ReportOptions};
