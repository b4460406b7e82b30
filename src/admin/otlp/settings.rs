//! What OpenTelemetry's usual variables say about how to push.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

use crate::base::time::{MILLISECOND, Nanos};
use crate::proxy::upstream::client::Url;

/// The first is for both signals. These hold secrets.
pub const HEADER_VARIABLES: [&str; 3] =
    ["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_METRICS_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"];
const MILLISECONDS: std::ops::RangeInclusive<u64> = 100..=86_400_000;

#[derive(Clone)]
pub struct Settings {
    pub url: Url,
    pub metrics_headers: HeaderMap,
    pub traces_headers: HeaderMap,
    pub resource: BTreeMap<String, String>,
    pub interval: Nanos,
    pub timeout: Nanos,
    pub is_delta: bool,
    pub is_gzipped: bool,
    pub authorities: Option<PathBuf>,
}

impl Settings {
    pub fn new(url: Url, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        // The specification takes an empty variable for an unset one.
        let variable =
            |name: &str| variable(name).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let time = |name: &str, default: u64| {
            let millis = variable(name).map_or(Some(default), |text| text.parse().ok());
            let millis = millis.filter(|millis| MILLISECONDS.contains(millis));
            millis
                .map(|millis| millis * MILLISECOND)
                .with_context(|| format!("{name} must be milliseconds, from 100 to a day's"))
        };
        let is_on = |name: &str, off: &str, on: &[&str]| match variable(name).map(|text| text.to_lowercase())
        {
            Some(word) if on.contains(&word.as_str()) => Ok(true),
            Some(word) if word != off => bail!("{name} must be {off} or {}", on[0]),
            _ => Ok(false),
        };
        let headers = |own: &str| {
            let name = if variable(own).is_some() { own } else { HEADER_VARIABLES[0] };
            let parsed = headers(&variable(name).unwrap_or_default());
            parsed.with_context(|| {
                format!("{name} must be like name=value,other=value, with valid names and values")
            })
        };
        let attributes = pairs(&variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default());
        let mut resource: BTreeMap<String, String> = attributes
            .context("OTEL_RESOURCE_ATTRIBUTES must be like key=value,other=value")?
            .into_iter()
            .collect();
        resource.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name)));
        Ok(Settings {
            url,
            metrics_headers: headers(HEADER_VARIABLES[1])?,
            traces_headers: headers(HEADER_VARIABLES[2])?,
            resource,
            interval: time("OTEL_METRIC_EXPORT_INTERVAL", 60_000)?,
            timeout: time("OTEL_EXPORTER_OTLP_TIMEOUT", 10_000)?,
            is_delta: is_on(
                "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE",
                "cumulative",
                &["delta", "lowmemory"],
            )?,
            is_gzipped: is_on("OTEL_EXPORTER_OTLP_COMPRESSION", "none", &["gzip"])?,
            authorities: variable("OTEL_EXPORTER_OTLP_CERTIFICATE").map(PathBuf::from),
        })
    }
}

/// The values are percent-encoded.
fn pairs(text: &str) -> Option<Vec<(String, String)>> {
    let pair = |pair: &str| {
        let (key, value) = pair.split_once('=')?;
        Some((key.trim().to_owned(), percent_decode_str(value.trim()).decode_utf8().ok()?.into_owned()))
    };
    text.split(',').filter(|pair| !pair.trim().is_empty()).map(pair).collect()
}

fn headers(text: &str) -> Option<HeaderMap> {
    let header = |(name, value): (String, String)| {
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name).ok()?, value))
    };
    pairs(text)?.into_iter().map(header).collect()
}
