//! Who may see the details: templates, dependencies' addresses, and the ids of requests and traces.
//! Everybody may see the figures.

use std::net::IpAddr;

use http::HeaderMap;
use http::header::{AUTHORIZATION, HOST, VIA};
use http::uri::Authority;

use crate::wire::forwarded;
use crate::wire::token::AdminToken;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Details,
    /// The sentence tells the caller what is missing, and how to get it.
    FiguresOnly(&'static str),
}

impl Access {
    pub fn of(peer: IpAddr, headers: &HeaderMap, token: Option<&AdminToken>) -> Self {
        match token {
            _ if is_local(peer, headers) => Access::Details,
            Some(token) if token.is_in(headers) => Access::Details,
            Some(_) if headers.contains_key(AUTHORIZATION) => Access::FiguresOnly(
                "Endpoints, addresses and the ids of requests are withheld, because the admin_token is wrong.",
            ),
            Some(_) => Access::FiguresOnly(
                "Endpoints, addresses and the ids of requests are withheld. Give the admin_token, or ask on loopback.",
            ),
            None => Access::FiguresOnly(
                "Endpoints, addresses and the ids of requests are withheld. Ask on loopback, as through a port-forward, or set \
                 admin_token on the proxy and give it.",
            ),
        }
    }
}

/// Loopback alone proves too little. Any web page can reach it by a name of its own that points there, which then shows
/// in `Host`. And a mesh's proxy passes the whole cluster's requests on from there, with a forwarding header.
fn is_local(peer: IpAddr, headers: &HeaderMap) -> bool {
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    peer.to_canonical().is_loopback()
        && host.is_some_and(|host| names_loopback(host.host()))
        && !headers.keys().any(|name| name == VIA || forwarded::is_claim(name.as_str()))
}

fn names_loopback(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host.trim_end_matches('.').eq_ignore_ascii_case("localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_machine_needs_the_token_whatever_host_it_names() {
        let token: AdminToken = "secret".parse().unwrap();
        let mut headers = HeaderMap::from_iter([(HOST, "localhost:9925".parse().unwrap())]);
        let sees = |peer: &str, headers: &HeaderMap| {
            Access::of(peer.parse().unwrap(), headers, Some(&token)) == Access::Details
        };
        assert!(sees("::ffff:127.0.0.1", &headers) && !sees("10.0.0.7", &headers));
        headers.insert("x-real-ip", "203.0.113.9".parse().unwrap());
        assert!(!sees("127.0.0.1", &headers));
        token.add_to(&mut headers);
        assert!(sees("10.0.0.7", &headers));
    }
}
