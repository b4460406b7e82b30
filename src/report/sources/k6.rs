//! k6's results, which have a point for each metric of each request.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::reading::Reading;
use super::{cells, status};
use crate::base::time::MILLISECOND;

const REQUEST_METRICS: [&str; 2] = ["http_req_duration", "grpc_req_duration"];

/// Whether this metric's points are samples. Unless one metric is `chosen`, the durations of all requests are.
pub fn is_wanted(reading: &mut Reading<'_>, metric: &str, chosen: Option<&str>) -> bool {
    if metric == "dropped_iterations" {
        reading.note("k6 ran out of virtual users and dropped iterations, so the slowest moments have too few samples.");
    }
    chosen.map_or(REQUEST_METRICS.contains(&metric), |chosen| chosen == metric)
}

/// k6 has one tag for the statuses of both protocols, and 0 is gRPC's success and HTTP's failure.
pub fn is_grpc(metric: &str) -> bool {
    metric.starts_with("grpc_")
}

#[derive(Deserialize)]
struct K6Line<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    metric: Cow<'a, str>,
    data: Data<'a>,
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(rename = "type")]
    kind: Option<&'a str>,
    #[serde(borrow)]
    time: Option<Cow<'a, str>>,
    value: Option<f64>,
    tags: Option<Tags<'a>>,
}

#[derive(Deserialize)]
struct Tags<'a> {
    status: Option<&'a str>,
}

pub fn add_json(reading: &mut Reading<'_>, line: &str) -> Result<()> {
    let K6Line { kind, metric, data } = serde_json::from_str(line)?;
    if !is_wanted(reading, &metric, reading.options.column.as_deref()) {
        return Ok(());
    }
    if kind != "Point" {
        ensure!(
            !matches!(data.kind, Some("counter" | "rate")),
            "k6's {metric} counts events, and holds no durations"
        );
        return Ok(());
    }
    let time = cells::duration(data.value.context("the point has no value")?, MILLISECOND)?;
    let outcome = status::of_sample(data.tags.and_then(|tags| tags.status), is_grpc(&metric))?;
    reading.sample(data.time.as_deref().and_then(cells::date), time, outcome)
}
