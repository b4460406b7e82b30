//! Tells an incident of one instance from one of the whole fleet.

use std::ops::Range;

use super::course::Course;
use super::incident::Incident;
use super::kind::Kind;
use crate::measure::arrivals::Quantity;

/// An instance is bad if its requests miss this many times as often as its peers'.
const CONTRAST: f64 = 5.0;
const FEWEST_OF_PEERS: f64 = 20.0;
/// An instance whose log ends this many seconds before another's has left the fleet.
const GONE_SECONDS: i64 = 60;

/// What is kept of one source, once its steps have been merged with the others'.
#[derive(Debug, Default)]
pub struct Instance {
    /// A snapshot names its process by when that started. Two snapshots of one process are no peers.
    pub process: Option<f64>,
    /// The time in which it could have had requests.
    covers: Range<i64>,
    /// Each step's start, requests and misses.
    steps: Vec<(i64, f64, f64)>,
    incidents: Vec<Incident>,
}

impl Instance {
    pub fn new(course: &Course, incidents: Vec<Incident>, process: Option<f64>) -> Self {
        let steps = course
            .steps
            .iter()
            .map(|(start, step)| (*start, step.sums[Quantity::Requests], step.sums[Quantity::Misses]));
        let first = course.steps.keys().next().copied().unwrap_or(0);
        Instance {
            process,
            covers: first..course.until.map_or(course.end(), |until| until as i64),
            steps: steps.collect(),
            incidents,
        }
    }

    /// Its requests and misses in that time.
    fn counts(&self, span: &Range<i64>) -> (f64, f64) {
        let steps = self.steps.iter().filter(|(start, ..)| span.contains(start));
        steps.fold((0.0, 0.0), |sum, (_, requests, misses)| (sum.0 + requests, sum.1 + misses))
    }

    /// Two pieces of one log lie one after the other, and peers side by side.
    fn is_peer_of(&self, other: &Instance) -> bool {
        let shared =
            self.covers.end.min(other.covers.end).saturating_sub(self.covers.start.max(other.covers.start));
        let shorter =
            [self, other].map(|each| each.covers.end.saturating_sub(each.covers.start)).into_iter().min();
        !std::ptr::eq(self, other)
            && shared >= shorter.unwrap_or(0) / 2
            && (self.process.is_none() || self.process != other.process)
    }
}

/// `merged` has the incidents of all instances' steps together. Those that are one instance's doing are replaced.
pub fn of_fleet(instances: &[(&str, &Instance)], mut merged: Vec<Incident>) -> Vec<Incident> {
    let last = instances.iter().map(|(_, instance)| instance.covers.end).max().unwrap_or(0);
    let mut bad = Vec::new();
    for (name, instance) in instances {
        for incident in &instance.incidents {
            let of_peers = |span: Range<i64>| {
                let peers = instances.iter().filter(|(_, other)| instance.is_peer_of(other));
                peers.map(|(_, peer)| peer.counts(&span)).fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1))
            };
            // The peers may have had too few requests just then. Their other times count only if none of those missed.
            let (requests, misses) = Some(of_peers(incident.span()))
                .filter(|(requests, misses)| *requests >= FEWEST_OF_PEERS || *misses > 0.0)
                .unwrap_or_else(|| of_peers(i64::MIN..i64::MAX));
            let peers_share = (requests >= FEWEST_OF_PEERS).then(|| misses / requests);
            if let Some(share) =
                peers_share.filter(|share| CONTRAST * share <= incident.during.share(Quantity::Misses))
            {
                let source = Some(((*name).to_owned(), share));
                let has_left =
                    instance.process.is_none() && instance.covers.end < last.saturating_sub(GONE_SECONDS);
                let ended = incident.ended.or(has_left.then_some(instance.covers.end));
                bad.push((instance, Incident { kind: Kind::BadInstance, source, ended, ..incident.clone() }));
            }
        }
    }
    merged.retain(|incident| {
        let span = incident.span();
        let overlap =
            |theirs: Range<i64>| span.start.max(theirs.start).saturating_sub(2)..span.end.min(theirs.end);
        let theirs: f64 = bad.iter().map(|(instance, each)| instance.counts(&overlap(each.span())).1).sum();
        theirs <= incident.misses() / 2.0
    });
    merged.extend(bad.into_iter().map(|(_, incident)| incident));
    merged
}
