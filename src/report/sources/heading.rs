//! What the heading of a column says.

use super::cells;
use crate::time::Nanos;

pub const DURATIONS: [&str; 9] = [
    "duration",
    "latency",
    "elapsed",
    "responsetime",
    "requesttime",
    "timetaken",
    "rt",
    "rtt",
    "metricvalue",
];

pub const MOMENTS: [&str; 12] = [
    "timestamp",
    "time",
    "t",
    "ts",
    "date",
    "datetime",
    "offset",
    "start",
    "starttime",
    "sincestart",
    "at",
    "second",
];

/// A heading in lower case without its punctuation, and the unit that it names.
pub struct Heading {
    pub name: String,
    pub unit: Option<Nanos>,
}

impl Heading {
    pub fn of(cell: &str) -> Self {
        // Words are split at punctuation, and in camelCase.
        let mut spaced = String::new();
        let mut after_lower = false;
        for each in cell.chars() {
            spaced.extend((after_lower && each.is_uppercase()).then_some(' '));
            spaced.push(if each.is_alphanumeric() { each } else { ' ' });
            after_lower = each.is_ascii_lowercase();
        }
        // Requests/s is no time.
        let spaced = if cell.ends_with("/s") { String::new() } else { spaced.to_lowercase() };
        let words = spaced.split_whitespace().filter(|word| *word != "in");
        Heading {
            unit: words.clone().filter_map(cells::unit).next_back(),
            name: words.filter(|word| cells::unit(word).is_none()).collect(),
        }
    }

    pub fn names_durations(&self) -> bool {
        DURATIONS.contains(&self.name.as_str())
            || self.name.contains("duration")
            || self.name.contains("latency")
    }

    /// This is strict, so that a title such as "Latency of run 2" is not taken for a heading.
    pub fn surely_names_durations(&self) -> bool {
        self.unit.is_some() || DURATIONS.contains(&self.name.as_str())
    }

    pub fn names_moments(&self) -> bool {
        MOMENTS.contains(&self.name.as_str()) || self.name.ends_with("sincestart")
    }
}
