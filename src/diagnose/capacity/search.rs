//! Chooses among the ways to find a pool: who uses it, and whether a request holds it throughout.

use std::borrow::Cow;

use super::evidence;
use super::figure::Figure;
use super::fit::{self, MIN_SECONDS, SPANS};
use super::inner::{self, InnerPool, VisitSample};
use super::pool::{Baseline, Form, Inner, ServicePool};
use super::queueing::Times;
use super::turns;
use crate::base::time::{Nanos, SECOND};
use crate::measure::{Group, PastVisit, Stretch, history_of};

/// Below this many arrivals in a second, their gaps say too little.
const MIN_GAPS: f64 = 5.0;
/// The visits that found the emptiest service stand for those that do not wait. They are at least this share of all.
const UNQUEUED_SHARE: f64 = 0.2;
const MIN_UNQUEUED: f64 = 30.0;

/// The last five minutes at the service.
#[derive(Clone, Copy)]
pub struct Recent<'a> {
    pub now: Nanos,
    /// One stretch a second, newest first.
    pub history: &'a [Stretch],
    /// These are in order of arrival, and may reach less far back.
    pub visits: &'a [PastVisit],
}

/// A pool, and the history of those who use it.
pub type Found<'a> = (ServicePool, Cow<'a, [Stretch]>);

impl<'a> Recent<'a> {
    /// The history as it would be with only the pool's users.
    pub fn history_at(&self, pool: &ServicePool) -> Cow<'a, [Stretch]> {
        match &pool.users {
            Some(users) => history_of(&self.visits_of(users), self.now).into(),
            None => self.history.into(),
        }
    }

    fn visits_of(&self, groups: &[Group]) -> Vec<PastVisit> {
        self.visits.iter().filter(|visit| groups.contains(&visit.group)).copied().collect()
    }

    /// The visits since the service last changed. Both ends are left out, because a visit is logged only when it ends:
    /// the oldest stretch lacks its quick visits, and the newest its slow ones.
    fn settled(&self) -> &[PastVisit] {
        let sum = |from: usize, to: usize| self.history.iter().take(to).skip(from).collect::<Stretch>();
        let changed =
            SPANS.windows(2).find(|span| evidence::of_change(&sum(0, span[0]), &sum(span[0], span[1])));
        let change = changed.map_or(0, |span| self.now.saturating_sub(span[0] as u64 * SECOND));
        let first_end = self.visits.iter().map(PastVisit::ended).min().unwrap_or(0);
        let mut lengths: Vec<Nanos> = self.visits.iter().map(PastVisit::length).collect();
        let rank = lengths.len() * 99 / 100;
        let long = if lengths.is_empty() { 0 } else { *lengths.select_nth_unstable(rank).1 };
        let from = self.visits.partition_point(|visit| visit.began < change.max(first_end));
        let to = self.visits.partition_point(|visit| visit.began + long < self.now);
        self.visits.get(from..to).unwrap_or_default()
    }
}

/// `None` without evidence of a pool.
pub fn find(recent: Recent<'_>, configured: Option<u32>) -> Option<Found<'_>> {
    if configured.is_some() {
        return Some((of_workers(recent.history, configured)?, recent.history.into()));
    }
    if recent.history.len() < MIN_SECONDS {
        return None;
    }
    let sample = VisitSample::of(recent.settled());
    let of_some = sample.as_ref().and_then(|sample| of_some(recent, sample));
    of_some.or_else(|| Some((of_all(recent, sample.as_ref())?, recent.history.into())))
}

/// A pool that only some groups use shows when levels are counted over those alone.
fn of_some<'a>(recent: Recent<'a>, sample: &VisitSample) -> Option<Found<'a>> {
    let users = inner::find_users(sample)?;
    let visits = recent.visits_of(&users);
    let history = history_of(&visits, recent.now);
    let theirs = sample.of_groups(&users);
    let pool = of_all(Recent { now: recent.now, history: &history, visits: &visits }, Some(&theirs))?;
    Some((ServicePool { users: Some(users), share: theirs.rate() / sample.rate(), ..pool }, history.into()))
}

