//! CSV of raw samples.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use csv::{ByteRecord, ReaderBuilder};

use super::Reading;
use super::cells::{self, Number};
use super::columns::Columns;
use crate::measure::{SECOND, seconds};
use crate::report::dataset::WALL_CLOCK_FROM;
use crate::text;

/// Its line, and its cells without the empty ones at the end.
type Row = (u64, Vec<String>);

/// The rows that are neither blank nor comments.
fn rows(input: impl Read, delimiter: u8) -> impl Iterator<Item = Result<Row>> {
    let (mut builder, mut record) = (ReaderBuilder::new(), ByteRecord::new());
    // With a last line feed, the reader is always one line past the row that it gave.
    let input = input.chain(&b"\n"[..]).take(0);
    let mut reader = builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(input);
    let mut next = move || loop {
        let after = reader.position().line();
        reader.get_mut().set_limit(text::MAX_LINE_SIZE);
        let has_row = reader.read_byte_record(&mut record)?;
        let is_whole = reader.get_ref().limit() > 0 && !record.as_slice().ends_with(b"\n\n");
        ensure!(is_whole, "line {after} has a quote that is never closed, or is far too long");
        let cells =
            record.iter().map(|cell| text::decode(cell).trim().trim_matches(['"', '\u{feff}']).to_owned());
        let mut cells: Vec<String> = cells.filter(|cell| delimiter != b' ' || !cell.is_empty()).collect();
        while cells.pop_if(|last| last.is_empty()).is_some() {}
        match &cells[..] {
            _ if !has_row => return Ok(None),
            [] => {}
            [only] if only.starts_with('#') => {}
            _ => return Ok(Some((reader.position().line() - 1, cells))),
        }
    };
    std::iter::from_fn(move || next().transpose())
}

fn has_number(cells: &[String]) -> bool {
    cells.iter().any(|cell| Number::of(cell).is_some())
}

/// What the start of a file shows of its shape.
struct Shape {
    delimiter: u8,
    header: Option<Vec<String>>,
    body: Vec<Row>,
}

impl Shape {
    /// Commas come last, because they may be decimal marks.
    fn of(start: &str) -> Shape {
        let split =
            |delimiter: u8| rows(start.as_bytes(), delimiter).map_while(Result::ok).collect::<Vec<Row>>();
        let splits = |delimiter: &u8| {
            let all = split(*delimiter);
            let fitting = all.iter().filter(|(_, cells)| cells.len() > 1 && has_number(cells)).count();
            fitting > 0 && fitting * 2 >= all.len().saturating_sub(6)
        };
        let shape =
            Shape::with([b'\t', b';', b'|', b',', b' '].into_iter().find(splits).unwrap_or(b';'), split);
        // One column, whose numbers may have decimal commas or units.
        let single = Shape::with(b';', split);
        let is_single = match &single.header {
            Some(header) => shape.header.as_ref().is_some_and(|each| each.len() == 1) && header.len() == 1,
            None => single
                .body
                .first()
                .and_then(|(_, cells)| Number::of(&cells[0]))
                .is_some_and(|each| each.unit.is_some()),
        };
        let names_duration = |header: &[String]| Columns::is_duration(&header[0]);
        if is_single && !single.body.is_empty() && single.header.as_deref().is_none_or(names_duration) {
            single
        } else {
            shape
        }
    }

    fn with(delimiter: u8, split: impl Fn(u8) -> Vec<Row>) -> Shape {
        let mut above = split(delimiter);
        // A title may hold a number too, but it is not as wide as the rows.
        let mut widths: Vec<usize> =
            above.iter().filter(|(_, cells)| has_number(cells)).map(|(_, cells)| cells.len()).collect();
        widths.sort_unstable();
        let usual = widths.get(widths.len().saturating_sub(1) / 2).copied().unwrap_or(1);
        let is_data = |cells: &[String]| has_number(cells) && cells.len() >= usual;
        let first_data = above.iter().position(|(_, cells)| is_data(cells)).unwrap_or(above.len());
        let header =
            above[..first_data].iter().rposition(|(_, cells)| !has_number(cells) && cells.len() >= usual);
        let body = above.split_off(header.map_or(first_data, |header| header + 1));
        let header = header.or((above.len() == 1 && !has_number(&above[0].1)).then_some(0));
        Shape { delimiter, header: header.map(|index| above.swap_remove(index).1), body }
    }
}

