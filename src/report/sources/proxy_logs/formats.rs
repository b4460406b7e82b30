//! The formats that are read unasked, as their makers document them, and which of them a file has.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::json::{self, Content, Keys};
use super::line::{Entry, Field};
use super::moments::Moments;
use super::pattern::Pattern;
use super::syntax::{self, nginx_variable};
use crate::base::time::MILLISECOND;

/// syslog, journald and container runtimes put at most so many words before a line.
const MOST_PREFIX_WORDS: usize = 10;
const LINES_TRIED: usize = 300;

/// Each has its name, what it leaves out of a request's time, and its layout.
const TEXT: [(&str, &str, &str); 6] = [
    (
        "ingress-nginx's log",
        NGINX_CLOCK,
        r#"$remote_addr - $_ [$time_local] "$request" $status $_ "$_" "$_" $_ $request_time [$_] ["#,
    ),
    (
        "Traefik's log",
        GO_CLOCK,
        r#"$remote_addr - $_ [$start] "$request" $service_status $_ "$_" "$_" $_ "$_" $_ ${millis}ms"#,
    ),
    (
        "HAProxy's log",
        "Its clock starts at a request's first byte, after the accept queue and TLS, and its times have no zone, so they are shown as UTC.",
        r#"$remote_addr [$start] $_ $_ $timers $status $_ $_ $_ $state $_"$request""#,
    ),
    (
        ENVOY,
        ENVOY_CLOCK,
        r#"[$start] "$request" $status $flags $_ $_ $millis $_ "$http_x_forwarded_for" "$_" "$request_id""#,
    ),
    (
        "Istio's log",
        ENVOY_CLOCK,
        r#"[$start] "$request" $status $flags $_ $_ "$_" $_ $_ $millis $_ "$http_x_forwarded_for" "$_" "$request_id""#,
    ),
    (
        "an ALB's log",
        "Its clock starts when it has the request, and stops at the reply's headers.",
        r#"$_ $msec $_ $remote_addr $_ $part $part $part $status $_ $_ $_ "$request" "$_" $_ $_ $_ "$request_id" "$_" "$_" $_ $start ""#,
    ),
];
const JSON: [(&str, &str, Keys); 4] = [
    (CADDY, GO_CLOCK, caddy_key),
    ("Traefik's log", GO_CLOCK, traefik_key),
    (ENVOY, ENVOY_CLOCK, envoy_key),
    ("nginx's log", NGINX_CLOCK, nginx_key),
];
const CADDY: &str = "Caddy's log";
const ENVOY: &str = "Envoy's log";
const COMMON_LOG: &str = r#"$remote_addr $_ $_ [$time_local] "$request" $status "#;
const NGINX_CLOCK: &str =
    "Its clock starts when it first reads from the request, after the accept queue and TLS.";
const ENVOY_CLOCK: &str =
    "Its clock starts when it begins to read the request, after the accept queue and TLS.";
const GO_CLOCK: &str = "Its clock starts once it has read the request's head.";

fn variable(name: &str) -> Field {
    match name {
        "start" => Field::Start,
        "millis" => Field::Duration(MILLISECOND),
        "service_status" => Field::ServiceStatus,
        "timers" => Field::Timers,
        "state" => Field::TerminationState,
        "flags" => Field::ResponseFlags,
        "part" => Field::Part,
        _ => nginx_variable(name),
    }
}

/// Caddy logs a failed request a second time, as an error with the same keys.
fn caddy_key(key: &str) -> Content {
    Content::Field(match key {
        "request" => return Content::Nested(caddy_request_key),
        "logger" => return Content::Sign("http.log.access"),
        "err_id" => return Content::Sign("no request's line has this key"),
        "ts" => Field::End,
        "status" => Field::Status,
        "duration" => Field::SecondsOrNanos,
        _ => Field::Ignored,
    })
}

fn caddy_request_key(key: &str) -> Content {
    Content::Field(match key {
        "remote_ip" | "client_ip" => Field::Client,
        "method" => Field::Method,
        "uri" => Field::Target,
        _ => Field::Ignored,
    })
}

fn traefik_key(key: &str) -> Content {
    Content::Field(match key {
        "StartUTC" | "StartLocal" => Field::Start,
        "ClientHost" => Field::Client,
        "RequestMethod" => Field::Method,
        "RequestPath" => Field::Target,
        "DownstreamStatus" => Field::Status,
        "Duration" => Field::Duration(1),
        _ => Field::Ignored,
    })
}

/// These are Istio's and Envoy Gateway's names.
fn envoy_key(key: &str) -> Content {
    Content::Field(match key {
        "start_time" => Field::Start,
        "downstream_remote_address" => Field::Client,
        "x_forwarded_for" | "x-forwarded-for" => Field::ForwardedFor,
        "method" => Field::Method,
        "path" | "x-envoy-origin-path" => Field::Target,
        "response_code" => Field::Status,
        "response_flags" => Field::ResponseFlags,
        "duration" => Field::Duration(MILLISECOND),
        "request_id" | "x-request-id" => Field::RequestId,
        _ => Field::Ignored,
    })
}

fn nginx_key(key: &str) -> Content {
    Content::Field(match key {
        "time" | "timestamp" | "@timestamp" | "ts" => Field::End,
        "method" => Field::Method,
        "path" => Field::Path,
        _ => nginx_variable(key),
    })
}

enum Layout {
    Text(Pattern),
    Json(Keys),
}

