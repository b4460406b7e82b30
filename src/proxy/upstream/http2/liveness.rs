//! Notices an HTTP/2 connection that has gone silent. Pure.
//!
//! A slow service is silent too, so a PING asks. But gRPC's servers close a connection that sends a third PING without
//! a response in between. So after two, a new connection takes the place of a further question.

use crate::base::time::{Nanos, SECOND};

/// How long a request may meet silence before the first PING, before the second, and before the connection retires.
const SILENCES: [Nanos; 3] = [SECOND, 4 * SECOND, 15 * SECOND];
const PONG_TIMEOUT: Nanos = 2 * SECOND;

#[derive(Debug, PartialEq)]
pub enum Step {
    Ping,
    Retire,
}

#[derive(Clone, Copy, Default)]
pub struct Liveness {
    /// The moment of the first request, or of the PING, since which nothing has been read.
    silent_since: Option<Nanos>,
    awaits_pong: bool,
    pings_since_response: usize,
}

impl Liveness {
    pub fn note_request(&mut self, now: Nanos) {
        self.silent_since.get_or_insert(now);
    }

    /// Any bytes show that the service is there.
    pub fn note_bytes(&mut self) {
        self.silent_since = None;
        self.awaits_pong = false;
    }

    pub fn note_response(&mut self) {
        self.pings_since_response = 0;
    }

    /// When `step` must be called.
    pub fn deadline(&self) -> Nanos {
        let wait = if self.awaits_pong { PONG_TIMEOUT } else { SILENCES[self.pings_since_response] };
        self.silent_since.map_or(Nanos::MAX, |since| since + wait)
    }

    pub fn step(&mut self, now: Nanos) -> Step {
        if self.awaits_pong || self.pings_since_response == SILENCES.len() - 1 {
            self.silent_since = None;
            return Step::Retire;
        }
        self.pings_since_response += 1;
        self.awaits_pong = true;
        self.silent_since = Some(now);
        Step::Ping
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_that_ignores_a_ping_retires_within_three_seconds() {
        let mut liveness = Liveness::default();
        liveness.note_request(0);
        assert_eq!(liveness.step(liveness.deadline()), Step::Ping);
        liveness.note_request(2 * SECOND);
        assert_eq!((liveness.deadline(), liveness.step(3 * SECOND)), (3 * SECOND, Step::Retire));
    }

    #[test]
    fn a_slow_service_gets_at_most_two_pings_for_each_response() {
        let mut liveness = Liveness::default();
        let mut ask = |has_responded: bool| {
            if has_responded {
                liveness.note_response();
            }
            liveness.note_bytes();
            assert_eq!(liveness.deadline(), Nanos::MAX);
            liveness.note_request(0);
            liveness.step(liveness.deadline())
        };
        let steps = [false, false, true, false, false].map(&mut ask);
        assert_eq!(steps, [Step::Ping, Step::Ping, Step::Ping, Step::Ping, Step::Retire]);
    }
}
