//! Numbers, units and dates, as people and spreadsheets write them.

use anyhow::{Result, bail, ensure};

use crate::base::time::{MICROSECOND, MILLISECOND, Nanos, SECOND};

const LONGEST: f64 = 365.0 * 86_400.0 * SECOND as f64;

pub fn unit(word: &str) -> Option<Nanos> {
    Some(match word.to_lowercase().as_str() {
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "ms" | "msec" | "millis" | "millisecond" | "milliseconds" => MILLISECOND,
        "us" | "µs" | "μs" | "usec" | "micros" | "microsecond" | "microseconds" => MICROSECOND,
        "ns" | "nsec" | "nanos" | "nanosecond" | "nanoseconds" => 1,
        _ => return None,
    })
}

pub fn duration(value: f64, unit: Nanos) -> Result<Nanos> {
    let nanos = value * unit as f64;
    ensure!(nanos >= 0.0, "a duration cannot be {value}");
    ensure!(nanos <= LONGEST, "{value} would be longer than a year; check the column and the unit");
    Ok(nanos.round() as Nanos)
}

/// Gives seconds since 1970. A time without a zone is taken as UTC.
pub fn date(text: &str) -> Option<i64> {
    let without_zone = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    text.parse::<jiff::Timestamp>().ok().or_else(without_zone).map(jiff::Timestamp::as_second)
}

/// A cell that holds a number, and perhaps a unit.
#[derive(Debug)]
pub struct Number {
    /// The digits and marks, without spaces and apostrophes between the groups.
    digits: String,
    pub unit: Option<Nanos>,
}

impl Number {
    pub fn of(cell: &str) -> Option<Self> {
        let digits = cell.trim().trim_end_matches(char::is_alphabetic);
        let unit = match &cell.trim()[digits.len()..] {
            "" => None,
            word => Some(unit(word)?),
        };
        let digits: String =
            digits.chars().filter(|each| !each.is_whitespace() && !matches!(each, '\'' | '’')).collect();
        digits.replace([',', '.'], "").parse::<f64>().ok().filter(|value| value.is_finite())?;
        Some(Number { digits, unit })
    }

    fn read_with(&self, mark: char) -> Option<f64> {
        let (whole, fraction) = self.digits.split_once(mark).unwrap_or((&self.digits, ""));
        let separator = if mark == '.' { ',' } else { '.' };
        if let Some((first, groups)) = whole.trim_start_matches(['+', '-']).split_once(separator) {
            let is_grouped = (1..=3).contains(&first.len()) && !first.starts_with('0');
            (is_grouped && groups.split(separator).all(|group| group.len() == 3)).then_some(())?;
        }
        let point = if fraction.is_empty() { "" } else { "." };
        format!("{}{point}{fraction}", whole.replace(separator, "")).parse().ok()
    }

    /// The decimal mark, if this number can be read with only one of the two.
    pub fn decimal_mark(&self) -> Option<char> {
        match (self.read_with('.'), self.read_with(',')) {
            (Some(_), None) => Some('.'),
            (None, Some(_)) => Some(','),
            _ => None,
        }
    }

    pub fn value(&self, mark: Option<char>) -> Result<f64> {
        let digits = &self.digits;
        if let Some(mark) = mark.or_else(|| self.decimal_mark()) {
            let Some(value) = self.read_with(mark) else {
                bail!("{digits} does not fit the decimal mark {mark:?} of the other numbers")
            };
            return Ok(value);
        }
        match (self.read_with('.'), self.read_with(',')) {
            (Some(one), Some(other)) if one == other => Ok(one),
            (Some(one), Some(other)) => {
                bail!("{digits} may be {one} or {other}; give --decimal point or --decimal comma")
            }
            _ => bail!("{digits} is not a number"),
        }
    }
}
