//! The headers by which a proxy tells the service about the client.

use http::header::{Entry, FORWARDED, HOST};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::fields::join;

pub const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
pub const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

/// Servers read the client's scheme from these, as well as from `X-Forwarded-Proto`.
pub const SCHEME_HEADERS: [&str; 7] = [
    "forwarded",
    "front-end-https",
    "x-forwarded-protocol",
    "x-forwarded-scheme",
    "x-forwarded-ssl",
    "x-scheme",
    "x-url-scheme",
];
/// Servers and frameworks believe these, and all that begin with `x-forwarded`, when they come from loopback.
const OTHER_CLAIMS: [&str; 16] = [
    "cf-connecting-ip",
    "client-ip",
    "fastly-client-ip",
    "forwarded-for",
    "true-client-ip",
    "x-client-ip",
    "x-cluster-client-ip",
    "x-envoy-external-address",
    "x-original-forwarded-for",
    "x-original-host",
    "x-original-uri",
    "x-original-url",
    "x-real-ip",
    "x-remote-addr",
    "x-rewrite-url",
    "x-script-name",
];

/// Removes all that only a trusted proxy may say. CGI and WSGI read an underscore as a hyphen, and gunicorn takes
/// `SCRIPT_NAME` for its own setting, so no name with an underscore stays either.
pub fn strip_claims(headers: &mut HeaderMap) {
    let is_claim = |name: &str| {
        name.starts_with("x-forwarded")
            || name.contains('_')
            || SCHEME_HEADERS.contains(&name)
            || OTHER_CLAIMS.contains(&name)
    };
    let claims: Vec<HeaderName> = headers.keys().filter(|name| is_claim(name.as_str())).cloned().collect();
    for name in claims {
        headers.remove(name);
    }
}

/// A load balancer in front knows the original scheme and host better than we do, so its values stay.
pub fn add(headers: &mut HeaderMap, client_address: &HeaderValue, is_secure: bool, may_name_scheme: bool) {
    match headers.entry(FORWARDED_FOR) {
        Entry::Vacant(entry) => drop(entry.insert(client_address.clone())),
        Entry::Occupied(mut entry) => {
            let chain = join(entry.iter().chain([client_address]), b", ");
            entry.insert(chain.unwrap_or_else(|| client_address.clone()));
        }
    }
    // gunicorn refuses a request whose scheme headers disagree.
    if !(may_name_scheme && claims_other_scheme(headers, is_secure)) {
        let scheme = if is_secure {
            const { HeaderValue::from_static("https") }
        } else {
            const { HeaderValue::from_static("http") }
        };
        headers.entry(FORWARDED_PROTO).or_insert(scheme);
    }
    if let Some(host) = headers.get(HOST).cloned() {
        headers.entry(FORWARDED_HOST).or_insert(host);
    }
}

fn claims_other_scheme(headers: &HeaderMap, is_secure: bool) -> bool {
    let differs =
        |word: &str| ["https", "wss", "ssl", "on"].contains(&word.trim_matches([' ', '"'])) != is_secure;
    headers.iter().filter(|(name, _)| SCHEME_HEADERS.contains(&name.as_str())).any(|(name, value)| {
        let value = value.to_str().unwrap_or_default().to_ascii_lowercase();
        if name == FORWARDED {
            value.split([';', ',']).filter_map(|pair| pair.trim().strip_prefix("proto=")).any(differs)
        } else {
            differs(&value)
        }
    })
}
