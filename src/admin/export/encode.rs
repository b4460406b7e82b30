//! Writes families with `prometheus-client`.
//!
//! That crate's `Exemplar` cannot be built from outside it, so exemplars are added to what it gives back.

use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::prometheus_protobuf::prometheus_data_model as model;
use prometheus_client::encoding::{
    DescriptorEncoder, MetricEncoder, NativeHistogram, NativeHistogramBuckets, NoLabelSet,
    prometheus_protobuf, prometheus_text, text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use prost::Message;

use super::family::{Families, Values};
use super::negotiate::Format;
use super::observation::Observation;
use crate::base::time::seconds;
use crate::measure::{Exemplar, Histogram};
use crate::sys::clock;

/// This is below one nanosecond, so that the zero bucket holds only true zeros. Prometheus takes a threshold of 0 on
/// an empty histogram to mean that it is not native.
const ZERO_THRESHOLD: f64 = 1.0 / (1u64 << 31) as f64;

/// An exemplar holds the id of a trace, which not every scraper may see.
pub fn encode(
    observation: &Observation,
    format: Format,
    has_exemplars: bool,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let families = Arc::new(observation.families());
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Scrape { families: families.clone(), format }));
    match format {
        Format::Text => prometheus_text::encode(&mut LineWriter::new(out, std::iter::empty()), &registry)?,
        Format::OpenMetrics => {
            let exemplars = bucket_exemplars(&families).take_while(|_| has_exemplars);
            text::encode(&mut LineWriter::new(out, exemplars), &registry)?
        }
        Format::Protobuf => {
            let mut encoded = prometheus_protobuf::encode(&registry)?;
            if has_exemplars {
                add_protobuf_exemplars(&mut encoded, &families);
            }
            for family in encoded {
                out.write_all(&family.encode_length_delimited_to_vec())?;
            }
        }
    }
    Ok(())
}

#[derive(Debug)]
struct Scrape {
    families: Arc<Families>,
    format: Format,
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for family in &self.families.all {
            let kind = match family.values {
                Values::Counters(_) => MetricType::Counter,
                Values::Gauges(_) => MetricType::Gauge,
                Values::Histograms(_) => MetricType::Histogram,
            };
            let mut encoder = encoder.encode_descriptor(&family.name, family.help, None, kind)?;
            match &family.values {
                Values::Counters(series) => series.iter().try_for_each(|(labels, value)| {
                    encoder.encode_family(labels)?.encode_counter::<NoLabelSet, f64, f64>(value, None)
                }),
                Values::Gauges(series) => series
                    .iter()
                    .try_for_each(|(labels, value)| encoder.encode_family(labels)?.encode_gauge(value)),
                Values::Histograms(series) => series.iter().try_for_each(|(labels, each)| {
                    self.encode_histogram(encoder.encode_family(labels)?, each)
                }),
            }?;
        }
        Ok(())
    }
}

impl Scrape {
    fn encode_histogram(&self, mut encoder: MetricEncoder<'_>, histogram: &Histogram) -> fmt::Result {
        let buckets = &self.families.buckets;
        let sum = histogram.sum_seconds();
        let count = histogram.count();
        let classic = match self.format {
            _ if self.families.classic_buckets => histogram.classic(buckets),
            Format::Protobuf => Vec::new(),
            Format::Text | Format::OpenMetrics => vec![(f64::INFINITY, count)],
        };
        if self.format != Format::Protobuf {
            return encoder.encode_histogram::<NoLabelSet>(sum, count, &classic, None);
        }
        let (spans, deltas) = spans_and_deltas(histogram.native(buckets));
        let native = NativeHistogram {
            schema: buckets.native_schema.into(),
            zero_threshold: ZERO_THRESHOLD,
            zero_count: histogram.zeros(),
            negative: NativeHistogramBuckets { spans: &[], deltas: &[] },
            positive: NativeHistogramBuckets { spans: &spans, deltas: &deltas },
            created: None,
        };
        encoder.encode_histogram_with_native::<NoLabelSet>(sum, count, &classic, None, native)
    }
}

