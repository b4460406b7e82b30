//! From a course to its incidents: each with its time, the calm time to compare with, its cause, and who suffers.

use std::collections::BTreeMap;
use std::ops::Range;

use super::cause::{Cause, Growth, Hints, explain};
use super::course::{Counts, Course, Period, Step};
use super::kind::Kind;
use super::stretches::{self, Point, SHORTEST_CALM};
use crate::diagnose::capacity::Estimate;
use crate::measure::OTHER;
use crate::measure::arrivals::Quantity;

/// The calm time is at most this many seconds, and needs so many, with so many requests.
const LONGEST_BASELINE: i64 = 120;
const SHORTEST_BASELINE: f64 = 2.0;
const FEWEST_CALM_REQUESTS: f64 = 5.0;
/// So many routes are searched by themselves, besides all together.
const ROUTES_SEARCHED: usize = 5;
/// The cause is sought anew in each block of this many seconds and misses, and has changed if so many in a row agree.
const BLOCK_SECONDS: i64 = 4;
const BLOCK_MISSES: f64 = 10.0;
const BLOCKS_OF_A_CAUSE: usize = 3;
/// An endpoint or a route is the one that suffers if it has this share of the added misses.
const MOSTLY: f64 = 0.7;
/// Requests hang if this share of the misses is still open, after this many seconds on average.
const HANGING: f64 = 0.8;
const HANGING_SECONDS: f64 = 2.0;
/// How it stands now is taken over the last steps that have this many requests and seconds.
const LATELY: (f64, f64) = (20.0, 6.0);
/// In a backlog, the mean time grows by this factor from one sixth of an incident to the next.
const CLIMB: f64 = 1.25;
/// A step says nothing yet while more than this share of its requests may still miss.
const MOST_PENDING: f64 = 0.02;
/// Of more, only the latest are explained.
const MAX_STRETCHES: usize = 200;

#[derive(Clone, Debug)]
pub struct RouteShare {
    pub name: String,
    pub requests: f64,
    /// The share of them that may miss.
    pub budget: f64,
}

pub struct Context<'a> {
    pub routes: &'a [RouteShare],
    /// This serves for all requests together.
    pub budget: f64,
    pub estimate: Option<&'a Estimate>,
}

/// What the telling of an incident must know besides.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setting {
    /// The moment of the snapshot. A file is about the past, and has none.
    pub now: Option<i64>,
    /// The sources say when their requests came.
    pub has_times: bool,
    pub has_automatic_limit: bool,
    pub has_fixed_limit: bool,
}

#[derive(Clone, Debug)]
pub struct Incident {
    pub kind: Kind,
    pub cause: Cause,
    pub began: i64,
    pub ended: Option<i64>,
    /// It was already so when the data begins.
    pub is_from_start: bool,
    pub calm: Option<Period>,
    pub during: Period,
    /// Its last seconds with requests, and when those ended.
    pub lately: (Period, i64),
    pub endpoint: Option<String>,
    pub route: Option<String>,
    pub caller: Option<String>,
    /// The instance that it is confined to, and the share of its peers' requests that miss.
    pub source: Option<(String, f64)>,
}

impl Incident {
    pub fn span(&self) -> Range<i64> {
        self.began..self.ended.unwrap_or(i64::MAX)
    }

    pub fn misses(&self) -> f64 {
        self.during.all.sums[Quantity::Misses]
    }
}

/// They are in order of time, after one that has lasted throughout.
pub fn find(course: &Course, context: &Context<'_>) -> Vec<Incident> {
    let Some(first) = course.steps.iter().find(|(_, step)| step.sums[Quantity::Requests] > 0.0) else {
        return Vec::new();
    };
    let (mut troubled, is_always_missed) = troubled_spans(course, context);
    let search = Search { course, context, first: *first.0, troubled: &[] };
    troubled
        .last_mut()
        .filter(|last| search.is_cut_off(last))
        .into_iter()
        .for_each(|last| last.end = i64::MAX);
    let search = Search { troubled: &troubled, ..search };
    let mut all = Vec::from_iter(is_always_missed.then(|| search.standing()));
    for span in &troubled[troubled.len().saturating_sub(MAX_STRETCHES)..] {
        let calm = search.calm_for(span);
        let parts = search.split_by_cause(span, calm.as_ref());
        all.extend(parts.into_iter().map(|part| search.incident(search.during(&part), part, calm.clone())));
    }
    all
}

