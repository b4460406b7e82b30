//! Which peers may speak for their clients.

use std::net::IpAddr;

use ipnet::IpNet;

#[derive(Clone, Debug, PartialEq)]
pub enum TrustedProxies {
    Everyone,
    Only(Vec<IpNet>),
}

impl TrustedProxies {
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
