//! Reads the `[[dependency]]` tables, which give names to addresses.

use std::net::{IpAddr, Ipv6Addr};

use super::table::{Result, Table};
use super::value;

const MAX_ADDRESSES: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct NamedAddress {
    pub name: String,
    /// An IP address or a host's name. Without one, the port has this name on every host.
    pub host: Option<String>,
    pub port: u16,
}

pub fn named_addresses(tables: &[Table]) -> Result<Vec<NamedAddress>> {
    let mut all: Vec<NamedAddress> = Vec::new();
    for table in tables {
        let name = table.one("name", label)?;
        let setting = table.require("address")?;
        let addresses = setting.list(address)?;
        if !(1..=MAX_ADDRESSES).contains(&addresses.len()) {
            return Err(setting.error(format!("give 1 to {MAX_ADDRESSES} addresses")));
        }
        for (host, port) in addresses {
            if let Some(other) =
                all.iter().find(|each| each.host == host && each.port == port && each.name != name)
            {
                return Err(setting
                    .error(format!("the dependency {:?} has this address too; remove one", other.name)));
            }
            all.push(NamedAddress { name: name.clone(), host, port });
        }
    }
    Ok(all)
}

fn label(text: &str) -> Result<String, String> {
    match text {
        "other" => Err("that is the label of all that have none of their own; choose another".to_owned()),
        name => value::name(name),
    }
}

fn address(text: &str) -> Result<(Option<String>, u16), String> {
    let wrong =
        || "write it like \"db.internal:5432\", \"[fd00::7]:5432\", or \":5432\" for every host".to_owned();
    let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
    let port = port.parse().ok().filter(|port| *port > 0).ok_or_else(wrong)?;
    let in_brackets = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let is_name = host.chars().all(|each| each.is_ascii_alphanumeric() || matches!(each, '.' | '-' | '_'));
    match in_brackets.map(str::parse::<Ipv6Addr>) {
        Some(Ok(ip)) => Ok((Some(IpAddr::from(ip).to_canonical().to_string()), port)),
        None if is_name => Ok(((!host.is_empty()).then(|| host.to_ascii_lowercase()), port)),
        _ => Err(wrong()),
    }
}
