//! The endpoints and the slowest requests of all sources together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;

use super::requests::{SlowRequest, endpoint_name};
use super::verdict::Objective;
use crate::base::time::from_seconds;
use crate::measure::{
    Endpoint, EndpointSummary, Endpoints, Figures, Group, Method, OTHER, Operation, Phase, Sighting,
    is_keyword,
};

/// Instances may have learnt different endpoints. Those beyond this many count as `other`.
const MAX_ENDPOINTS: usize = 2000;
/// So many of the slowest requests are kept at least, and as many of the latest failures.
const KEPT_REQUESTS: usize = 300;
/// An endpoint's times are rounded up by at most this factor.
pub const ROUNDING: f64 = 65.0 / 64.0;

#[derive(Clone, Debug)]
pub struct EndpointFacts {
    pub name: String,
    pub method: String,
    pub template: String,
    pub operation: Option<String>,
    /// This is `None` where its requests belong to several.
    pub route: Option<String>,
    pub summary: EndpointSummary,
    lacks_phases: bool,
    /// The numbers of the sources that have it.
    sources: BTreeSet<usize>,
}

#[derive(Debug, Default)]
pub struct EndpointSet {
    from_snapshots: BTreeMap<String, EndpointFacts>,
    snapshots: usize,
    /// All access logs teach this one, so that they agree on their templates.
    from_logs: Endpoints,
    routes_in_logs: IndexSet<String>,
    /// Another proxy's log has only each request's whole time.
    pub lacks_phases: bool,
}

impl EndpointFacts {
    pub fn new(
        method: &str,
        template: &str,
        operation: Option<&str>,
        route: Option<String>,
        summary: EndpointSummary,
        source: usize,
    ) -> Self {
        EndpointFacts {
            name: endpoint_name(method, template, operation),
            method: method.to_owned(),
            template: template.to_owned(),
            operation: operation.map(str::to_owned),
            route,
            summary,
            lacks_phases: false,
            sources: [source].into(),
        }
    }

    pub fn longest_phase(&self) -> Option<(Phase, f64)> {
        self.summary.longest_phase().filter(|_| !self.lacks_phases)
    }

    pub fn rename(&mut self, template: &str) {
        self.operation.take_if(|_| template == OTHER);
        self.name = endpoint_name(&self.method, template, self.operation.as_deref());
        self.template = template.to_owned();
    }

    /// Whether `other` is one of its values, learnt by sources that have not yet seen enough to fold them.
    fn takes_in(&self, other: &EndpointFacts) -> bool {
        let mut theirs = other.template.split('/');
        let matches = |ours: &str| {
            theirs.next().is_some_and(|theirs| ours == theirs || (ours == "{id}" && !is_keyword(theirs)))
        };
        self.method == other.method
            && self.operation == other.operation
            && self.template.split('/').all(matches)
            && theirs.next().is_none()
            && self.sources.is_disjoint(&other.sources)
    }
}

fn add(all: &mut BTreeMap<String, EndpointFacts>, mut endpoint: EndpointFacts) {
    if all.len() >= MAX_ENDPOINTS && !all.contains_key(&endpoint.name) {
        endpoint.rename(OTHER);
    }
    match all.get_mut(&endpoint.name) {
        Some(known) => {
            known.route.take_if(|ours| Some(&*ours) != endpoint.route.as_ref());
            known.summary.merge(&endpoint.summary);
            known.sources.append(&mut endpoint.sources);
        }
        None => drop(all.insert(endpoint.name.clone(), endpoint)),
    }
}

/// Gives these endpoints the templates that other sources among `all` have folded further, and sorts them: those with
/// the most misses first, and then those that take the most time.
fn reconcile(endpoints: Vec<EndpointFacts>, all: &BTreeMap<String, EndpointFacts>) -> Vec<EndpointFacts> {
    let general: Vec<&EndpointFacts> = all.values().filter(|each| each.template.contains("{id}")).collect();
    let mut merged = BTreeMap::new();
    for mut endpoint in endpoints {
        let known = all.get(&endpoint.name);
        if let Some(wider) = known.and_then(|known| general.iter().find(|wider| wider.takes_in(known))) {
            endpoint.rename(&wider.template);
        }
        add(&mut merged, endpoint);
    }
    let mut sorted: Vec<EndpointFacts> = merged.into_values().collect();
    sorted.sort_by_key(|each| Reverse((each.summary.misses, (each.summary.tally.seconds() * 1e6) as u64)));
    sorted
}

