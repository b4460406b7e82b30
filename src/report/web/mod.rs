//! The files of the live page, which HTML reports share. vendor/ has uPlot 1.6.32, unchanged.

pub const PAGE: &str = include_str!("live.html");
pub const STYLE: &str = concat!(include_str!("vendor/uPlot.min.css"), include_str!("style.css"));
pub const CHARTS: &str = concat!(
    "/*\n",
    include_str!("vendor/uPlot.LICENSE"),
    "\n*/\n",
    include_str!("vendor/uPlot.iife.min.js"),
    include_str!("charts.js"),
    include_str!("tables.js")
);
pub const LIVE: &str = include_str!("live.js");
