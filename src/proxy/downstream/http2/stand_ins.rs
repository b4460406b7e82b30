//! Lets a request through h2 whose path or authority `http`'s types cannot hold. h2 gets a stand-in, and the
//! request gets the original back once h2 has handed it over.

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Uri, request};

use crate::wire::hpack::Pseudo;
use crate::wire::target::{self, LostTarget};

/// A stand-in may be no longer than its original. Neither of these is a value that a client may send, so one whose
/// original is lost cannot pass for the request's own.
const PATH: &str = "?";
const AUTHORITY: &str = "!";

/// What h2 must get in place of this value, if it could not take it.
pub fn stand_in(name: Pseudo, value: &[u8]) -> Option<Vec<u8>> {
    match name {
        Pseudo::Path => target::needs_verbatim(value).then(|| PATH.into()),
        Pseudo::Authority => target::is_odd_host(value).then(|| AUTHORITY.into()),
    }
}

/// The values of one head for which h2 got stand-ins.
#[derive(Default)]
pub struct Originals {
    pub path: Option<Bytes>,
    pub authority: Option<Bytes>,
}

impl Originals {
    /// Fails unless the head's stand-ins are exactly those whose originals are known.
    pub fn restore(self, head: &mut request::Parts) -> Result<(), LostTarget> {
        let lacks_path = head.uri.path_and_query().is_some_and(|path| path.as_str() == PATH);
        let lacks_authority = head.uri.authority().is_some_and(|authority| authority.as_str() == AUTHORITY);
        if lacks_path != self.path.is_some() || lacks_authority != self.authority.is_some() {
            return Err(LostTarget);
        }
        if let Some(path) = self.path {
            target::restore(head, &path)?;
        }
        if let Some(host) = self.authority {
            head.headers.insert(HOST, HeaderValue::from_maybe_shared(host).map_err(|_| LostTarget)?);
            head.uri = Uri::from(head.uri.path_and_query().ok_or(LostTarget)?.clone());
        }
        Ok(())
    }
}
