//! Files with one JSON object on each line: truetail's access log, and the results of k6 and vegeta.

use std::io::BufRead;

use anyhow::{Context, Result};

use super::reading::Reading;
use super::{access_log, k6, vegeta};
use crate::base::{files, text};

#[derive(Clone, Copy)]
pub enum LineKind {
    AccessLog,
    K6,
    Vegeta,
}

pub fn recognise(start: &str) -> Option<LineKind> {
    start.lines().find_map(|line| {
        let object: serde_json::Map<String, serde_json::Value> = serde_json::from_str(line).ok()?;
        let has = |keys: [&str; 2]| keys.iter().all(|key| object.contains_key(*key));
        has(["outcome", "phases"])
            .then_some(LineKind::AccessLog)
            .or(has(["metric", "data"]).then_some(LineKind::K6))
            .or(has(["latency", "seq"]).then_some(LineKind::Vegeta))
    })
}

pub(super) fn read(reading: &mut Reading<'_>, kind: LineKind, input: impl BufRead) -> Result<()> {
    let mut foreign = 0u64;
    let mut cut = None;
    let mut torn = 0u64;
    let mut first_torn = None;
    let mut ends_torn = false;
    let mut losses = access_log::Losses::default();
    for line in files::lines(input) {
        let (number, line) = line?;
        // Only a load tester's last line may be cut short, as when the file is still being written.
        if let Some((number, error)) = cut.take() {
            return Err(anyhow::Error::context(error, format!("line {number}")));
        }
        let read = match kind {
            LineKind::AccessLog if line.starts_with('{') && !line.contains("\"level\":") => {
                ends_torn = false;
                access_log::add_line(reading, &line, &mut losses)
            }
            LineKind::K6 if line.starts_with('{') => k6::add_json(reading, &line),
            LineKind::Vegeta if line.starts_with('{') => vegeta::add_json(reading, &line),
            // A container's output also has the program's other messages.
            _ => {
                foreign += 1;
                Ok(())
            }
        };
        match read {
            // A failed write tears a line. The next may even follow on it at once, if another process wrote that.
            Err(error) if matches!(kind, LineKind::AccessLog) && is_no_json(&error) => {
                torn += 1;
                ends_torn = true;
                first_torn.get_or_insert(number);
            }
            Err(error) if error.downcast_ref().is_some_and(serde_json::Error::is_eof) => {
                cut = Some((number, error))
            }
            read => read.with_context(|| format!("line {number}"))?,
        }
    }
    if let Some((number, _)) = cut {
        reading.note(&format!("line {number}, the last, is cut short and was left out."));
    }
    if let Some(first) = first_torn {
        let lines = text::several(torn, "torn line");
        reading.note(&format!(
            "{lines}, the first at line {first}, could not be read. Every figure lacks those."
        ));
    }
    if ends_torn {
        reading.note("it ends within a line. If the proxy could write no more, its own log says how many lines are missing.");
    }
    if losses.is_filtered {
        reading.dataset.is_filtered = true;
        reading.note("it logs only slow and unserved requests, so its percentiles and shares are far too high, and it shows no incidents.");
    }
    if losses.lines > 0 {
        let lines = text::several(losses.lines, "line");
        reading.note(&format!("the proxy lost {lines} that it could not write. Every figure lacks those."));
    }
    if foreign > 0 {
        reading.note(&format!("{foreign} of its lines are other messages, and were left out."));
    }
    Ok(())
}

fn is_no_json(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &serde_json::Error| error.is_eof() || error.is_syntax())
}
