//! The slowest and the latest failed requests of the last hour. A page comes minutes after its cause.

use std::collections::VecDeque;

use super::identity::Identity;
use super::sample::{Outcome, Sample};
use super::visits::Group;
use crate::base::time::{Nanos, SECOND};

/// Each period keeps its own, so that one bad minute does not hide the rest of the hour.
const PERIOD: Nanos = 300 * SECOND;
const KEPT_FOR: Nanos = 3600 * SECOND;
const EACH_PERIOD: usize = 10;
const FAILURES_EACH_PERIOD: usize = 30;

#[derive(Clone, Debug)]
pub struct NotableRequest {
    pub ended: Nanos,
    pub route: usize,
    pub identity: Identity,
    group: Group,
    pub sample: Sample,
}

/// A slow client must not take the place of a slow answer.
fn own_time(sample: &Sample) -> Nanos {
    sample.latency().saturating_sub(sample.client_time.total())
}

#[derive(Debug, Default)]
struct Period {
    ends: Nanos,
    slowest: Vec<NotableRequest>,
    /// What a request must take to be among the slowest.
    least: Nanos,
    /// The failures that are not among the slowest, oldest first.
    failed: VecDeque<NotableRequest>,
}

#[derive(Debug, Default)]
pub struct Notable {
    periods: VecDeque<Period>,
}

impl Notable {
    pub fn offer(
        &mut self,
        now: Nanos,
        route: usize,
        identity: Box<Identity>,
        group: Group,
        sample: &Sample,
        is_missed: bool,
    ) {
        if self.periods.back().is_none_or(|period| now >= period.ends) {
            self.periods.retain(|period| period.ends + KEPT_FOR > now);
            self.periods.push_back(Period { ends: now + PERIOD, ..Period::default() });
        }
        let Some(period) = self.periods.back_mut() else { return };
        let request = || NotableRequest { ended: now, route, identity: *identity, group, sample: *sample };
        if own_time(sample) >= period.least {
            period.add_slow(request());
        } else if is_missed || sample.outcome() != Outcome::Abandoned {
            period.add_if_failed(sample.outcome(), request);
        }
    }

    /// Slowest first.
    pub fn all(&self, now: Nanos) -> Vec<NotableRequest> {
        let kept = self.periods.iter().flat_map(|period| period.slowest.iter().chain(&period.failed));
        let mut all: Vec<NotableRequest> =
            kept.filter(|request| request.ended + KEPT_FOR > now).cloned().collect();
        all.sort_by_key(|request| std::cmp::Reverse(request.sample.latency()));
        all
    }
}

impl Period {
    #[cold]
    fn add_slow(&mut self, request: NotableRequest) {
        let place = self.slowest.partition_point(|each| own_time(&each.sample) >= own_time(&request.sample));
        self.slowest.insert(place, request);
        if self.slowest.len() > EACH_PERIOD
            && let Some(quickest) = self.slowest.pop()
        {
            self.least = own_time(&quickest.sample) + 1;
            self.add_if_failed(quickest.sample.outcome(), || quickest);
        }
    }

    /// Rejections are the client's fault, and a scanner's would push out the service's failures.
    fn add_if_failed(&mut self, outcome: Outcome, request: impl FnOnce() -> NotableRequest) {
        if matches!(outcome, Outcome::Ok | Outcome::Rejected) {
            return;
        }
        let request = request();
        let group = request.group;
        let place = self.failed.partition_point(|each| each.ended <= request.ended);
        self.failed.insert(place, request);
        // A flood of failures at one endpoint must not push out another's. So the oldest goes that has enough after it.
        let is_spare = |(index, old): (usize, &NotableRequest)| {
            self.failed.range(index..).filter(|each| each.group == old.group).nth(EACH_PERIOD).is_some()
        };
        let first_of_group = self.failed.iter().enumerate().find(|(_, each)| each.group == group);
        match first_of_group.filter(|first| is_spare(*first)) {
            Some((index, _)) => _ = self.failed.remove(index),
            None if self.failed.len() > FAILURES_EACH_PERIOD => _ = self.failed.pop_front(),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::MILLISECOND;
    use crate::measure::fixtures::sample;
    use crate::measure::{Method, Reason};

    #[test]
    fn a_slow_and_a_failed_request_outlast_an_hour_of_traffic_and_no_more() {
        let identity = Identity {
            parent_span: None,
            method: Method::Get,
            is_grpc: false,
            path: "/".into(),
            operation: None,
            caller: crate::measure::Caller::Key(0),
            trace: None,
            request_id: None,
        };
        let mut notable = Notable::default();
        notable.offer(0, 1, identity.clone().into(), 0, &sample(None, 9 * SECOND), true);
        notable.offer(0, 2, identity.clone().into(), 0, &sample(Some(Reason::ServiceStatus), 1), true);
        for second in 0..3600 {
            notable.offer(
                second * SECOND,
                0,
                identity.clone().into(),
                0,
                &sample(None, MILLISECOND + second),
                false,
            );
            notable.offer(
                second * SECOND,
                0,
                identity.clone().into(),
                0,
                &sample(Some(Reason::RateLimited), 1),
                false,
            );
        }
        let routes = |now| notable.all(now).iter().map(|request| request.route).collect::<Vec<_>>();
        assert_eq!(routes(3599 * SECOND), [&[1][..], &[0; 119], &[2]].concat());
        assert_eq!(routes(3600 * SECOND), [0; 119]);
    }
}
