//! Sends one signal's messages, and says from the answer what to do next, as OTLP's specification has it.

use std::cell::Cell;
use std::io::Write;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use tracing::{info, warn};

use super::settings::Settings;
use crate::admin::export::PushCounts;
use crate::base::text::printable;
use crate::proxy::upstream::client::{Client, Order};

const MAX_REPLY_SIZE: usize = 64 << 10;
const MAX_CAUSE_LENGTH: usize = 200;
/// The wait before another attempt doubles from one second up to so many times.
const MOST_DOUBLINGS: u32 = 5;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub struct Delivery {
    signal: &'static str,
    client: Client,
    pub counts: Cell<PushCounts>,
    /// The attempts in a row that were not wholly taken.
    failures: Cell<u32>,
}

/// What is sent in one request.
pub struct Batch {
    body: Bytes,
    /// Its data points or spans.
    pub items: u64,
}

impl Batch {
    pub fn of(message: &impl Message, items: usize, is_gzipped: bool) -> std::io::Result<Self> {
        let mut body = message.encode_to_vec();
        if is_gzipped {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&body)?;
            body = encoder.finish()?;
        }
        Ok(Batch { body: body.into(), items: items as u64 })
    }
}

impl Delivery {
    /// `signal` is `metrics` or `traces`.
    pub fn new(signal: &'static str, settings: &Settings, headers: &HeaderMap) -> Result<Self> {
        let base = settings.url.target.path().trim_end_matches('/');
        let base = base.trim_end_matches("/v1/metrics").trim_end_matches("/v1/traces");
        let query = settings.url.target.query().map_or(String::new(), |query| format!("?{query}"));
        let mut url = settings.url.clone();
        url.target = format!("{base}/v1/{signal}{query}").parse()?;
        let mut client = Client::new(&url, settings.authorities.as_deref())?;
        client.method = Method::POST;
        client.timeout = settings.timeout;
        client
            .headers
            .insert(USER_AGENT, HeaderValue::from_static(concat!("truetail/", env!("CARGO_PKG_VERSION"))));
        client.headers.extend(headers.clone());
        client.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        client
            .headers
            .extend(settings.is_gzipped.then_some((CONTENT_ENCODING, HeaderValue::from_static("gzip"))));
        Ok(Delivery { signal, client, counts: Cell::default(), failures: Cell::new(0) })
    }

    /// Gives how long to wait, if the batch may be sent again. Otherwise it is done with, taken or not.
    pub async fn send(&self, batch: &Batch) -> Option<Duration> {
        let order = Order { body: batch.body.clone(), ..self.client.usual() };
        let (head, body) = match self.client.ask(&order, MAX_REPLY_SIZE).await {
            Ok(reply) => reply,
            Err(error) => return Some(self.note_failure(&format!("{error:#}"))),
        };
        if head.status.is_success() {
            self.note_success(&body, batch);
            return None;
        }
        // The body may repeat a header that was not accepted, so it is not logged.
        let wait = self.note_failure(&format!("it answered {}", head.status));
        if !matches!(head.status.as_u16(), 429 | 502 | 503 | 504) {
            self.count(|counts| counts.rejected += batch.items);
            return None;
        }
        Some(retry_after(&head.headers).map_or(wait, |asked| asked.clamp(wait, LONGEST_RETRY_AFTER)))
    }

    pub fn count(&self, change: impl FnOnce(&mut PushCounts)) {
        let mut counts = self.counts.get();
        change(&mut counts);
        self.counts.set(counts);
    }

    /// The answer to metrics has the same fields as that to spans.
    fn note_success(&self, body: &[u8], batch: &Batch) {
        let partial = ExportTraceServiceResponse::decode(body).ok().and_then(|answer| answer.partial_success);
        match partial.filter(|partial| partial.rejected_spans > 0) {
            Some(partial) => {
                self.count(|counts| {
                    counts.rejected += partial.rejected_spans.unsigned_abs().min(batch.items)
                });
                let said: String =
                    self.without_secrets(partial.error_message).chars().take(MAX_CAUSE_LENGTH).collect();
                self.note_failure(&format!(
                    "it rejected {} of {}: {}",
                    partial.rejected_spans,
                    batch.items,
                    printable(&said)
                ));
            }
            None if self.failures.take() > 0 => {
                info!(signal = self.signal, "the OTLP receiver takes everything again")
            }
            None => {}
        }
    }

    fn without_secrets(&self, text: String) -> String {
        let secrets = self.client.headers.values().filter(|value| value.is_sensitive());
        let words = secrets.filter_map(|value| value.to_str().ok()).flat_map(str::split_whitespace);
        words.fold(text, |text, word| text.replace(word, "(hidden)"))
    }

    /// Only the first of a run is logged. Gives the wait before another attempt, with jitter.
    fn note_failure(&self, cause: &str) -> Duration {
        self.count(|counts| counts.failures += 1);
        let earlier = self.failures.replace(self.failures.get().saturating_add(1));
        if earlier == 0 {
            warn!(signal = self.signal, cause, "a push to the OTLP receiver failed");
        }
        Duration::from_secs(1 << earlier.min(MOST_DOUBLINGS)).mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}
