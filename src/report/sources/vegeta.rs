//! The results of `vegeta encode`, as CSV without a header or as JSON. Its times are in nanoseconds.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::options::Options;
use super::reading::Reading;
use super::shape::rows;
use super::{cells, status};
use crate::base::time::{Nanos, SECOND};

/// A row begins with the time since 1970, the status, the latency, and the bytes out and in. Four or more follow.
pub fn recognise_csv(start: &str, options: &Options) -> bool {
    let cells: Vec<&str> = start.lines().next().unwrap_or_default().splitn(7, ',').collect();
    let numbers: Vec<u64> = cells.iter().map_while(|cell| cell.trim_matches('"').parse().ok()).collect();
    let is_vegeta = cells.len() == 7
        && matches!(numbers[..], [1_000_000_000_000_000_000..=u64::MAX, 0 | 100..600, _, _, _]);
    is_vegeta && options.column.as_deref().is_none_or(|column| ["3", "latency"].contains(&column))
}

pub fn read_csv(reading: &mut Reading<'_>, input: impl Read) -> Result<()> {
    ensure!(reading.options.unit.is_none_or(|unit| unit == 1), "--unit contradicts vegeta's nanoseconds");
    for row in rows(input, b',') {
        let (line, cells) = row?;
        add_row(reading, &cells).with_context(|| format!("line {line} is not a row of vegeta's"))?;
    }
    reading.note("it was read as vegeta's CSV.");
    Ok(())
}

fn add_row(reading: &mut Reading<'_>, cells: &[String]) -> Result<()> {
    let [moment, code, latency, _bytes_out, _bytes_in, ..] = cells else { anyhow::bail!("it is cut short") };
    let second = moment.parse::<Nanos>()? / SECOND;
    reading.sample(Some(second as i64), cells::duration(latency.parse()?, 1)?, status::of_cell(code)?)
}

pub fn add_json(reading: &mut Reading<'_>, line: &str) -> Result<()> {
    #[derive(Deserialize)]
    struct VegetaLine {
        timestamp: String,
        code: u16,
        latency: f64,
    }

    let entry: VegetaLine = serde_json::from_str(line)?;
    reading.sample(
        cells::date(&entry.timestamp),
        cells::duration(entry.latency, 1)?,
        status::of_http(entry.code),
    )
}
