//! The arguments that `report` and `ramp` share.

use anyhow::Result;

use crate::base::time::{Nanos, seconds};
use crate::config::value;
use crate::diagnose::verdict::Objective;
use crate::report::render::page::Page;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    #[value(alias = "md")]
    Markdown,
    Json,
    /// One file, with charts
    Html,
}

#[derive(clap::Args)]
pub struct OutputArgs {
    /// Exit with 1 if too few requests are answered within this time
    #[arg(long, value_name = "TIME", value_parser = value::positive_time)]
    objective: Option<Nanos>,
    /// The share of requests that must be within the objective
    #[arg(long, value_name = "RATIO", default_value = "0.99", value_parser = value::ratio, requires = "objective")]
    objective_ratio: f64,
    /// How to print the result
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
}

impl OutputArgs {
    pub fn objective(&self) -> Option<Objective> {
        self.objective.map(|time| Objective { seconds: seconds(time), ratio: self.objective_ratio })
    }

    pub fn print<T: serde::Serialize>(&self, result: T, page: impl FnOnce(T) -> Page) -> Result<()> {
        super::terminal::print(&match self.format {
            Format::Json => serde_json::to_string_pretty(&result)? + "\n",
            Format::Text => page(result).text(),
            Format::Markdown => page(result).markdown(),
            Format::Html => page(result).html(),
        })
    }
}

/// Reads a whole number of percent as a share.
pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse::<u16>();
    percent
        .map(|percent| f64::from(percent) / 100.0)
        .map_err(|_| "write a whole number of percent, such as 25")
}
