//! How a route's requests are judged. The honest charge and the miss are defined here, and nowhere else.

use super::sample::{Kind, Mark, Outcome, Sample};
use crate::base::time::{MILLISECOND, Nanos};

/// A shorter wait for the client is part of any exchange, and is not told apart.
const LEAST_CLIENT_TIME: Nanos = MILLISECOND;

#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub timeout: Nanos,
    pub objective: Nanos,
    pub objective_ratio: f64,
    /// The outcomes that are charged the timeout.
    pub unserved: Vec<Outcome>,
    /// A caller who leaves sooner is forgiven. Without it, the route's other requests decide.
    pub abandon_grace: Option<Nanos>,
    /// Whether the time spent waiting for the client counts against the objective.
    pub count_client_time: bool,
}

/// What the rules make of one request that has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Judgement {
    /// What the honest view counts, if it counts the request at all.
    pub honest: Option<Nanos>,
    /// The part of `honest` that was the client's own, and does not count against the objective.
    pub client_time: Nanos,
    pub is_missed: bool,
    /// It was slower than the objective, but only through its client.
    pub is_excused: bool,
    /// What was special about it, where that tells it from a slow service.
    pub mark: Option<Mark>,
}

impl Rules {
    /// The part of a request's time that the objective is about.
    pub fn own_time(&self, real: Nanos, client_time: Nanos) -> Nanos {
        if self.count_client_time || client_time < LEAST_CLIENT_TIME {
            real
        } else {
            real.saturating_sub(client_time)
        }
    }

    pub fn judge(&self, kind: Kind, sample: &Sample) -> Judgement {
        let outcome = sample.outcome();
        match kind {
            Kind::Timed | Kind::Invalid => self.judge_time(kind, sample),
            Kind::Unclocked => {
                let has_failed = matches!(outcome, Outcome::Error | Outcome::Timeout | Outcome::Shed);
                let mark = if has_failed { Mark::UnclockedFailed } else { Mark::UnclockedOk };
                Judgement { mark: Some(mark), ..Judgement::default() }
            }
            Kind::Stream if sample.stream.is_some() && outcome == Outcome::Error => {
                let mark = if sample.is_broken_stream() { Mark::BrokenStream } else { Mark::UnclockedFailed };
                Judgement { is_missed: true, mark: Some(mark), ..Judgement::default() }
            }
            Kind::Stream | Kind::Probe => Judgement::default(),
        }
    }

    fn judge_time(&self, kind: Kind, sample: &Sample) -> Judgement {
        let outcome = sample.outcome();
        let real = sample.latency();
        let own = self.own_time(real, sample.client_time.total());
        let is_forgiven = outcome == Outcome::Abandoned && self.forgives(own, sample);
        let is_unserved = outcome != Outcome::Ok && !is_forgiven && self.unserved.contains(&outcome);
        let charge = if is_unserved { self.timeout } else { 0 };
        let honest = honest_time(outcome, real, charge).filter(|_| !is_forgiven);

        // A request that was overdue in flight is a miss however it ends, whether or not a scrape saw it.
        let is_judged = honest.is_some() || kind == Kind::Timed;
        let is_missed = is_judged && (own > self.objective || (is_unserved && honest.is_some()));
        let is_slow = kind == Kind::Timed && real > self.objective;
        let mark = if sample.is_broken_stream() {
            Some(Mark::BrokenStream)
        } else if is_slow && real.saturating_sub(sample.client_time.total()) <= self.objective {
            let is_upload = sample.client_time.sending > sample.client_time.reading;
            Some(if is_upload { Mark::SlowUpload } else { Mark::SlowDownload })
        } else {
            let was_coming = sample.kept_moving && matches!(outcome, Outcome::Ok | Outcome::Abandoned);
            let mistake = sample.is_caller_mistake.then_some(Mark::CallerMistake);
            (is_missed && was_coming).then_some(Mark::LongReply).or(mistake)
        };
        Judgement {
            honest,
            client_time: honest.map_or(0, |honest| honest - own.max(charge).min(honest)),
            is_missed,
            is_excused: is_slow && !is_missed,
            mark,
        }
    }

    /// Whether a caller who left after waiting this long is not held against the service.
    fn forgives(&self, waited: Nanos, sample: &Sample) -> bool {
        match self.abandon_grace {
            Some(grace) => waited <= grace,
            None => waited <= self.objective && !sample.looks_unserved,
        }
    }
}

/// A served request counts at its real time, a rejected one not at all, and any other at no less than `charge`.
pub fn honest_time(outcome: Outcome, real: Nanos, charge: Nanos) -> Option<Nanos> {
    match outcome {
        Outcome::Ok => Some(real),
        Outcome::Rejected => None,
        _ => Some(real.max(charge)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::SECOND;
    use crate::measure::fixtures::{rules, sample};
    use crate::measure::{ClientTime, Reason};

    fn uploaded_slowly(failure: Option<Reason>, own: Nanos) -> Sample {
        Sample {
            client_time: ClientTime { sending: 3 * SECOND, reading: 0 },
            ..sample(failure, 3 * SECOND + own)
        }
    }

    #[test]
    fn the_clients_time_is_in_the_honest_view_and_no_miss() {
        let request = uploaded_slowly(None, MILLISECOND);
        let expected = Judgement {
            honest: Some(3001 * MILLISECOND),
            client_time: 3 * SECOND,
            is_missed: false,
            is_excused: true,
            mark: Some(Mark::SlowUpload),
        };
        assert_eq!(rules().judge(Kind::Timed, &request), expected);
        let counted = Rules { count_client_time: true, ..rules() }.judge(Kind::Timed, &request);
        assert_eq!(counted, Judgement { client_time: 0, is_missed: true, is_excused: false, ..expected });
    }

    #[test]
    fn a_slow_client_excuses_neither_a_slow_service_nor_an_error() {
        for request in [uploaded_slowly(None, SECOND), uploaded_slowly(Some(Reason::ServiceStatus), 0)] {
            let judgement = rules().judge(Kind::Timed, &request);
            assert!(judgement.is_missed && !judgement.is_excused, "{request:?}");
            assert!(judgement.honest.unwrap() - judgement.client_time > rules().objective);
        }
    }

    #[test]
    fn a_set_grace_forgives_whatever_the_other_requests_suggest() {
        let request = Sample { looks_unserved: true, ..sample(Some(Reason::ClientLeft), 250 * MILLISECOND) };
        let is_missed =
            |abandon_grace| Rules { abandon_grace, ..rules() }.judge(Kind::Timed, &request).is_missed;
        assert_eq!([None, Some(300 * MILLISECOND), Some(0)].map(is_missed), [true, false, true]);
    }
}
