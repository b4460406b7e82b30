//! Gives each request to its endpoint, and keeps the number of endpoints bounded.

use super::evidence::SHOWN_FROM;
use super::leaf::{Leaf, LeafKey, leaf_of};
use super::segment::Pieces;
use super::stats::{EndpointSummary, Figures};
use super::tree::{Node, Templates};
use crate::measure::operation::Operation;
use crate::measure::rules::Judgement;
use crate::measure::sample::{Code, GrpcStatus, Mark, Method, Reason};
use crate::measure::visits::Group;

/// The template of the requests that belong to no endpoint.
pub const OTHER: &str = "other";

/// This counts those that are still too rare to be shown.
const MAX_ENDPOINTS: usize = 400;
const AFTER_MAKING_ROOM: usize = 300;
/// The requests without an endpoint are told apart by so many routes and methods.
const MAX_OTHERS: usize = 50;
/// An endpoint that is known and idle outweighs a crawler's find.
const COMMON_WEIGHT: u64 = 5;

/// Whether a request that ended so shows that the service has its path. A scanner's 404s must teach nothing, and
/// neither must requests that the service never saw.
pub fn teaches(code: Code, failure: Option<Reason>, judgement: &Judgement) -> bool {
    use Reason::*;
    let is_missed = judgement.is_missed;
    match (code, failure) {
        _ if judgement.mark == Some(Mark::CallerMistake) => is_missed,
        (_, Some(ClientLeft)) => is_missed,
        (Code::Http(400..=403 | 406..=428), None) => is_missed,
        (Code::Http(301 | 308 | 400..=499 | 501) | Code::Grpc(GrpcStatus::Unimplemented), _) => false,
        (
            _,
            None
            | Some(
                ServiceStatus | ErrorInBody | NoReply | InvalidReply | CutReply | ReplyTimeout | BodyTimeout
                | Deadline,
            ),
        ) => true,
        _ => false,
    }
}

/// What places a request among the endpoints.
#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    pub method: Method,
    /// This is empty for a request without a usable head.
    pub path: &'a str,
    pub operation: Option<&'a Operation>,
    pub is_grpc: bool,
    /// The caller's own number for the route.
    pub route: usize,
}

impl<'a> Sighting<'a> {
    fn key(&self) -> LeafKey<'a> {
        LeafKey { method: self.method, route: Some(self.route), operation: self.operation }
    }
}

#[derive(Debug)]
pub struct Endpoint {
    pub method: Method,
    pub template: String,
    pub operation: Option<Operation>,
    /// This is `None` where the requests of many routes are together.
    pub route: Option<usize>,
    pub group: Option<Group>,
    pub summary: EndpointSummary,
}

/// Time is counted in steps, of which a window has ten.
#[derive(Clone, Debug, Default)]
pub struct Endpoints {
    root: Node,
    others: Vec<Leaf>,
    /// A fold merges leaves without lowering this, so there may be fewer.
    leaves: usize,
    next_group: Group,
}

impl Endpoints {
    /// Counts a request. Unless it `teaches`, it belongs to an endpoint only if that is known already.
    pub fn record(&mut self, step: u64, request: Sighting<'_>, teaches: bool, figures: Figures<'_>) -> Group {
        let unused = self.next_group;
        let leaf = if teaches { self.learn(step, request) } else { self.find(request) };
        leaf.window.record(step, figures);
        if let Some(group) = leaf.group {
            return group;
        }
        leaf.group = Some(unused);
        // Only a crawler's short-lived endpoints use up the numbers, and they have too few requests to matter.
        self.next_group = unused.wrapping_add(1);
        unused
    }

    /// Notes that the service has this path, and counts nothing.
    pub fn teach(&mut self, step: u64, request: Sighting<'_>) {
        self.learn(step, request);
    }

    fn learn(&mut self, step: u64, request: Sighting<'_>) -> &mut Leaf {
        if !request.path.starts_with('/') {
            return other(&mut self.others, request.method, Some(request.route));
        }
        if self.leaves >= MAX_ENDPOINTS {
            self.make_room(step);
        }
        let node = self.root.learn(Pieces::of(request.path, request.is_grpc), request.is_grpc);
        let leaf = leaf_of(&mut node.leaves, request.key());
        self.leaves += usize::from(leaf.seen == 0);
        leaf.seen += 1;
        leaf
    }

