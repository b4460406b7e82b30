//! The time stamps that proxies write.

use jiff::fmt::strtime;
use jiff::tz::Offset;

use crate::report::sources::cells;

/// The first two are the common log's, with a zone and as HAProxy has it. The last is that of Caddy's console.
const LAYOUTS: [&str; 3] = ["%d/%b/%Y:%H:%M:%S %z", "%d/%b/%Y:%H:%M:%S", "%Y/%m/%d %H:%M:%S"];
/// Seconds since 1970 lie in this range. A larger number counts thousandths of them, or less.
const SECONDS: std::ops::Range<f64> = 1e8..1e11;

/// Remembers the last second, which most lines share with the one before.
#[derive(Default)]
pub struct Moments {
    text: String,
    second: f64,
}

impl Moments {
    /// Gives seconds since 1970. A time without a zone is taken as UTC.
    pub fn read(&mut self, text: &str) -> Option<f64> {
        let text = text.trim_matches(['[', ']']);
        if !text.contains(':') {
            let number: f64 = text.parse().ok()?;
            return [1.0, 1e3, 1e6, 1e9]
                .map(|unit| number / unit)
                .into_iter()
                .find(|each| SECONDS.contains(each));
        }
        let (whole, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
        let zone = rest.trim_start_matches(|each: char| each == '.' || each.is_ascii_digit());
        if self.text.strip_prefix(whole) != Some(zone) {
            let text = [whole, zone].concat();
            self.second = second_of(&text)? as f64;
            self.text = text;
        }
        // A stamp that has been cut to its second lies half a second early on average.
        Some(self.second + rest[..rest.len() - zone.len()].parse().unwrap_or(0.5))
    }
}

fn second_of(text: &str) -> Option<i64> {
    let by_layout = |layout: &str| {
        let parts = strtime::parse(layout, text).ok()?;
        Some(parts.offset().unwrap_or(Offset::UTC).to_timestamp(parts.to_datetime().ok()?).ok()?.as_second())
    };
    LAYOUTS.into_iter().find_map(by_layout).or_else(|| cells::date(text))
}