/// The endpoints of two runs, under the same templates.
pub fn side_by_side(runs: [&EndpointSet; 2]) -> [Vec<EndpointFacts>; 2] {
    let lists = runs.map(EndpointSet::all);
    let mut both = BTreeMap::new();
    for (run, list) in lists.iter().enumerate() {
        list.iter().for_each(|each| add(&mut both, EndpointFacts { sources: [run].into(), ..each.clone() }));
    }
    lists.map(|list| reconcile(list, &both))
}

impl EndpointSet {
    /// Gives the number by which the next snapshot's endpoints name their source.
    pub fn begin_snapshot(&mut self) -> usize {
        self.snapshots += 1;
        self.snapshots
    }

    pub fn add(&mut self, endpoint: EndpointFacts) {
        add(&mut self.from_snapshots, endpoint);
    }

    pub fn add_request(&mut self, request: LoggedRequest<'_>, teaches: bool, figures: Figures<'_>) -> Group {
        let LoggedRequest { method, path, operation, is_grpc, route } = request;
        let route = self
            .routes_in_logs
            .get_index_of(route)
            .unwrap_or_else(|| self.routes_in_logs.insert_full(route.to_owned()).0);
        self.from_logs.record(0, Sighting { method, path, operation, is_grpc, route }, teaches, figures)
    }

    /// The endpoints that the access logs have taught so far.
    pub fn of_logs(&self) -> Vec<Endpoint> {
        self.from_logs.clone().finish(0).0
    }

    /// Worst first, with their misses by the objective that is `given` in place of their routes'.
    pub fn judged_by(&self, given: Option<Objective>) -> Vec<EndpointFacts> {
        let mut all = self.all();
        if let Some(objective) = given {
            for EndpointFacts { summary, .. } in &mut all {
                let late = summary.honest.unpack().count_above(from_seconds(objective.seconds * ROUNDING));
                summary.misses = late.max(summary.tally.failed());
            }
            all.sort_by_key(|each| Reverse(each.summary.misses));
        }
        all
    }

    /// Worst first.
    pub fn all(&self) -> Vec<EndpointFacts> {
        let mut all = self.from_snapshots.clone();
        for each in self.of_logs() {
            let route = each.route.map(|index| self.routes_in_logs[index].clone());
            let operation = each.operation.as_ref().map(Operation::label);
            add(
                &mut all,
                EndpointFacts::new(each.method.label(), &each.template, operation, route, each.summary, 0),
            );
        }
        all.values_mut().for_each(|each| each.lacks_phases = self.lacks_phases);
        reconcile(all.values().cloned().collect(), &all)
    }
}

pub struct LoggedRequest<'a> {
    pub method: Method,
    pub path: &'a str,
    pub operation: Option<&'a Operation>,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_join_the_template_that_another_source_has_folded_them_into() {
        let sources =
            [&["/u/{id}", "/u/admin"][..], &["/u/ann", "/u/{rare}", "/u/admin", "/u/me", "/u/ann/x"]];
        let mut set = EndpointSet::default();
        for (source, templates) in sources.into_iter().enumerate() {
            for template in templates {
                let summary = EndpointSummary { in_flight: 1, ..EndpointSummary::default() };
                add(
                    &mut set.from_snapshots,
                    EndpointFacts::new("GET", template, None, None, summary, source),
                );
            }
        }
        let counts: Vec<String> =
            set.all().iter().map(|each| format!("{} {}", each.template, each.summary.count())).collect();
        assert_eq!(counts, ["/u/admin 2", "/u/ann/x 1", "/u/me 1", "/u/{id} 3"]);
    }
}
