//! HdrHistogram's interval logs.

use std::io::BufRead;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};

use super::reading::Reading;
use crate::export::summary_json::decode_histogram;
use crate::measure::{Outcome, Phase, Summary, Tally};
use crate::text;
use crate::time::seconds;
use crate::verdict::WALL_CLOCK_FROM;

pub fn recognise(start: &str) -> bool {
    start.contains(",HISTFA") || start.contains("Interval_Compressed_Histogram")
}

pub(super) fn read(reading: &mut Reading<'_>, input: impl BufRead) -> Result<()> {
    let unit =
        reading.options.unit.context("an interval log does not say its unit; give --unit ns, us, ms or s")?;
    let mut start_time = 0;
    let mut base_time = None;
    let mut first_tag = None;
    for line in text::lines(input) {
        let (number, line) = line?;
        for entry in IntervalLogIterator::new((line + "\n").as_bytes()) {
            let interval = match entry {
                Ok(LogEntry::Interval(interval)) => interval,
                Ok(LogEntry::StartTime(time)) => {
                    start_time = time.as_secs();
                    continue;
                }
                Ok(LogEntry::BaseTime(time)) => {
                    base_time = Some(time.as_secs());
                    continue;
                }
                Err(_) => bail!("line {number} is not `start,length,max,histogram`"),
            };
            // Tags often name different measures of the same requests, which must not be merged.
            let tag = interval.tag().map_or("", |tag| tag.as_str());
            match &reading.options.column {
                Some(chosen) if chosen != tag => continue,
                _ => {
                    let first: &String = first_tag.get_or_insert_with(|| tag.to_owned());
                    ensure!(
                        first == tag,
                        "line {number} has the tag {tag:?}, and others {first:?}; choose one with --column"
                    );
                }
            }
            let times = decode_histogram(interval.encoded_histogram(), unit)
                .map_err(|problem| anyhow!("line {number}: {problem}"))?;
            let mut tally = Tally::default();
            tally.outcomes[Outcome::Ok as usize] = times.count();
            tally.phase_seconds[Phase::Upstream as usize] =
                seconds(times.mean().unwrap_or(0)) * times.count() as f64;
            let summary = Summary { served: times.pack(), honest: times.pack(), tally, ..Summary::default() };
            let stamp = interval.start_timestamp().as_secs();
            let start = stamp.saturating_add(base_time.unwrap_or(if stamp < WALL_CLOCK_FROM as u64 {
                start_time
            } else {
                0
            }));
            reading.dataset.timeline.add(start as i64, interval.duration().as_secs() as i64, &summary);
            reading.source.summary.merge(&summary);
        }
    }
    reading.note("an interval log has no outcomes, so every sample counts as served.");
    Ok(())
}