pub(super) fn read(reading: &mut Reading<'_>, start: &str, input: impl Read) -> Result<()> {
    let Shape { delimiter, header, body } = Shape::of(start);
    if body.is_empty() {
        rows(start.as_bytes(), b',').try_for_each(|row| row.map(drop))?;
    }
    let (first_line, first_row) =
        body.first().context("it has no rows of numbers, and is of no other kind that truetail reads")?;
    let header = header.filter(|header| header.len() > 1 || first_row.len() == 1);
    let columns = Columns::of(header.as_deref(), first_row, reading.options)?;
    let numbers = |index: usize| body.iter().filter_map(move |(_, cells)| Number::of(cells.get(index)?));
    let seen_mark = numbers(columns.duration)
        .chain(numbers(columns.moment.map_or(columns.duration, |(index, _)| index)))
        .find_map(|each| each.decimal_mark());
    let mut table = Table {
        columns,
        mark: reading.options.decimal_mark.or(seen_mark),
        plain_commas: delimiter == b',',
        undated: 0,
    };
    for row in rows(input, delimiter) {
        let (line, cells) = row?;
        // Files that were joined repeat their header.
        if line >= *first_line && Some(&cells) != header.as_ref() {
            table.add(reading, &cells).with_context(|| format!("line {line}"))?;
        }
    }
    if table.undated > 0 {
        reading.note(&format!(
            "{} rows have no time in seconds or ISO 8601, and count only in the totals.",
            table.undated
        ));
    }
    if table.columns.status.is_none() {
        reading.note("it has no column of statuses, so every sample counts as served.");
    }
    Ok(())
}

struct Table {
    columns: Columns,
    mark: Option<char>,
    /// Commas part the cells, so a point is a decimal mark unless a number shows otherwise.
    plain_commas: bool,
    undated: u64,
}

impl Table {
    fn add(&mut self, reading: &mut Reading<'_>, cells: &[String]) -> Result<()> {
        let (columns, cell) = (&self.columns, |index: usize| cells.get(index).map_or("", String::as_str));
        ensure!(
            cells.len() <= columns.width,
            "it has {} cells, and the first row {}",
            cells.len(),
            columns.width
        );
        if columns.metric.is_some_and(|metric| cell(metric) != "http_req_duration") {
            return Ok(());
        }
        let is_footer = |cell: &String| {
            ["total", "sum", "average", "mean"].contains(&cell.trim_end_matches(':').to_lowercase().as_str())
        };
        ensure!(
            !cells.first().is_some_and(is_footer),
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
        let second = columns.moment.and_then(|(index, unit)| {
            cells::date(cell(index))
                .or_else(|| Some(in_seconds(value(&Number::of(cell(index))?, cell(index)).ok()?, unit)))
        });
        self.undated += u64::from(second.is_none());
        reading.sample(second, time, columns.status.map(|index| status(cell(index))).transpose()?);
        Ok(())
    }
}

/// Without a unit, a number's size tells whether it counts seconds since 1970, or thousandths or less of them.
fn in_seconds(moment: f64, unit: Option<u64>) -> i64 {
    let guess = || {
        [SECOND, 1_000_000, 1000, 1]
            .into_iter()
            .find(|unit| moment * seconds(*unit) < 1e3 * WALL_CLOCK_FROM as f64)
    };
    (moment * seconds(unit.or_else(guess).unwrap_or(1))).floor() as i64
}

/// Load testers write 0, or the error's name, for a request that got no answer.
fn status(cell: &str) -> Result<u16> {
    let digits = cell.split([' ', '.', ',']).next().unwrap_or_default();
    let word = cell.to_lowercase();
    match digits.parse::<u16>() {
        Ok(status @ (0 | 100..600)) => Ok(status),
        _ if ["ok", "success", "true", "pass", "passed"].contains(&word.as_str()) => Ok(200),
        _ if word.is_empty()
            || ["error", "fail", "timeout", "false", "non http", "ko"]
                .iter()
                .any(|each| word.contains(each)) =>
        {
            Ok(0)
        }
        _ => anyhow::bail!("{cell:?} is not an HTTP status"),
    }
}
