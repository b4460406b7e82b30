//! What the heading of a column says.

use super::cells;
use crate::base::time::Nanos;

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

const MOMENTS: [&str; 13] = [
    "timestamp",
    "requeststart",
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

const STATISTICS: [&str; 9] =
    ["avg", "average", "mean", "median", "min", "max", "percentile", "pct", "quantile"];

/// A cell's words in lower case. It is split at punctuation, and at the capitals of camelCase.
pub fn words(cell: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for each in cell.chars() {
        spaced.extend((after_lower && each.is_uppercase()).then_some(' '));
        spaced.push(if each.is_alphanumeric() { each } else { ' ' });
        after_lower = each.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// Whether a heading names a figure of many requests, as `p99_ms`, `95%` and `Average` do.
pub fn names_statistic(cell: &str) -> bool {
    let is_rank = |digits: &str| digits.parse::<u32>().is_ok_and(|rank| rank >= 50);
    let is_statistic = |word: &String| {
        STATISTICS.contains(&word.as_str())
            || word.strip_prefix('p').is_some_and(is_rank)
            || word.strip_suffix("th").is_some_and(is_rank)
    };
    cell.contains('%') || words(cell).iter().any(is_statistic)
}

/// A heading in lower case without its punctuation, and the unit that it names.
pub struct Heading {
    pub name: String,
    pub unit: Option<Nanos>,
}

impl Heading {
    pub fn of(cell: &str) -> Self {
        // Requests/s is no time.
        let words = if cell.ends_with("/s") { Vec::new() } else { words(cell) };
        let words = words.iter().map(String::as_str).filter(|word| *word != "in");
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
