//! Names the cause that accounts for more than half of the added failures, or of the added time, or else none.

use super::course::Period;
use super::kind::Kind;
use super::terms::{Part, Term, terms};
use crate::diagnose::capacity::Estimate;
use crate::measure::arrivals::Quantity;
use crate::measure::dependencies::Sum;
use crate::measure::{Outcome, Reason};

/// A factor has grown from this ratio on.
const GROWN: f64 = 1.3;
/// Requests queue for something that is full for this share of the time, and for so much more than before.
const OFTEN_FULL: f64 = 0.5;
const MORE_OFTEN: f64 = 0.2;
/// Even while requests always queue, the readings find it full only about this often.
const ALWAYS_FULL: f64 = 0.75;
const THROTTLED: f64 = 0.1;
const NEAR_CAPACITY: f64 = 0.9;
const FEWEST_FAILED_OPENS: f64 = 3.0;

const NO_CONNECTION: [Reason; 3] = [Reason::Refused, Reason::Dns, Reason::ConnectTimeout];
const QUEUE_REFUSALS: [Reason; 2] = [Reason::QueueFull, Reason::QueueTimeout];

#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    /// This is `None` where nothing that was measured accounts for it.
    pub kind: Option<Kind>,
    pub dependency: Option<String>,
    /// What requests queue for, and for what share of the time that was full.
    pub full: Option<(Part, f64)>,
}

/// A figure in the calm time and during the incident.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub before: f64,
    pub during: f64,
}

impl Growth {
    pub fn of(calm: &Period, during: &Period, figure: impl Fn(&Period) -> f64) -> Self {
        Growth { before: figure(calm), during: figure(during) }
    }

    pub fn load(calm: &Period, during: &Period) -> Self {
        Growth::of(calm, during, |period| period.rate(Quantity::Requests))
    }

    pub fn calls_per_request(calm: &Period, during: &Period, dependency: &str) -> Self {
        Growth::of(calm, during, |period| period.usage(dependency).all_calls() / period.admitted())
    }

    pub fn seconds_per_call(calm: &Period, during: &Period, dependency: &str) -> Self {
        Growth::of(calm, during, |period| {
            let usage = period.usage(dependency);
            usage[Sum::WaitingSeconds] / usage[Sum::Calls].max(1.0)
        })
    }

    fn ratio(self) -> f64 {
        self.during / self.before.max(1e-9)
    }

    pub fn has_grown(self) -> bool {
        self.ratio() >= GROWN
    }
}

/// Of the factors of a product, the one that makes more than half of its growth.
fn main_factor(factors: &[(Kind, Growth)]) -> Option<Kind> {
    let weight = |growth: &Growth| growth.ratio().ln().max(0.0);
    let whole: f64 = factors.iter().map(|(_, growth)| weight(growth)).sum();
    factors
        .iter()
        .find(|(_, growth)| growth.has_grown() && weight(growth) > whole / 2.0)
        .map(|(kind, _)| *kind)
}

impl Cause {
    const UNKNOWN: Cause = Cause { kind: None, dependency: None, full: None };

    /// Any trouble can leave a backlog and retries behind, so these do not make a new incident of one that goes on. While a
    /// backlog drains, its work looks like that of the new requests.
    pub(super) fn may_be_aftermath(&self) -> bool {
        use Kind::*;
        match self.kind {
            None | Some(DependencyPoolFull | MoreLoad | HiddenQueue | SaturatedPool | Shedding) => true,
            Some(MoreCalls | OutOfCpu | Throttled) => self.full.is_some(),
            Some(_) => false,
        }
    }

    fn plain(kind: Kind) -> Self {
        Cause { kind: Some(kind), ..Cause::UNKNOWN }
    }
}

/// What tells of a queue for the service's workers, which no reading shows.
#[derive(Clone, Copy, Default)]
pub struct Hints<'a> {
    pub estimate: Option<&'a Estimate>,
    /// Later requests take longer and longer, as they do in a backlog.
    pub is_climbing: bool,
}

struct Inquiry<'a> {
    calm: Option<&'a Period>,
    during: &'a Period,
    hints: Hints<'a>,
    whole: Term,
    terms: Vec<Term>,
}

pub fn explain(calm: Option<&Period>, during: &Period, hints: Hints<'_>) -> Cause {
    let (whole, terms) = terms(calm, during);
    let inquiry = Inquiry { calm, during, hints, whole, terms };
    let late_errors = || {
        let errors = inquiry.failed_for(|reason| reason.outcome() == Outcome::Error);
        inquiry.is_most(errors).then(|| inquiry.of_errors())
    };
    inquiry.of_failures().or_else(|| inquiry.of_time()).or_else(late_errors).unwrap_or(Cause::UNKNOWN)
}

