//! What the fields of one line mean, and the request that they add up to.

use std::net::{IpAddr, SocketAddr};

use super::endings;
use super::moments::Moments;
use crate::base::time::{MILLISECOND, Nanos, SECOND, from_seconds, seconds};
use crate::measure::Reason;
use crate::report::sources::cells;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    Ignored,
    Client,
    /// Its first address is the client's.
    ForwardedFor,
    Start,
    End,
    /// The method, the target and the protocol.
    Request,
    Method,
    Target,
    /// A path that may have been rewritten. It stands in for a target that is missing.
    Path,
    Status,
    /// Traefik 2 has none for a reply of its own, which may be a 404 or a 503.
    ServiceStatus,
    /// Unless it is told to write milliseconds, Caddy writes a whole number only for nanoseconds.
    SecondsOrNanos,
    /// The whole time, in this unit.
    Duration(Nanos),
    /// The seconds of each attempt at the service, as in `0.012, 0.003 : 0.001`.
    UpstreamTimes,
    /// Something else that nginx writes for each attempt.
    UpstreamList,
    /// One of ALB's three times in seconds, or -1 where it did not come to that.
    Part,
    /// HAProxy's five times, of which the last is the whole.
    Timers,
    TerminationState,
    ResponseFlags,
    RequestId,
}

/// One request. All that a line does not say is empty.
#[derive(Debug, Default)]
pub struct Entry<'a> {
    pub method: &'a str,
    /// The path with its query.
    pub target: &'a str,
    /// It is 0 where no reply was sent.
    pub status: Option<u16>,
    pub client: Option<IpAddr>,
    pub request_id: Option<&'a str>,
    /// The line was written before the reply had ended.
    pub is_early: bool,
    pub lacks_status: bool,
    start: Option<f64>,
    end: Option<f64>,
    duration: Option<Nanos>,
    /// The text of a duration whose unit has been guessed.
    pub guessed: &'a str,
    upstream_time: Option<Nanos>,
    parts: Option<Nanos>,
    lacks_part: bool,
    is_forwarded: bool,
    state: &'a str,
    flags: &'a str,
}

fn duration(text: &str, unit: Nanos) -> Option<Nanos> {
    let with_unit = || humantime::parse_duration(text).ok().map(|time| time.as_secs_f64() / seconds(unit));
    cells::duration(text.parse().ok().or_else(with_unit)?, unit).ok()
}

fn address(text: &str) -> Option<IpAddr> {
    let with_port = || text.parse::<SocketAddr>().ok().map(|address| address.ip());
    // HAProxy puts no brackets around an IPv6 address.
    text.parse().ok().or_else(with_port).or_else(|| text.rsplit_once(':')?.0.parse().ok())
}

/// ALB and HTTP/2 have the whole URL, and a pattern may have the host right before the path.
pub fn target_of(text: &str) -> &str {
    if text.starts_with('/') {
        return text;
    }
    match text.split_once("://") {
        Some((_, rest)) => rest.find('/').map_or("/", |at| &rest[at..]),
        None => text.find('/').map_or(text, |at| &text[at..]),
    }
}

