//! Each cause in words, with the figures that show it and the action that follows from it.

use super::finding::amount;
use super::reasons::explain;
use crate::base::text::{count, percent, three_digits, time};
use crate::diagnose::incidents::{Growth, Incident, Kind, Part, Period, Setting, Term};
use crate::measure::arrivals::Quantity;
use crate::measure::dependencies::Sum;
use crate::measure::{Outcome, Reason};

/// A term is ruled out if it has less than this share of the added time, and was not full for so much more of the time.
const SMALL: f64 = 0.2;
const NO_CALM: &str = "There is no calm time, and so nothing to compare with.";

pub struct Words {
    /// A few words without a verb, to follow the claim's colon.
    pub short: String,
    pub cause: String,
    pub action: String,
}

fn words(short: impl Into<String>, cause: impl Into<String>, action: impl Into<String>) -> Words {
    Words { short: short.into(), cause: cause.into(), action: action.into() }
}

fn went(growth: Growth, show: fn(f64) -> String) -> String {
    format!("from {} to {}", show(growth.before), show(growth.during))
}

pub fn of(incident: &Incident, whole: &Term, terms: &[Term], setting: &Setting) -> Words {
    let Some(kind) = incident.cause.kind else { return unexplained(incident, whole, terms) };
    let during = &incident.during;
    let dependency = incident.cause.dependency.as_deref().unwrap_or_default();
    let grown = |figure: &dyn Fn(&Period, &Period) -> String| {
        incident.calm.as_ref().map(|calm| figure(calm, during)).unwrap_or_default()
    };
    let load = grown(&|calm, during| {
        format!("The load went {} requests a second.", went(Growth::load(calm, during), three_digits))
    });
    let calls = grown(&|calm, during| {
        format!(
            "A call went {}, and a request's calls {}.",
            went(Growth::seconds_per_call(calm, during, dependency), time),
            went(Growth::calls_per_request(calm, during, dependency), three_digits)
        )
    });
    let full = fullness(incident);
    let protect = protection(setting);
    let mut words = match kind {
        Kind::SlowDependency => words(
            format!("slower calls to {dependency}"),
            format!("{calls} {full}"),
            "Look at its locks, its slow queries and its own load. More instances of the service will not help.",
        ),
        Kind::MoreCalls => words(
            format!("more calls to {dependency}"),
            format!("{calls} {full}"),
            "Look for a release that asks once for each row, for larger inputs, or for a cache that misses.",
        ),
        Kind::DependencyPoolFull => words(
            format!("a full pool of connections to {dependency}"),
            format!("{full} {calls} {load}"),
            format!("Enlarge the pool if the dependency has room, or make the calls quicker.{protect}"),
        ),
        Kind::DependencyUnreachable => {
            let usage = during.usage(dependency);
            let cause = format!(
                "{} of the connections to it failed to open, and {} of their segments had to be sent again.",
                count(usage[Sum::FailedOpens] as u64),
                count(usage[Sum::Retransmissions] as u64)
            );
            words(
                format!("no way to {dependency}"),
                cause,
                "See whether it runs and takes connections, and then look at the network to it.",
            )
        }
        Kind::MoreLoad => more_load(incident, format!("{load} {full}"), protect),
        Kind::OutOfCpu => short_of_cpu(terms, &full, &load),
        Kind::Throttled => words(
            "its CPU quota",
            format!(
                "The quota stopped it for {} in each second.",
                time(during.of_watched(Quantity::ThrottledSeconds))
            ),
            "Raise its CPU limit, or remove it.",
        ),
        Kind::ServicePaused => words(
            "a pause of the service",
            "It waited for no dependency, and either did not run though it had work, or left replies unread.",
            "Look for garbage collection, swapping, a stopped process, or a call that blocks its only thread.",
        ),
        Kind::HiddenQueue => words(
            "a queue for the service's workers",
            "All its workers are busy. Its own metrics start after this wait.",
            format!("Add workers or instances, or make the requests quicker.{protect}"),
        ),
        Kind::SaturatedPool => words(
            "truetail's concurrency limit",
            format!("More requests arrive than its slots can carry. {load}"),
            match setting.has_automatic_limit {
                true => "Add instances, or make the requests quicker.",
                false => {
                    "Add instances, or give slow routes a [[pool]] of their own. If the service has room, raise `max_concurrency`."
                }
            },
        ),
        Kind::StalledProxy => words(
            "a stall of truetail itself",
            "Requests lay unread in the kernel, because truetail could not run or had no CPU left.",
            "Remove its CPU limit, or raise its request. If it is simply busy, raise its own `workers`.",
        ),
        Kind::BrokenStreams => words(
            "",
            "The service ended them: it failed or restarted meanwhile, or has a time limit of its own.",
            "Read its log for that time. If `truetail_stream_duration_seconds` shows them ending at one length, look for that limit.",
        ),
        _ => by_reason(kind, during),
    };
    if incident.calm.is_none() && !is_about_failures(kind) {
        words.cause += &format!(" {NO_CALM}");
    }
    words.cause = words.cause.split_whitespace().collect::<Vec<&str>>().join(" ");
    words
}

