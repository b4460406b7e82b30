//! gRPC's headers, as its PROTOCOL-HTTP2 document defines them.

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::base::time::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use crate::measure::GrpcStatus;

pub const STATUS: HeaderName = HeaderName::from_static("grpc-status");
pub const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
pub const TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

const UNITS: [(u8, Nanos); 6] = [
    (b'n', 1),
    (b'u', MICROSECOND),
    (b'm', MILLISECOND),
    (b'S', SECOND),
    (b'M', 60 * SECOND),
    (b'H', 3600 * SECOND),
];
const MAX_DIGITS: usize = 8;
/// A longer deadline is as good as none, and would overflow a timer.
const MAX_TIMEOUT: Nanos = 365 * 24 * 3600 * SECOND;

/// The moment at which a caller stops waiting, by its `grpc-timeout`.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    pub at: Nanos,
    /// The caller's own timer may fire from here on: it started earlier, and rounded the header up.
    pub earliest: Nanos,
}

impl Deadline {
    pub const NONE: Self = Deadline { at: Nanos::MAX, earliest: Nanos::MAX };

    pub fn of(headers: &HeaderMap, arrival: Nanos) -> Self {
        let Some(timeout) = headers.get(TIMEOUT).and_then(|value| parse_timeout(value.as_bytes())) else {
            return Deadline::NONE;
        };
        let at = arrival + timeout;
        Deadline { at, earliest: at.saturating_sub(timeout / 50 + 10 * MILLISECOND) }
    }
}

/// Tells the service how much time is left until `deadline`.
pub fn update_timeout(headers: &mut HeaderMap, deadline: Nanos, now: Nanos) {
    if deadline != Nanos::MAX
        && let Some(value) = format_timeout(deadline.saturating_sub(now).max(1))
    {
        headers.insert(TIMEOUT, value);
    }
}

/// Whether this content type is gRPC's. gRPC-Web does not count: it works over HTTP/1.1, and has its status in the body.
pub fn is_content_type(value: &[u8]) -> bool {
    let rest = value.split_at_checked(16).filter(|(name, _)| name.eq_ignore_ascii_case(b"application/grpc"));
    rest.is_some_and(|(_, rest)| matches!(rest.first(), None | Some(b'+' | b';')))
}

pub fn status(headers: &HeaderMap) -> Option<GrpcStatus> {
    let number = headers.get(STATUS)?.to_str().ok().and_then(|text| text.parse::<usize>().ok());
    Some(number.and_then(|number| GrpcStatus::ALL.get(number).copied()).unwrap_or(GrpcStatus::Unknown))
}

fn parse_timeout(value: &[u8]) -> Option<Nanos> {
    let (letter, digits) = value.split_last().filter(|(_, digits)| digits.len() <= MAX_DIGITS)?;
    let (_, unit) = UNITS.iter().find(|(known, _)| known == letter)?;
    let number: Nanos = std::str::from_utf8(digits).ok()?.parse().ok()?;
    number.checked_mul(*unit).filter(|timeout| *timeout <= MAX_TIMEOUT)
}

fn format_timeout(timeout: Nanos) -> Option<HeaderValue> {
    let mut texts =
        UNITS.iter().map(|(letter, unit)| format!("{}{}", timeout.div_ceil(*unit), char::from(*letter)));
    texts.find(|text| text.len() <= MAX_DIGITS + 1)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn grpc_web_is_plain_http() {
        let verdicts = ["application/grpc", "application/grpc+proto", "application/grpc-web", "text/html"];
        assert_eq!(verdicts.map(|text| is_content_type(text.as_bytes())), [true, true, false, false]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(1000))]

        #[test]
        fn a_timeout_never_panics_and_survives_being_passed_on(text in "[0-9]{0,10}[numSMHx]?|.{0,12}") {
            if let Some(timeout) = parse_timeout(text.as_bytes()) {
                prop_assert_eq!(parse_timeout(format_timeout(timeout).unwrap().as_bytes()), Some(timeout));
            }
        }
    }
}