impl<'a> Entry<'a> {
    /// Gives `None` if the text cannot be such a field, so that the line is of another format.
    pub fn set(&mut self, field: Field, text: &'a str, moments: &mut Moments) -> Option<()> {
        let is_absent = matches!(text, "" | "-" | "-1" | "null");
        match field {
            Field::Status if is_absent => self.status = Some(0),
            Field::ServiceStatus => {
                self.lacks_status = is_absent;
                self.set(Field::Status, text, moments)?;
            }
            // The proxy has answered by itself.
            Field::UpstreamTimes if is_absent => self.upstream_time = Some(0),
            Field::Part if is_absent => self.lacks_part = true,
            _ if is_absent => {}
            Field::Ignored | Field::UpstreamList => {}
            Field::Client if self.is_forwarded => {}
            Field::Client => self.client = address(text),
            Field::ForwardedFor => {
                let first = text.split(',').next().and_then(address);
                self.is_forwarded = first.is_some();
                self.client = first.or(self.client);
            }
            Field::Start => self.start = Some(moments.read(text)?),
            Field::End => self.end = Some(moments.read(text)?),
            Field::Request => {
                let (method, rest) = text.split_once(' ').unwrap_or((text, ""));
                self.method = method;
                self.target = target_of(rest.rsplit_once(' ').map_or(rest, |(target, _)| target));
            }
            Field::Path if !self.target.is_empty() => {}
            Field::SecondsOrNanos => {
                self.guessed = text;
                let is_nanos = text.len() > 3 && text.bytes().all(|byte| byte.is_ascii_digit());
                self.duration = Some(duration(text, if is_nanos { 1 } else { SECOND })?);
            }
            Field::Method => self.method = text,
            Field::Target | Field::Path => self.target = target_of(text),
            Field::Status => {
                self.status = Some(text.parse().ok().filter(|code| matches!(code, 0 | 9 | 100..1000))?)
            }
            Field::Duration(unit) => self.duration = Some(duration(text, unit)?),
            Field::UpstreamTimes => {
                let mut attempts = text.split([',', ':', ' ']).filter(|each| !matches!(*each, "" | "-"));
                let add = |sum: Nanos, each: &str| Some(sum.saturating_add(duration(each, SECOND)?));
                self.upstream_time = Some(attempts.try_fold(0, add)?);
            }
            Field::Part => self.parts = Some(self.parts.unwrap_or(0) + duration(text, SECOND)?),
            Field::Timers => {
                let whole = text.split('/').nth(4)?;
                self.is_early = whole.starts_with('+');
                self.duration = Some(duration(whole, MILLISECOND)?);
            }
            Field::TerminationState => self.state = Some(text).filter(|state| state.len() == 4)?,
            Field::ResponseFlags => self.flags = text,
            Field::RequestId => self.request_id = Some(text),
        }
        Some(())
    }

    /// Where a part is missing, the others say nothing of how long the caller waited.
    pub fn duration(&self) -> Option<Nanos> {
        let between = || self.start.zip(self.end).map(|(start, end)| from_seconds(end - start));
        let of_parts = || if self.lacks_part { between() } else { self.parts };
        self.duration.or_else(of_parts).or(self.upstream_time)
    }

    /// `unit` stands in for one that has been guessed.
    pub fn duration_in(&self, unit: Option<Nanos>) -> Option<Nanos> {
        unit.and_then(|unit| duration(self.guessed, unit)).or_else(|| self.duration())
    }

    pub fn has_only_upstream_time(&self) -> bool {
        self.duration.is_none() && self.upstream_time.is_some()
    }

    /// In seconds since 1970.
    pub fn ended(&self) -> Option<f64> {
        self.end.or_else(|| Some(self.start? + seconds(self.duration()?)))
    }

    /// Why it was not served, as far as the line says. 499 is nginx's and Traefik's word for a caller who left, and
    /// 460 is ALB's.
    pub fn reason(&self) -> Option<Reason> {
        let by_status = || match self.status? {
            0 | 460 | 499 => Some(Reason::ClientLeft),
            429 => Some(Reason::RateLimited),
            _ => None,
        };
        endings::of_haproxy(self.state)
            .or_else(|| endings::of_envoy(self.flags, self.status))
            .or_else(by_status)
    }

    pub fn path(&self) -> &'a str {
        self.target.split_once('?').map_or(self.target, |(path, _)| path)
    }

    /// Proxies also log connections that sent nothing, or no HTTP. A format without a request's line cannot tell.
    pub fn is_malformed(&self) -> bool {
        let is_refused = matches!(self.status, Some(0 | 9 | 400 | 408));
        is_refused && !self.target.starts_with(['/', '*'])
    }
}
