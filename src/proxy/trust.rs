//! Which peers may speak for their clients.

use std::net::{IpAddr, SocketAddr};

use http::HeaderMap;
use ipnet::IpNet;

use crate::wire::forwarded::FORWARDED_FOR;

#[derive(Clone, Debug, PartialEq)]
pub enum TrustedProxies {
    Everyone,
    Only(Vec<IpNet>),
}

impl TrustedProxies {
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
        let TrustedProxies::Only(ranges) = self else { return true };
        let mapped = |range: &IpNet| match (range, peer.to_canonical()) {
            (IpNet::V6(range), IpAddr::V4(peer)) => {
                range.prefix_len() >= 96 && range.contains(&peer.to_ipv6_mapped())
            }
            _ => false,
        };
        ranges.iter().any(|range| range.contains(&peer.to_canonical()) || mapped(range))
    }
}