pub fn is_about_failures(kind: Kind) -> bool {
    matches!(kind, Kind::ServiceDown | Kind::FailingService | Kind::BrokenStreams | Kind::Shedding)
}

fn fullness(incident: &Incident) -> String {
    match &incident.cause.full {
        Some((Part::Dependency(title), share)) => {
            format!(
                "All connections to {title} waited for {} of the time, so requests queued for one.",
                percent(*share)
            )
        }
        Some((Part::Cpu, share)) => {
            format!("The service had no CPU to spare for {} of the time.", percent(*share))
        }
        Some((Part::Queue, _)) => "That is more than truetail's concurrency limit lets through.".to_owned(),
        Some(_) => "That is more than the service's workers can carry.".to_owned(),
        None => String::new(),
    }
}

fn protection(setting: &Setting) -> &'static str {
    match setting {
        Setting { has_automatic_limit: true, .. }
        | Setting { has_fixed_limit: true, .. }
        | Setting { now: None, .. } => "",
        _ => " Meanwhile, `max_concurrency = \"auto\"` serves as many as possible in time.",
    }
}

fn more_load(incident: &Incident, cause: String, protect: &str) -> Words {
    let remedy = match &incident.cause.full {
        Some((Part::Dependency(_), _)) => "Enlarge that pool if the dependency has room.",
        _ => "Add instances.",
    };
    let short =
        incident.cause.dependency.as_ref().map_or("more load than it can carry".to_owned(), |title| {
            format!("more load than the pool to {title} can carry")
        });
    let Some(caller) = &incident.caller else {
        return words(short, cause, format!("{remedy} If callers retry, have them back off.{protect}"));
    };
    let share = incident.during.all.callers.get(caller).unwrap_or(&0.0)
        / incident.during.all.sums[Quantity::Requests];
    words(
        format!("{short}, from the caller {caller}"),
        format!("{cause} The caller {caller} sent {} of all requests.", percent(share)),
        format!("Slow that caller down, or block it.{protect}"),
    )
}

fn short_of_cpu(terms: &[Term], full: &str, load: &str) -> Words {
    let [used, waited] = [Part::Cpu, Part::CoreWait]
        .map(|part| terms.iter().find(|term| term.part == part).map_or(0.0, Term::added));
    if waited > used {
        let cause = format!("Its threads were ready to run, and had to wait for a core. {full}");
        return words("too few cores", cause, "Raise its CPU request, or move it to a machine with room.");
    }
    words(
        "the service's CPU",
        format!("A request took {} more of it. {full} {load}", time(used.max(0.0))),
        "Profile the service, and look at its last release. Meanwhile, add processes or instances.",
    )
}

