//! What tells one request from the others.

use std::num::NonZeroU64;

use super::callers::Caller;
use super::endpoints::Sighting;
use super::operation::Operation;
use super::sample::{Method, TraceId};

#[derive(Clone, Debug)]
pub struct Identity {
    pub method: Method,
    pub is_grpc: bool,
    /// It has no query. It may still hold secrets, so the admin port shows only its template.
    pub path: Box<str>,
    /// Where it is in the body, it is known only once that has been read.
    pub operation: Option<Operation>,
    pub caller: Caller,
    pub trace: Option<TraceId>,
    pub parent_span: Option<NonZeroU64>,
    pub request_id: Option<Box<str>>,
}

/// A request without a usable head has no identity.
pub fn sighting(identity: Option<&Identity>, route: usize) -> Sighting<'_> {
    match identity {
        Some(Identity { method, is_grpc, path, operation, .. }) => {
            Sighting { method: *method, path, operation: operation.as_ref(), is_grpc: *is_grpc, route }
        }
        None => Sighting { method: Method::Other, path: "", operation: None, is_grpc: false, route },
    }
}