pub struct Format {
    pub name: &'static str,
    pub clock: &'static str,
    layout: Layout,
    /// Without this, it tells only which requests came.
    pub has_durations: bool,
    /// How many words stood before the last line that was read.
    prefix_words: usize,
    moments: Moments,
}

impl Format {
    fn new(name: &'static str, clock: &'static str, layout: Layout) -> Self {
        Format { name, clock, layout, has_durations: true, prefix_words: 0, moments: Moments::default() }
    }

    fn of_pattern(name: &'static str, clock: &'static str, pattern: Pattern) -> Self {
        let has_durations = pattern.has(|field| {
            matches!(field, Field::Duration(_) | Field::UpstreamTimes | Field::Timers | Field::Part)
        });
        Format { has_durations, ..Format::new(name, clock, Layout::Text(pattern)) }
    }

    pub fn has_requests(&self) -> bool {
        match &self.layout {
            Layout::Text(pattern) => {
                pattern.has(|field| matches!(field, Field::Request | Field::Target | Field::Path))
            }
            Layout::Json(_) => true,
        }
    }

    /// Gives `None` for a line of another kind. The line must be `unwrapped`.
    pub fn read<'a>(&mut self, line: &'a str) -> Option<Entry<'a>> {
        let Format { layout, moments, has_durations, .. } = self;
        let is_whole =
            |entry: &Entry<'_>| entry.status.is_some() && (!*has_durations || entry.duration().is_some());
        match layout {
            Layout::Json(keys) => {
                let (prefix, object) = line.split_at(line.find('{')?);
                let mut entry = json::read(object, *keys, moments).filter(is_whole)?;
                // Caddy's console format has the time before a tab.
                if let Some((stamp, _)) = prefix.split_once('\t').filter(|_| entry.ended().is_none()) {
                    entry.set(Field::End, stamp, moments);
                }
                Some(entry)
            }
            Layout::Text(pattern) => {
                let last = self.prefix_words;
                let others = (0..=MOST_PREFIX_WORDS).filter(|words| *words != last);
                let mut read =
                    |words: usize| pattern.read(after_words(line, words)?, moments).filter(is_whole);
                let (words, entry) =
                    [last].into_iter().chain(others).find_map(|words| Some((words, read(words)?)))?;
                self.prefix_words = words;
                Some(entry)
            }
        }
    }

    /// How many of a file's first lines it reads.
    fn fit(&mut self, start: &str) -> usize {
        // Many programs write a `status` and a `duration`, in any unit.
        let is_read = |line: &&str| {
            let line = unwrapped(line.trim());
            self.read(&line).is_some_and(|entry| match self.name {
                CADDY => !entry.method.is_empty(),
                ENVOY => entry.ended().is_some() || line.contains("response_flags"),
                _ => true,
            })
        };
        start.lines().take(LINES_TRIED).filter(is_read).count()
    }
}

fn after_words(line: &str, words: usize) -> Option<&str> {
    (0..words).try_fold(line, |rest, _| Some(rest.split_once([' ', '\t'])?.1.trim_start()))
}

/// Docker's own log files have each line inside an object.
pub fn unwrapped(line: &str) -> Cow<'_, str> {
    #[derive(Deserialize)]
    struct Wrapped {
        log: String,
    }
    let wrapped =
        line.starts_with(r#"{"log":""#).then(|| serde_json::from_str::<Wrapped>(line).ok()).flatten();
    wrapped.map_or(line.into(), |wrapped| wrapped.log.trim().to_owned().into())
}

/// The format of the user's `pattern`, or else the known one that reads most of a file's first lines.
pub fn recognise(start: &str, pattern: Option<&str>) -> Result<Option<Format>> {
    if let Some(text) = pattern {
        let pattern = syntax::parse(text).context("--pattern cannot be read")?;
        ensure!(
            pattern.has(|field| field == Field::Status),
            "--pattern has no $status or %>s, and without statuses a failure would pass for a quick request"
        );
        let clock = "Its clock starts when that server reads the request, after the accept queue and TLS.";
        return Ok(Some(Format::of_pattern("a log of the given pattern", clock, pattern)));
    }
    let mut known = Vec::from(JSON.map(|(name, clock, keys)| Format::new(name, clock, Layout::Json(keys))));
    for (name, clock, layout) in TEXT {
        known.push(Format::of_pattern(name, clock, syntax::with_variables(layout, variable)?));
    }
    let fits = known.into_iter().map(|mut format| (format.fit(start), format));
    if let Some((_, format)) = fits.filter(|(fit, _)| *fit > 0).rev().max_by_key(|(fit, _)| *fit) {
        return Ok(Some(format));
    }
    let mut common = Format::of_pattern("a common log", "", syntax::with_variables(COMMON_LOG, variable)?);
    let is_haproxys_tcp_log =
        start.lines().take(LINES_TRIED).any(|line| line.contains(" haproxy[") && line.contains(" ["));
    let mut untimed =
        Format { has_durations: false, ..Format::new("nginx's log", "", Layout::Json(nginx_key)) };
    if start.contains("\"request") && !start.contains("\"histogram_unit\"") && untimed.fit(start) > 0 {
        return Ok(Some(untimed));
    }
    match common.fit(start) {
        0 if is_haproxys_tcp_log => {
            bail!("it is from HAProxy, and has no requests; add `option httplog` to its frontend")
        }
        0 => Ok(None),
        _ => Ok(Some(common)),
    }
}
