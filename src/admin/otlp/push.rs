//! When each signal is pushed. All of it runs beside the admin port, and no worker ever waits for it.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{Metric, ResourceMetrics, ScopeMetrics};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::delivery::{Batch, Delivery};
use super::messages::{scope, text};
use super::metrics::{self, Totals};
use super::settings::Settings;
use super::spans;
use crate::admin::export::PushCounts;
use crate::admin::source::{Depth, Monitored};
use crate::measure::{Miss, Misses};
use crate::sys::clock;
use crate::sys::spare_time::SpareTime;

const SPAN_INTERVAL: Duration = Duration::from_secs(5);
/// Spans that could not be delivered for this long are dropped.
const SPAN_PATIENCE: Duration = Duration::from_secs(300);

pub struct Pusher {
    settings: Settings,
    resource: Resource,
    metrics: Delivery,
    traces: Delivery,
    spare_time: SpareTime,
    stop: CancellationToken,
    has_ended: Cell<bool>,
}

impl Pusher {
    /// The instance is named by this machine and the traffic's `port`, unless the variables name it.
    pub fn new(mut settings: Settings, port: u16) -> Result<Self> {
        let instance = format!("{}:{port}", rustix::system::uname().nodename().to_string_lossy());
        for (key, value) in [("service.name", "truetail"), ("service.instance.id", &instance)] {
            settings.resource.entry(key.to_owned()).or_insert_with(|| value.to_owned());
        }
        let attributes = settings.resource.iter().map(|(key, value)| text(key, value)).collect();
        Ok(Pusher {
            resource: Resource { attributes, ..Resource::default() },
            metrics: Delivery::new("metrics", &settings, &settings.metrics_headers)?,
            traces: Delivery::new("traces", &settings, &settings.traces_headers)?,
            settings,
            spare_time: SpareTime::new(),
            stop: CancellationToken::new(),
            has_ended: Cell::new(false),
        })
    }

    pub fn counts(&self) -> Vec<(&'static str, PushCounts)> {
        vec![("metrics", self.metrics.counts.get()), ("traces", self.traces.counts.get())]
    }

    /// Has all that is left pushed once more. `has_ended` says when that is done.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.get()
    }

    pub async fn run(&self, proxy: &impl Monitored, take_misses: impl Fn() -> Misses) {
        tokio::join!(self.push_metrics(proxy), self.push_spans(proxy, take_misses));
        self.has_ended.set(true);
    }

    /// Gives whether it was stopped first.
    async fn wait_until(&self, moment: Instant) -> bool {
        self.stop.run_until_cancelled(sleep_until(moment)).await.is_none()
    }

    /// Each push counts from the last totals that got through. So nothing is lost, and nothing piles up.
    async fn push_metrics(&self, proxy: &impl Monitored) {
        let interval = Duration::from_nanos(self.settings.interval);
        let mut delivered = Arc::new(Totals::at_start(clock::wall()));
        // A delta may have arrived although no answer came. Only if it is sent again unchanged can the receiver tell.
        let mut in_doubt = None;
        let mut due = Instant::now() + interval;
        loop {
            let is_stopped = self.wait_until(due).await;
            due = Instant::now() + interval;
            let is_repeated = in_doubt.is_some();
            let made = match in_doubt.take() {
                Some(earlier) => Ok(earlier),
                None => self.collect(proxy, delivered.clone()).await,
            };
            match made {
                Ok((batch, totals)) => match self.metrics.send(&batch).await {
                    Some(wait) => {
                        due = Instant::now() + wait;
                        in_doubt = self.settings.is_delta.then_some((batch, totals));
                    }
                    None => delivered = Arc::new(totals),
                },
                Err(error) => warn!(%error, "cannot make the metrics for OTLP"),
            }
            if is_stopped && (!is_repeated || in_doubt.is_some()) {
                return;
            }
        }
    }

    async fn collect(
        &self,
        proxy: &impl Monitored,
        earlier: Arc<Totals>,
    ) -> std::io::Result<(Batch, Totals)> {
        self.stop.run_until_cancelled(proxy.refresh()).await;
        let (observation, at) = (proxy.observe(Depth::Totals), clock::wall());
        let (resource, Settings { is_delta, is_gzipped, .. }) = (self.resource.clone(), &self.settings);
        let (is_delta, is_gzipped) = (*is_delta, *is_gzipped);
        let encode = move |_| {
            let (metrics, totals) = metrics::since(&earlier, &observation.families(), at, is_delta);
            let points = metrics.iter().map(points_of).sum();
            let scope_metrics =
                vec![ScopeMetrics { scope: Some(scope()), metrics, ..ScopeMetrics::default() }];
            let all = ResourceMetrics {
                resource: Some(resource.clone()),
                scope_metrics,
                ..ResourceMetrics::default()
            };
            Ok((
                Batch::of(&ExportMetricsServiceRequest { resource_metrics: vec![all] }, points, is_gzipped)?,
                totals,
            ))
        };
        self.spare_time.run(encode).await?
    }

    async fn push_spans(&self, proxy: &impl Monitored, take_misses: impl Fn() -> Misses) {
        loop {
            let is_last = self.wait_until(Instant::now() + SPAN_INTERVAL).await;
            let Misses { kept, left_out } = take_misses();
            self.traces.count(|counts| counts.over_limit += left_out);
            if !kept.is_empty() {
                match self.spans_of(kept, proxy).await {
                    Ok(batch) => self.deliver_spans(&batch).await,
                    Err(error) => warn!(%error, "cannot make the spans for OTLP"),
                }
            }
            if is_last {
                return;
            }
        }
    }

    async fn spans_of(&self, misses: Vec<Miss>, proxy: &impl Monitored) -> std::io::Result<Batch> {
        let observation = proxy.observe(Depth::Details);
        let (resource, is_gzipped) = (self.resource.clone(), self.settings.is_gzipped);
        let encode = move |_| {
            let templates = observation.details.templates();
            let span = |miss: &Miss| {
                spans::of(miss, &observation.snapshot.routes[miss.route].name, templates.as_ref())
            };
            let spans: Vec<Span> = misses.iter().map(span).collect();
            let scope_spans = vec![ScopeSpans { scope: Some(scope()), spans, ..ScopeSpans::default() }];
            let all =
                ResourceSpans { resource: Some(resource.clone()), scope_spans, ..ResourceSpans::default() };
            Batch::of(&ExportTraceServiceRequest { resource_spans: vec![all] }, misses.len(), is_gzipped)
        };
        self.spare_time.run(encode).await?
    }

    /// Meanwhile, further misses wait in the ledger, which keeps only so many.
    async fn deliver_spans(&self, batch: &Batch) {
        let give_up = Instant::now() + SPAN_PATIENCE;
        while let Some(wait) = self.traces.send(batch).await {
            let is_last = self.stop.is_cancelled();
            let again = Instant::now() + wait;
            self.wait_until(again).await;
            if is_last || again > give_up {
                return self.traces.count(|counts| counts.undelivered += batch.items);
            }
        }
    }
}

fn points_of(metric: &Metric) -> usize {
    match &metric.data {
        Some(Data::Gauge(gauge)) => gauge.data_points.len(),
        Some(Data::Sum(sum)) => sum.data_points.len(),
        Some(Data::ExponentialHistogram(histogram)) => histogram.data_points.len(),
        _ => 0,
    }
}
