//! An endpoint, as a snapshot holds it. A path appears here only as its template.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::hdr_encoding;
use super::summary_json::{Times, read_times};
use crate::base::time::{from_seconds, seconds};
use crate::diagnose::requests::{PhaseSeconds, by_phase};
use crate::measure::{self, EndpointSummary, Outcome, Percentiles, Phase, StreamSummary, Tally};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Endpoint {
    pub method: String,
    pub template: String,
    pub operation: Option<String>,
    pub route: Option<String>,
    count: u64,
    in_flight: u64,
    misses: u64,
    overdue: u64,
    #[serde(default)]
    oldest_in_flight_seconds: f64,
    outcomes: IndexMap<String, u64>,
    phase_seconds: PhaseSeconds,
    miss_phase_seconds: PhaseSeconds,
    honest: Percentiles,
    honest_mean: Option<f64>,
    histogram: String,
    first_wait_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    streams: Option<Streams>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Streams {
    first: Times,
    longest_gap: Times,
    length: Times,
    broken: u64,
    streamed_seconds: f64,
}

impl Endpoint {
    pub fn of(endpoint: measure::Endpoint, route: Option<String>) -> Self {
        let summary = &endpoint.summary;
        let times = summary.honest.unpack();
        Endpoint {
            method: endpoint.method.label().to_owned(),
            template: endpoint.template,
            operation: endpoint.operation.map(|operation| operation.label().to_owned()),
            route,
            count: summary.count(),
            in_flight: summary.in_flight,
            misses: summary.misses,
            overdue: summary.overdue,
            oldest_in_flight_seconds: seconds(summary.oldest),
            outcomes: Outcome::ALL
                .map(|outcome| (outcome.label().to_owned(), summary.tally.count(outcome)))
                .into(),
            phase_seconds: by_phase(summary.tally.phase_seconds),
            miss_phase_seconds: by_phase(summary.miss_phase_seconds),
            honest: Percentiles::of(&times),
            honest_mean: times.mean().map(seconds),
            // Encoding fails only for a time of centuries. A reader then refuses the empty text.
            histogram: hdr_encoding::encode(&times).unwrap_or_default(),
            first_wait_seconds: summary.first_wait.map(seconds),
            streams: summary.streams.as_ref().map(|streams| Streams {
                first: Times(streams.first.clone()),
                longest_gap: Times(streams.longest_gap.clone()),
                length: Times(streams.length.clone()),
                broken: streams.broken,
                streamed_seconds: summary.tally.streamed_seconds,
            }),
        }
    }

    pub fn summary(&self) -> anyhow::Result<EndpointSummary> {
        let phases = |seconds: &PhaseSeconds| {
            Phase::ALL.map(|phase| seconds.get(phase.label()).copied().unwrap_or(0.0))
        };
        let outcomes = Outcome::ALL.map(|outcome| self.outcomes.get(outcome.label()).copied().unwrap_or(0));
        let honest = read_times(&self.histogram, self.honest_mean, &self.honest)?;
        let streamed_seconds = self.streams.as_ref().map_or(0.0, |streams| streams.streamed_seconds);
        let streams = self.streams.clone().map(|Streams { first, longest_gap, length, broken, .. }| {
            Box::new(StreamSummary { first: first.0, longest_gap: longest_gap.0, length: length.0, broken })
        });
        Ok(EndpointSummary {
            tally: Tally { outcomes, phase_seconds: phases(&self.phase_seconds), streamed_seconds },
            streams,
            first_wait: self.first_wait_seconds.map(from_seconds),
            honest,
            in_flight: self.in_flight,
            overdue: self.overdue,
            oldest: from_seconds(self.oldest_in_flight_seconds),
            misses: self.misses,
            miss_phase_seconds: phases(&self.miss_phase_seconds),
        })
    }
}
