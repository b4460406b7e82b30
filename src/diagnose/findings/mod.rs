//! What the figures say is wrong, in words, and what to do about it. docs/incidents.md lists the kinds.

mod causes;
mod culprits;
mod finding;
mod lead;
mod long_polls;
mod outage;
mod reasons;
mod scope;
mod story;
#[cfg(test)]
mod tests;
mod transfers;
mod turned_away;

pub use self::finding::{Finding, IncidentFacts};
pub use self::lead::lead_with;
use self::scope::Scope;
pub use self::story::tell;
use crate::diagnose::dataset::Dataset;
use crate::diagnose::incidents::{Incident, Kind, Setting};
use crate::diagnose::verdict::Objective;

/// From this many incidents with one cause on, they are told as one that keeps coming back.
const RECURRING: usize = 3;

/// Gives first those that go on, and among them the worst. An objective that is `given` stands in for those of the routes.
pub fn find(dataset: &Dataset, given: Option<Objective>) -> Vec<Finding> {
    let total = dataset.total();
    let scopes = Scope::all(dataset, &total, given);
    let incidents = dataset.incidents(given);
    let mut found = of_incidents(&incidents, &dataset.setting());
    let goes_on = |kind: Option<Kind>| {
        found.iter().any(|each| each.goes_on() && kind.is_none_or(|kind| each.kind == kind))
    };
    let down = outage::service_down(dataset).filter(|_| !goes_on(Some(Kind::ServiceDown)));
    // Callers who wait for their answers may be too few to make an incident.
    let hang = outage::hang(dataset).filter(|_| !goes_on(None));
    found.extend(down.into_iter().chain(hang));
    found.extend(transfers::find(&scopes));
    found.extend(turned_away::find(&scopes));
    culprits::name(&mut found, &incidents, dataset, given);
    let rank = |finding: &Finding| {
        (
            !finding.goes_on(),
            !finding.is_incident() && !finding.goes_on(),
            finding.incident.is_from_start && finding.kind.is_unexplained(),
        )
    };
    found.sort_by(|a, b| rank(a).cmp(&rank(b)).then(b.harm.total_cmp(&a.harm)));
    found
}

fn of_incidents(incidents: &[Incident], setting: &Setting) -> Vec<Finding> {
    let cause_of = |each: &Incident| {
        let source = each.source.as_ref().map(|(name, _)| name.clone());
        let place = (each.endpoint.clone(), each.route.clone(), source);
        (each.kind, each.cause.dependency.clone(), place, each.is_from_start && each.ended.is_none())
    };
    let mut sorted: Vec<&Incident> = incidents.iter().collect();
    sorted.sort_by_key(|each| (cause_of(each), each.began));
    let tell_all = |alike: &[&Incident]| {
        // An outage must not vanish among its small likes.
        let misses: f64 = alike.iter().map(|each| each.misses()).sum();
        let (mut alone, small): (Vec<&Incident>, Vec<&Incident>) =
            alike.iter().partition(|each| each.misses() > misses / 2.0);
        let recurring = match small.split_last() {
            Some((latest, earlier)) if small.len() >= RECURRING => Some(tell(latest, earlier, setting)),
            _ => {
                alone.extend(small);
                None
            }
        };
        alone.into_iter().map(|each| tell(each, &[], setting)).chain(recurring).collect::<Vec<Finding>>()
    };
    sorted.chunk_by(|a, b| cause_of(a) == cause_of(b)).flat_map(tell_all).collect()
}
