//! How a body can fail.

use std::error::Error;
use std::io;

use crate::wire::failure::Cause;

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the body ends early")]
    Cut(#[source] Cause),
    #[error("the body is malformed")]
    Malformed(#[source] Cause),
}

impl BodyError {
    #[cold]
    pub fn cut(cause: impl Into<Cause>) -> Self {
        BodyError::Cut(cause.into())
    }

    #[cold]
    pub fn malformed(cause: impl Into<Cause>) -> Self {
        BodyError::Malformed(cause.into())
    }
}

impl From<hyper::Error> for BodyError {
    fn from(error: hyper::Error) -> Self {
        // hyper reports bad chunk framing as an I/O error of one of these two kinds.
        let io_error = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
        match io_error.map(io::Error::kind) {
            Some(io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData) => BodyError::malformed(error),
            _ => BodyError::cut(error),
        }
    }
}

impl From<h2::Error> for BodyError {
    fn from(error: h2::Error) -> Self {
        if error.is_library() { BodyError::malformed(error) } else { BodyError::cut(error) }
    }
}
