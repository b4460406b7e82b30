//! The endpoints and the slowest requests of all sources together.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result};
use indexmap::IndexSet;

use crate::export::details_json::{SlowRequest, endpoint_name};
use crate::export::document::Document;
use crate::measure::{EndpointSummary, Endpoints, Figures, Method, OTHER, Sighting};

/// Instances may have learnt different endpoints. Those beyond this many count as `other`.
const MAX_ENDPOINTS: usize = 2000;
/// So many of the slowest requests are kept at least, and as many of the latest failures.
const KEPT_REQUESTS: usize = 300;

#[derive(Clone, Debug)]
pub struct EndpointFacts {
    pub name: String,
    pub method: String,
    pub template: String,
    /// This is `None` where its requests belong to several.
    pub route: Option<String>,
    pub summary: EndpointSummary,
}

#[derive(Debug, Default)]
pub struct EndpointSet {
    from_snapshots: BTreeMap<String, EndpointFacts>,
    /// All access logs teach this one, so that they agree on their templates.
    from_logs: Endpoints,
    routes_in_logs: IndexSet<String>,
}

fn add(
    all: &mut BTreeMap<String, EndpointFacts>,
    method: &str,
    template: &str,
    route: Option<String>,
    summary: &EndpointSummary,
) {
    let fits = all.len() < MAX_ENDPOINTS || all.contains_key(&endpoint_name(method, template));
    let template = if fits { template } else { OTHER };
    let name = endpoint_name(method, template);
    let facts = all.entry(name.clone()).or_insert_with(|| EndpointFacts {
        name,
        method: method.to_owned(),
        template: template.to_owned(),
        route: route.clone(),
        summary: EndpointSummary::default(),
    });
    facts.route.take_if(|ours| Some(&*ours) != route.as_ref());
    facts.summary.merge(summary);
}

impl EndpointSet {
    pub fn add_snapshot(&mut self, document: &Document) -> Result<()> {
        for each in &document.endpoints {
            let summary = each.summary().context("an endpoint's histogram is damaged")?;
            add(&mut self.from_snapshots, &each.method, &each.template, each.route.clone(), &summary);
        }
        Ok(())
    }

    pub fn add_request(&mut self, request: LoggedRequest<'_>, teaches: bool, figures: Figures<'_>) {
        let LoggedRequest { method, path, is_grpc, route } = request;
        let route = self
            .routes_in_logs
            .get_index_of(route)
            .unwrap_or_else(|| self.routes_in_logs.insert_full(route.to_owned()).0);
        self.from_logs.record(0, Sighting { method, path, is_grpc, route }, teaches, figures);
    }

    /// Those with the most misses come first, and then those that take the most time in all.
    pub fn all(&self) -> Vec<EndpointFacts> {
        let mut all = self.from_snapshots.clone();
        for each in self.from_logs.clone().finish(0).0 {
            let route = each.route.map(|index| self.routes_in_logs[index].clone());
            add(&mut all, each.method.label(), &each.template, route, &each.summary);
        }
        let mut all: Vec<EndpointFacts> = all.into_values().collect();
        all.sort_by_key(|each| Reverse((each.summary.misses, (each.summary.tally.seconds() * 1e6) as u64)));
        all
    }
}

pub struct LoggedRequest<'a> {
    pub method: Method,
    pub path: &'a str,
    pub is_grpc: bool,
    pub route: &'a str,
}

#[derive(Debug, Default)]
pub struct SlowRequests {
    all: Vec<SlowRequest>,
    /// A request that has not failed must be slower than this to be kept.
    least: f64,
}

impl SlowRequests {
    pub fn would_keep(&self, duration: f64, has_failed: bool) -> bool {
        has_failed || duration >= self.least
    }

    pub fn add(&mut self, request: SlowRequest) {
        self.all.push(request);
        if self.all.len() >= 4 * KEPT_REQUESTS {
            self.all.sort_by(|a, b| b.duration.total_cmp(&a.duration));
            let mut rest = self.all.split_off(KEPT_REQUESTS);
            self.least = rest[0].duration;
            rest.retain(SlowRequest::has_failed);
            rest.sort_by(|a, b| b.time.total_cmp(&a.time));
            self.all.extend(rest.into_iter().take(KEPT_REQUESTS));
        }
    }

    pub fn slowest_first(&self) -> Vec<&SlowRequest> {
        let mut all: Vec<&SlowRequest> = self.all.iter().collect();
        all.sort_by(|a, b| b.duration.total_cmp(&a.duration));
        all
    }
}
