//! Recognises a source by its content, and reads it as a stream.

mod access_log;
mod cells;
mod columns;
mod course;
mod heading;
mod interval_log;
mod jmeter;
mod json_lines;
mod k6;
mod mix;
mod opening;
mod options;
mod proxy_logs;
mod reading;
mod refusals;
mod shape;
pub mod snapshot;
mod status;
mod table;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tool_tests;
mod vegeta;

use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

pub use self::cells::{date, unit};
pub use self::mix::{Mix, read_mix};
pub use self::options::Options;
use self::reading::Reading;
use crate::diagnose::dataset::Dataset;
use crate::formats::snapshot::Document;
use crate::proxy::upstream::client::{Client, Url};
use crate::wire::token::AdminToken;

const MAX_SNAPSHOT_SIZE: u64 = 256 << 20;

pub fn read(dataset: &mut Dataset, name: &str, input: impl Read, options: &Options) -> Result<()> {
    let (start, input) = opening::open(input)?;
    let mut reading = Reading::new(dataset, name, options);
    if let Some(kind) = json_lines::recognise(&start) {
        json_lines::read(&mut reading, kind, input)?;
    } else if let Some(format) = proxy_logs::recognise(&start, options.pattern.as_deref())? {
        proxy_logs::read(&mut reading, format, input)?;
    } else if start.trim_start().starts_with('{') {
        refusals::check_json_lines(&start)?;
        reading.snapshot(&parse_snapshot(input)?)?;
    } else if start.split_whitespace().take(2).collect::<String>().starts_with("[{") {
        anyhow::bail!("it is a JSON array; a log has one object on each line");
    } else if start.starts_with("# HELP ") {
        anyhow::bail!("it is a scrape of /metrics; save /api/v1/snapshot instead");
    } else if interval_log::recognise(&start) {
        interval_log::read(&mut reading, input)?;
    } else if vegeta::recognise_csv(&start, options) {
        vegeta::read_csv(&mut reading, input)?;
    } else {
        refusals::check_start(&start)?;
        table::read(&mut reading, &start, input)?;
    }
    if reading.source.summary.tally.requests() == 0 && reading.source.in_flight == 0 {
        if let Some(column) = options.column.as_ref().filter(|_| options.period.is_all()) {
            anyhow::bail!("it has no samples under the name {column:?}");
        }
        reading.note(if options.period.is_all() {
            "it holds no requests."
        } else {
            "it holds no requests in that period."
        });
    }
    if reading.dataset.sources.iter().any(|earlier| earlier.name == name) {
        reading.note("it is given more than once, and counts each time.");
    }
    reading.finish();
    Ok(())
}

fn parse_snapshot(input: impl Read) -> Result<Document> {
    #[derive(Deserialize)]
    struct Head {
        version: Option<u32>,
        histogram_unit: Option<String>,
    }
    let mut bytes = Vec::new();
    input.take(MAX_SNAPSHOT_SIZE).read_to_end(&mut bytes)?;
    ensure!(
        (bytes.len() as u64) < MAX_SNAPSHOT_SIZE,
        "it is larger than the limit of 256 MiB for a snapshot"
    );

    let head: Head = serde_json::from_slice(&bytes)
        .context("it begins like JSON, and is neither a snapshot nor a log that truetail knows")?;
    let version = head
        .version
        .filter(|_| head.histogram_unit.is_some())
        .context("it is JSON, but no snapshot; a summary of percentiles, from report, ramp or a load tester, is no source, so export the single requests")?;
    ensure!(
        version <= Document::VERSION,
        "it is a snapshot of version {version}, which needs a newer truetail"
    );
    serde_json::from_slice(&bytes).context("the snapshot is damaged")
}

/// Fetches a snapshot from an admin port, whose URL may come with or without the snapshot's path.
pub async fn fetch_snapshot(admin: &Url, token: Option<&AdminToken>) -> Result<Document> {
    let mut url = admin.clone();
    let base = url
        .target
        .path()
        .trim_end_matches("/metrics")
        .trim_end_matches("/api/v1/snapshot")
        .trim_end_matches('/');
    url.target = format!("{base}/api/v1/snapshot").parse()?;
    let mut client = Client::new(&url, None)?;
    if let Some(token) = token {
        token.add_to(&mut client.headers);
    }
    parse_snapshot(&client.fetch(MAX_SNAPSHOT_SIZE as usize).await?[..])
}

pub async fn read_live(dataset: &mut Dataset, name: &str, admin: &Url, options: &Options) -> Result<()> {
    add_snapshot(dataset, name, &fetch_snapshot(admin, options.admin_token.as_ref()).await?, options)
}

pub fn add_snapshot(dataset: &mut Dataset, name: &str, document: &Document, options: &Options) -> Result<()> {
    let mut reading = Reading::new(dataset, name, options);
    reading.snapshot(document)?;
    reading.finish();
    Ok(())
}