    fn find(&mut self, request: Sighting<'_>) -> &mut Leaf {
        let key = request.key();
        let node = self.root.find(Pieces::of(request.path, request.is_grpc));
        let Some(node) = node.filter(|node| node.leaves.iter().any(|leaf| leaf.is_beside(key))) else {
            return other(&mut self.others, request.method, Some(request.route));
        };
        // The path is known, so only the name of an unknown operation is given up.
        let rare = key
            .operation
            .filter(|_| !node.leaves.iter().any(|leaf| leaf.has(key)))
            .map(|_| Operation::rare());
        leaf_of(&mut node.leaves, LeafKey { operation: rare.as_ref().or(key.operation), ..key })
    }

    /// Merging loses less than giving up, so it is tried first.
    #[cold]
    fn make_room(&mut self, step: u64) {
        let merges: [fn(&mut Node); 5] = [
            |root| root.merge_rare_operations(2),
            Node::fold_alike_branches,
            |root| root.merge_rare_words(2),
            |root| root.merge_rare_operations(SHOWN_FROM),
            |root| root.merge_rare_words(SHOWN_FROM),
        ];
        for merge in merges {
            merge(&mut self.root);
            self.leaves = self.root.leaf_count();
            if self.leaves <= AFTER_MAKING_ROOM {
                return;
            }
        }
        self.give_up_least_busy(step);
    }

    fn give_up_least_busy(&mut self, step: u64) {
        let weight =
            |is_common: bool, leaf: &Leaf| leaf.window.weight(step) + u64::from(is_common) * COMMON_WEIGHT;
        let mut weights = Vec::new();
        self.root.visit(&mut String::new(), &mut |_, node| {
            weights.extend(node.leaves.iter().map(|leaf| weight(node.is_common(), leaf)));
        });
        weights.sort_unstable();
        let excess = weights.len().saturating_sub(AFTER_MAKING_ROOM);
        self.leaves = weights.len() - excess;
        let Some(heaviest) = weights[..excess].last() else { return };
        let mut ties = weights[..excess].iter().filter(|weight| *weight == heaviest);
        self.root.visit(&mut String::new(), &mut |_, node| {
            let is_common = node.is_common();
            let goes = |leaf: &mut Leaf| match weight(is_common, leaf) {
                weight if weight == *heaviest => ties.next().is_some(),
                weight => weight < *heaviest,
            };
            for leaf in node.leaves.extract_if(.., goes) {
                other(&mut self.others, leaf.method, leaf.route).window.merge(leaf.window);
            }
        });
    }

    pub fn templates(&self) -> Templates {
        self.root.templates()
    }

    /// The endpoints that had requests in the window, and the templates by which they may be shown.
    pub fn finish(mut self, step: u64) -> (Vec<Endpoint>, Templates) {
        self.root.hide_unproven_words();
        let templates = self.root.templates();
        let mut all = Vec::new();
        let mut add = |template: &str, Leaf { method, route, operation, group, window, .. }: Leaf| {
            all.push(Endpoint {
                method,
                template: template.to_owned(),
                operation,
                route,
                group,
                summary: window.into_summary(step),
            });
        };
        self.root.visit(&mut String::new(), &mut |template, node| {
            node.leaves.drain(..).for_each(|leaf| add(template, leaf));
        });
        self.others.into_iter().for_each(|leaf| add(OTHER, leaf));
        all.retain(|endpoint| endpoint.summary.count() > 0);
        all.sort_by_key(|endpoint| std::cmp::Reverse((endpoint.summary.misses, endpoint.summary.count())));
        (all, templates)
    }
}

fn other(others: &mut Vec<Leaf>, method: Method, route: Option<usize>) -> &mut Leaf {
    let key = LeafKey { method, route, operation: None };
    let fits = others.len() < MAX_OTHERS || others.iter().any(|leaf| leaf.has(key));
    leaf_of(others, if fits { key } else { LeafKey { method: Method::Other, route: None, operation: None } })
}