impl Inquiry<'_> {
    /// By how much this share of the requests has grown.
    fn added_share(&self, count: impl Fn(&Period) -> f64) -> f64 {
        let share = |period: &Period| count(period) / period.all.sums[Quantity::Requests].max(1.0);
        share(self.during) - self.calm.map_or(0.0, share)
    }

    fn added(&self, quantity: Quantity) -> f64 {
        self.added_share(|period| period.all.sums[quantity])
    }

    fn failed_for(&self, is_meant: impl Fn(Reason) -> bool) -> f64 {
        let is_meant = |label: &str| Reason::from_label(label).is_some_and(&is_meant);
        self.added_share(|period| {
            period.all.reasons.iter().filter(|(label, _)| is_meant(label)).map(|(_, count)| count).sum()
        })
    }

    fn is_most(&self, added_share: f64) -> bool {
        added_share > self.added(Quantity::Misses).max(0.0) / 2.0
    }

    fn added_time(&self, part: &Part) -> f64 {
        self.terms.iter().find(|term| term.part == *part).map_or(0.0, Term::added)
    }

    fn of_failures(&self) -> Option<Cause> {
        if self.is_most(self.added(Quantity::BrokenStreams)) {
            Some(Cause::plain(Kind::BrokenStreams))
        } else if self.is_most(self.added(Quantity::QuickErrors)) {
            Some(self.of_errors())
        } else {
            let others =
                self.added(Quantity::Shed) - self.failed_for(|reason| QUEUE_REFUSALS.contains(&reason));
            self.is_most(others).then(|| Cause::plain(Kind::Shedding))
        }
    }

    fn of_errors(&self) -> Cause {
        if self.is_most(self.failed_for(|reason| NO_CONNECTION.contains(&reason))) {
            return Cause::plain(Kind::ServiceDown);
        }
        // A driver tries to connect far less often than requests fail, so it is enough that its calls have ceased.
        let is_unreachable = |title: &&String| {
            let failed = self.during.usage(title)[Sum::FailedOpens];
            let calls = self.calm.map(|calm| Growth::calls_per_request(calm, self.during, title));
            let has_ceased = calls.is_some_and(|calls| calls.before > 0.0 && calls.ratio() < 0.5);
            let failures = |period: &Period| period.usage(title)[Sum::FailedOpens] / period.seconds;
            let is_new = self.calm.is_none_or(|calm| Growth::of(calm, self.during, failures).has_grown());
            failed >= FEWEST_FAILED_OPENS
                && is_new
                && (has_ceased
                    || self.is_most(self.added_share(|period| period.usage(title)[Sum::FailedOpens])))
        };
        match self.during.all.dependencies.keys().find(is_unreachable) {
            Some(title) => {
                Cause { dependency: Some(title.clone()), ..Cause::plain(Kind::DependencyUnreachable) }
            }
            None => Cause::plain(Kind::FailingService),
        }
    }

    fn of_time(&self) -> Option<Cause> {
        let added = self.whole.added();
        let is_refused = self.is_most(self.failed_for(|reason| QUEUE_REFUSALS.contains(&reason)));
        if is_refused || (added > 0.0 && self.added_time(&Part::Queue) > added / 2.0) {
            self.of_our_queue()
        } else if added <= 0.0 {
            None
        } else if self.added_time(&Part::Kernel) > added / 2.0 {
            Some(Cause::plain(Kind::StalledProxy))
        } else {
            self.of_inside(added).or_else(|| self.of_workers(added))
        }
    }

    /// Our queue fills because more requests come, or because each holds its slot for longer.
    fn of_our_queue(&self) -> Option<Cause> {
        let Some(calm) = self.calm else { return Some(Cause::plain(Kind::SaturatedPool)) };
        let outside = |term: &&Term| matches!(term.part, Part::Front | Part::Kernel | Part::Queue);
        let inside = self.terms.iter().filter(outside).fold(
            Growth { before: self.whole.before.unwrap_or(0.0), during: self.whole.during },
            |inside, term| Growth {
                before: inside.before - term.before.unwrap_or(0.0),
                during: inside.during - term.during,
            },
        );
        let serves_as_many =
            Growth::of(calm, self.during, |period| period.admitted() / period.seconds).ratio() >= 1.0;
        let cause = inside.has_grown().then(|| self.of_inside(inside.during - inside.before)).flatten();
        cause.or_else(|| match Growth::load(calm, self.during).has_grown() {
            true if serves_as_many => {
                Some(Cause { full: Some((Part::Queue, 1.0)), ..Cause::plain(Kind::MoreLoad) })
            }
            _ => (!inside.has_grown()).then(|| Cause::plain(Kind::SaturatedPool)),
        })
    }

    /// The share of the time in which something was full, if that is often and new.
    fn fullness(&self, share: impl Fn(&Period) -> f64) -> Option<f64> {
        let during = share(self.during).min(1.0);
        (during >= OFTEN_FULL && during >= self.calm.map_or(0.0, share) + MORE_OFTEN).then_some(during)
    }

    /// While something is full, the time that no term has is a queue for it. Without a calm time only such a queue is a
    /// cause, since a term may always have been large.
    fn accounts_for(&self, added: f64, own: f64, fullness: Option<f64>) -> bool {
        let unplaced = (self.added_time(&Part::Rest) + self.added_time(&Part::AcceptQueue)).max(0.0);
        let queued = fullness.map_or(0.0, |share| unplaced * (share / ALWAYS_FULL).min(1.0));
        self.calm.map_or(0.0, |_| own.max(0.0)) + queued > added / 2.0
    }

    fn of_inside(&self, added: f64) -> Option<Cause> {
        if self.added_time(&Part::Paused) > added / 2.0 {
            return Some(Cause::plain(Kind::ServicePaused));
        }
        let mut by_growth: Vec<&Term> = self.terms.iter().collect();
        by_growth.sort_by(|a, b| b.added().total_cmp(&a.added()));
        by_growth.into_iter().find_map(|term| self.of_dependency(term, added)).or_else(|| self.of_cpu(added))
    }

    fn of_dependency(&self, term: &Term, added: f64) -> Option<Cause> {
        let Part::Dependency(title) = &term.part else { return None };
        let fullness = self.fullness(|period| period.usage(title)[Sum::FullSeconds] / period.seconds);
        self.accounts_for(added, term.added(), fullness).then_some(())?;
        let factor = self.calm.and_then(|calm| {
            let mut factors = vec![
                (Kind::MoreCalls, Growth::calls_per_request(calm, self.during, title)),
                (Kind::SlowDependency, Growth::seconds_per_call(calm, self.during, title)),
            ];
            // A dependency that had no calls has no usual time for one.
            factors.truncate(if calm.usage(title)[Sum::Calls] > 0.0 { 2 } else { 1 });
            factors.extend(fullness.map(|_| (Kind::MoreLoad, Growth::load(calm, self.during))));
            main_factor(&factors)
        });
        let kind = if self.during.usage(title).is_mostly_unacknowledged() {
            Kind::DependencyUnreachable
        } else {
            factor.or(fullness.map(|_| Kind::DependencyPoolFull))?
        };
        Some(Cause {
            kind: Some(kind),
            dependency: Some(title.clone()),
            full: fullness.map(|share| (term.part.clone(), share)),
        })
    }

    fn of_cpu(&self, added: f64) -> Option<Cause> {
        let cpu = self.terms.iter().find(|term| term.part == Part::Cpu)?;
        let fullness = self.fullness(|period| period.of_watched(Quantity::CpuFullSeconds));
        let waited = self.added_time(&Part::CoreWait);
        self.accounts_for(added, cpu.added() + waited, fullness).then_some(())?;
        let factor = self.calm.filter(|_| fullness.is_some()).and_then(|calm| {
            let cost = Growth { before: cpu.before?, during: cpu.during };
            main_factor(&[(Kind::MoreLoad, Growth::load(calm, self.during)), (Kind::OutOfCpu, cost)])
        });
        let is_throttled = self.during.of_watched(Quantity::ThrottledSeconds) >= THROTTLED;
        let kind = if is_throttled { Kind::Throttled } else { factor.unwrap_or(Kind::OutOfCpu) };
        Some(Cause { full: fullness.map(|share| (Part::Cpu, share)), ..Cause::plain(kind) })
    }

    /// A queue for the service's workers shows in its accept queue, in a backlog, or in what the traffic has taught of its pool.
    fn of_workers(&self, added: f64) -> Option<Cause> {
        let rate = self.during.rate(Quantity::Requests);
        let estimate =
            self.hints.estimate.filter(|estimate| rate >= NEAR_CAPACITY * estimate.capacity_rps.value);
        let hidden =
            estimate.and_then(|estimate| estimate.hidden_queue).map_or(0.0, |queue| queue.value / rate);
        let is_accept_queue = self.added_time(&Part::AcceptQueue) > added / 2.0;
        let Some(calm) = self.calm else {
            return (is_accept_queue || hidden > added / 2.0).then(|| Cause::plain(Kind::HiddenQueue));
        };
        // A service that has become slower fills up too, but then it serves fewer requests than it did.
        let capacity = estimate.map(|estimate| estimate.capacity_rps.value);
        let is_backlog = is_accept_queue || self.hints.is_climbing;
        let served = capacity.or(is_backlog.then(|| self.during.rate(Quantity::Served)))?;
        let is_more_load =
            Growth::load(calm, self.during).has_grown() && served >= calm.rate(Quantity::Requests);
        is_more_load.then(|| Cause { full: Some((Part::AcceptQueue, 1.0)), ..Cause::plain(Kind::MoreLoad) })
    }
}
