//! Endpoints and single requests, as a snapshot holds them. A path appears here only as its template.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::hdr_encoding;
use crate::base::time::{MICROSECOND, from_seconds, seconds};
use crate::measure::{
    self, EndpointSummary, Identity, NotableRequest, OTHER, Outcome, Packed, Percentile, Percentiles, Phase,
    Reason, Tally, Templates,
};

pub type PhaseSeconds = IndexMap<String, f64>;

fn by_phase(seconds: [f64; Phase::ALL.len()]) -> PhaseSeconds {
    Phase::ALL.map(|phase| phase.label().to_owned()).into_iter().zip(seconds).collect()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Endpoint {
    pub method: String,
    pub template: String,
    pub route: Option<String>,
    count: u64,
    in_flight: u64,
    misses: u64,
    overdue: u64,
    outcomes: IndexMap<String, u64>,
    phase_seconds: PhaseSeconds,
    miss_phase_seconds: PhaseSeconds,
    honest: Percentiles,
    honest_mean: Option<f64>,
    histogram: String,
}

/// How people call an endpoint, such as `GET /users/{id}`.
pub fn endpoint_name(method: &str, template: &str) -> String {
    if template == OTHER { OTHER.to_owned() } else { format!("{method} {template}") }
}

impl Endpoint {
    pub(super) fn of(endpoint: measure::Endpoint, route: Option<String>) -> Self {
        let summary = &endpoint.summary;
        let times = summary.honest.unpack();
        Endpoint {
            method: endpoint.method.label().to_owned(),
            template: endpoint.template,
            route,
            count: summary.count(),
            in_flight: summary.in_flight,
            misses: summary.misses,
            overdue: summary.overdue,
            outcomes: Outcome::ALL
                .map(|outcome| (outcome.label().to_owned(), summary.tally.count(outcome)))
                .into(),
            phase_seconds: by_phase(summary.tally.phase_seconds),
            miss_phase_seconds: by_phase(summary.miss_phase_seconds),
            honest: Percentiles::of(&times),
            honest_mean: times.mean().map(seconds),
            // Encoding fails only for a time of centuries. A reader then refuses the empty text.
            histogram: hdr_encoding::encode(&times).unwrap_or_default(),
        }
    }

    pub fn summary(&self) -> anyhow::Result<EndpointSummary> {
        let phases = |seconds: &PhaseSeconds| {
            Phase::ALL.map(|phase| seconds.get(phase.label()).copied().unwrap_or(0.0))
        };
        let outcomes = Outcome::ALL.map(|outcome| self.outcomes.get(outcome.label()).copied().unwrap_or(0));
        let times = hdr_encoding::decode(&self.histogram, MICROSECOND)?;
        let honest = match self.honest_mean.zip(self.honest.get(Percentile::MAX)) {
            Some((mean, max)) => times.with_exact(from_seconds(mean), from_seconds(max)).pack(),
            None => Packed::default(),
        };
        Ok(EndpointSummary {
            tally: Tally { outcomes, phase_seconds: phases(&self.phase_seconds) },
            honest,
            in_flight: self.in_flight,
            overdue: self.overdue,
            misses: self.misses,
            miss_phase_seconds: phases(&self.miss_phase_seconds),
        })
    }
}

/// Which request it is. The first release's snapshots have none of this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RequestName {
    pub method: Option<String>,
    pub template: Option<String>,
    pub trace_id: Option<String>,
    pub request_id: Option<String>,
}

impl RequestName {
    pub fn of(identity: &Identity, templates: Option<&Templates>) -> Self {
        let template = templates.map(|templates| templates.public(&identity.path, identity.is_grpc));
        RequestName {
            method: Some(identity.method.label().to_owned()),
            template: template.map(|template| if template.is_empty() { OTHER.to_owned() } else { template }),
            trace_id: identity.trace.map(|id| id.to_string()),
            request_id: identity.request_id.as_deref().map(str::to_owned),
        }
    }

    pub fn endpoint(&self) -> Option<String> {
        Some(endpoint_name(self.method.as_ref()?, self.template.as_ref()?))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SlowRequest {
    /// When it ended.
    pub time: f64,
    #[serde(flatten)]
    pub name: RequestName,
    pub route: String,
    pub code: String,
    pub outcome: String,
    pub reason: Option<String>,
    pub duration: f64,
    pub phases: PhaseSeconds,
}

impl SlowRequest {
    pub(super) fn of(
        request: &NotableRequest,
        time: f64,
        route: String,
        templates: Option<&Templates>,
    ) -> Self {
        let sample = &request.sample;
        SlowRequest {
            time,
            name: RequestName::of(&request.identity, templates),
            route,
            code: sample.code.to_string(),
            outcome: sample.outcome().label().to_owned(),
            reason: sample.failure.map(Reason::label).map(str::to_owned),
            duration: seconds(sample.phases.total()),
            phases: by_phase(Phase::ALL.map(|phase| seconds(sample.phases[phase]))),
        }
    }

    pub fn has_failed(&self) -> bool {
        self.reason.is_some()
    }
}
