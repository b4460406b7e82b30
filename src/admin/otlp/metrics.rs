//! Turns the families of a scrape into OTLP's metrics, as totals or as what has been added since the last push.

use std::collections::{BTreeMap, HashMap};

use opentelemetry_proto::tonic::metrics::v1::exponential_histogram_data_point::Buckets;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, ExponentialHistogram, ExponentialHistogramDataPoint, Gauge, Metric,
    NumberDataPoint, Sum, number_data_point,
};

use super::messages::text;
use crate::admin::export::{Families, Family, Labels, Values};
use crate::base::time::Nanos;
use crate::measure::Histogram;

/// What a counter or a histogram had counted.
#[derive(Clone, Debug, Default)]
struct Total {
    sum: f64,
    zeros: u64,
    /// By Prometheus's index.
    buckets: Vec<(i32, u64)>,
}

/// All series' totals at a moment, in nanoseconds since 1970.
#[derive(Debug)]
pub struct Totals {
    at: Nanos,
    series: HashMap<(String, Labels), Total>,
}

impl Totals {
    pub fn at_start(at: Nanos) -> Self {
        Totals { at, series: HashMap::new() }
    }
}

struct Push<'a> {
    families: &'a Families,
    earlier: &'a Totals,
    now: Totals,
    is_delta: bool,
}

/// Gives the metrics from `earlier` until `at`, and the totals that the next push must count from.
pub fn since(earlier: &Totals, families: &Families, at: Nanos, is_delta: bool) -> (Vec<Metric>, Totals) {
    // A series that misses a push, as the service's CPU does while it restarts, must not begin again at zero.
    let now = Totals { at: if is_delta { at } else { earlier.at }, series: earlier.series.clone() };
    let mut push = Push { families, earlier, now, is_delta };
    let metrics = families.all.iter().filter_map(|family| push.metric(family, at)).collect();
    (metrics, push.now)
}

/// Prometheus turns these back into the names of a scrape. Only a duration can lose its unit and still be unique.
fn name_and_unit(name: &str) -> (String, &'static str) {
    let units = [("_seconds", "s"), ("_bytes", "By")];
    let unit = units.into_iter().find(|(suffix, _)| name.ends_with(suffix)).map_or("", |(_, unit)| unit);
    (name.replace("_duration_seconds", "_duration").replace('_', "."), unit)
}

impl Push<'_> {
    fn metric(&mut self, family: &Family, at: Nanos) -> Option<Metric> {
        let attributes = |labels: &Labels| labels.iter().map(|(key, value)| text(key, value)).collect();
        let start_time_unix_nano = self.earlier.at;
        let number = |labels: &Labels, value: f64| NumberDataPoint {
            attributes: attributes(labels),
            start_time_unix_nano,
            time_unix_nano: at,
            value: Some(number_data_point::Value::AsDouble(value)),
            ..NumberDataPoint::default()
        };
        let aggregation_temporality =
            if self.is_delta { AggregationTemporality::Delta } else { AggregationTemporality::Cumulative }
                .into();
        let data = match &family.values {
            Values::Gauges(series) => {
                let known = series.iter().filter(|(_, value)| !value.is_nan());
                Data::Gauge(Gauge { data_points: some(known.map(|(labels, value)| number(labels, *value)))? })
            }
            Values::Counters(series) => {
                let point = |(labels, sum): &(Labels, f64)| {
                    Some(number(
                        labels,
                        self.added(family, labels, Total { sum: *sum, ..Total::default() })?.sum,
                    ))
                };
                let data_points = some(series.iter().filter_map(point))?;
                Data::Sum(Sum { data_points, aggregation_temporality, is_monotonic: true })
            }
            Values::Histograms(series) => {
                let layout = &self.families.buckets;
                let point = |(labels, each): &(Labels, Histogram)| {
                    let total = Total {
                        sum: each.sum_seconds(),
                        zeros: each.zeros(),
                        buckets: each.native(layout).collect(),
                    };
                    let added = self.added(family, labels, total)?;
                    Some(ExponentialHistogramDataPoint {
                        attributes: attributes(labels),
                        start_time_unix_nano,
                        time_unix_nano: at,
                        count: added.zeros + added.buckets.iter().map(|(_, count)| count).sum::<u64>(),
                        sum: Some(added.sum),
                        scale: layout.native_schema.into(),
                        zero_count: added.zeros,
                        positive: Some(dense(&added.buckets)),
                        ..ExponentialHistogramDataPoint::default()
                    })
                };
                let data_points = some(series.iter().filter_map(point))?;
                Data::ExponentialHistogram(ExponentialHistogram { data_points, aggregation_temporality })
            }
        };
        let (name, unit) = name_and_unit(&family.name);
        Some(Metric {
            name,
            description: family.help.to_owned(),
            unit: unit.to_owned(),
            data: Some(data),
            metadata: Vec::new(),
        })
    }

    /// A delta in which nothing was added is left out.
    fn added(&mut self, family: &Family, labels: &Labels, total: Total) -> Option<Total> {
        if !self.is_delta {
            return Some(total);
        }
        let key = (family.name.clone(), labels.clone());
        // A total that has fallen has begun again.
        let before = self
            .earlier
            .series
            .get(&key)
            .filter(|before| before.sum <= total.sum)
            .cloned()
            .unwrap_or_default();
        let counted: BTreeMap<i32, u64> = before.buckets.into_iter().collect();
        let buckets = total
            .buckets
            .iter()
            .map(|(index, count)| (*index, count.saturating_sub(*counted.get(index).unwrap_or(&0))));
        let added = Total {
            sum: total.sum - before.sum,
            zeros: total.zeros.saturating_sub(before.zeros),
            buckets: buckets.filter(|(_, count)| *count > 0).collect(),
        };
        self.now.series.insert(key, total);
        (added.sum > 0.0 || added.zeros > 0 || !added.buckets.is_empty()).then_some(added)
    }
}

fn some<T>(points: impl Iterator<Item = T>) -> Option<Vec<T>> {
    Some(points.collect::<Vec<T>>()).filter(|points| !points.is_empty())
}

/// OTLP names a bucket by its lower bound, and Prometheus by its upper one.
fn dense(buckets: &[(i32, u64)]) -> Buckets {
    let first = buckets.first().map_or(1, |(index, _)| *index);
    let mut bucket_counts = Vec::new();
    for (index, count) in buckets {
        bucket_counts.resize((index - first) as usize, 0);
        bucket_counts.push(*count);
    }
    Buckets { offset: first - 1, bucket_counts }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_that_misses_a_push_goes_on_from_its_last_total() {
        let buckets = crate::measure::Buckets { bounds: Vec::new(), native_schema: 5 };
        let mut totals = Totals::at_start(0);
        let mut deltas = Vec::new();
        for (at, seconds) in (1..).zip([Some(100.0), None, Some(103.0)]) {
            let mut families = Families { all: Vec::new(), buckets: buckets.clone(), classic_buckets: false };
            families.number("service_cpu_seconds_total", "", seconds);
            let metrics;
            (metrics, totals) = since(&totals, &families, at, true);
            for metric in metrics {
                let Some(Data::Sum(sum)) = metric.data else { panic!("{metric:?}") };
                deltas.extend(sum.data_points[0].value);
            }
        }
        assert_eq!(deltas, [100.0, 3.0].map(number_data_point::Value::AsDouble));
    }
}