fn of_all(recent: Recent<'_>, sample: Option<&VisitSample>) -> Option<ServicePool> {
    let Some(pool) = of_workers(recent.history, None) else { return of_inner(recent.history, sample?) };
    let since = recent.now.saturating_sub(pool.seconds as u64 * SECOND);
    let visits = &recent.visits[recent.visits.partition_point(|visit| visit.began < since)..];
    let whole: Stretch = recent.history.iter().take(pool.seconds as usize).collect();
    let are_real = |workers: Figure| {
        turns::are_taken(visits, &whole, workers)
            && !sample.is_some_and(|sample| inner::fits_better_than(sample, workers.value as usize))
    };
    let Some(workers) = pool.workers().filter(|workers| !are_real(*workers)) else {
        return Some(pool);
    };
    // These are no real workers, so their count is not shown. The knee and the capacity that follow from it are close.
    let uncounted = || {
        let inner =
            |baseline: Baseline| Inner { assumed_workers: workers.value as u32, unqueued: baseline.times };
        let baseline = baseline(&whole, 0.0);
        let capacity =
            Figure::spanning(pool.capacity.value, [pool.capacity.low / 1.1, pool.capacity.high * 1.05]);
        ServicePool {
            capacity,
            form: baseline.map(inner).map_or(Form::Unknown, Form::Inner),
            baseline,
            ..pool
        }
    };
    Some(sample.and_then(|sample| of_inner(recent.history, sample)).unwrap_or_else(uncounted))
}

fn of_workers(history: &[Stretch], configured: Option<u32>) -> Option<ServicePool> {
    let pool = fit::best(history, configured)?;
    let whole: Stretch = history.iter().take(pool.seconds as usize).collect();
    Some(ServicePool {
        arrival_variability: arrival_variability(history),
        baseline: pool.workers().and_then(|workers| baseline(&whole, workers.value)),
        ..pool
    })
}

fn of_inner(history: &[Stretch], sample: &VisitSample) -> Option<ServicePool> {
    let found = InnerPool::find(sample)?;
    let whole: Stretch = history.iter().take(sample.seconds.ceil() as usize + 1).collect();
    let baseline = baseline(&whole, 0.0)?;
    Some(ServicePool {
        form: Form::Inner(Inner { assumed_workers: found.likely_workers as u32, unqueued: baseline.times }),
        service_variability: found.variability,
        arrival_variability: arrival_variability(history),
        // Chance must not leave an estimate behind for a whole day.
        baseline: found.is_certain.then_some(baseline),
        ..ServicePool::with_capacity(found.capacity, sample.seconds.round(), sample.count() as u64)
    })
}

/// The times of the visits that found fewer than `workers`, or else of those that found the lowest levels.
fn baseline(whole: &Stretch, workers: f64) -> Option<Baseline> {
    let wanted = UNQUEUED_SHARE * whole.times().count;
    let mut levels = whole.levels().map(|(level, _)| level + 1.0);
    let below_level = if workers > 0.0 {
        workers
    } else {
        levels.find(|level| whole.times_below(*level).count >= wanted)?
    };
    let times = whole.times_below(below_level);
    (times.count >= MIN_UNQUEUED).then(|| Baseline {
        below_level,
        times: Times { mean_seconds: times.mean(), variability: times.variability() },
    })
}

/// This is worked out second by second, so that a change of load does not pass for burstiness.
fn arrival_variability(history: &[Stretch]) -> f64 {
    let gaps =
        history.iter().map(|second| second.gaps).filter(|gaps| gaps.count >= MIN_GAPS && gaps.sum > 0.0);
    let (sum, count) = gaps
        .fold((0.0, 0.0), |(sum, count), gaps| (sum + gaps.variability() * gaps.count, count + gaps.count));
    if count > 0.0 { sum / count } else { 1.0 }
}
