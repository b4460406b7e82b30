//! One route, as the settings describe it and as a request holds it.

use std::sync::Arc;

use crate::measure::{Code, PoolId, RouteId, Rules};
use crate::proxy::admit::{Gate, Priority};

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
