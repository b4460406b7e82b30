//! Splits a table into rows, and finds its delimiter and its header.

use std::io::Read;

use anyhow::{Result, ensure};
use csv::{ReaderBuilder, StringRecord};

use super::cells::{self, Number};
use super::heading::Heading;
use crate::base::files;

/// Commas come late, because they may be decimal marks.
const DELIMITERS: [u8; 5] = [b'\t', b';', b'|', b',', b' '];
/// This delimiter occurs in no text, so with it each line is one cell.
const NONE: u8 = 0;
const MOST_TITLE_ROWS: usize = 30;

/// A row's line number, and its cells without the empty ones at the end.
pub type NumberedRow = (u64, Vec<String>);

/// The rows that are neither blank nor comments.
pub fn rows(input: impl Read, delimiter: u8) -> impl Iterator<Item = Result<NumberedRow>> {
    let mut record = StringRecord::new();
    // With a last line feed, the reader is always one line past the row that it gave.
    let input = input.chain(&b"\n"[..]).take(0);
    let mut reader =
        ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(input);
    let mut next = move || loop {
        let after = reader.position().line();
        reader.get_mut().set_limit(files::MAX_LINE_SIZE);
        let read = reader.read_record(&mut record);
        let is_whole = reader.get_ref().limit() > 0 && !record.as_slice().ends_with("\n\n");
        ensure!(is_whole, "line {after} has a quote that is never closed, or is far too long");
        let has_row = read?;
        let cells = record.iter().map(|cell| cell.trim().trim_matches(['"', '\u{feff}']).to_owned());
        let mut cells: Vec<String> = cells.filter(|cell| delimiter != b' ' || !cell.is_empty()).collect();
        while cells.pop_if(|last| last.is_empty()).is_some() {}
        match &cells[..] {
            _ if !has_row => return Ok(None),
            [] => {}
            [first, ..]
                if first.starts_with('#')
                    && (cells.len() == 1 || delimiter == b' ' || first.starts_with("# ")) => {}
            _ => return Ok(Some((reader.position().line() - 1, cells))),
        }
    };
    std::iter::from_fn(move || next().transpose())
}

fn has_number(cells: &[String]) -> bool {
    cells.iter().any(|cell| Number::of(cell).is_some())
}

/// Whether a line has several headings. A heading that joins its words with `_` has no spaces, so beside a `_` a
/// space parts two headings.
fn is_several(line: &str) -> bool {
    line.contains([',', ';', '\t', '|']) || (line.contains('_') && line.contains(' '))
}

/// What the start of a file shows.
pub struct Shape {
    pub delimiter: u8,
    pub header: Option<Vec<String>>,
    pub body: Vec<NumberedRow>,
    /// How many cells the usual row has.
    pub width: usize,
    /// Whether the header names durations, and so is surely no title.
    is_named: bool,
}

impl Shape {
    pub fn of(start: &str, decimal_mark: Option<char>) -> Shape {
        let single = Shape::with(start, NONE);
        let mut split = Vec::from(DELIMITERS.map(|each| Shape::with(start, each)));
        split.retain(|shape| shape.width > 1 && shape.fitting() * 2 >= shape.body.len());
        // A line such as `12,5` or `12 ms` is one number, where something says so.
        let has_unit = || {
            single.body.iter().any(|(_, cells)| Number::of(&cells[0]).is_some_and(|each| each.unit.is_some()))
        };
        let has_one_heading = single.header.as_ref().is_none_or(|header| !is_several(&header[0]));
        let is_single = has_one_heading
            && single.fitting() * 2 > single.body.len()
            && (single.is_named || decimal_mark == Some(',') || has_unit());
        match split.iter().position(|shape| shape.is_named && !(is_single && shape.delimiter == b' ')) {
            Some(named) => split.swap_remove(named),
            None if is_single => single,
            None => split.into_iter().next().unwrap_or(single),
        }
    }

    /// The cells of a column that hold numbers.
    pub fn numbers(&self, column: usize) -> impl Iterator<Item = Number> {
        self.body.iter().filter_map(move |(_, cells)| Number::of(cells.get(column)?))
    }

    fn fitting(&self) -> usize {
        self.body.iter().filter(|(_, cells)| has_number(cells)).count()
    }

    fn with(start: &str, delimiter: u8) -> Shape {
        let mut above: Vec<NumberedRow> = rows(start.as_bytes(), delimiter).map_while(Result::ok).collect();
        let mut numbered: Vec<&[String]> =
            above.iter().map(|(_, cells)| &cells[..]).filter(|cells| has_number(cells)).collect();
        let begins_with_value =
            |cells: &[String]| Number::of(&cells[0]).is_some() || cells::date(&cells[0]).is_some();
        let most_begin_so =
            2 * numbered.iter().filter(|cells| begins_with_value(cells)).count() >= numbered.len();
        numbered.sort_by_key(|cells| cells.len());
        let width = numbered.get(numbered.len().saturating_sub(1) / 2).map_or(1, |cells| cells.len());
        // A title may hold a number too, and pandas heads an unnamed series with `,0`.
        let is_whole_row = |cells: &[String]| {
            delimiter != b' ' && cells != ["", "0"] && cells.len() == width && has_number(&cells[width - 1..])
        };
        let is_data = |cells: &[String]| {
            has_number(cells) && if most_begin_so { begins_with_value(cells) } else { cells.len() >= width }
        };
        let first_data = above.iter().position(|(_, cells)| is_data(cells)).unwrap_or(above.len());
        let first_bare =
            above[..first_data].iter().position(|(_, cells)| is_whole_row(cells)).unwrap_or(first_data);
        let could_be_header = |cells: &[String]| !has_number(cells) && cells.len() >= width.min(2);
        let names_durations = |cells: &[String]| {
            could_be_header(cells) && cells.iter().any(|cell| Heading::of(cell).surely_names_durations())
        };
        let top = || above.iter().take(first_data.min(MOST_TITLE_ROWS)).map(|(_, cells)| &cells[..]);
        let named = top()
            .position(|cells| names_durations(cells) && cells.len() >= width)
            .or_else(|| top().position(names_durations));
        let header =
            named.or_else(|| top().rposition(|cells| could_be_header(cells) && cells.len() >= width));
        let body = above.split_off(header.map_or(first_bare, |header| header + 1));
        Shape {
            delimiter,
            header: header.map(|index| above.swap_remove(index).1),
            body,
            width,
            is_named: named.is_some(),
        }
    }

    /// Whether `12,5` is more likely one number than a time and a duration: times do not jump about.
    pub fn may_be_one_column(&self) -> bool {
        let whole = |(_, cells): &NumberedRow| {
            Some(cells.first()?.parse::<u32>().ok()?)
                .filter(|_| cells.get(1).is_none_or(|cell| cell.parse::<u32>().is_ok()))
        };
        let Some(firsts) = self.body.iter().map(whole).collect::<Option<Vec<u32>>>() else { return false };
        let falls = firsts.windows(2).filter(|pair| pair[1] < pair[0] - pair[0] / 10).count();
        self.delimiter == b',' && self.header.is_none() && self.width <= 2 && falls * 5 > firsts.len()
    }
}
