//! The settings that a reload replaces. A request keeps the route that it began with.

use std::sync::Arc;

use http::Method;
use tokio_rustls::TlsAcceptor;

use crate::admit::Gate;
use crate::measure::{Code, PoolId, RouteId, Rules};
use crate::route::Router;
use crate::time::Nanos;

/// Where a route's clock stops.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clock {
    LastByte,
    Headers,
    None,
}

#[derive(Clone, Debug)]
pub struct RouteSettings {
    pub name: String,
    pub rules: Rules,
    pub error_codes: Vec<Code>,
    pub clock: Clock,
    pub probe: bool,
}

pub struct Route {
    pub settings: RouteSettings,
    pub id: RouteId,
    pub pool: PoolId,
    pub pool_name: String,
    pub gate: Arc<Gate>,
    pub queue_timeout: Nanos,
}

pub struct Routing {
    pub router: Router,
    /// By the router's index, and then the default route.
    pub routes: Vec<Arc<Route>>,
    pub tls: Option<TlsAcceptor>,
}

impl Routing {
    pub fn route(&self, method: &Method, path: &str) -> Arc<Route> {
        self.router
            .find(method, path)
            .map_or_else(|| self.default_route(), |index| self.routes[index].clone())
    }

    pub fn default_route(&self) -> Arc<Route> {
        self.routes[self.routes.len() - 1].clone()
    }
}
