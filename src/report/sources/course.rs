//! The course of a snapshot, within the time and by the objective that were asked for.

use anyhow::Result;

use super::options::Options;
use super::snapshot::reaches_present;
use crate::base::time::{from_seconds, seconds};
use crate::diagnose::incidents::{Course, Step};
use crate::formats::snapshot::Document;
use crate::measure::arrivals::Quantity;
use crate::measure::{Summary, coarsen};

pub fn of(document: &Document, options: &Options) -> Result<Course> {
    let limit = options.objective.map(|objective| objective.seconds);
    let other_limit =
        limit.filter(|limit| document.routes.iter().any(|route| route.objective_seconds != *limit));
    let mut whole = match (&document.course, other_limit) {
        (Some(course), None) => course.clone(),
        (course, limit) => by_ends(document, course.as_ref(), limit),
    };
    let now = document.time as i64;
    let from = options.window.map_or(i64::MIN, |length| now.saturating_sub(seconds(length) as i64 + 1));
    let mut course = Course::default();
    for (start, step) in std::mem::take(&mut whole.steps) {
        if start >= from && options.period.contains(Some(start))? {
            course.add(start, &step);
        }
    }
    if reaches_present(&options.period, document)? {
        whole.until = Some(document.time.clamp(0.0, 1e12));
        course.merge(&whole);
    }
    Ok(course)
}

/// Earlier releases kept no course, and a course has its misses only by the routes' own objectives. The timeline has each
/// request's time, but counts it when it ends.
fn by_ends(document: &Document, kept: Option<&Course>, limit: Option<f64>) -> Course {
    let mut course = Course::default();
    // The first release's snapshots have no marks.
    let own_limit = document.routes.iter().map(|route| route.objective_seconds).reduce(f64::max);
    let exact = limit.or(own_limit.filter(|_| document.upstream_up.is_none()));
    // The timeline's times are rounded up, so a request has surely missed only if it is above the limit rounded alike.
    let rounded = exact.map(|limit| seconds(coarsen(from_seconds(limit))));
    for interval in &document.timeline {
        let mut summary = Summary::default();
        summary.merge(&interval.summary);
        course.add(interval.start, &Step::of_summary(&summary, rounded));
    }
    for (start, step) in kept.into_iter().flat_map(|kept| &kept.steps) {
        let mut rest = Step {
            dependencies: step.dependencies.clone(),
            callers: step.callers.clone(),
            ..Step::default()
        };
        for quantity in Quantity::ALL.into_iter().skip_while(|each| *each != Quantity::WatchedSeconds) {
            rest.sums[quantity] = step.sums[quantity];
        }
        let age = document.time - *start as f64;
        let overdue = if limit.is_none_or(|limit| age > limit) { step.sums[Quantity::Overdue] } else { 0.0 };
        [Quantity::Requests, Quantity::Misses, Quantity::Overdue]
            .into_iter()
            .for_each(|each| rest.sums[each] = overdue);
        [Quantity::Seconds, Quantity::MissSeconds]
            .into_iter()
            .for_each(|each| rest.sums[each] = overdue * age);
        course.add(*start, &rest);
    }
    course
}
