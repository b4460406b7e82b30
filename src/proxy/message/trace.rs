//! The trace that a request belongs to.

use crate::measure::{Trace, TraceId};

/// Reads a W3C `traceparent`: version, trace id, parent id and flags, in hexadecimal.
pub fn parse_traceparent(value: &[u8]) -> Option<Trace> {
    let mut fields = std::str::from_utf8(value).ok()?.split('-');
    let mut field = |digits: usize| {
        let text = fields
            .next()
            .filter(|text| text.len() == digits && text.bytes().all(|c| c.is_ascii_hexdigit()))?;
        u128::from_str_radix(text, 16).ok()
    };
    let version = field(2)?;
    let id = field(32)?;
    let parent = field(16)?;
    let flags = field(2)?;
    let valid = version != 0xff && id != 0 && parent != 0 && (version > 0 || fields.next().is_none());
    valid.then_some(Trace { id: TraceId(id.to_be_bytes()), parent: parent as u64, sampled: flags & 1 == 1 })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
        fn the_id_is_one_that_the_header_has(text in "[-0-9a-f+é]{0,60}|00-[0-9a-g]{32}-[01]{16}-0.|.*") {
            prop_assert!(parse_traceparent(text.as_bytes()).is_none_or(|trace| text.to_lowercase().contains(&trace.id.to_string())));
        }
    }
}
