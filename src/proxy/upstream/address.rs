//! Where the service is.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use http::uri::Authority;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheme {
    Http,
    Https,
    H2c,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub scheme: Scheme,
    pub location: Location,
    /// The `Host` of a request that came without one.
    pub authority: Authority,
    /// Only a port was given, so the service may be on either loopback address.
    pub is_bare_port: bool,
}

impl Address {
    /// Whether DNS can move the service to another address.
    pub fn is_named(&self) -> bool {
        matches!(&self.location, Location::Tcp { host, .. } if host != "localhost" && host.parse::<IpAddr>().is_err())
    }

    /// The addresses that need no look-up. An image may have no `/etc/hosts`, so `localhost` is one of those.
    pub fn fixed_addresses(&self) -> Vec<SocketAddr> {
        match &self.location {
            Location::Tcp { host, port } if self.is_bare_port || host == "localhost" => {
                vec![(Ipv4Addr::LOCALHOST, *port).into(), (Ipv6Addr::LOCALHOST, *port).into()]
            }
            Location::Tcp { host, port } => {
                host.parse().into_iter().map(|ip| SocketAddr::new(ip, *port)).collect()
            }
            Location::Unix(_) => Vec::new(),
        }
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORMS: &str =
            "write a port, host:port, http://host:port, https://host:port, h2c://host:port or unix:PATH";
        if let Some(path) = text.strip_prefix("unix:").filter(|path| !path.is_empty()) {
            let path = path.strip_prefix("//").unwrap_or(path);
            std::os::unix::net::SocketAddr::from_pathname(path)
                .map_err(|error| format!("bad socket path: {error}"))?;
            let authority = Authority::from_static("localhost");
            let location = Location::Unix(path.into());
            return Ok(Address { scheme: Scheme::Http, location, authority, is_bare_port: false });
        }
        let (scheme, default_port, rest) = match text.split_once("://") {
            None => (Scheme::Http, None, text),
            Some((scheme, rest)) => match scheme.to_ascii_lowercase().as_str() {
                "http" => (Scheme::Http, Some(80), rest),
                "https" => (Scheme::Https, Some(443), rest),
                "h2c" => (Scheme::H2c, Some(80), rest),
                _ => return Err(format!("unknown scheme; {FORMS}")),
            },
        };
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        if rest.contains(['/', '?', '#', '@']) {
            return Err(
                "requests keep their own path and credentials; give only the host and the port".to_owned()
            );
        }
        let bare_port = rest.strip_prefix(':').or(text.parse::<u32>().is_ok().then_some(text));
        let rest = bare_port.map_or_else(|| rest.to_owned(), |port| format!("127.0.0.1:{port}"));
        let authority: Authority = rest.parse().map_err(|_| format!("not an address; {FORMS}"))?;
        let port = if authority.host() == rest {
            default_port
        } else {
            authority.port_u16().filter(|port| *port > 0)
        };
        let port = port.ok_or("it needs a host and a port from 1 to 65535, as in 127.0.0.1:3000")?;
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        Ok(Address {
            scheme,
            location: Location::Tcp { host, port },
            authority,
            is_bare_port: bare_port.is_some(),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.location, self.scheme) {
            (Location::Unix(path), _) => write!(f, "unix:{}", path.display()),
            (_, Scheme::Http) => write!(f, "http://{}", self.authority),
            (_, Scheme::Https) => write!(f, "https://{}", self.authority),
            (_, Scheme::H2c) => write!(f, "h2c://{}", self.authority),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_each_form_and_refuses_what_would_be_guessed() {
        let tcp = |host: &str, port| Location::Tcp { host: host.to_owned(), port };
        for (text, location) in [
            ("app:3000", tcp("app", 3000)),
            (":3000", tcp("127.0.0.1", 3000)),
            ("3000", tcp("127.0.0.1", 3000)),
            ("https://app/", tcp("app", 443)),
            ("h2c://[::1]:50051", tcp("::1", 50051)),
            ("unix:///run/app.sock", Location::Unix("/run/app.sock".into())),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().location, location);
        }
        for text in ["", "app", "70000", "http://app:99999", "app:0", "ftp://app", "http://app/api", "unix:"]
        {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(1000))]

        #[test]
        fn never_panics_and_reads_what_it_prints(text in "(unix:|https?://|h2c://)?[a1:\\[\\]/.@é %]{0,12}") {
            if let Ok(address) = text.parse::<Address>() {
                prop_assert!(address.to_string().parse::<Address>().is_ok() || text.starts_with("unix:"));
            }
        }
    }
}
