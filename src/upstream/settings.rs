//! The settings of each connection to the service.

use crate::time::Nanos;

#[derive(Clone, Copy, Debug)]
pub struct ConnectionSettings {
    pub idle_timeout: Nanos,
    pub max_head_size: usize,
    pub preserve_header_case: bool,
}