/// The commonest reason that suits this kind, and how many requests had it.
pub fn main_reason(kind: Kind, during: &Period) -> Option<(Reason, f64)> {
    let outcome = if kind == Kind::Shedding { Outcome::Shed } else { Outcome::Error };
    let known =
        during.all.reasons.iter().filter_map(|(label, count)| Some((Reason::from_label(label)?, *count)));
    known.max_by(|a, b| (a.0.outcome() == outcome).cmp(&(b.0.outcome() == outcome)).then(a.1.total_cmp(&b.1)))
}

fn by_reason(kind: Kind, during: &Period) -> Words {
    let Some((reason, _)) = main_reason(kind, during) else {
        let cause = "The source does not say how: it may have been an error status, a broken connection or a timeout.";
        return words("", cause, "Read the service's log for that time.");
    };
    let explanation = explain(reason);
    let short = match reason {
        Reason::ServiceStatus => String::new(),
        _ if kind == Kind::ServiceDown => "the service is down".to_owned(),
        other => other.label().replace('_', " "),
    };
    words(short, explanation.cause, explanation.action)
}

/// What was recorded of the failures.
pub fn failures(kind: Kind, during: &Period) -> String {
    let sums = &during.all.sums;
    let (event, failed) = match main_reason(kind, during) {
        _ if kind == Kind::BrokenStreams => (
            "The replies to {n} requests began as streams, and ended in a failure",
            sums[Quantity::BrokenStreams],
        ),
        Some((reason, count)) => (explain(reason).event, count),
        None => ("The service failed {n} requests", sums[Quantity::QuickErrors]),
    };
    event.replace("{n}", &amount(failed as u64, sums[Quantity::Requests] as u64)) + "."
}

fn unexplained(incident: &Incident, whole: &Term, terms: &[Term]) -> Words {
    let action = match incident.kind {
        Kind::HangingRequests => "Take a thread dump of the service while they hang.",
        _ if incident.calm.is_some() => {
            "Look at what changed at that time, and follow a slow request by its id."
        }
        _ => {
            "Look up the slowest requests by their ids. If they are meant to be slow, give them a [[route]] with its own objective; `truetail routes` writes one."
        }
    };
    let Some(calm) = &incident.calm else { return words("", format!("Unknown. {NO_CALM}"), action) };
    // What has been full may have had a queue, whose time is in the rest.
    let fullness = |term: &Term, period: &Period| match &term.part {
        Part::Dependency(title) => period.usage(title)[Sum::FullSeconds] / period.seconds,
        Part::Cpu => period.of_watched(Quantity::CpuFullSeconds),
        _ => 0.0,
    };
    let is_small = |term: &&Term| {
        term.added() < SMALL * whole.added()
            && fullness(term, &incident.during) < fullness(term, calm) + SMALL
    };
    let is_told = |term: &&Term| {
        matches!(term.part, Part::Cpu | Part::Dependency(_))
            || (term.part == Part::Queue && term.during > 0.0)
    };
    let mut ruled_out: Vec<&str> =
        terms.iter().filter(is_told).filter(is_small).map(|term| term.part.name()).collect();
    let load = Growth::load(calm, &incident.during);
    ruled_out.extend((!load.has_grown()).then_some("more load"));
    let has = |part: Part| terms.iter().any(|term| term.part == part);
    let untimed =
        incident.during.all.dependencies.keys().filter(|title| !has(Part::Dependency((*title).clone())));
    let mut unseen: Vec<&str> = untimed.map(String::as_str).collect();
    unseen.extend((!has(Part::Cpu)).then_some("the service's CPU"));

    let mut cause = "Unknown: nothing that was measured has most of the added time.".to_owned();
    for (heading, list) in
        [("Ruled out", ruled_out), ("Not measured", unseen)].iter().filter(|(_, list)| !list.is_empty())
    {
        cause += &format!(" {heading}: {}.", list.join(", "));
    }
    if load.has_grown() {
        cause += &format!(" The load went {} requests a second.", went(load, three_digits));
    }
    words("no measured cause", cause, action)
}
