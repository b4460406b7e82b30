//! The headers that concern one connection only, and that a proxy must not pass on (RFC 9110, 7.6.1).

use http::header::{CONNECTION, HOST, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::wire::fields::tokens;

pub const NAMES: [&str; 7] =
    ["connection", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade", "http2-settings"];

/// Removes these headers, and those that `Connection` names. `Host` stays, even if it is named.
pub fn strip(headers: &mut HeaderMap) {
    while let Some(name) = first(headers).cloned() {
        if name == CONNECTION {
            strip_named(headers);
        }
        headers.remove(name);
    }
}

fn strip_named(headers: &mut HeaderMap) {
    // The two usual values name nothing that could be left.
    let is_list = |value: &&HeaderValue| *value != "keep-alive" && *value != "close";
    let mut named = Vec::new();
    for list in headers.get_all(CONNECTION).iter().filter(is_list) {
        named.extend(tokens(list).filter_map(|token| HeaderName::from_bytes(token).ok()));
    }
    for name in named.into_iter().filter(|name| name != HOST) {
        headers.remove(name);
    }
}

pub fn has_any(headers: &HeaderMap) -> bool {
    first(headers).is_some()
}

fn first(headers: &HeaderMap) -> Option<&HeaderName> {
    headers.keys().find(|name| NAMES.contains(&name.as_str()))
}

/// Does the same, but passes an upgrade on.
pub fn strip_for_upgrade(headers: &mut HeaderMap) {
    let protocols: Vec<HeaderValue> = headers.get_all(UPGRADE).iter().cloned().collect();
    strip(headers);
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.extend(protocols.into_iter().map(|protocol| (UPGRADE, protocol)));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(500))]

        #[test]
        fn no_hop_header_survives_and_no_other_is_lost(
            fields in prop::collection::vec(("connection|te|upgrade|keep-alive|host|x-a|x-b", "(x-a|X-B|host|close|[ ,;é\"]){0,5}"), 0..8),
        ) {
            let mut headers: HeaderMap =
                fields.iter().map(|(name, value)| (name.parse().unwrap(), HeaderValue::from_bytes(value.as_bytes()).unwrap())).collect();
            strip(&mut headers);
            let named = |name: &str| {
                let lists = fields.iter().filter(|(each, _)| each == "connection");
                name != "host" && lists.flat_map(|(_, list)| list.split(',')).any(|token| token.trim().eq_ignore_ascii_case(name))
            };
            let kept = fields.iter().filter(|(name, _)| !NAMES.contains(&name.as_str()) && !named(name));
            prop_assert_eq!(headers.len(), kept.count());
        }
    }
}
