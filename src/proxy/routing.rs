//! The settings that a reload replaces. A request keeps the route that it began with.

use std::sync::Arc;

use http::Method;
use tokio_rustls::TlsAcceptor;

use crate::proxy::route::{Route, Router};

pub struct Routing {
    pub router: Router,
    /// These are in the router's order, with the default route last.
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
