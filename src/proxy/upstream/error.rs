//! How one attempt to send a request can fail.

use crate::measure::Reason;
use crate::wire::failure::{Cause, Failure};

#[derive(Debug)]
pub struct SendError {
    pub failure: Failure,
    pub retry: Retry,
}

/// Whether a request that got no answer may be sent again.
#[derive(Clone, Copy, Debug)]
pub enum Retry {
    Never,
    /// The connection died under it. The service may have acted on it.
    IfIdempotent,
    /// The service has refused it, and said that it did not act on it.
    Refused,
    /// The connection was ending, and the service never took the request.
    Missed,
}

impl SendError {
    #[cold]
    pub fn new(reason: Reason, retry: Retry, cause: impl Into<Cause>) -> Self {
        SendError { failure: Failure::new(reason, cause), retry }
    }

    #[cold]
    pub fn invalid_reply(cause: impl Into<Cause>) -> Self {
        SendError::new(Reason::InvalidReply, Retry::Never, cause)
    }
}
