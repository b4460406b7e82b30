//! Writing figures and tables as people read them.

use crate::base::time::Nanos;

/// A measured time, to three digits.
pub fn time(seconds: f64) -> String {
    match seconds {
        0.9995.. => format!("{} s", three_digits(seconds)),
        _ => format!("{} ms", three_digits(seconds * 1e3)),
    }
}

pub fn time_or_dash(seconds: Option<f64>) -> String {
    seconds.map_or("-".to_owned(), time)
}

pub fn three_digits(value: f64) -> String {
    let decimals = [99.95, 9.995, 0.9995].into_iter().take_while(|limit| value.abs() < *limit).count();
    if value == 0.0 { "0".to_owned() } else { format!("{value:.decimals$}") }
}

/// A share as a percentage. A few are never shown as 0%, nor nearly all as 100%.
pub fn percent(share: f64) -> String {
    match 100.0 * share {
        0.0 => "0%".to_owned(),
        0.0..0.05 => "<0.1%".to_owned(),
        99.95..100.0 => ">99.9%".to_owned(),
        percent @ (0.05..9.95 | 99.0..99.95) => format!("{percent:.1}%"),
        percent => format!("{percent:.0}%"),
    }
}

pub fn count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

pub fn several(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Replaces control characters, so that a name from a file cannot steer a terminal or begin a line of its own.
pub fn printable(words: &str) -> String {
    words.replace(char::is_control, "\u{fffd}")
}

/// A template as people read it: letters of other alphabets stand for their escapes. All other escapes stay, so that no
/// two templates look the same and none can hide or reorder text.
pub fn readable(name: &str) -> String {
    let mut shown = String::with_capacity(name.len());
    let mut rest = name;
    while let Some(start) = rest.find('%') {
        shown += &rest[..start];
        rest = &rest[start..];
        let decoded = |length: usize| {
            let escapes = rest.get(..3 * length)?;
            let letter =
                percent_encoding::percent_decode_str(escapes).decode_utf8().ok()?.parse::<char>().ok()?;
            letter.is_alphanumeric().then_some((letter, escapes.len()))
        };
        let (letter, length) = (2..=4).find_map(decoded).unwrap_or(('%', 1));
        shown.push(letter);
        rest = &rest[length..];
    }
    shown + rest
}

/// A name of at most `limit` bytes. A longer one loses its middle, and a checksum there keeps it apart from others.
pub fn shorten(name: &str, limit: usize) -> String {
    if name.len() <= limit {
        return name.to_owned();
    }
    let mut checksum = flate2::Crc::new();
    checksum.update(name.as_bytes());
    let middle = format!("...{:08x}...", checksum.sum());
    let kept = limit.saturating_sub(middle.len());
    let start = &name[..name.floor_char_boundary(kept / 3)];
    let end = &name[name.ceil_char_boundary(name.len() - (kept - start.len()))..];
    [start, &middle, end].concat()
}

/// The known word that `word` was probably meant to be.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.chars().take(64).collect::<String>().to_lowercase().replace('-', "_");
    let scored = known.into_iter().map(|each| (strsim::normalized_damerau_levenshtein(&word, each), each));
    scored.filter(|(score, _)| *score >= 0.65).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, each)| each)
}

/// A time as the settings spell it.
pub fn setting(nanos: Nanos) -> String {
    humantime::format_duration(std::time::Duration::from_nanos(nanos)).to_string()
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    columns(
        &std::iter::once(header.map(str::to_owned)).chain(rows).map(Vec::from).collect::<Vec<Vec<String>>>(),
    )
}

/// Aligns the first column to the left, and the others to the right.
pub fn columns(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            let padding = " ".repeat(width - cell.chars().count());
            if column == 0 { printable(cell) + &padding } else { padding + &printable(cell) }
        });
        format!("  {}\n", cells.collect::<Vec<String>>().join("   ").trim_end())
    };
    rows.iter().map(line).collect()
}
