//! Who and what a pool has lately refused, or would have in a dry run. It is pure.

use crate::base::time::{Nanos, SECOND};
use crate::measure::{Callers, Identity};

const MAX_ENDPOINTS: usize = 16;
/// A refusal that comes this long after the last begins a new count.
const PAUSE: Nanos = 60 * SECOND;

#[derive(Clone, Debug)]
pub struct RefusedEndpoint {
    number: u64,
    /// One of its requests, from which a reader can make its name.
    pub example: Identity,
    /// This counts only since it got its place, so it is never too high.
    pub requests: u64,
    /// Its requests, and those of all who had its place before.
    weight: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Refusals {
    pub began: Nanos,
    pub last: Nanos,
    pub requests: u64,
    pub endpoints: Vec<RefusedEndpoint>,
    pub callers: Callers,
}

impl Refusals {
    /// `endpoint` is the request's number as an applicant.
    pub fn add(&mut self, endpoint: u64, request: Identity, now: Nanos) {
        if self.requests == 0 || now > self.last + PAUSE {
            *self = Refusals { began: now, ..Refusals::default() };
        }
        self.last = now;
        self.requests += 1;
        self.callers.add(request.caller, true, 0.0);
        if let Some(known) = self.endpoints.iter_mut().find(|each| each.number == endpoint) {
            known.requests += 1;
            known.weight += 1;
            return;
        }
        let is_full = self.endpoints.len() == MAX_ENDPOINTS;
        let new = |weight: u64| RefusedEndpoint { number: endpoint, example: request, requests: 1, weight };
        match self.endpoints.iter_mut().min_by_key(|each| each.weight).filter(|_| is_full) {
            Some(lightest) => *lightest = new(lightest.weight + 1),
            None => self.endpoints.push(new(1)),
        }
    }
}
