//! Gives the estimate for the present: from fresh evidence, or else from memory while that still fits.

use super::estimate::{Estimate, RECENT_SECONDS};
use super::figure::Figure;
use super::fit::{MIN_SECONDS, is_usable};
use super::pool::{Baseline, ServicePool};
use super::search::{self, Recent};
use crate::base::time::{Nanos, SECOND, seconds};
use crate::measure::{Group, Moments, PastVisit, Snapshot, Stretch};

const REMEMBERED_FOR: Nanos = 24 * 3600 * SECOND;
/// A peak is over once the load has been much lower for this long.
const FADES_AFTER: Nanos = 10 * SECOND;
/// The time at low load is judged over the newest seconds that have this many such visits.
const ENOUGH_VISITS: f64 = 400.0;
const MAX_DRIFT: f64 = 0.15;
const STANDARD_ERRORS: f64 = 3.0;
/// A limit is always reached if it holds back this share of the arrivals, in nine seconds of ten.
const HELD_BACK: f64 = 0.5;
/// A pool whose capacity is this close to the rate served under a limit is what the limit keeps full.
const SAME_CAPACITY: f64 = 0.15;
/// The users' present share is taken over at least this many visits.
const VISITS_FOR_SHARE: usize = 2000;
/// With fewer visits of their own than this, that share cannot be told.
const FEWEST_FOR_SHARE: usize = 50;

#[derive(Clone, Debug, Default)]
pub struct Estimator {
    /// The last pool for which there was evidence, and when there was.
    known: Option<(ServicePool, Nanos)>,
}

impl Estimator {
    /// `visits` are in order of arrival.
    pub fn update(
        &mut self,
        snapshot: &Snapshot,
        visits: &[PastVisit],
        service_workers: Option<u32>,
    ) -> Option<Estimate> {
        let rules = &snapshot.timed_routes().max_by_key(|route| route.recent_requests())?.rules;
        let recent = Recent { now: snapshot.now, history: &snapshot.traffic, visits };
        let estimate = |pool: &ServicePool, theirs: &[Stretch], seen_at: Nanos| {
            let share =
                pool.users.as_ref().and_then(|users| present_share(visits, users)).unwrap_or(pool.share);
            let age_seconds = seconds(recent.now - seen_at);
            Estimate { age_seconds, ..Estimate::of(pool, share, recent.history, theirs, rules) }
        };

        // A configured pool is never remembered, so that it goes when its setting is taken away.
        self.known.take_if(|(pool, seen_at)| recent.now > *seen_at + REMEMBERED_FOR || pool.is_configured());
        let found = search::find(recent, service_workers);
        if let Some(served) = served_at_limit(recent.history) {
            let pool = found.as_ref().map(|(pool, _)| pool).or(self.known.as_ref().map(|(pool, _)| pool));
            let pool = kept_full(pool, served);
            return Some(Estimate {
                at_limit: true,
                ..estimate(&pool, &recent.history_at(&pool), recent.now)
            });
        }
        if let Some((pool, theirs)) = found {
            let seen_at = last_busy(recent, &pool);
            // After a peak, its seconds leave the history and each new fit is weaker. So the earlier one is kept.
            let is_fading = self.known.as_ref().is_some_and(|(known, known_at)| {
                let is_weaker = pool.capacity.margin() >= known.capacity.margin() || pool.baseline.is_none();
                let is_over = seen_at + FADES_AFTER < recent.now && seen_at < *known_at + FADES_AFTER;
                is_over && is_weaker && known.baseline.is_some()
            });
            if !is_fading {
                let fresh = estimate(&pool, &theirs, seen_at);
                self.known = Some((pool, seen_at));
                return Some(fresh);
            }
        }
        let (pool, seen_at) = self.known.as_ref()?;
        let theirs = recent.history_at(pool);
        let remembered = estimate(pool, &theirs, *seen_at);
        let agrees = still_agrees(pool.baseline?, &theirs);
        if agrees && should_have_shown(&remembered, &theirs) {
            self.known = None;
            return None;
        }
        agrees.then_some(remembered)
    }

