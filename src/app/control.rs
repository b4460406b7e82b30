//! What the main thread tells the workers.

use std::sync::Arc;

use crate::proxy::{DrainStage, Routing};

#[derive(Clone)]
pub struct Control {
    pub routing: Arc<Routing>,
    pub stage: DrainStage,
    pub stop: bool,
}
