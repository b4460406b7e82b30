//! Decides when the sockets are read, so that this takes no more than its share of a core however many they are.

use crate::base::time::{MILLISECOND, Nanos, SECOND};

const SHORTEST_PAUSE: Nanos = 20 * MILLISECOND;
/// Without requests, the pauses grow to this. The next request is then noticed so much later.
const QUIET_PAUSE: Nanos = 500 * MILLISECOND;
/// A pause is this part of the time since the last request, so that sparse traffic is still watched closely.
const QUIET_DIVISOR: u64 = 50;
const SURVEY_EVERY: Nanos = SECOND;
const QUIET_SURVEY_EVERY: Nanos = 10 * SECOND;
/// Each kind of work is followed by this many times its CPU time without it.
const ROUND_REST: u64 = 300;
const SURVEY_REST: u64 = 400;
/// A survey of thousands of sockets takes a larger share, so that what it finds is not too old.
const LARGE_SURVEY_REST: u64 = 100;
const LARGE_FROM: Nanos = 10 * MILLISECOND;
const QUIET_REST: u64 = 3000;
/// So much rest may be owed. A search for the service's processes then does not hold up the next survey.
const REST_OWED: Nanos = 10 * SECOND;

#[derive(Debug, Default)]
pub struct Pace {
    busy_at: Nanos,
    surveyed_at: Option<Nanos>,
    survey_cost: Nanos,
    /// When all surveys so far will have had their rest.
    rested_at: Nanos,
    read_at: Nanos,
    /// The mean CPU time of the latest other rounds that have read sockets.
    round_cost: Nanos,
}

impl Pace {
    pub fn note_requests(&mut self, now: Nanos) {
        self.busy_at = now;
    }

    pub fn is_survey_due(&self, now: Nanos) -> bool {
        self.surveyed_at.is_none_or(|at| match self.busy_at > at {
            true => now >= at + SURVEY_EVERY && now + REST_OWED >= self.rested_at,
            false => now >= at + QUIET_SURVEY_EVERY.max(QUIET_REST * self.survey_cost),
        })
    }

    pub fn note_survey(&mut self, now: Nanos, cost: Nanos) {
        self.surveyed_at = Some(now);
        self.survey_cost = cost;
        let rest = (SURVEY_REST * cost.min(LARGE_FROM)).max(LARGE_SURVEY_REST * cost);
        self.rested_at = self.rested_at.max(now) + rest;
    }

    pub fn note_round(&mut self, now: Nanos, cost: Nanos) {
        self.read_at = now;
        self.round_cost = (3 * self.round_cost + cost) / 4;
    }

    /// The mean pause before the next round.
    pub fn pause(&self, now: Nanos) -> Nanos {
        (now.saturating_sub(self.busy_at) / QUIET_DIVISOR)
            .max(self.rest(now))
            .clamp(SHORTEST_PAUSE, QUIET_PAUSE)
    }

    /// Where sockets are so many that they need a longer rest than any pause, some rounds only look at the requests.
    pub fn may_read(&self, now: Nanos) -> bool {
        self.rest(now) <= QUIET_PAUSE || now >= self.read_at + self.rest(now)
    }

    fn rest(&self, now: Nanos) -> Nanos {
        self.round_cost * if now > self.busy_at + QUIET_SURVEY_EVERY { QUIET_REST } else { ROUND_REST }
    }
}