    /// The groups that use the pool of the last estimate, where not all do.
    pub fn users(&self) -> Option<&[Group]> {
        self.known.as_ref()?.0.users.as_deref()
    }
}

/// The share of the latest visits that belong to these groups. This is `None` where they are too few to tell.
fn present_share(visits: &[PastVisit], users: &[Group]) -> Option<f64> {
    let newest = visits.last()?.began;
    let recent =
        visits.iter().rev().take_while(|visit| visit.began + RECENT_SECONDS as u64 * SECOND > newest);
    let latest = &visits[visits.len().saturating_sub(recent.count().max(VISITS_FOR_SHARE))..];
    let theirs = latest.iter().filter(|visit| users.contains(&visit.group)).count();
    (theirs >= FEWEST_FOR_SHARE).then(|| theirs as f64 / latest.len() as f64)
}

/// When the service last had at least two thirds of the load that showed the pool.
fn last_busy(recent: Recent<'_>, pool: &ServicePool) -> Nanos {
    const STEP: usize = 5;
    let visits = |seconds: &[Stretch]| seconds.iter().map(|second| second.visits).sum::<u64>();
    let busiest = recent.history.chunks(STEP).map(visits).max().unwrap_or(0);
    let steps =
        recent.history.chunks(STEP).position(|seconds| 3 * visits(seconds) >= 2 * busiest).unwrap_or(0);
    if pool.is_configured() { recent.now } else { recent.now.saturating_sub((steps * STEP) as u64 * SECOND) }
}

/// The last seconds, if a limit was reached in them nearly throughout while the service answered.
fn served_at_limit(history: &[Stretch]) -> Option<Stretch> {
    let latest = history.get(..MIN_SECONDS)?;
    let is_full = |second: &&Stretch| {
        is_usable(second) && second.held_back > 0 && second.held_back as f64 >= HELD_BACK * second.gaps.count
    };
    let full: Vec<&Stretch> = latest.iter().filter(is_full).collect();
    (full.len() * 10 >= latest.len() * 9).then(|| full.into_iter().collect())
}

/// Under a limit that is always reached the level never varies, and the rate served is itself the capacity.
fn kept_full(pool: Option<&ServicePool>, served: Stretch) -> ServicePool {
    let rate = served.departures as f64 / served.length();
    let capacity = Figure::around(rate, 0.03 + 2.0 / (served.departures as f64).sqrt());
    match pool.filter(|pool| (rate * pool.share / pool.capacity.value - 1.0).abs() <= SAME_CAPACITY) {
        Some(pool) => ServicePool { capacity: capacity.times(pool.share), ..pool.clone() },
        None => ServicePool::with_capacity(capacity, served.length().round(), served.departures),
    }
}

/// Whether visits that do not wait take as long as they did. Without any, nothing speaks against it.
fn still_agrees(baseline: Baseline, history: &[Stretch]) -> bool {
    let mut times = Moments::default();
    for second in history {
        times.merge(&second.times_below(baseline.below_level));
        if times.count >= ENOUGH_VISITS {
            break;
        }
    }
    let chance = STANDARD_ERRORS * (baseline.times.variability / times.count).sqrt();
    times.count < 10.0 || (times.mean() / baseline.times.mean_seconds).ln().abs() <= MAX_DRIFT.max(chance)
}

/// Whether the present load would queue at the remembered pool, and does not. The service has then grown.
fn should_have_shown(remembered: &Estimate, history: &[Stretch]) -> bool {
    let Some(model) = remembered.model() else { return false };
    let times = history.iter().take(RECENT_SECONDS).collect::<Stretch>().times();
    let rate = (times.count / RECENT_SECONDS as f64 / model.share).min(0.99 * model.capacity);
    let unqueued = model.unqueued().mean_seconds;
    let predicted_wait = model.mean_time(rate) - unqueued;
    times.count >= ENOUGH_VISITS
        && predicted_wait > 0.4 * unqueued
        && times.mean() - unqueued < predicted_wait / 4.0
}