/// A busy route must not hide a quiet one's trouble.
fn troubled_spans(course: &Course, context: &Context<'_>) -> (Vec<Range<i64>>, bool) {
    let mut by_route = Counts::new();
    for (name, misses) in course.steps.values().flat_map(|step| &step.routes) {
        *by_route.entry(name.clone()).or_default() += misses;
    }
    let misses_of = |route: &RouteShare| by_route.get(&route.name).copied().unwrap_or(0.0);
    let mut routes: Vec<&RouteShare> = context.routes.iter().filter(|route| misses_of(route) > 0.0).collect();
    let burn = |route: &RouteShare| misses_of(route) / (route.budget * route.requests).max(1.0);
    routes.sort_by(|a, b| burn(b).total_cmp(&burn(a)));
    let all_requests: f64 = context.routes.iter().map(|route| route.requests).sum();

    let of_route = |route: &&RouteShare| {
        let misses = |step: &Step| step.routes.get(&route.name).copied().unwrap_or(0.0);
        let own = |step: &Step| step.route_requests.get(&route.name).copied();
        // A route whose requests were not counted step by step is taken to have the same share throughout.
        let is_counted = course.steps.values().any(|step| own(step).is_some());
        let share = |step: &Step| match is_counted {
            true => own(step).unwrap_or(0.0) / step.sums[Quantity::Requests].max(1.0),
            false => route.requests / all_requests.max(1.0),
        };
        stretches::find(&points(course, share, misses), route.budget)
    };
    let mut found: Vec<_> = routes.iter().take(ROUTES_SEARCHED).map(of_route).collect();
    // Another proxy's log has misses that belong to no route.
    let searched: f64 = routes.iter().take(ROUTES_SEARCHED).map(|route| misses_of(route)).sum();
    let all_misses: f64 = course.steps.values().map(|step| step.sums[Quantity::Misses]).sum();
    if routes.is_empty() || searched + 1.0 <= all_misses {
        found.push(stretches::find(
            &points(course, |_| 1.0, |step| step.sums[Quantity::Misses]),
            context.budget,
        ));
    }
    let mut spans: Vec<Range<i64>> = found.iter().flat_map(|each| each.troubled.clone()).collect();
    // One route's lasting trouble must not swallow another's incident.
    let first = points(course, |_| 1.0, |_| 0.0).first().map(|point| point.span.start);
    let lasts_throughout = |span: &Range<i64>| Some(span.start) == first && span.end == i64::MAX;
    let is_beside_others = spans.iter().any(lasts_throughout) && !spans.iter().all(lasts_throughout);
    spans.retain(|span| !is_beside_others || !lasts_throughout(span));
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
        overlaps
    });
    (spans, is_beside_others || found.iter().any(|each| each.is_always_missed))
}

fn points(course: &Course, share: impl Fn(&Step) -> f64, misses: impl Fn(&Step) -> f64) -> Vec<Point> {
    let point = |(start, step): (&i64, &Step)| {
        let sums = &step.sums;
        let misses = misses(step);
        // The quick requests of a step end first. So while many are undecided, it cannot prove that all is well.
        let is_undecided = misses == 0.0 && sums[Quantity::Pending] > MOST_PENDING * sums[Quantity::Requests];
        let requests = if is_undecided { 0.0 } else { (share(step) * sums[Quantity::Requests]).max(misses) };
        let miss_seconds = sums[Quantity::MissSeconds] * misses / sums[Quantity::Misses].max(1.0);
        (requests > 0.0).then(|| Point {
            span: *start..start + course.step_seconds,
            requests,
            misses,
            miss_seconds,
        })
    };
    course.steps.iter().filter_map(point).collect()
}

struct Search<'a> {
    course: &'a Course,
    context: &'a Context<'a>,
    /// The start of the first step with requests.
    first: i64,
    troubled: &'a [Range<i64>],
}

