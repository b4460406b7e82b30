//! Turns a request that missed into a span.

use std::time::UNIX_EPOCH;

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::span::{Event, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};

use super::messages::{attribute, text};
use crate::base::time::{from_duration, seconds};
use crate::diagnose::requests::RequestName;
use crate::measure::{Code, Method, Miss, OTHER, Phase, Templates};
use crate::sys::clock;

/// Its name and its attributes follow OpenTelemetry's conventions for HTTP. It holds no path but the template.
pub fn of(miss: &Miss, route: &str, templates: Option<&Templates>) -> Span {
    let Miss { identity, sample, .. } = miss;
    let RequestName { template, operation, request_id, .. } = RequestName::of(identity, templates);
    let template = template.filter(|template| template != OTHER);
    let method = if identity.method == Method::Other { "HTTP" } else { identity.method.label() };
    let name = [Some(method), template.as_deref(), operation.as_deref()]
        .into_iter()
        .flatten()
        .collect::<Vec<&str>>();
    let status = match sample.code {
        Code::Http(status) => attribute("http.response.status_code", Value::IntValue(status.into())),
        Code::Grpc(status) => attribute("rpc.grpc.status_code", Value::IntValue(status as i64)),
    };
    let mut attributes = vec![
        text("http.request.method", identity.method.label()),
        status,
        text("truetail.route", route),
        text("truetail.outcome", sample.outcome().label()),
    ];
    attributes.extend(template.as_deref().map(|template| text("http.route", template)));
    attributes.extend(sample.failure.map(|reason| text("error.type", reason.label())));
    attributes.extend(request_id.map(|id| text("truetail.request_id", id)));

    let end = from_duration(clock::to_wall(miss.ended).duration_since(UNIX_EPOCH).unwrap_or_default());
    let start = end.saturating_sub(sample.phases.total());
    let mut events = Vec::new();
    let mut at = start;
    for phase in Phase::ALL.into_iter().filter(|phase| sample.phases[*phase] > 0) {
        let time = sample.phases[phase];
        attributes
            .push(attribute(&format!("truetail.phase.{}", phase.label()), Value::DoubleValue(seconds(time))));
        events.push(Event { time_unix_nano: at, name: phase.label().to_owned(), ..Event::default() });
        at += time;
    }
    Span {
        trace_id: identity.trace.map_or_else(|| fastrand::u128(1..).to_be_bytes(), |trace| trace.0).into(),
        span_id: fastrand::u64(1..).to_be_bytes().into(),
        parent_span_id: identity.parent_span.map(|id| id.get().to_be_bytes().into()).unwrap_or_default(),
        name: name.join(" "),
        kind: SpanKind::Server.into(),
        start_time_unix_nano: start,
        end_time_unix_nano: end,
        attributes,
        events,
        status: sample.failure.map(|reason| Status {
            code: StatusCode::Error.into(),
            message: reason.description().to_owned(),
        }),
        ..Span::default()
    }
}
