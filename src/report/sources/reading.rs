//! One source while it is being read, whatever its kind.

use anyhow::Result;

use super::snapshot;
use crate::base::time::{Nanos, seconds};
use crate::diagnose::dataset::{Dataset, Source};
use crate::diagnose::period::Period;
use crate::formats::snapshot::Document;
use crate::measure::{Outcome, TIMELINE_LENGTH, Tally, honest_time};
use crate::wire::token::AdminToken;

/// What the user says about how to read the sources.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub unit: Option<Nanos>,
    pub column: Option<String>,
    pub decimal_mark: Option<char>,
    pub window: Option<Nanos>,
    pub period: Period,
    /// What an unserved request is charged, where the source does not say.
    pub timeout: Nanos,
    pub admin_token: Option<AdminToken>,
}

/// A source that is being read.
pub struct Reading<'a> {
    pub dataset: &'a mut Dataset,
    pub source: Source,
    pub options: &'a Options,
}

impl Reading<'_> {
    /// A load tester's sample.
    pub fn sample(&mut self, second: Option<i64>, time: Nanos, outcome: Outcome) -> Result<()> {
        if !self.options.period.contains(second)? {
            return Ok(());
        }
        self.dataset.note_charge(seconds(self.options.timeout));
        let honest = honest_time(outcome, time, self.options.timeout);
        self.dataset.record(&mut self.source, second, &Tally::of_time(outcome, time), honest);
        Ok(())
    }

    pub fn snapshot(&mut self, document: &Document) -> Result<()> {
        if let Some(sentence) = &document.withheld {
            self.note(sentence);
            self.dataset.withheld.get_or_insert_with(|| format!("{}: {sentence}", self.source.name));
        }
        let from = document.time - document.longest_window_seconds();
        // The time before the first request does not matter.
        let first = document.timeline.first().map_or(from as i64, |first| first.start);
        let began = if document.time - from <= seconds(TIMELINE_LENGTH) { first } else { from as i64 };
        let period = &self.options.period;
        if period.contains(Some(began))? && period.contains(Some(document.time as i64))? {
            snapshot::add(self.dataset, &mut self.source, document, self.options.window)
        } else {
            snapshot::add_part(self.dataset, &mut self.source, document, &self.options.period)
        }
    }

    pub fn note(&mut self, limitation: &str) {
        self.dataset.limitations.insert(format!("{}: {limitation}", self.source.name));
    }
}
