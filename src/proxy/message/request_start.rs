//! When a request began: as a load balancer in front tells us, and as we tell the service.

use std::time::{SystemTime, UNIX_EPOCH};

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::base::time::Nanos;

const REQUEST_START: HeaderName = HeaderName::from_static("x-request-start");

/// Some agents take the digits for milliseconds, so there are three decimals, as in nginx's `t=${msec}`.
#[inline(never)]
pub fn set_request_start(headers: &mut HeaderMap, began: SystemTime) {
    let time = began.duration_since(UNIX_EPOCH).unwrap_or_default();
    if let Ok(value) = HeaderValue::try_from(format!("t={}.{:03}", time.as_secs(), time.subsec_millis())) {
        headers.insert(REQUEST_START, value);
    }
}

/// How long before `wall` (nanoseconds since 1970) the request began, by a value such as `t=1798199083.123`.
/// The number's size tells its unit.
#[inline(never)]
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
    use crate::base::time::{MILLISECOND, SECOND};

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

    proptest! {
        #![proptest_config(crate::testing::seeded(1000))]

        #[test]
        fn no_age_is_above_the_limit(text in "(t=)?[0-9]{0,21}(\\.[0-9]{0,30})?|.*") {
            prop_assert!(parse_request_start(text.as_bytes(), WALL, SECOND).is_none_or(|age| age <= SECOND));
        }
    }
}
