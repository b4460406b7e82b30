//! Lets a request through h2 whose path or authority `http`'s types cannot hold. h2 gets a stand-in, and the
//! request gets the real value back once h2 has handed it over.

use std::collections::VecDeque;
use std::io;

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Uri, request};

use crate::wire::frames::BlockFilter;
use crate::wire::hpack::{Pseudo, Rewriter};
use crate::wire::target::{self, LostTarget};

/// So many such requests may wait for h2 to hand them over, which it does after each round of reads.
const MOST_WAITING: usize = 1 << 16;

/// A stand-in may be no longer than its original. Neither of these is a value that a client may send, so one whose
/// original is lost cannot pass for the request's own.
const PATH: &str = "?";
const AUTHORITY: &str = "!";

#[derive(Default)]
struct RealValues {
    stream: u32,
    path: Option<Bytes>,
    authority: Option<Bytes>,
}

pub struct StandIns {
    filter: BlockFilter,
    rewriter: Rewriter,
    waiting: VecDeque<RealValues>,
}

fn stand_in(name: Pseudo, value: &[u8]) -> Option<Vec<u8>> {
    match name {
        Pseudo::Path => target::needs_verbatim(value).then(|| PATH.into()),
        Pseudo::Authority => target::is_odd_host(value).then(|| AUTHORITY.into()),
    }
}

impl StandIns {
    pub fn new(block_limit: usize) -> Self {
        StandIns {
            filter: BlockFilter::new(block_limit),
            rewriter: Rewriter::default(),
            waiting: VecDeque::new(),
        }
    }

    /// Gives what h2 must read in place of these bytes, or nothing if that is the same.
    pub fn insert(&mut self, bytes: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let changed = self.filter.feed(bytes, |stream, block| {
            let rewritten = self.rewriter.rewrite(block, stand_in);
            if rewritten.path.is_some() || rewritten.authority.is_some() {
                self.waiting.push_back(RealValues {
                    stream,
                    path: rewritten.path,
                    authority: rewritten.authority,
                });
            }
            rewritten.block
        });
        if !self.filter.is_following() {
            self.rewriter.lose_track();
        }
        if self.rewriter.is_misleading() || self.waiting.len() > MOST_WAITING {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "its compressed headers cannot be followed",
            ));
        }
        Ok(changed)
    }

    /// Fails unless the head's stand-ins are exactly those whose originals are known.
    pub fn restore(&mut self, stream: u32, head: &mut request::Parts) -> Result<(), LostTarget> {
        // h2 hands streams over in order, so it has refused any older one that is still waiting.
        while self.waiting.pop_front_if(|each| each.stream < stream).is_some() {}
        let real = self.waiting.pop_front_if(|each| each.stream == stream).unwrap_or_default();
        let lacks_path = head.uri.path_and_query().is_some_and(|path| path.as_str() == PATH);
        let lacks_authority = head.uri.authority().is_some_and(|authority| authority.as_str() == AUTHORITY);
        if lacks_path != real.path.is_some() || lacks_authority != real.authority.is_some() {
            return Err(LostTarget);
        }
        if let Some(path) = real.path {
            target::restore(head, &path)?;
        }
        if let Some(host) = real.authority {
            head.headers.insert(HOST, HeaderValue::from_maybe_shared(host).map_err(|_| LostTarget)?);
            head.uri = Uri::from(head.uri.path_and_query().ok_or(LostTarget)?.clone());
        }
        Ok(())
    }

    /// h2 has handed over all that it will of the requests so far.
    pub fn forget_refused(&mut self) {
        self.waiting.clear();
    }
}
