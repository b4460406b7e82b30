//! One route, as the settings describe it and as a request holds it.

use std::sync::Arc;

use crate::measure::{Code, PoolId, RouteId, Rules};
use crate::proxy::admit::{Gate, Priority};

/// Where a route's clock stops.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clock {
    /// At the last byte, unless the reply turns out to be a stream.
    Auto,
    LastByte,
    Headers,
    None,
}

#[derive(Clone, Debug)]
pub struct RouteSettings {
    pub name: String,
    pub rules: Rules,
    pub error_codes: Vec<Code>,
    /// Whether `timeout` was set. Without that, a request is not cut while its client waits.
    pub cuts_at_timeout: bool,
    pub clock: Clock,
    /// Whether bodies are searched for GraphQL's and JSON-RPC's operations and failures.
    pub operations: bool,
    pub probe: bool,
    pub priority: Priority,
}

/// A route with its place in the ledger and its pool. A request keeps it through a reload.
pub struct Route {
    pub settings: RouteSettings,
    pub id: RouteId,
    pub pool: PoolId,
    pub pool_name: String,
    pub gate: Arc<Gate>,
}