impl Search<'_> {
    /// The requests at its end are answered a little later, so it takes in one more step.
    fn during(&self, span: &Range<i64>) -> Period {
        let is_cut = self.troubled.iter().all(|whole| whole.end != span.end);
        let end = span.end.saturating_add(if is_cut { 0 } else { self.course.step_seconds });
        self.course.period_without_lulls(span.start..end.min(self.course.end()))
    }

    /// Trouble may begin late in the step before, and its backlog may reach into the one after.
    fn calm_spans(&self) -> impl DoubleEndedIterator<Item = Range<i64>> {
        let step = self.course.step_seconds;
        let starts =
            [self.first].into_iter().chain(self.troubled.iter().map(|span| span.end.saturating_add(step)));
        let ends = self.troubled.iter().map(|span| span.start - step).chain([self.course.end()]);
        starts
            .zip(ends)
            .map(|(start, end)| start..end)
            .filter(|span| !span.is_empty())
            .collect::<Vec<_>>()
            .into_iter()
    }

    fn calm_for(&self, span: &Range<i64>) -> Option<Period> {
        let longest = LONGEST_BASELINE.max(2 * self.course.step_seconds);
        let kept = self
            .course
            .baseline
            .as_ref()
            .filter(|kept| span.start <= self.first.max(kept.began) + SHORTEST_CALM);
        let before = self.calm_spans().rev().filter(|calm| calm.end <= span.start);
        let before = before.map(|calm| calm.start.max(calm.end - longest)..calm.end);
        let after = self.calm_spans().filter(|calm| calm.start >= span.end);
        let after = after.map(|calm| calm.start..calm.end.min(calm.start + longest));
        let is_enough = |calm: &Period| {
            calm.seconds >= SHORTEST_BASELINE && calm.all.sums[Quantity::Requests] >= FEWEST_CALM_REQUESTS
        };
        kept.map(|kept| kept.calm.clone())
            .or_else(|| before.chain(after).map(|calm| self.course.period(calm)).find(is_enough))
    }

    /// What misses the objective outside all incidents.
    fn standing(&self) -> Incident {
        let during = self.calm_spans().map(|calm| self.course.period(calm)).collect();
        let kept =
            self.course.baseline.as_ref().filter(|kept| self.troubled.is_empty() || kept.began <= self.first);
        self.incident(during, self.first..i64::MAX, kept.map(|kept| kept.calm.clone()))
    }

    fn split_by_cause(&self, span: &Range<i64>, calm: Option<&Period>) -> Vec<Range<i64>> {
        let mut blocks: Vec<(i64, Cause)> = Vec::new();
        let (mut start, mut misses) = (span.start, 0.0);
        for (at, step) in self.course.steps.range(span.clone()) {
            let end = at + self.course.step_seconds;
            misses += step.sums[Quantity::Misses];
            if end - start >= BLOCK_SECONDS && misses >= BLOCK_MISSES {
                blocks.push((start, explain(calm, &self.course.period(start..end), Hints::default())));
                (start, misses) = (end, 0.0);
            }
        }
        let is_same = |a: &Cause, b: &Cause| a.kind == b.kind && a.dependency == b.dependency;
        let mut runs = blocks
            .chunk_by(|a, b| is_same(&a.1, &b.1))
            .filter(|run| run.len() >= BLOCKS_OF_A_CAUSE)
            .map(|run| &run[0]);
        let mut starts = vec![span.start];
        let mut present = runs.next().map(|(_, cause)| cause);
        for (start, cause) in runs.filter(|(_, cause)| !cause.may_be_aftermath()) {
            let before = self.course.period(starts[starts.len() - 1]..*start);
            // A long wait belongs to the step of its request's arrival, but to a dependency's steps as it passes. So the
            // first blocks of a lock may lack their cause.
            let had_begun = |earlier: &Cause| {
                let calls = calm
                    .zip(cause.dependency.as_ref())
                    .map(|(calm, title)| Growth::seconds_per_call(calm, &before, title));
                earlier.kind.is_none() && calls.is_some_and(Growth::has_grown)
            };
            let is_new =
                present.replace(cause).is_some_and(|earlier| !is_same(earlier, cause) && !had_begun(earlier));
            starts.extend(is_new.then_some(*start));
        }
        starts.iter().zip(starts.iter().skip(1).chain([&span.end])).map(|(start, end)| *start..*end).collect()
    }

    fn incident(&self, during: Period, span: Range<i64>, calm: Option<Period>) -> Incident {
        let ended = (span.end != i64::MAX).then_some(span.end);
        let cause = explain(
            calm.as_ref(),
            &during,
            Hints { estimate: self.context.estimate, is_climbing: self.is_climbing(&span) },
        );
        let most = |counts: fn(&Step) -> &Counts, of: Quantity, share: f64| {
            most_added(calm.as_ref(), &during, counts, of, share)
        };
        // These strike all endpoints, though the busiest may have most of the misses.
        let strikes_all =
            matches!(cause.kind, Some(Kind::ServicePaused | Kind::StalledProxy | Kind::ServiceDown));
        let endpoint = most(|step| &step.endpoints, Quantity::Misses, MOSTLY)
            .filter(|name| name != OTHER && !strikes_all);
        let is_only = |caller: &String| {
            let calm = calm.as_ref().unwrap_or(&during);
            calm.all
                .callers
                .get(caller)
                .is_some_and(|requests| *requests > MOSTLY * calm.all.sums[Quantity::Requests])
        };
        let caller = most(|step| &step.callers, Quantity::Requests, 0.5).filter(|caller| !is_only(caller));
        let sums = &during.all.sums;
        let hangs = sums[Quantity::Overdue] >= HANGING * sums[Quantity::Misses]
            && sums[Quantity::MissSeconds] >= HANGING_SECONDS * sums[Quantity::Misses];
        let kind = cause.kind.unwrap_or(match () {
            () if hangs => Kind::HangingRequests,
            () if endpoint.is_some() && during.share(Quantity::Misses) < MOSTLY => Kind::SlowEndpoint,
            () if calm.is_some() => Kind::SlowerService,
            () => Kind::SteadyMisses,
        });
        let is_at_start = span.start <= self.first + self.course.step_seconds;
        let kept = self.course.baseline.as_ref().filter(|_| is_at_start && calm.is_some());
        Incident {
            kind,
            began: kept.map_or(span.start, |kept| kept.began.min(span.start)),
            ended,
            is_from_start: span.start <= self.first && kept.is_none(),
            lately: self.lately(&span),
            endpoint,
            route: most(|step| &step.routes, Quantity::Misses, MOSTLY)
                .filter(|_| self.context.routes.len() > 1 && !strikes_all),
            caller: caller.filter(|_| kind == Kind::MoreLoad),
            source: None,
            cause,
            calm,
            during,
        }
    }

    /// This looks at the first half, since the slowest requests of the second may not have ended.
    fn is_climbing(&self, span: &Range<i64>) -> bool {
        let sixth = (span.end.min(self.course.end()) - span.start) / 6;
        let mean = |part: i64| {
            self.course
                .period(span.start + part * sixth..span.start + (part + 1) * sixth)
                .share(Quantity::Seconds)
        };
        sixth >= self.course.step_seconds && mean(1) >= CLIMB * mean(0) && mean(2) >= CLIMB * mean(1)
    }

    /// A log has only the requests that ended, so of its last arrivals it has only the quick ones.
    fn is_cut_off(&self, span: &Range<i64>) -> bool {
        let sums = self.lately(span).0.all.sums;
        let wait = 1.5 * sums[Quantity::MissSeconds] / sums[Quantity::Misses].max(1.0);
        self.course.until.is_none() && span.end as f64 + wait >= self.course.end() as f64
    }

    fn lately(&self, span: &Range<i64>) -> (Period, i64) {
        let mut lately = Period::default();
        let steps = self
            .course
            .steps
            .range(span.clone())
            .rev()
            .filter(|(_, step)| step.sums[Quantity::Requests] > 0.0);
        let end = steps.clone().next().map_or(span.start, |(start, _)| start + self.course.step_seconds);
        for (start, step) in steps {
            lately.all.merge(step);
            lately.seconds = (end - start) as f64;
            if lately.all.sums[Quantity::Requests] >= LATELY.0 && lately.seconds >= LATELY.1 {
                break;
            }
        }
        (lately, end)
    }
}

/// The name that has at least this share of what was added to a quantity.
fn most_added(
    calm: Option<&Period>,
    during: &Period,
    counts: fn(&Step) -> &Counts,
    of: Quantity,
    share: f64,
) -> Option<String> {
    let rates = |period: &Period| -> BTreeMap<String, f64> {
        counts(&period.all)
            .iter()
            .map(|(name, count)| (name.clone(), count / period.seconds.max(1e-3)))
            .collect()
    };
    let before = calm.map(rates).unwrap_or_default();
    let added = during.rate(of) - calm.map_or(0.0, |calm| calm.rate(of));
    let grown =
        rates(during).into_iter().map(|(name, rate)| (rate - before.get(&name).unwrap_or(&0.0), name));
    let (most, name) = grown.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (added > 0.0 && most >= share * added).then_some(name)
}
