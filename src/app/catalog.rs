//! Turns settings into the routes and pools that requests use. What keeps its name keeps its counts and its
//! queue through a reload.

use std::collections::HashMap;
use std::sync::Arc;

use crate::base::time::Nanos;
use crate::config::{Config, SettingsError};
use crate::measure::{Ledger, MAX_KNOWN_ROUTES, PoolId};
use crate::proxy::Routing;
use crate::proxy::admit::{Gate, GateStatus};
use crate::proxy::route::Route;
use crate::sys::clock;

#[derive(Default)]
pub struct Catalog {
    gates: HashMap<String, Arc<Gate>>,
}

impl Catalog {
    /// Removed routes and pools go on being exported until a restart, so reloads need a bound too.
    pub fn check_room(config: &Config, ledger: &Ledger) -> Result<(), SettingsError> {
        if ledger.names() + config.routes.len() + config.pools.len() > MAX_KNOWN_ROUTES {
            let problem =
                format!("reloads have used nearly {MAX_KNOWN_ROUTES} names of routes and pools; restart");
            return Err(SettingsError(problem));
        }
        Ok(())
    }

    /// By the pools' names.
    pub fn gate_statuses(&self, now: Nanos) -> HashMap<String, GateStatus> {
        self.gates.iter().map(|(name, gate)| (name.clone(), gate.status(now))).collect()
    }

    pub fn apply(&mut self, config: &Config, ledger: &mut Ledger) -> Arc<Routing> {
        let mut pools: Vec<(PoolId, Arc<Gate>)> = Vec::new();
        for pool in &config.pools {
            let gate = self.gates.entry(pool.name.clone()).or_insert_with(|| Arc::new(Gate::new(&pool.name)));
            gate.set_limits(pool.limits, clock::now());
            pools.push((ledger.define_pool(&pool.name, pool.limits.max_concurrency.fixed()), gate.clone()));
        }
        ledger.set_bounds(&config.layout.buckets.bounds);
        let routes = config.routes.iter().map(|route| {
            let settings = route.settings.clone();
            let (pool, gate) = pools[route.pool].clone();
            let id = ledger.define_route(&settings.name, &settings.rules, pool, settings.probe);
            Arc::new(Route { settings, id, pool, pool_name: config.pools[route.pool].name.clone(), gate })
        });
        Arc::new(Routing {
            router: config.router.clone(),
            routes: routes.collect(),
            tls: config.server_tls.clone().map(Into::into),
        })
    }
}
