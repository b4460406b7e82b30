//! The headers by which a proxy tells the service about the client.

use std::net::IpAddr;

use http::header::{FORWARDED, HOST};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::wire::fields::join;

pub static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub static FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
pub static FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

/// Servers read the client's scheme from these, as well as from `X-Forwarded-Proto`.
const SCHEME_HEADERS: [&str; 7] = [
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

/// With underscores, these are the server's own variables (RFC 3875, 4.1) or the message's framing. gunicorn takes a
/// header `SCRIPT_NAME` for its own setting.
const SERVER_VARIABLES: [&str; 21] = [
    "auth-type",
    "content-length",
    "content-type",
    "document-root",
    "gateway-interface",
    "path-info",
    "path-translated",
    "query-string",
    "remote-addr",
    "remote-host",
    "remote-ident",
    "remote-port",
    "remote-user",
    "request-method",
    "request-uri",
    "script-filename",
    "script-name",
    "server-name",
    "server-port",
    "server-protocol",
    "transfer-encoding",
];

/// An address as `X-Forwarded-For` gives it.
pub fn address_value(address: IpAddr) -> HeaderValue {
    HeaderValue::try_from(address.to_string()).unwrap_or(HeaderValue::from_static("unknown"))
}

/// Whether a header of this name bears on those that we add.
pub fn is_earlier_hop(name: &str) -> bool {
    name.starts_with("x-forwarded") || SCHEME_HEADERS.contains(&name)
}

/// Whether only a trusted proxy may send a header of this name.
pub fn is_claim(name: &str) -> bool {
    let is_usual_claim = |name: &str| is_earlier_hop(name) || OTHER_CLAIMS.contains(&name);
    if memchr::memchr2(b'_', b'.', name.as_bytes()).is_none() {
        return is_usual_claim(name);
    }
    // CGI and WSGI cannot tell an underscore from a hyphen, and PHP cannot tell a dot from one either.
    let as_read = name.replace(['_', '.'], "-");
    is_usual_claim(&as_read) || SERVER_VARIABLES.contains(&as_read.as_str())
}

/// Removes all that only a trusted proxy may say, and gives the name of one such header if there was any.
pub fn strip_claims(headers: &mut HeaderMap) -> Option<HeaderName> {
    let mut claims: Vec<HeaderName> =
        headers.keys().filter(|name| is_claim(name.as_str())).cloned().collect();
    for name in &claims {
        headers.remove(name);
    }
    claims.pop()
}

/// What we say of a client for whom no earlier hop has spoken.
#[derive(Clone, Copy)]
pub struct FirstHop<'a> {
    pub client_address: &'a HeaderValue,
    pub is_secure: bool,
}

impl<'a> FirstHop<'a> {
    /// The fields that follow these `headers`. Writing them from here costs much less than adding them to the map.
    pub fn fields(self, headers: &'a HeaderMap) -> impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)> {
        let always = [(&FORWARDED_FOR, self.client_address), (&FORWARDED_PROTO, scheme(self.is_secure))];
        always.into_iter().chain(host(headers).map(|host| (&FORWARDED_HOST, host)))
    }

    /// Adds the fields that follow `headers` to a copy of those.
    pub fn add_to(self, copy: &mut HeaderMap, headers: &'a HeaderMap) {
        for (name, value) in self.fields(headers) {
            copy.append(name, value.clone());
        }
    }
}

/// A load balancer in front knows the original scheme and host better than we do, so its values stay.
#[inline(never)]
pub fn extend(headers: &mut HeaderMap, client_address: &HeaderValue, is_secure: bool) {
    let chain = join(headers.get_all(&FORWARDED_FOR).iter().chain([client_address]), b", ");
    headers.insert(&FORWARDED_FOR, chain.unwrap_or_else(|| client_address.clone()));
    // gunicorn refuses a request whose scheme headers disagree.
    if !headers.contains_key(&FORWARDED_PROTO) && !claims_other_scheme(headers, is_secure) {
        headers.append(&FORWARDED_PROTO, scheme(is_secure).clone());
    }
    if !headers.contains_key(&FORWARDED_HOST)
        && let Some(host) = host(headers).cloned()
    {
        headers.append(&FORWARDED_HOST, host);
    }
}

fn scheme(is_secure: bool) -> &'static HeaderValue {
    static HTTPS: HeaderValue = HeaderValue::from_static("https");
    static HTTP: HeaderValue = HeaderValue::from_static("http");
    if is_secure { &HTTPS } else { &HTTP }
}

/// Clients send it first, so a look at the names is quicker than a search.
fn host(headers: &HeaderMap) -> Option<&HeaderValue> {
    headers.iter().find(|(name, _)| *name == HOST).map(|(_, host)| host)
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
