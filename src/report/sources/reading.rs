//! One source while it is being read, whatever its kind.

use crate::measure::{Outcome, Tally, honest_time};
use crate::report::dataset::{Dataset, Source};
use crate::time::{Nanos, seconds};

/// What settles an ambiguous source.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub unit: Option<Nanos>,
    pub column: Option<String>,
    pub decimal_mark: Option<char>,
    pub window: Option<Nanos>,
    /// What an unserved request is charged, where the source does not say.
    pub timeout: Nanos,
}

/// A source that is being read.
pub struct Reading<'a> {
    pub dataset: &'a mut Dataset,
    pub source: Source,
    pub options: &'a Options,
}

impl Reading<'_> {
    /// A load tester's sample.
    pub fn sample(&mut self, second: Option<i64>, time: Nanos, outcome: Outcome) {
        self.dataset.note_charge(seconds(self.options.timeout));
        let honest = honest_time(outcome, time, self.options.timeout);
        self.dataset.record(&mut self.source, second, &Tally::of_time(outcome, time), honest);
    }

    pub fn note(&mut self, limitation: &str) {
        self.dataset.limitations.insert(format!("{}: {limitation}", self.source.name));
    }
}
