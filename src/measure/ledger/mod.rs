//! All numbers of the process. `replay.rs` makes them from the workers' events, and `readings.rs` gives them out.

mod readings;
mod replay;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use super::arrivals::Arrivals;
use super::endpoints::Endpoints;
use super::event::{PoolId, RouteId};
use super::histogram::Buckets;
use super::identity::Identity;
use super::misses::MissLog;
use super::notable::Notable;
use super::open::{OpenRequest, OpenStream};
use super::route_stats::RouteStats;
use super::rules::Rules;
use super::sample::Kind;
use super::snapshot::{Layout, PoolStats};
use super::traffic::Traffic;
use super::visits::VisitLog;
use crate::base::time::Nanos;

#[derive(Clone, Debug)]
struct Open {
    route: RouteId,
    pool: PoolId,
    kind: Kind,
    request: OpenRequest,
    identity: Option<Box<Identity>>,
    /// Its path was learnt while it hung, and must not count as seen twice.
    has_taught: bool,
    stream: Option<Box<OpenStream>>,
}

#[derive(Debug)]
pub struct Ledger {
    now: Nanos,
    layout: Layout,
    routes: Vec<RouteStats>,
    route_ids: HashMap<String, RouteId>,
    pools: Vec<PoolStats>,
    traffic: Traffic,
    visits: VisitLog,
    endpoints: Option<Endpoints>,
    notable: Notable,
    /// This is set only where spans are wanted.
    pub misses: Option<MissLog>,
    arrivals: Arrivals,
    /// The open requests, by worker and ticket number.
    open: Vec<Vec<Option<Open>>>,
}

impl Ledger {
    pub fn new(layout: Layout) -> Self {
        Ledger {
            now: 0,
            layout,
            routes: Vec::new(),
            route_ids: HashMap::new(),
            pools: Vec::new(),
            traffic: Traffic::default(),
            visits: VisitLog::default(),
            endpoints: None,
            notable: Notable::default(),
            misses: None,
            arrivals: Arrivals::default(),
            open: Vec::new(),
        }
    }

    pub fn learn_endpoints(&mut self) {
        self.endpoints.get_or_insert_default();
    }

    /// Adds a route, or gives new rules to the one of that name, which keeps its counts.
    pub fn define_route(&mut self, name: &str, rules: &Rules, pool: PoolId, probe: bool) -> RouteId {
        let id = *self.route_ids.entry(name.to_owned()).or_insert_with(|| {
            self.routes.push(RouteStats::new(name.to_owned(), rules.clone(), &self.layout.windows));
            RouteId(self.routes.len() as u32 - 1)
        });
        let route = &mut self.routes[id.index()];
        route.rules = rules.clone();
        route.pool = pool.index();
        route.probe = probe;
        id
    }

    pub fn define_pool(&mut self, name: &str, limit: Option<usize>) -> PoolId {
        let index = self.pools.iter().position(|pool| pool.name == name).unwrap_or_else(|| {
            self.pools.push(PoolStats { name: name.to_owned(), ..PoolStats::default() });
            self.pools.len() - 1
        });
        self.pools[index].limit = limit;
        PoolId(index as u32)
    }

    /// How many routes and pools have been defined since the start.
    pub fn names(&self) -> usize {
        self.routes.len() + self.pools.len()
    }

    pub fn set_bounds(&mut self, bounds: &[Nanos]) {
        let from = &self.layout.buckets;
        let to = Buckets { bounds: bounds.to_vec(), native_schema: from.native_schema };
        self.routes.iter_mut().for_each(|route| route.totals.rebucket(from, &to));
        self.pools.iter_mut().flat_map(|pool| &mut pool.phases).for_each(|each| each.rebucket(from, &to));
        self.layout.buckets = to;
    }
}
