//! Single requests, as snapshots and reports name them. A path appears here only as its template.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::base::time::seconds;
use crate::measure::{
    Endpoint, Identity, NotableRequest, OTHER, Operation, Outcome, Phase, Reason, Templates,
};

pub type PhaseSeconds = IndexMap<String, f64>;

pub fn by_phase(seconds: [f64; Phase::ALL.len()]) -> PhaseSeconds {
    Phase::ALL.map(|phase| phase.label().to_owned()).into_iter().zip(seconds).collect()
}

/// How people call an endpoint, such as `GET /users/{id}` or `POST /graphql Orders`.
pub fn endpoint_name(method: &str, template: &str, operation: Option<&str>) -> String {
    match operation {
        _ if template == OTHER => OTHER.to_owned(),
        Some(operation) => format!("{method} {template} {operation}"),
        None => format!("{method} {template}"),
    }
}

pub fn name_of(endpoint: &Endpoint) -> String {
    endpoint_name(
        endpoint.method.label(),
        &endpoint.template,
        endpoint.operation.as_ref().map(Operation::label),
    )
}

/// Which request it is. The first release's snapshots have none of this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RequestName {
    pub method: Option<String>,
    pub template: Option<String>,
    pub operation: Option<String>,
    pub trace_id: Option<String>,
    pub request_id: Option<String>,
}

impl RequestName {
    pub fn of(identity: &Identity, templates: Option<&Templates>) -> Self {
        let template = templates.map(|templates| templates.public(&identity.path, identity.is_grpc));
        let operation = templates.zip(identity.operation.as_ref());
        let operation = operation.map(|(templates, name)| templates.public_operation(&identity.path, name));
        RequestName {
            method: Some(identity.method.label().to_owned()),
            template: template.map(|template| if template.is_empty() { OTHER.to_owned() } else { template }),
            operation: operation.map(|name| name.label().to_owned()),
            trace_id: identity.trace.map(|id| id.to_string()),
            request_id: identity.request_id.as_deref().map(str::to_owned),
        }
    }

    pub fn endpoint(&self) -> Option<String> {
        Some(endpoint_name(self.method.as_ref()?, self.template.as_ref()?, self.operation.as_deref()))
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
    /// For a stream, this and the phases end where its clock stopped.
    pub duration: f64,
    pub phases: PhaseSeconds,
}

impl SlowRequest {
    pub fn of(request: &NotableRequest, time: f64, route: String, templates: Option<&Templates>) -> Self {
        let sample = &request.sample;
        let phases = sample.clocked_phases();
        SlowRequest {
            time,
            name: RequestName::of(&request.identity, templates),
            route,
            code: sample.code.to_string(),
            outcome: sample.outcome().label().to_owned(),
            reason: sample.failure.map(Reason::label).map(str::to_owned),
            duration: seconds(sample.latency()),
            phases: by_phase(Phase::ALL.map(|phase| seconds(phases[phase]))),
        }
    }

    pub fn has_failed(&self) -> bool {
        self.outcome != Outcome::Ok.label()
    }
}
