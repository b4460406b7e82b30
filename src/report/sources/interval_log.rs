//! HdrHistogram's interval logs, as its Java, C, Rust and Go libraries write them.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};

use super::reading::Reading;
use crate::base::files;
use crate::base::time::seconds;
use crate::diagnose::incidents::Step;
use crate::diagnose::period::Coverage;
use crate::diagnose::verdict::WALL_CLOCK_FROM;
use crate::formats::hdr_encoding;
use crate::measure::{Distribution, Outcome, Packed, Phase, Summary, Tally};

/// A larger moment counts milliseconds, for in seconds it would be thousands of years away.
const MILLISECONDS_FROM: f64 = 1e11;

pub fn recognise(start: &str) -> bool {
    start.contains(",HISTFA") || start.contains("Interval_Compressed_Histogram")
}

pub(super) fn read(reading: &mut Reading<'_>, input: impl BufRead) -> Result<()> {
    let unit =
        reading.options.unit.context("an interval log does not say its unit; give --unit ns, us, ms or s")?;
    let mut epoch = Epoch::default();
    let mut first_tag = None;
    for line in files::lines(input) {
        let (number, line) = line?;
        let line = line.trim();
        if let Some(comment) = line.strip_prefix('#') {
            epoch.note(comment);
            continue;
        }
        if line.starts_with("\"StartTimestamp\"") {
            continue;
        }
        let interval = IntervalLine::parse(line)
            .with_context(|| format!("line {number} is not `start,length,max,histogram`"))?;
        // Tags often name different measures of the same requests, which must not be merged.
        let tag = interval.tag;
        if reading.options.column.as_ref().is_some_and(|chosen| chosen != tag) {
            continue;
        }
        let first: &String = first_tag.get_or_insert_with(|| tag.to_owned());
        ensure!(
            first == tag,
            "line {number} has the tag {tag:?}, and others {first:?}; choose one with --column"
        );
        let start = epoch.place(interval.start);
        if !reading.options.period.contains(Some(start))? {
            continue;
        }
        Coverage::extend(&mut reading.dataset.coverage, start, start.saturating_add(interval.length as i64));
        let times =
            hdr_encoding::decode(interval.histogram, unit).with_context(|| format!("line {number}"))?;
        let summary = all_served(&times);
        reading.dataset.timeline.add(start, interval.length as i64, &summary);
        let mut unpacked = Summary::default();
        unpacked.merge(&summary);
        reading.course.add(start, &Step::of_summary(&unpacked, Some(reading.objective().seconds)));
        reading.source.summary.merge(&summary);
    }
    reading.note("an interval log has no outcomes, so every sample counts as served.");
    Ok(())
}

fn all_served(times: &Distribution) -> Summary<Packed> {
    let mut tally = Tally::default();
    tally.outcomes[Outcome::Ok as usize] = times.count();
    tally.phase_seconds[Phase::Upstream as usize] = seconds(times.mean().unwrap_or(0)) * times.count() as f64;
    let packed = times.pack();
    Summary { served: packed.clone(), honest: packed, tally, ..Summary::default() }
}

fn time(text: &str) -> Option<f64> {
    text.parse().ok().filter(|time| (0.0..1e15).contains(time))
}

/// What the intervals' starts are counted from.
#[derive(Default)]
struct Epoch {
    start_time: f64,
    base_time: Option<f64>,
}

impl Epoch {
    fn note(&mut self, comment: &str) {
        let mut words = comment.split_whitespace();
        let name = words.next().unwrap_or_default();
        let Some(time) = words.next().and_then(time) else { return };
        match name {
            "[StartTime:" => self.start_time = time,
            // The second is hdrhistogram-go's spelling.
            "[BaseTime:" | "[Basetime:" => self.base_time = Some(time),
            _ => {}
        }
    }

    /// Gives seconds since 1970, where the log allows it.
    fn place(&self, start: f64) -> i64 {
        let is_relative = start < WALL_CLOCK_FROM as f64;
        let epoch = if is_relative { self.base_time.unwrap_or(self.start_time) } else { 0.0 };
        (epoch + start) as i64
    }
}

struct IntervalLine<'a> {
    tag: &'a str,
    start: f64,
    length: f64,
    histogram: &'a str,
}

impl<'a> IntervalLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (tag, rest) = match line.strip_prefix("Tag=") {
            Some(tagged) => tagged.split_once(',')?,
            None => ("", line),
        };
        let [start, length, _max, histogram] = rest.splitn(4, ',').collect::<Vec<&str>>()[..] else {
            return None;
        };
        let mut start = time(start)?;
        let mut length = time(length)?;
        // hdrhistogram-go 1.1 writes the end in place of the length, and milliseconds unless it is given seconds.
        if start >= WALL_CLOCK_FROM as f64 && length >= start {
            length -= start;
        }
        if start >= MILLISECONDS_FROM {
            start /= 1000.0;
            length /= 1000.0;
        }
        Some(IntervalLine { tag, start, length, histogram })
    }
}
