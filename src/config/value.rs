//! Reads single values. Each complaint says what to write instead.

use std::fmt::Display;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::str::FromStr;

use bytesize::ByteSize;
use ipnet::IpNet;

use crate::base::time::{Nanos, SECOND, from_duration};
use crate::measure::{Code, GrpcStatus, MAX_NAME_LENGTH};
use crate::proxy::TrustedProxies;

type Result<T> = std::result::Result<T, String>;

const MAX_TIME: Nanos = 7 * 24 * 3600 * SECOND;

pub fn time(text: &str) -> Result<Nanos> {
    match text.parse::<f64>() {
        Ok(0.0) => return Ok(0),
        Ok(0.0..1e15) => return Err(format!("a time needs a unit; write \"{text}s\" or \"{text}ms\"")),
        _ => {}
    }
    let time = humantime::parse_duration(text)
        .map_err(|_| "not a time; write it like \"250ms\", \"1.5s\" or \"2m\"")?;
    Some(from_duration(time))
        .filter(|time| *time <= MAX_TIME)
        .ok_or_else(|| "the longest time is \"7d\"".to_owned())
}

pub fn positive_time(text: &str) -> Result<Nanos> {
    Some(time(text)?).filter(|time| *time > 0).ok_or_else(|| "it must be longer than zero".to_owned())
}

pub fn size(range: RangeInclusive<u64>) -> impl Fn(&str) -> Result<usize> {
    move |text| {
        if text.parse::<f64>().is_ok() {
            return Err("a size needs a unit; write it like \"64KiB\"".to_owned());
        }
        let size = text.parse::<ByteSize>().ok().filter(|size| range.contains(&size.0));
        size.map(|size| size.0 as usize).ok_or_else(|| {
            format!("write a size from {} to {}", ByteSize(*range.start()), ByteSize(*range.end()))
        })
    }
}

pub fn whole<T: FromStr + PartialOrd + Display>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T> {
    move |text| {
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("write a whole number from {} to {}", range.start(), range.end()))
    }
}

/// Also accepts one word, such as `auto`, in place of a value, and gives `None` for it.
pub fn or_word<T>(
    word: &'static str,
    parse: impl Fn(&str) -> Result<T>,
) -> impl Fn(&str) -> Result<Option<T>> {
    move |text| {
        if text.eq_ignore_ascii_case(word) {
            Ok(None)
        } else {
            parse(text).map(Some).map_err(|problem| format!("{problem}, or \"{word}\""))
        }
    }
}

pub fn ratio(text: &str) -> Result<f64> {
    let ratio = text.parse::<f64>().ok().filter(|ratio| *ratio > 0.0 && *ratio < 1.0);
    ratio.ok_or_else(|| "write a number between 0 and 1, such as 0.99 for 99%".to_owned())
}

pub fn switch(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "on" | "yes" | "1" => Ok(true),
        "false" | "off" | "no" | "0" => Ok(false),
        _ => Err("write true or false".to_owned()),
    }
}

pub fn choice<T: Copy>(choices: &[(&str, T)]) -> impl Fn(&str) -> Result<T> {
    move |text| {
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<&str>>().join(", ");
        found.map(|(_, value)| *value).ok_or_else(|| format!("the choices are {}", names()))
    }
}

pub fn name(text: &str) -> Result<String> {
    let fits = (1..=MAX_NAME_LENGTH).contains(&text.len()) && !text.contains(char::is_control);
    fits.then(|| text.to_owned())
        .ok_or_else(|| format!("a name has 1 to {MAX_NAME_LENGTH} bytes, and no control characters"))
}

pub fn code(text: &str) -> Result<Code> {
    let http = text.parse().ok().filter(|status| (100..=999).contains(status)).map(Code::Http);
    let code = http.or_else(|| GrpcStatus::from_label(&text.to_ascii_uppercase()).map(Code::Grpc));
    code.ok_or_else(|| "write HTTP statuses such as 404, or gRPC ones such as \"NOT_FOUND\"".to_owned())
}

pub fn method(text: &str) -> Result<http::Method> {
    text.to_ascii_uppercase().parse().map_err(|_| "write methods such as \"GET\"".to_owned())
}

pub fn address_ranges(text: &str) -> Result<Vec<IpNet>> {
    if let Some(named) = TrustedProxies::named(text) {
        return Ok(named.0);
    }
    let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    range.map(|range| vec![range]).map_err(|_| {
        "write an address, a range such as \"10.0.0.0/8\", or loopback, private, all or none".to_owned()
    })
}

pub fn listen_address(text: &str) -> Result<SocketAddr> {
    if let Ok(port) = text.parse() {
        return Ok(SocketAddr::from(([127, 0, 0, 1], port)));
    }
    if let Some(port) = text.strip_prefix(':').and_then(|port| port.parse().ok()) {
        return Ok((Ipv6Addr::UNSPECIFIED, port).into());
    }
    let address = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    address.ok_or_else(|| {
        "write an address of this machine, like \"127.0.0.1:8080\", or \":8080\" for every interface"
            .to_owned()
    })
}
