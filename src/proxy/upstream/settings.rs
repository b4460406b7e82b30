//! The settings of each connection to the service.

use crate::base::time::Nanos;

#[derive(Clone, Copy, Debug, Default)]
pub struct ConnectionSettings {
    pub idle_timeout: Nanos,
    pub max_head_size: usize,
    pub preserve_header_case: bool,
    /// Whether HTTP/2 can carry a path or a host that `http`'s types cannot hold.
    pub is_verbatim: bool,
}
