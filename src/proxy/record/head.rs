//! What the records keep of a request's head. The query is left out, because it may hold secrets.

use std::net::IpAddr;

use http::request::Parts;
use http::{HeaderName, Version};

use crate::measure::{Caller, Identity, Method, Trace};

const MAX_PATH_LENGTH: usize = 2048;
const MAX_REQUEST_ID_LENGTH: usize = 128;

#[derive(Clone)]
pub struct RecordedHead {
    pub identity: Box<Identity>,
    pub version: Version,
    /// The client for whom the trusted proxies in front speak.
    pub forwarded_client: Option<IpAddr>,
}

impl RecordedHead {
    pub fn of(
        head: &Parts,
        is_grpc: bool,
        trace: Option<Trace>,
        caller: Caller,
        id_header: Option<&HeaderName>,
    ) -> Self {
        let path = head.uri.path();
        // A request has few headers, so comparing their names is quicker than hashing this one.
        let header = head.headers.iter().find(|(name, _)| Some(*name) == id_header);
        let request_id = header.and_then(|(_, value)| value.to_str().ok()).filter(|id| !id.is_empty());
        let identity = Box::new(Identity {
            method: Method::from_label(head.method.as_str()).unwrap_or(Method::Other),
            is_grpc,
            path: path[..path.floor_char_boundary(MAX_PATH_LENGTH)].into(),
            operation: None,
            caller,
            trace: trace.map(|trace| trace.id),
            parent_span: trace.and_then(|trace| trace.parent.try_into().ok()),
            request_id: request_id.map(|id| id[..id.len().min(MAX_REQUEST_ID_LENGTH)].into()),
        });
        RecordedHead { identity, version: head.version, forwarded_client: None }
    }
}
