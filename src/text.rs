//! Reading text as people save it, and writing times as they read them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use crate::measure::{Nanos, seconds};

/// A whole file in UTF-8 or UTF-16 (by its byte-order mark), or else Windows-1252, with LF line ends.
pub fn read_file(path: &Path, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes.len() as u64 <= limit,
        "{} is larger than the limit of {}",
        path.display(),
        ByteSize(limit)
    );
    let unmarked: &Encoding = if std::str::from_utf8(&bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    let text = unmarked.decode(&bytes).0;
    ensure!(
        !text.contains('\0'),
        "{} is not text, or is UTF-16 without its mark; save it as UTF-8",
        path.display()
    );
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A measured time, to three digits.
pub fn time(nanos: Nanos) -> String {
    match seconds(nanos) {
        seconds @ 0.9995.. => format!("{} s", three_digits(seconds)),
        seconds => format!("{} ms", three_digits(seconds * 1e3)),
    }
}

pub fn three_digits(value: f64) -> String {
    let decimals = [99.95, 9.995, 0.9995].into_iter().take_while(|limit| value.abs() < *limit).count();
    if value == 0.0 { "0".to_owned() } else { format!("{value:.decimals$}") }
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

/// Aligned columns under a header: the first to the left, the others to the right.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = std::iter::once(header.map(str::to_owned)).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate();
        let cells =
            cells.map(
                |(column, (cell, width))| {
                    if column == 0 { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
                },
            );
        format!("  {}\n", cells.collect::<Vec<String>>().join("   ").trim_end())
    };
    rows.iter().map(line).collect()
}
