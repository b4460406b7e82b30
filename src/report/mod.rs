//! From measurements to what a person reads: sources, findings, and pages in each format.

mod blocks;
mod charts;
mod dataset;
mod findings;
mod html;
pub mod live;
mod page;
pub mod ramp;
pub mod sources;
mod statistics;
mod summary;

pub use dataset::Dataset;
pub use page::Page;
pub use summary::{Grouping, Report, ReportOptions};
