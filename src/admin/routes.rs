//! What each admin path answers.

use std::io::Write;

use anyhow::Result;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, ALLOW, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_SECURITY_POLICY, CONTENT_TYPE,
    X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;

use super::{Subject, background};
use crate::export::document::{Document, Interval};
use crate::export::{self, Format};
use crate::report::live;
use crate::web;

const JSON: &str = "application/json";

pub async fn respond(request: &Request<Incoming>, subject: &impl Subject) -> Response<Full<Bytes>> {
    let gzipped = export::accepts_gzip(&header(request, ACCEPT_ENCODING));
    let response = match request.uri().path() {
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            let mut response = plain(StatusCode::METHOD_NOT_ALLOWED, "the admin port is read-only");
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            response
        }
        "/metrics" => {
            let (format, observation) = (Format::negotiate(&header(request, ACCEPT)), subject.observe());
            render(format.content_type(), gzipped, move || Ok(export::encode(&observation, format)?)).await
        }
        "/api/v1/snapshot" => {
            let (observation, timeline) = (subject.observe(), subject.timeline(None));
            render(JSON, gzipped, move || Ok(serde_json::to_vec(&Document::of(&observation, &timeline))?))
                .await
        }
        "/page/view" => {
            render(JSON, gzipped, live_view(request.uri().query().unwrap_or_default(), subject)).await
        }
        "/" => {
            let mut page = content("text/html; charset=utf-8", web::PAGE);
            page.headers_mut().insert(
                CONTENT_SECURITY_POLICY,
                HeaderValue::from_static("default-src 'self'; img-src data:"),
            );
            page
        }
        "/page/style.css" => content("text/css; charset=utf-8", web::STYLE),
        "/page/charts.js" => content("text/javascript; charset=utf-8", web::CHARTS),
        "/page/live.js" => content("text/javascript; charset=utf-8", web::LIVE),
        "/healthz" => verdict(subject.health()),
        "/readyz" => verdict(subject.readiness().await),
        _ => plain(
            StatusCode::NOT_FOUND,
            "not found; there are /, /metrics, /api/v1/snapshot, /healthz and /readyz",
        ),
    };
    response.map(Full::new)
}

fn live_view<S: Subject>(query: &str, subject: &S) -> impl Fn() -> Result<Vec<u8>> + use<S> {
    let chosen = |key: &str| {
        form_urlencoded::parse(query.as_bytes())
            .find_map(|(name, value)| (name == key).then(|| value.into_owned()))
    };
    let (route, window) = (chosen("route"), chosen("window"));
    let (observation, of_all) = (subject.observe(), subject.timeline(None));
    let of_route = route.as_deref().map(|route| subject.timeline(Some(route)));
    move || {
        let (document, of_route) =
            (Document::of(&observation, &of_all), of_route.as_ref().map(Interval::all));
        let timeline = of_route.as_ref().unwrap_or(&document.timeline);
        Ok(serde_json::to_vec(&live::view(&document, route.as_deref(), window.as_deref(), timeline)?)?)
    }
}

async fn render(
    content_type: &'static str,
    gzipped: bool,
    body: impl Fn() -> Result<Vec<u8>> + Send + Sync + 'static,
) -> Response<Bytes> {
    match background::run(move || if gzipped { gzip(&body()?) } else { body() }).await {
        Ok(body) => {
            let mut response = content(content_type, body);
            response
                .headers_mut()
                .extend(gzipped.then_some((CONTENT_ENCODING, HeaderValue::from_static("gzip"))));
            response
        }
        Err(error) => plain(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
    }
}

fn header(request: &Request<Incoming>, name: HeaderName) -> String {
    request
        .headers()
        .get_all(name)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .collect::<Vec<&str>>()
        .join(",")
}

fn verdict(verdict: Result<(), &str>) -> Response<Bytes> {
    verdict.map_or_else(
        |problem| plain(StatusCode::SERVICE_UNAVAILABLE, problem),
        |()| plain(StatusCode::OK, "ok"),
    )
}

fn plain(status: StatusCode, text: &str) -> Response<Bytes> {
    let mut response = content("text/plain; charset=utf-8", format!("{text}\n"));
    *response.status_mut() = status;
    response
}

fn content(content_type: &'static str, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    let headers =
        [(CONTENT_TYPE, content_type), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?)
}
