//! Which peers may speak for their clients.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use http::HeaderMap;
use ipnet::IpNet;

use crate::wire::forwarded::FORWARDED_FOR;

const LOOPBACK: [&str; 2] = ["127.0.0.0/8", "::1/128"];
/// Besides RFC 1918's, these are the ranges from which platforms' load balancers come: shared address space,
/// link-local and unique local addresses.
const PRIVATE: [&str; 7] = [
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "169.254.0.0/16",
    "fc00::/7",
    "fe80::/10",
];
const ALL: [&str; 2] = ["0.0.0.0/0", "::/0"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrustedProxies(pub Vec<IpNet>);

/// The peers whose claims have been logged as dropped.
#[derive(Default)]
pub struct Strangers {
    has_named_public: AtomicBool,
    has_named_private: AtomicBool,
}

impl Strangers {
    /// The log names the first such peer. A scanner may well come before the load balancer that the operator has
    /// forgotten, so the first with a private address is named too.
    #[cold]
    pub fn note_dropped_claim(&self, peer: IpAddr, claim: &str) {
        static OURS: LazyLock<TrustedProxies> =
            LazyLock::new(|| TrustedProxies::named("private").unwrap_or_default());
        let has_named = if OURS.contains(peer) { &self.has_named_private } else { &self.has_named_public };
        if !has_named.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                %peer,
                claim,
                "what a peer says of its client is dropped; if it is your load balancer, add it to trusted_proxies"
            );
        }
    }
}

impl TrustedProxies {
    /// The ranges for which a word of the settings stands.
    pub fn named(word: &str) -> Option<Self> {
        let ranges = match word.to_ascii_lowercase().as_str() {
            "none" => Vec::new(),
            "loopback" => LOOPBACK.to_vec(),
            "private" => [&LOOPBACK[..], &PRIVATE].concat(),
            "all" => ALL.to_vec(),
            _ => return None,
        };
        ranges.into_iter().map(|range| range.parse().ok()).collect::<Option<Vec<IpNet>>>().map(TrustedProxies)
    }

    /// The last address in `X-Forwarded-For` that is no trusted proxy's, since anybody can write those before it. If all
    /// are trusted, it is the first.
    pub fn client_behind(&self, headers: &HeaderMap) -> Option<IpAddr> {
        let lines = headers.get_all(&FORWARDED_FOR).iter().rev();
        let hops = lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(',')).map(str::trim);
        let address =
            |hop: &str| hop.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip())).ok();
        let mut client = None;
        for hop in hops.map_while(address) {
            client = Some(hop);
            if !self.contains(hop) {
                break;
            }
        }
        client
    }

    /// An IPv4 peer on an IPv6 socket matches a range that is written either way.
    pub fn contains(&self, peer: IpAddr) -> bool {
        let mapped = |range: &IpNet| match (range, peer.to_canonical()) {
            (IpNet::V6(range), IpAddr::V4(peer)) => {
                range.prefix_len() >= 96 && range.contains(&peer.to_ipv6_mapped())
            }
            _ => false,
        };
        self.0.iter().any(|range| range.contains(&peer.to_canonical()) || mapped(range))
    }
}
