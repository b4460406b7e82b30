//! CSV of raw samples.

use std::io::Read;

use anyhow::{Context, Result, ensure};

use super::cells::{self, Number};
use super::columns::Columns;
use super::jmeter::Repeats;
use super::reading::Reading;
use super::shape::{Shape, rows};
use super::{k6, status};
use crate::base::time::{MICROSECOND, MILLISECOND, Nanos, SECOND, seconds};
use crate::diagnose::verdict::WALL_CLOCK_FROM;
use crate::measure::Outcome;

const FOOTERS: [&str; 9] = ["total", "totals", "sum", "average", "avg", "mean", "median", "min", "max"];

pub(super) fn read(reading: &mut Reading<'_>, start: &str, input: impl Read) -> Result<()> {
    let options = reading.options;
    let shape = Shape::of(start, options.decimal_mark);
    if shape.body.is_empty() {
        rows(start.as_bytes(), b',').try_for_each(|row| row.map(drop))?;
    }
    let (first_line, _) = shape
        .body
        .first()
        .context("it has no rows of numbers, and is of no other kind that truetail reads")?;
    ensure!(
        options.column.is_some() || !shape.may_be_one_column(),
        "line {first_line} may be a time and a duration, or one number; give --column 2 or --decimal comma"
    );
    let columns = Columns::of(&shape, options)?;
    let moments = columns.moment.iter().flat_map(|(index, _)| shape.numbers(*index));
    let mut telling = shape.numbers(columns.duration).chain(moments);
    let mark = options.decimal_mark.or_else(|| telling.find_map(|each| each.decimal_mark()));
    let mut reader =
        RowReader { columns: &columns, mark, plain_commas: shape.delimiter == b',', is_dated: false };
    let mut repeats = shape.header.as_deref().and_then(Repeats::of);
    for row in rows(input, shape.delimiter) {
        let (line, cells) = row?;
        // Files that were joined repeat their header.
        let is_sample = line >= *first_line
            && Some(&cells) != shape.header.as_ref()
            && !repeats.as_mut().is_some_and(|repeats| repeats.is_repeat(&cells));
        if is_sample {
            reader.add(reading, &cells).with_context(|| format!("line {line}"))?;
        }
    }
    if let Some(repeats) = repeats {
        repeats.finish(reading)?;
    }
    note_limitations(reading, &shape, &reader, *first_line);
    Ok(())
}

fn note_limitations(reading: &mut Reading<'_>, shape: &Shape, reader: &RowReader<'_>, first_line: u64) {
    let columns = reader.columns;
    let name = shape.header.as_ref().and_then(|header| header.get(columns.duration));
    let name = name.map_or_else(|| (columns.duration + 1).to_string(), |name| format!("{name:?}"));
    let units = [
        (SECOND, " as seconds"),
        (MILLISECOND, " as milliseconds"),
        (MICROSECOND, " as microseconds"),
        (1, " as nanoseconds"),
    ];
    let unit = units.iter().find(|(unit, _)| Some(*unit) == columns.unit).map_or("", |(_, words)| words);
    reading.note(&format!("column {name} was read{unit}, from line {first_line} on."));
    if !reader.is_dated {
        reading.note("it has no times in seconds or ISO 8601, so nothing is shown over time.");
    }
    match columns.status {
        Some(index) if shape.header.is_none() => {
            reading.note(&format!("column {} was read as statuses.", index + 1))
        }
        None if columns.may_hide_status => {
            reading.dataset.lacks_statuses = true;
            reading.note(
                "none of its columns was read as statuses. Give it a header, in which one is named status.",
            );
        }
        None if columns.success.is_none() => {
            reading.note("it has no column named status or success, so every sample counts as served.")
        }
        _ => {}
    }
    if shape.header.iter().flatten().any(|heading| heading == "DNS+dialup") {
        reading.note("hey and oha write no row for a request that timed out or got no answer, so the worst are missing. Compare the count with -n, or run it through truetail.");
    }
}

struct RowReader<'a> {
    columns: &'a Columns,
    mark: Option<char>,
    /// Commas part the cells, so a point is a decimal mark unless a number shows otherwise.
    plain_commas: bool,
    is_dated: bool,
}

impl RowReader<'_> {
    fn add(&mut self, reading: &mut Reading<'_>, cells: &[String]) -> Result<()> {
        let columns = self.columns;
        let cell = |index: usize| cells.get(index).map_or("", String::as_str);
        ensure!(
            cells.len() <= columns.width,
            "it has {} cells, where the others have {}",
            cells.len(),
            columns.width
        );
        let metric = columns.metric.map(cell);
        if metric.is_some_and(|metric| !k6::is_wanted(reading, metric, columns.chosen_metric.as_deref())) {
            return Ok(());
        }
        let last_word = cell(0).trim_end_matches(':').rsplit(' ').next().unwrap_or_default();
        ensure!(
            !FOOTERS.iter().any(|word| word.eq_ignore_ascii_case(last_word)),
            "{:?} is a row of totals, and no sample; remove it",
            cell(0)
        );
        let text = cell(columns.duration);
        let number = Number::of(text).with_context(|| format!("{text:?} is not a duration"))?;
        let unit = number
            .unit
            .or(columns.unit)
            .with_context(|| format!("{text} has no unit; give --unit s, ms, us or ns"))?;
        let value = |number: &Number, text: &str| {
            number.value(self.mark.or((self.plain_commas && !text.contains(',')).then_some('.')))
        };
        let time = cells::duration(value(&number, text)?, unit)?;
        let second = columns.moment.and_then(|(index, unit)| match (columns.day, Number::of(cell(index))) {
            (Some(day), None) => cells::date(&format!("{} {}", cell(day), cell(index))),
            (_, Some(number)) => Some(in_seconds(value(&number, cell(index)).ok()?, unit)),
            (None, None) => cells::date(cell(index)),
        });
        ensure!(
            second.is_some() || !self.is_dated,
            "it has no time, as the rows above have; remove it if it is no sample"
        );
        self.is_dated = second.is_some();
        let is_grpc = columns.is_grpc || metric.is_some_and(k6::is_grpc);
        let outcome = status::of_sample(columns.status.map(cell), is_grpc)?;
        // A check that failed counts where the status was good. JMeter also fails a 429, which stays a rejection.
        let checked = columns.success.map(cell).map_or(Ok(Outcome::Ok), status::of_cell)?;
        reading.sample(second, time, if outcome == Outcome::Ok { checked } else { outcome })
    }
}

/// Without a unit, a number's size tells whether it counts seconds since 1970, or thousandths or less of them.
fn in_seconds(moment: f64, unit: Option<Nanos>) -> i64 {
    let guess = || {
        [SECOND, MILLISECOND, MICROSECOND]
            .into_iter()
            .find(|unit| moment * seconds(*unit) < 1e3 * WALL_CLOCK_FROM as f64)
    };
    (moment * seconds(unit.or_else(guess).unwrap_or(1))).floor() as i64
}
