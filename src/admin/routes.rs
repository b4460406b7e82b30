//! The admin port as a tower service: its layers, and what each path answers.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{
    ACCEPT, ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_http::set_header::SetResponseHeaderLayer;
use tower_http::timeout::TimeoutLayer;
use tracing::error;

use super::access::Access;
use super::backlog::ReplyBody;
use super::chunks::Chunks;
use super::render::{Draft, Renderer};
use super::source::{Depth, Monitored};
use crate::admin::export::snapshot;
use crate::admin::export::{self, Format};
use crate::formats::snapshot::Document;
use crate::report::live;
use crate::report::web;

const JSON: &str = "application/json";
/// How long a request may wait for its turn and its rendering.
const REPLY_TIMEOUT: Duration = Duration::from_secs(20);

type Reply = Response<ReplyBody>;

/// The replies that are rendered from the ledger.
#[derive(Clone, Copy)]
enum Report {
    Metrics,
    Snapshot,
    LiveView,
}

pub fn service<M: Monitored>(
    proxy: Rc<M>,
) -> impl Service<Request<Incoming>, Response = Reply, Error = Infallible> + Clone + use<M> {
    let reports = reports(proxy.clone());
    ServiceBuilder::new()
        .layer(SetResponseHeaderLayer::overriding(CACHE_CONTROL, HeaderValue::from_static("no-store")))
        .layer(SetResponseHeaderLayer::overriding(
            X_CONTENT_TYPE_OPTIONS,
            HeaderValue::from_static("nosniff"),
        ))
        .layer(TimeoutLayer::with_status_code(StatusCode::SERVICE_UNAVAILABLE, REPLY_TIMEOUT))
        .service_fn(move |request: Request<Incoming>| {
            route(request.into_parts().0, proxy.clone(), reports.clone())
        })
}

/// Only these wait for each other, so a health check never waits for a scrape.
fn reports<M: Monitored>(
    proxy: Rc<M>,
) -> impl Service<(Report, Parts), Response = Reply, Error = Infallible> + Clone + use<M> {
    let renderer = Rc::new(Renderer::new());
    ServiceBuilder::new().concurrency_limit(1).service_fn(move |(report, head): (Report, Parts)| {
        let proxy = proxy.clone();
        let renderer = renderer.clone();
        async move {
            proxy.refresh().await;
            let rendered = renderer.render(head.headers.clone(), || draft(report, &head, &*proxy)).await;
            Ok(rendered.unwrap_or_else(|error| {
                error!(path = head.uri.path(), cause = format!("{error:#}"), "cannot render a reply");
                plain(StatusCode::INTERNAL_SERVER_ERROR, &format!("{error:#}"))
            }))
        }
    })
}

async fn route(
    head: Parts,
    proxy: Rc<impl Monitored>,
    reports: impl Service<(Report, Parts), Response = Reply, Error = Infallible>,
) -> Result<Reply, Infallible> {
    if !matches!(head.method, Method::GET | Method::HEAD) {
        let mut reply = plain(StatusCode::METHOD_NOT_ALLOWED, "the admin port is read-only");
        reply.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        return Ok(reply);
    }
    Ok(match head.uri.path() {
        "/metrics" => reports.oneshot((Report::Metrics, head)).await?,
        "/api/v1/snapshot" => reports.oneshot((Report::Snapshot, head)).await?,
        "/page/view" => reports.oneshot((Report::LiveView, head)).await?,
        "/" => {
            let mut page = content("text/html; charset=utf-8", web::PAGE);
            let policy = HeaderValue::from_static("default-src 'self'; img-src data:");
            page.headers_mut().insert(CONTENT_SECURITY_POLICY, policy);
            page
        }
        "/page/style.css" => content("text/css; charset=utf-8", web::STYLE),
        "/page/charts.js" => content("text/javascript; charset=utf-8", web::CHARTS),
        "/page/live.js" => content("text/javascript; charset=utf-8", web::LIVE),
        "/healthz" => health(proxy.health()),
        "/readyz" => health(proxy.readiness().await),
        _ => plain(
            StatusCode::NOT_FOUND,
            "not found; there are /, /metrics, /api/v1/snapshot, /healthz and /readyz",
        ),
    })
}

/// Takes the figures now. All that is worked out from them is left to the draft.
fn draft(report: Report, head: &Parts, proxy: &impl Monitored) -> Draft {
    let observation =
        proxy.observe(if matches!(report, Report::Metrics) { Depth::Totals } else { Depth::Details });
    let access = head.extensions.get().copied().unwrap_or(Access::FiguresOnly("The caller is unknown."));
    let visible = move |mut document: Document| {
        if let Access::FiguresOnly(sentence) = access {
            document.withhold_details(sentence);
        }
        document
    };
    match report {
        Report::Metrics => {
            let accept: Vec<&str> =
                head.headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok()).collect();
            let format = Format::negotiate(&accept.join(","));
            let has_exemplars = access == Access::Details;
            Draft::new(format.content_type(), move |out| {
                export::encode(&observation, format, has_exemplars, out)
            })
        }
        Report::Snapshot => {
            let timeline = proxy.timeline(None);
            Draft::new(JSON, move |out| {
                Ok(serde_json::to_writer(out, &visible(snapshot::document(&observation, &timeline)))?)
            })
        }
        Report::LiveView => {
            let choice = live::Choice {
                route: query_value(head, "route"),
                endpoint: query_value(head, "endpoint"),
                window: query_value(head, "window"),
            };
            let of_all = proxy.timeline(None);
            let of_route = choice.route.as_deref().map(|route| proxy.timeline(Some(route)));
            Draft::new(JSON, move |out| {
                let document = visible(snapshot::document(&observation, &of_all));
                let timeline = of_route.as_ref().map(snapshot::intervals);
                let view = live::view(document, &choice, timeline)?;
                Ok(serde_json::to_writer(out, &view)?)
            })
        }
    }
}

fn query_value(head: &Parts, key: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(head.uri.query()?.as_bytes());
    pairs.find_map(|(name, value)| (name == key).then(|| value.into_owned()))
}

fn health(state: Result<(), &str>) -> Reply {
    match state {
        Ok(()) => plain(StatusCode::OK, "ok"),
        Err(problem) => plain(StatusCode::SERVICE_UNAVAILABLE, problem),
    }
}

fn plain(status: StatusCode, text: &str) -> Reply {
    let mut reply = content("text/plain; charset=utf-8", format!("{text}\n"));
    *reply.status_mut() = status;
    reply
}

fn content(content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Chunks::from(body.into()).into());
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}
