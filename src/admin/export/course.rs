//! The last minutes second by second, in which incidents are found.

use super::observation::Observation;
use crate::base::time::{Nanos, SECOND};
use crate::diagnose::dependencies::title;
use crate::diagnose::incidents::{Course, Names};
use crate::measure::Sorted;

/// `offset` turns our clock's seconds into those since 1970.
pub fn of(observation: &Observation, details: &Sorted, offset: i64) -> Course {
    let Observation { snapshot, dependencies, baseline, .. } = observation;
    let routes: Vec<String> = snapshot.routes.iter().map(|route| route.name.clone()).collect();
    let endpoints = details.endpoints.as_ref().map_or(&[][..], |(endpoints, _)| endpoints);
    let mut course = Course::of(&details.arrivals, &Names { routes: &routes, endpoints }, offset);
    let second = |at: Nanos| (at / SECOND) as i64 + offset;
    for dependency in &dependencies.all {
        let title = title(&dependency.name, dependency.address.map(|address| address.to_string()).as_deref());
        for (start, usage) in &dependency.timeline {
            course.steps.entry(second(*start)).or_default().dependencies.insert(title.clone(), *usage);
        }
    }
    course.until = Some(snapshot.now as f64 / SECOND as f64 + offset as f64);
    course.baseline = baseline.clone();
    course
}
