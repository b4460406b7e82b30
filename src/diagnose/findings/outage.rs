//! Findings about a service that is down or hangs at this moment. Only a snapshot shows that.

use super::finding::{Finding, IncidentFacts};
use crate::base::text::{several, time};
use crate::base::time::seconds;
use crate::diagnose::dataset::Dataset;
use crate::diagnose::incidents::Kind;
use crate::diagnose::verdict::RouteFacts;

/// While other requests are answered, a hang needs this many stuck requests.
const FEWEST_STUCK: u64 = 3;
/// A stuck request is old once it has waited for this many objectives.
const OLD_OBJECTIVES: f64 = 4.0;

pub fn service_down(dataset: &Dataset) -> Option<Finding> {
    let down: Vec<&str> = dataset.down().collect();
    let place = if dataset.sources.len() > 1 { format!(" at {}", down.join(", ")) } else { String::new() };
    (!down.is_empty()).then(|| Finding {
        kind: Kind::ServiceDown,
        claim: format!("The service is down{place}"),
        evidence: "Connections to it are refused, or get no reply.".to_owned(),
        cause: "It has crashed or has not started, or upstream names the wrong address.".to_owned(),
        impact: "Every request that comes will fail.".to_owned(),
        action: "See whether its process runs, why it last ended, and on which port it listens.".to_owned(),
        culprit: None,
        incident: IncidentFacts::default(),
        confidence: "high",
        harm: 3.0,
    })
}

pub fn hang(dataset: &Dataset) -> Option<Finding> {
    let hung = dataset.routes.iter().filter(|(_, route)| hangs(route));
    let (name, route) = hung.max_by_key(|(_, route)| route.stuck.count)?;
    let others = if route.is_silent() {
        format!("Nobody has been answered for {}.", time(route.stuck.silent_seconds))
    } else {
        "Others are answered far sooner.".to_owned()
    };
    Some(Finding {
        kind: Kind::HangingRequests,
        claim: match dataset.routes.len() {
            1 => "Requests hang".to_owned(),
            _ => format!("Requests to the route \"{name}\" hang"),
        },
        evidence: format!(
            "The service makes no progress with {}, and the oldest has waited {}. {others}",
            several(route.stuck.count, "request"),
            time(route.stuck.oldest_seconds)
        ),
        cause: "Unknown: they are too few to compare with the time before.".to_owned(),
        impact: "Their callers are still waiting, and no histogram of ended requests shows it yet."
            .to_owned(),
        action: "Take a thread dump of the service while they hang.".to_owned(),
        culprit: None,
        incident: IncidentFacts::default(),
        confidence: if route.is_silent() { "high" } else { "medium" },
        harm: 2.5,
    })
}

/// A slow or overloaded service answers in about the time that its stuck requests have waited. The latest answers
/// say what that time is, because those that ended an earlier hang would hide this one.
fn hangs(route: &RouteFacts) -> bool {
    let served = route.latest.as_ref().map(|latest| &latest.served).filter(|served| served.count() > 0);
    let served = served.unwrap_or(&route.summary.served);
    let ranks = [served.count() / 10 + 1, served.count() - served.count() / 100];
    let [quick, slow] = served.at_ranks(ranks).unwrap_or_default().map(seconds);
    let stuck = route.stuck;
    let is_old = stuck.oldest_seconds > OLD_OBJECTIVES * route.objective.seconds;
    let is_frozen = route.is_silent() && stuck.silent_seconds > 2.0 * quick && (stuck.count > 1 || is_old);
    is_frozen || (stuck.count >= FEWEST_STUCK && is_old && stuck.oldest_seconds > 2.0 * slow)
}
