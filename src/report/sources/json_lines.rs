//! Files with one JSON object on each line: truetail's access log, and the results of k6 and vegeta.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::reading::Reading;
use super::{cells, k6, vegeta};
use crate::measure::{Judgement, Mark, Outcome, Phase, Phases, Reason, Summary, Tally};
use crate::record::{ACCESS_LOG_VERSION, AccessEntry, AccessLogFilter, EntryKind};
use crate::text;
use crate::time::{SECOND, from_seconds};
use crate::verdict::Objective;

#[derive(Clone, Copy)]
pub enum Format {
    AccessLog,
    K6,
    Vegeta,
}

pub fn recognise(start: &str) -> Option<Format> {
    start.lines().find_map(|line| {
        let object: serde_json::Map<String, serde_json::Value> = serde_json::from_str(line).ok()?;
        let has = |keys: [&str; 2]| keys.iter().all(|key| object.contains_key(*key));
        has(["outcome", "phases"])
            .then_some(Format::AccessLog)
            .or(has(["metric", "data"]).then_some(Format::K6))
            .or(has(["latency", "seq"]).then_some(Format::Vegeta))
    })
}

pub(super) fn read(reading: &mut Reading<'_>, kind: Format, input: impl BufRead) -> Result<()> {
    let mut foreign = 0u64;
    let mut cut = None;
    for line in text::lines(input) {
        let (number, line) = line?;
        // Only the last line may be cut short, as when the file is still being written.
        if let Some((number, error)) = cut.take() {
            return Err(anyhow::Error::context(error, format!("line {number}")));
        }
        let read = match kind {
            Format::AccessLog if line.starts_with('{') && !line.contains("\"level\":") => {
                access_entry(reading, &line)
            }
            Format::K6 if line.starts_with('{') => k6::add_json(reading, &line),
            Format::Vegeta if line.starts_with('{') => vegeta::add_json(reading, &line),
            // A container's output also has the program's other messages.
            _ => {
                foreign += 1;
                Ok(())
            }
        };
        match read {
            Err(error) if error.downcast_ref().is_some_and(serde_json::Error::is_eof) => {
                cut = Some((number, error))
            }
            read => read.with_context(|| format!("line {number}"))?,
        }
    }
    if let Some((number, _)) = cut {
        reading.note(&format!("line {number}, the last, is cut short and was left out."));
    }
    if foreign > 0 {
        reading.note(&format!("{foreign} of its lines are other messages, and were left out."));
    }
    Ok(())
}

/// A later version may have any shape, so a line that does not parse is asked for its version alone.
fn parse_access_entry(line: &str) -> Result<AccessEntry<'_>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    let entry = serde_json::from_str::<AccessEntry<'_>>(line);
    let version = match &entry {
        Ok(entry) => entry.version,
        Err(_) => serde_json::from_str::<Versioned>(line)?.version,
    };
    ensure!(version <= ACCESS_LOG_VERSION, "an access log of version {version} needs a newer truetail");
    Ok(entry?)
}

fn access_entry(reading: &mut Reading<'_>, line: &str) -> Result<()> {
    let entry = parse_access_entry(line)?;
    if entry.kind == EntryKind::Probe {
        return Ok(());
    }
    if entry.filter != AccessLogFilter::All && reading.source.summary.tally.requests() == 0 {
        reading
            .note("it logs only slow and unserved requests, so its percentiles and shares are far too high.");
    }
    let outcome =
        Outcome::from_label(entry.outcome).with_context(|| format!("{:?} is no outcome", entry.outcome))?;
    let mut phases = Phases::default();
    for phase in Phase::ALL {
        phases[phase] = cells::duration(entry.phases.get(phase.label()).copied().unwrap_or(0.0), SECOND)?;
    }
    let tally = if entry.kind == EntryKind::Request { Tally::of(outcome, &phases) } else { Tally::default() };
    let reason = entry.reason.and_then(Reason::from_label);
    let judgement = Judgement {
        honest: entry.honest.map(from_seconds),
        client_time: from_seconds(entry.client_time),
        is_missed: entry.missed.unwrap_or(entry.honest.is_some_and(|time| time > entry.objective)),
        mark: entry.mark.and_then(Mark::from_label),
        ..Judgement::default()
    };
    let record = |summary: &mut Summary| {
        summary.record(&tally, judgement.honest);
        summary.remarks.record(reason, &judgement, |time| time);
    };
    let second = cells::date(entry.time).with_context(|| format!("{:?} is no time", entry.time))?;
    let objective = Objective { seconds: entry.objective, ratio: entry.objective_ratio };
    reading.dataset.note_charge(entry.timeout);
    record(&mut reading.dataset.route(&entry.route, &entry.pool, objective)?.summary);
    record(reading.dataset.timeline.at(second));
    record(&mut reading.source.summary);
    Ok(())
}
