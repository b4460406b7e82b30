//! The requests that `ramp` draws from: those of a log, or lines of method and path.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, bail, ensure};
use http::Method;
use http::uri::PathAndQuery;
use serde::Deserialize;

use super::json_lines::{self, LineKind};
use super::{opening, proxy_logs};
use crate::base::{files, text};

/// Of more, a fair sample of so many is kept.
const MAX_REQUESTS: usize = 100_000;
const MAX_TARGET_LENGTH: usize = 2048;

#[derive(Debug, Default)]
pub struct Mix {
    pub requests: Vec<(Method, PathAndQuery)>,
    /// All of the file's requests, and those of them that are never sent: for their method, and for their target.
    pub count: u64,
    pub of_other_methods: u64,
    pub unsendable: u64,
}

struct Sampler<'a> {
    mix: Mix,
    /// This is `None` where all are wanted.
    methods: Option<&'a [Method]>,
    random: fastrand::Rng,
}

impl Sampler<'_> {
    fn add(&mut self, method: &str, target: &str) {
        let mix = &mut self.mix;
        mix.count += 1;
        let is_wanted = |method: &Method| self.methods.is_none_or(|wanted| wanted.contains(method));
        let Some(method) = method.parse().ok().filter(is_wanted) else { return mix.of_other_methods += 1 };
        // Logs have these escapes.
        let target = target.replace("\\u0026", "&").replace("\\/", "/").replace("\\x", "%");
        let is_path = target.starts_with('/') && target.len() <= MAX_TARGET_LENGTH;
        let Some(target) = target.parse().ok().filter(|_| is_path) else { return mix.unsendable += 1 };
        if mix.requests.len() < MAX_REQUESTS {
            mix.requests.push((method, target));
        } else {
            let place = self.random.u64(..mix.count - mix.of_other_methods - mix.unsendable);
            if let Some(kept) = mix.requests.get_mut(place as usize) {
                *kept = (method, target);
            }
        }
    }
}

/// Sending a logged request again must do no harm, so without `methods` only GET and HEAD are taken from a log.
pub fn read_mix(input: impl Read, pattern: Option<&str>, methods: Option<&[Method]>) -> Result<Mix> {
    let (start, input) = opening::open(input)?;
    let safe = [Method::GET, Method::HEAD];
    let random = fastrand::Rng::with_seed(0);
    let mut sampler = Sampler { mix: Mix::default(), methods: methods.or(Some(&safe)), random };
    if let Some(kind) = json_lines::recognise(&start) {
        add_json_lines(&mut sampler, kind, input)?;
    } else if let Some(mut format) = proxy_logs::recognise(&start, pattern)? {
        proxy_logs::scan(&mut format, input, |entry| {
            sampler.add(entry.method, entry.target);
            Ok(())
        })?;
    } else {
        sampler.methods = methods;
        add_list(&mut sampler, input)?;
    }
    let Mix { count, of_other_methods, .. } = sampler.mix;
    match sampler.mix.requests.len() {
        0 if of_other_methods > 0 => bail!(
            "none of its {} has a method that is sent; name them with --methods",
            text::several(count, "request")
        ),
        0 => bail!("it holds no request that could be sent"),
        _ => Ok(sampler.mix),
    }
}

fn add_list(sampler: &mut Sampler<'_>, input: impl BufRead) -> Result<()> {
    for line in files::lines(input) {
        let (number, line) = line?;
        let (method, target) = match line.split_whitespace().collect::<Vec<&str>>()[..] {
            [first, ..] if first.starts_with('#') => continue,
            [target] => ("GET", target),
            [method, target] => (method, target),
            _ => ("", ""),
        };
        ensure!(
            method.bytes().all(|byte| byte.is_ascii_alphabetic()) && target.starts_with('/'),
            "line {number} is not like `GET /users/7`, and the file is no log that truetail knows; for nginx's or Apache's, give --pattern"
        );
        let escaped = percent_encoding::utf8_percent_encode(target, percent_encoding::CONTROLS).to_string();
        escaped
            .parse::<PathAndQuery>()
            .with_context(|| format!("line {number} has a path that must be percent-encoded"))?;
        sampler.add(&method.to_uppercase(), &escaped);
    }
    Ok(())
}

/// What truetail's access log, vegeta and k6 say of a request. k6 has it under `data.tags`.
#[derive(Deserialize)]
struct JsonLine {
    kind: Option<String>,
    method: Option<String>,
    #[serde(alias = "url")]
    path: Option<String>,
    metric: Option<String>,
    #[serde(alias = "tags")]
    data: Option<Box<JsonLine>>,
}

fn add_json_lines(sampler: &mut Sampler<'_>, kind: LineKind, input: impl BufRead) -> Result<()> {
    for line in files::lines(input) {
        // `report` accounts for the lines that are no requests. A mix is the same without them.
        let Ok(line) = serde_json::from_str::<JsonLine>(&line?.1) else { continue };
        let request = match kind {
            LineKind::AccessLog => Some(line).filter(|line| line.kind.as_deref() == Some("request")),
            LineKind::Vegeta => Some(line),
            LineKind::K6 if line.metric.as_deref() != Some("http_req_duration") => None,
            LineKind::K6 => line.data.and_then(|data| data.data).map(|tags| *tags),
        };
        if let Some(JsonLine { method: Some(method), path: Some(url), .. }) = request {
            sampler.add(&method, proxy_logs::target_of(&url));
        }
    }
    Ok(())
}
