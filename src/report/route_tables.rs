//! `[[route]]` tables for a settings file, from learnt endpoints or an OpenAPI document.

use indexmap::IndexMap;
use percent_encoding::{CONTROLS, utf8_percent_encode};

use crate::base::text::{printable, several, shorten, time};
use crate::base::time::seconds;
use crate::diagnose::dataset::Dataset;
use crate::diagnose::endpoints::EndpointFacts;
use crate::measure::{MAX_NAME_LENGTH, OTHER, Percentile, RARE};
use crate::proxy::route::openapi::Api;
use crate::proxy::route::{Pattern, PatternSet};

/// Once an endpoint has this many requests, a place in its path that has only had rare words is a parameter.
const MANY_REQUESTS: u64 = 50;

fn is_word(segment: &str) -> bool {
    !segment.is_empty() && !segment.starts_with('{')
}

/// JSON's strings are TOML's too, as long as they have no control characters.
fn quoted(text: &str) -> String {
    serde_json::Value::from(printable(text)).to_string()
}

fn table(name: &str, method: &str, paths: &[String]) -> String {
    let path = match paths {
        [only] => quoted(only),
        _ => format!("[{}]", paths.iter().map(|path| quoted(path)).collect::<Vec<String>>().join(", ")),
    };
    format!("[[route]]\nname = {}\npath = {path}\nmethods = [{}]\n", quoted(name), quoted(method))
}

pub fn of_api(api: &Api) -> Vec<String> {
    api.operations.iter().map(|each| table(&each.name, each.method.as_str(), &each.paths)).collect()
}

/// A route is chosen before the body is read, so all operations at a path share one.
fn without_operations(endpoints: Vec<EndpointFacts>) -> Vec<EndpointFacts> {
    let mut merged = IndexMap::<String, EndpointFacts>::new();
    for mut endpoint in endpoints {
        endpoint.operation = None;
        endpoint.rename(&endpoint.template.clone());
        match merged.get_mut(&endpoint.name) {
            Some(known) => known.summary.merge(&endpoint.summary),
            None => drop(merged.insert(endpoint.name.clone(), endpoint)),
        }
    }
    merged.into_values().collect()
}

/// Gives the tables in the order of their paths, and a sentence for each endpoint that has none.
pub fn of_endpoints(dataset: &Dataset) -> (Vec<String>, Vec<String>) {
    let mut endpoints = without_operations(dataset.endpoints.all());
    endpoints.retain(|each| each.template != OTHER);
    // A path without any fixed word is left as it is.
    for each in endpoints
        .iter_mut()
        .filter(|each| each.summary.count() >= MANY_REQUESTS && each.template.split('/').any(is_word))
    {
        each.rename(&each.template.replace(RARE, "/{id}"));
    }
    // Where two overlap, the busier one gets the route.
    endpoints.sort_by_key(|each| std::cmp::Reverse(each.summary.count()));
    let mut patterns = PatternSet::default();
    let mut tables = Vec::new();
    let mut skipped = Vec::new();
    for each in &endpoints {
        let path = utf8_percent_encode(&each.template, CONTROLS).to_string();
        let added = match each.method.parse().ok().filter(|_| !each.method.starts_with('_')) {
            _ if each.template.contains(RARE) => Err("a part of it has been seen too seldom".to_owned()),
            Some(method) => patterns.add(&Pattern { path: path.clone(), methods: vec![method] }, 0),
            None => Err("its method is not a usual one".to_owned()),
        };
        if let Err(problem) = added {
            skipped.push(format!(
                "{:?} is skipped: {}",
                each.name,
                problem.split(';').next().unwrap_or_default()
            ));
            continue;
        }
        let mut comment = several(each.summary.count(), "request");
        if let Some(p99) = each.summary.honest.unpack().percentile(Percentile::P99) {
            comment += &format!(", with an honest p99 of {}", time(seconds(p99)));
        }
        if let Some(route) = each.route.as_ref().filter(|route| *route != "default" && **route != each.name) {
            comment += &format!(", so far in the route {}", quoted(route));
        }
        tables.push((
            &each.template,
            format!("# {comment}.\n{}", table(&shorten(&each.name, MAX_NAME_LENGTH), &each.method, &[path])),
            &each.method,
        ));
    }
    tables.sort_by_key(|(template, _, method)| (*template, *method));
    (tables.into_iter().map(|(_, table, _)| table).collect(), skipped)
}
