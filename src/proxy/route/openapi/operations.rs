//! From an OpenAPI document's paths and servers to names and patterns.

use anyhow::{Context, Result, ensure};
use http::Method;
use indexmap::IndexSet;
use percent_encoding::{CONTROLS, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::document::{Document, PathItem, Server};
use crate::base::text;
use crate::measure::{MAX_NAME_LENGTH, MAX_ROUTES};
use crate::proxy::route::router::{Pattern, PatternSet};

pub const MAX_DOCUMENT_SIZE: u64 = 64 << 20;
const MAX_BASE_PATHS: usize = 8;
const MAX_REFERENCE_DEPTH: usize = 8;

#[derive(Debug)]
pub struct Operation {
    /// Such as `GET /base/users/{id}`.
    pub name: String,
    pub method: Method,
    /// There is one for each base path. None overlaps that of another operation.
    pub paths: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Api {
    pub operations: Vec<Operation>,
    /// A sentence for each operation that cannot be used.
    pub skipped: Vec<String>,
}

/// Whether this text is meant to be an OpenAPI document. Generators that sort their keys put the version last.
pub fn is_document(text: &str) -> bool {
    let is_version = |line: &str| {
        ["openapi", "swagger"].contains(&line.split(':').next().unwrap_or_default().trim_matches(['"', '\'']))
    };
    let is_json = text.trim_start().starts_with('{') && text.contains("\"paths\"");
    text.lines().any(is_version)
        || (is_json && (text.contains("\"openapi\"") || text.contains("\"swagger\"")))
}

pub fn parse(text: &str) -> Result<Api> {
    let document = Document::parse(text).context("it cannot be read as an OpenAPI document")?;
    ensure!(
        document.openapi.is_some() || document.swagger.is_some(),
        "it has neither an `openapi` nor a `swagger` version, so it is no OpenAPI document"
    );
    let mut builder = Builder::default();
    for (path, item) in &document.paths.0.0 {
        let item = match resolve(&document, item) {
            Ok(item) => item,
            Err(problem) => {
                builder.skip(path, &problem);
                continue;
            }
        };
        for (method, operation) in &item.operations {
            let mut lists = [&operation.servers, &item.servers, &document.servers].into_iter().flatten();
            let bases = match lists.find(|servers| !servers.is_empty()) {
                Some(servers) => servers.iter().flat_map(base_paths).take(MAX_BASE_PATHS).collect(),
                None => IndexSet::from([tidy_base(document.base_path.as_deref().unwrap_or_default())]),
            };
            builder.add(method, path, &bases);
            ensure!(builder.names.len() <= MAX_ROUTES, "it has more than {MAX_ROUTES} operations");
        }
    }
    let Api { operations, skipped } = &builder.api;
    ensure!(
        !operations.is_empty(),
        "it has no operation that can be used{}",
        skipped.first().map_or(String::new(), |first| format!("; {first}"))
    );
    Ok(builder.api)
}

#[derive(Default)]
struct Builder {
    api: Api,
    patterns: PatternSet,
    names: IndexSet<String>,
}

impl Builder {
    fn skip(&mut self, name: &str, problem: &str) {
        let name = &name[..name.floor_char_boundary(MAX_NAME_LENGTH)];
        self.api.skipped.push(format!("{name:?} is skipped: {problem}"));
    }

    fn add(&mut self, method: &Method, key: &str, bases: &IndexSet<String>) {
        // Generators add a fragment or a query to tell several operations of one path apart.
        let path = key.split(['#', '?']).next().unwrap_or_default().trim_end_matches('{');
        let path = path.strip_prefix('/').unwrap_or(path);
        let name = format!("{method} {}/{path}", bases.first().map_or("", String::as_str));
        if name.contains(char::is_control) {
            return self.skip(&name, "a route's name has no control characters");
        }
        let name = text::shorten(&name, MAX_NAME_LENGTH);
        if !self.names.insert(name.clone()) {
            return self.skip(&format!("{method} {key}"), &format!("its requests go to the route {name:?}"));
        }
        let mut paths = Vec::new();
        let mut problem = String::new();
        for base in bases {
            // The root of an API is asked for with and without its slash.
            let bare = (path.is_empty() && !base.is_empty()).then(|| base.clone());
            for whole in [format!("{base}/{path}")].into_iter().chain(bare) {
                let pattern = Pattern { path: to_pattern(&whole), methods: vec![method.clone()] };
                match self.patterns.add(&pattern, 0) {
                    Ok(()) => paths.push(pattern.path),
                    Err(reason) => problem = reason,
                }
            }
        }
        if paths.is_empty() {
            return self.skip(&name, problem.split(';').next().unwrap_or_default());
        }
        self.api.operations.push(Operation { name, method: method.clone(), paths });
    }
}

fn resolve<'a>(document: &'a Document, mut item: &'a PathItem) -> Result<&'a PathItem, String> {
    for _ in 0..MAX_REFERENCE_DEPTH {
        let Some(reference) = item.reference.as_ref().filter(|_| item.operations.is_empty()) else {
            return Ok(item);
        };
        let places =
            [("#/paths/", &document.paths.0), ("#/components/pathItems/", &document.components.0.path_items)];
        let found = places.into_iter().find_map(|(prefix, items)| {
            let key = percent_decode_str(reference.strip_prefix(prefix)?).decode_utf8_lossy();
            items.0.get(&key.replace("~1", "/").replace("~0", "~"))
        });
        item = found.ok_or_else(|| {
            format!("its $ref {reference:?} is not in this file; bundle the document first")
        })?;
    }
    Err("its $ref leads in a circle".to_owned())
}

/// The server's path with each variable's default, and then with each other choice of a variable.
fn base_paths(server: &Server) -> IndexSet<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let variables = || server.variables.0.0.iter().take(MAX_BASE_PATHS);
    let fill = |url: &str, name: &str, value: &Value| url.replacen(&format!("{{{name}}}"), &text(value), 2);
    let with_defaults = |url: String| {
        let defaults = variables().filter_map(|(name, variable)| Some((name, variable.default.as_ref()?)));
        path_of(&defaults.fold(url, |url, (name, value)| fill(&url, name, value)))
    };
    let url = server.url.clone().unwrap_or_default();
    let others = variables().flat_map(|(name, variable)| {
        variable.choices.iter().flatten().take(MAX_BASE_PATHS).map(|choice| fill(&url, name, choice))
    });
    [url.clone()].into_iter().chain(others).map(with_defaults).collect()
}

/// A URL that has neither a scheme nor a leading slash is a path, unless it begins like a host.
fn path_of(url: &str) -> String {
    let url = url.strip_prefix("./").unwrap_or(url);
    let first = url.split('/').next().unwrap_or_default();
    let with_host = match url.split_once("//") {
        Some((scheme, rest)) if scheme == first => Some(rest),
        _ => (first.contains(['.', ':', '{']) || first == "localhost").then_some(url),
    };
    tidy_base(with_host.map_or(url, |rest| rest.split_once('/').map_or("", |(_, path)| path)))
}

fn tidy_base(path: &str) -> String {
    match path.trim_matches('/') {
        "" => String::new(),
        path => format!("/{path}"),
    }
}

/// Writes a path as the router reads it.
fn to_pattern(path: &str) -> String {
    let expanded = expand_resource_names(path);
    let segments: Vec<&str> = expanded.split('/').collect();
    let convert = |(index, segment): (usize, &&str)| {
        let encode = |text: &str| utf8_percent_encode(text, CONTROLS).to_string().replace(' ', "%20");
        // The router has one parameter to a segment, so `{name}.{type}` becomes a single one.
        let Some((open, close)) =
            segment.find('{').zip(segment.rfind('}')).filter(|(open, close)| open < close)
        else {
            return encode(segment);
        };
        let inside = &segment[open + 1..close];
        let is_greedy =
            inside.starts_with(['*', '+']) || inside.ends_with(['*', '+']) || inside.ends_with(":path");
        let is_last = index + 1 == segments.len() && close + 1 == segment.len();
        let name: String = inside
            .chars()
            .take_while(|each| !":}".contains(*each))
            .filter(|each| each.is_ascii_alphanumeric() || *each == '_')
            .collect();
        let name = if name.is_empty() { "id" } else { &name };
        let star = if is_greedy && is_last && !inside.contains(":[") { "*" } else { "" };
        format!("{}{{{star}{name}}}{}", encode(&segment[..open]), encode(&segment[close + 1..]))
    };
    segments.iter().enumerate().map(convert).collect::<Vec<String>>().join("/")
}

/// Google's generators write `{name=shelves/*/books/*}` for `shelves/{id}/books/{id}`.
fn expand_resource_names(path: &str) -> String {
    let expand = |part: &str| {
        let (before, inside) = part.strip_suffix('}')?.rsplit_once('{')?;
        let segments = inside.split_once('=')?.1.split('/').map(|segment| match segment {
            "*" => "{id}",
            "**" => "{*rest}",
            word => word,
        });
        Some(before.to_owned() + &segments.collect::<Vec<&str>>().join("/"))
    };
    path.split_inclusive('}').map(|part| expand(part).unwrap_or_else(|| part.to_owned())).collect()
}
