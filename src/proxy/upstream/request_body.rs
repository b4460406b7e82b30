//! What a request's body must be to go to the service.

use bytes::Bytes;
use http_body::Body;

use crate::wire::body::BodyError;

pub trait RequestBody: Body<Data = Bytes, Error = BodyError> + Unpin + 'static {}

impl<B: Body<Data = Bytes, Error = BodyError> + Unpin + 'static> RequestBody for B {}
