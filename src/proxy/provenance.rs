//! What a request says about where it has been: its trace, and when a load balancer first saw it.

use crate::measure::TraceId;
use crate::time::Nanos;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trace {
    pub id: TraceId,
    pub sampled: bool,
}

/// Reads a W3C `traceparent`: version, trace id, parent id and flags, in hexadecimal.
pub fn parse_traceparent(value: &[u8]) -> Option<Trace> {
    let mut fields = std::str::from_utf8(value).ok()?.split('-');
    let mut field = |digits: usize| {
        let text = fields
            .next()
            .filter(|text| text.len() == digits && text.bytes().all(|c| c.is_ascii_hexdigit()))?;
        u128::from_str_radix(text, 16).ok()
    };
    let (version, id, parent, flags) = (field(2)?, field(32)?, field(16)?, field(2)?);
    let valid = version != 0xff && id != 0 && parent != 0 && (version > 0 || fields.next().is_none());
    valid.then_some(Trace { id: TraceId(id.to_be_bytes()), sampled: flags & 1 == 1 })
}

/// How long before `wall` (nanoseconds since 1970) the request began, by a value such as `t=1798199083.123`.
/// The number's size tells its unit.
pub fn parse_request_start(value: &[u8], wall: Nanos, oldest: Nanos) -> Option<Nanos> {
    let text = std::str::from_utf8(value).ok()?.trim();
    let text = text.strip_prefix("t=").unwrap_or(text);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !whole.bytes().chain(fraction.bytes()).all(|c| c.is_ascii_digit()) {
        return None;
    }
    let unit: Nanos = match whole.len() {
        10 => 1_000_000_000,
        13 => 1_000_000,
        16 => 1_000,
        19 => 1,
        _ => return None,
    };
    let places = std::iter::successors(Some(unit / 10), |place| Some(place / 10));
    let fraction: Nanos =
        fraction.bytes().zip(places).map(|(digit, place)| Nanos::from(digit - b'0') * place).sum();
    let began = whole.parse::<Nanos>().ok()?.checked_mul(unit)?.checked_add(fraction)?;
    wall.checked_sub(began).filter(|age| *age <= oldest)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::time::{MILLISECOND, SECOND};

    const WALL: Nanos = 1_798_199_084 * SECOND;

    #[test]
    fn a_request_start_reads_the_same_in_every_unit() {
        let age = |text: &str| parse_request_start(text.as_bytes(), WALL, 60 * SECOND);
        for text in ["t=1798199083.75", "1798199083750", "t=1798199083750000", "1798199083750000000"] {
            assert_eq!(age(text), Some(250 * MILLISECOND), "{text}");
        }
        for text in ["", "t=", "soon", "t=-1798199083", "1798199085", "1798190000", "1e9", "1798199083.7.5"] {
            assert_eq!(age(text), None, "{text}");
        }
    }

    #[test]
    fn a_traceparent_must_be_whole() {
        let id = "0123456789abcdef0123456789abcdef";
        let parse = |text: String| {
            parse_traceparent(text.as_bytes()).map(|trace| (trace.id.to_string(), trace.sampled))
        };
        assert_eq!(parse(format!("00-{id}-00000000000000a1-01")), Some((id.to_owned(), true)));
        assert_eq!(parse(format!("01-{id}-00000000000000a1-00-more")), Some((id.to_owned(), false)));
        assert_eq!(parse(format!("00-{id}-00000000000000a1")), None);
        assert_eq!(parse(format!("00-{:032}-00000000000000a1-01", 0)), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(1000))]

        #[test]
        fn neither_panics(text in "(t=)?[0-9]{0,21}(\\.[0-9]{0,30})?|[-0-9a-f+é]{0,60}|00-[0-9a-g]{32}-[01]{16}-0.|.*") {
            prop_assert!(parse_request_start(text.as_bytes(), WALL, SECOND).is_none_or(|age| age <= SECOND));
            prop_assert!(parse_traceparent(text.as_bytes()).is_none_or(|trace| text.to_lowercase().contains(&trace.id.to_string())));
        }
    }
}
