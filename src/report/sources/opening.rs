//! Turns a file into text, and shows its start so that its kind can be told.

use std::io::{BufRead, BufReader, Cursor, Read};

use anyhow::{Result, bail, ensure};

use super::refusals;
use crate::base::files;

/// How much of a file is looked at to tell its kind and its columns.
const SAMPLE_SIZE: u64 = 256 << 10;
const BUFFER_SIZE: usize = 64 << 10;

/// Gives the first whole lines, and the text from its beginning.
pub fn open<'a>(input: impl Read + 'a) -> Result<(String, impl BufRead + 'a)> {
    let mut input = files::decode(files::unpack(input)?)?;
    let mut sample = Vec::new();
    input.by_ref().take(SAMPLE_SIZE).read_to_end(&mut sample)?;
    ensure!(!sample.is_empty(), "it is empty");
    let last_line_end =
        sample.iter().rposition(|byte| *byte == b'\n').filter(|_| sample.len() as u64 == SAMPLE_SIZE);
    let start = String::from_utf8_lossy(&sample[..last_line_end.unwrap_or(sample.len())]).into_owned();
    if sample.contains(&0) {
        refusals::check_binary(&start)?;
        bail!("it is not text, or is UTF-16 without its mark; save it in UTF-8");
    }
    Ok((start, BufReader::with_capacity(BUFFER_SIZE, Cursor::new(sample).chain(input))))
}