/// Runs of adjacent buckets as (gap, length), and each count as its difference from the one before.
fn spans_and_deltas(buckets: impl Iterator<Item = (i32, u64)>) -> (Vec<(i32, u32)>, Vec<i64>) {
    let mut spans = Vec::<(i32, u32)>::new();
    let mut deltas = Vec::new();
    let mut next = 0;
    let mut previous = 0;
    for (index, count) in buckets {
        match spans.last_mut() {
            Some((_, length)) if index == next => *length += 1,
            _ => spans.push((index - next, 1)),
        }
        deltas.push(count as i64 - previous);
        next = index + 1;
        previous = count as i64;
    }
    if spans.is_empty() {
        // An empty span marks an empty histogram as native.
        spans.push((0, 0));
    }
    (spans, deltas)
}

/// The histograms, in the order in which they are encoded.
fn histograms(families: &Families) -> impl Iterator<Item = &Histogram> {
    let all = families.all.iter().filter_map(|family| match &family.values {
        Values::Histograms(series) => Some(series),
        Values::Counters(_) | Values::Gauges(_) => None,
    });
    all.flatten().map(|(_, histogram)| histogram)
}

/// For each line of a bucket, in order, its exemplar if it has one.
fn bucket_exemplars(families: &Families) -> impl Iterator<Item = Option<&Exemplar>> {
    histograms(families).flat_map(|histogram| {
        let exemplars = histogram.exemplars();
        if families.classic_buckets {
            (0..=families.buckets.bounds.len()).map(|index| exemplars.get(&index)).collect()
        } else {
            vec![exemplars.values().max_by_key(|exemplar| exemplar.ended)]
        }
    })
}

/// Passes a text format on line by line, and ends each bucket's line with the next of `exemplars`.
struct LineWriter<W, E> {
    out: W,
    exemplars: E,
    line: String,
}

impl<'a, W: Write, E: Iterator<Item = Option<&'a Exemplar>>> LineWriter<W, E> {
    fn new(out: W, exemplars: E) -> Self {
        LineWriter { out, exemplars, line: String::new() }
    }

    fn end_line(&mut self) -> io::Result<()> {
        self.out.write_all(self.line.as_bytes())?;
        let is_bucket = self.line.split_once('{').is_some_and(|(name, _)| name.ends_with("_bucket"));
        if is_bucket && let Some(exemplar) = self.exemplars.next().flatten() {
            let at =
                clock::to_wall(exemplar.ended).duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
            write!(self.out, " # {{trace_id=\"{}\"}} {} {at:.3}", exemplar.trace, seconds(exemplar.time))?;
        }
        self.line.clear();
        self.out.write_all(b"\n")
    }
}

impl<'a, W: Write, E: Iterator<Item = Option<&'a Exemplar>>> fmt::Write for LineWriter<W, E> {
    fn write_str(&mut self, mut text: &str) -> fmt::Result {
        while let Some((end, rest)) = text.split_once('\n') {
            self.line.push_str(end);
            self.end_line().map_err(|_| fmt::Error)?;
            text = rest;
        }
        self.line.push_str(text);
        Ok(())
    }
}

fn add_protobuf_exemplars(encoded: &mut [model::MetricFamily], families: &Families) {
    let convert = |exemplar: &Exemplar| model::Exemplar {
        label: vec![model::LabelPair { name: "trace_id".to_owned(), value: exemplar.trace.to_string() }],
        value: seconds(exemplar.time),
        timestamp: Some(clock::to_wall(exemplar.ended).into()),
    };
    let targets = encoded
        .iter_mut()
        .flat_map(|family| &mut family.metric)
        .filter_map(|metric| metric.histogram.as_mut());
    for (target, histogram) in targets.zip(histograms(families)) {
        for (index, bucket) in target.bucket.iter_mut().enumerate() {
            bucket.exemplar = histogram.exemplars().get(&index).map(convert);
        }
        // Prometheus drops an exemplar that is older than the one before it.
        let mut by_time: Vec<&Exemplar> = histogram.exemplars().values().collect();
        by_time.sort_by_key(|exemplar| exemplar.ended);
        target.exemplars = by_time.into_iter().map(convert).collect();
    }
}
