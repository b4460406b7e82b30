//! Recognises a source by its content, and reads it as a stream.

mod cells;
mod columns;
mod interval_log;
mod json_lines;
mod shape;
mod table;
#[cfg(test)]
mod tests;

use std::io::{BufReader, Cursor, Read};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

pub use self::cells::unit;
use super::dataset::{Dataset, Source};
use crate::export::document::Document;
use crate::load::{Client, Url};
use crate::measure::{Code, Outcome, Tally, honest_time};
use crate::text;
use crate::time::{Nanos, seconds};

/// How much of a file is looked at to tell its kind and its columns.
const SAMPLE_SIZE: u64 = 256 << 10;
const K6_METRIC: &str = "http_req_duration";
const K6_DROPPED: &str = "dropped_iterations";
const MAX_SNAPSHOT_SIZE: u64 = 256 << 20;

/// What settles an ambiguous source.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub unit: Option<Nanos>,
    pub column: Option<String>,
    pub decimal_mark: Option<char>,
    pub window: Option<Nanos>,
    /// What an unserved request is charged, where the source does not say.
    pub timeout: Nanos,
}

/// A source that is being read.
struct Reading<'a> {
    dataset: &'a mut Dataset,
    source: Source,
    options: &'a Options,
}

impl Reading<'_> {
    /// A load tester's sample. Status 0 is one that got no answer.
    fn sample(&mut self, second: Option<i64>, time: Nanos, status: Option<u16>) {
        let outcome = match status {
            None => Outcome::Ok,
            Some(0) => Outcome::Error,
            Some(499) => Outcome::Abandoned,
            Some(status) => Code::Http(status).outcome(),
        };
        self.dataset.note_charge(seconds(self.options.timeout));
        let honest = honest_time(outcome, time, self.options.timeout);
        self.dataset.record(&mut self.source, second, &Tally::of_time(outcome, time), honest);
    }

    fn note_dropped_iterations(&mut self) {
        self.note("k6 ran out of virtual users and dropped iterations, so the slowest moments have too few samples.");
    }

    fn note(&mut self, limitation: &str) {
        self.dataset.limitations.insert(format!("{}: {limitation}", self.source.name));
    }
}

pub fn read(dataset: &mut Dataset, name: &str, input: impl Read, options: &Options) -> Result<()> {
    let (mut input, mut sample) = (text::stream(input)?, Vec::new());
    input.by_ref().take(SAMPLE_SIZE).read_to_end(&mut sample)?;
    ensure!(!sample.contains(&0), "it is not text, or is UTF-16 without its mark; save it as CSV in UTF-8");
    let whole_lines =
        sample.iter().rposition(|byte| *byte == b'\n').filter(|_| sample.len() as u64 == SAMPLE_SIZE);
    let start = text::decode(&sample[..whole_lines.unwrap_or(sample.len())]).into_owned();
    let input = BufReader::new(Cursor::new(sample).chain(input));
    let mut reading =
        Reading { dataset, source: Source { name: name.to_owned(), ..Source::default() }, options };
    if let Some(kind) = json_lines::recognise(&start) {
        json_lines::read(&mut reading, kind, input)?;
    } else if start.trim_start().starts_with('{') {
        reading.dataset.add_snapshot(&mut reading.source, &parse_snapshot(input)?, options.window)?;
    } else if start.split_whitespace().take(2).collect::<String>().starts_with("[{") {
        anyhow::bail!("it is a JSON array; a log has one object on each line");
    } else if start.starts_with("# HELP ") {
        anyhow::bail!("it is a scrape of /metrics; save /api/v1/snapshot instead");
    } else if interval_log::recognise(&start) {
        interval_log::read(&mut reading, input)?;
    } else {
        table::read(&mut reading, &start, input)?;
    }
    if reading.source.summary.tally.requests() == 0 && reading.source.in_flight == 0 {
        if let Some(column) = &options.column {
            anyhow::bail!("it has no samples under the name {column:?}");
        }
        reading.note("it holds no requests.");
    }
    if reading.dataset.sources.iter().any(|earlier| earlier.name == name) {
        reading.note("it is given more than once, and counts each time.");
    }
    reading.dataset.sources.push(reading.source);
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
    let json = text::decode(&bytes);
    let head: Head =
        serde_json::from_str(&json).context("it is neither a snapshot, an access log nor k6's --out json")?;
    let version = head
        .version
        .filter(|_| head.histogram_unit.is_some())
        .context("it is JSON, but no snapshot; a result of report or ramp is no source")?;
    ensure!(
        version <= Document::VERSION,
        "it is a snapshot of version {version}, which needs a newer truetail"
    );
    serde_json::from_str(&json).context("the snapshot is damaged")
}

/// From an admin port, given with or without the snapshot's path.
pub async fn fetch_snapshot(admin: &Url) -> Result<Document> {
    let mut url = admin.clone();
    let base = url
        .target
        .path()
        .trim_end_matches("/metrics")
        .trim_end_matches("/api/v1/snapshot")
        .trim_end_matches('/');
    url.target = format!("{base}/api/v1/snapshot").parse()?;
    parse_snapshot(&Client::new(&url, None)?.fetch(MAX_SNAPSHOT_SIZE as usize).await?[..])
}

pub async fn read_live(dataset: &mut Dataset, name: &str, admin: &Url, options: &Options) -> Result<()> {
    let mut source = Source { name: name.to_owned(), ..Source::default() };
    dataset.add_snapshot(&mut source, &fetch_snapshot(admin).await?, options.window)?;
    dataset.sources.push(source);
    Ok(())
}
