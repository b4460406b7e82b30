//! Tells an incident: what suffers, how badly, since when, and why.

use super::causes::{self, is_about_failures};
use super::finding::{Culprit, Finding, IncidentFacts};
use crate::base::text::{count, percent, readable, time};
use crate::diagnose::incidents::{Incident, Kind, Part, Setting, Term, terms};
use crate::diagnose::verdict::Timeline;
use crate::measure::OTHER;
use crate::measure::arrivals::Quantity;

const NAMED: usize = 3;
/// A term is shown if it has at least this share of a request's time, before or during.
const SHOWN_FROM: f64 = 0.005;
/// After this many seconds without a request, it is not known how it stands.
const STALE_SECONDS: i64 = 10;

/// `earlier` has the times that the same thing happened before.
pub fn tell(incident: &Incident, earlier: &[&Incident], setting: &Setting) -> Finding {
    let (whole, mut terms) = terms(incident.calm.as_ref(), &incident.during);
    let words = causes::of(incident, &whole, &terms, setting);
    let inner_kind = incident.cause.kind.unwrap_or(incident.kind);
    let place =
        incident.source.as_ref().map_or(String::new(), |(name, _)| format!(" at the instance {name} alone"));
    let reason = if words.short.is_empty() { String::new() } else { format!(": {}", words.short) };
    let claim = format!("{}{place}{reason}", symptom(incident, inner_kind));
    let extent = extent(incident, setting) + &recurrence(earlier);

    let is_failure = is_about_failures(inner_kind)
        || incident.during.all.sums[Quantity::QuickErrors] > incident.misses() / 2.0;
    let mut evidence =
        if is_failure { causes::failures(inner_kind, &incident.during) } else { times(&whole) };
    let mut action = words.action;
    if let Some((_, share)) = &incident.source {
        evidence += &format!(" Of its peers' requests, {} missed.", percent(*share));
        action =
            format!("Take it out of the load balancer, and see how it differs from the others. {action}");
    }
    let is_shown = |term: &Term| {
        let is_large = term.during >= SHOWN_FROM * whole.during
            || term.before.zip(whole.before).is_some_and(|(own, all)| own >= 10.0 * SHOWN_FROM * all);
        is_large && term.during + term.before.unwrap_or(0.0) > 0.0
    };
    terms.retain(|term| !is_failure && is_shown(term));
    if terms.iter().all(|term| term.part == Part::Rest) {
        terms.clear();
    }
    if matches!(incident.cause.full, Some((Part::Dependency(_) | Part::Cpu, _))) {
        terms
            .iter_mut()
            .filter(|term| term.part == Part::Rest)
            .for_each(|term| term.part = Part::QueueAndRest);
    }
    let all = &incident.during.all;
    Finding {
        kind: incident.kind,
        incident: IncidentFacts {
            began: Some(incident.began).filter(|_| setting.has_times),
            ended: incident.ended,
            dependency: incident.cause.dependency.clone(),
            source: incident.source.as_ref().map(|(name, _)| name.clone()),
            caller: incident.caller.clone(),
            terms,
            headline: Some(format!("{claim}. {extent}")),
            is_from_start: incident.is_from_start,
            route: incident.route.clone(),
            routes: all.routes.keys().cloned().collect(),
            endpoints: all.endpoints.keys().cloned().collect(),
        },
        claim,
        evidence,
        cause: words.cause,
        impact: extent + &symptoms(incident),
        action,
        culprit: incident.endpoint.clone().map(|endpoint| Culprit { endpoint, phase: None, settings: None }),
        confidence: if incident.cause.kind.is_some() || incident.source.is_some() { "high" } else { "low" },
        harm: match incident.ended {
            None => incident.lately.0.share(Quantity::Misses).min(1.0),
            Some(_) => 1.0 - 1.0 / incident.misses().max(1.0),
        },
    }
}

fn symptom(incident: &Incident, kind: Kind) -> String {
    let all = &incident.during.all;
    let subject = match (&incident.endpoint, &incident.route) {
        (Some(endpoint), _) => readable(endpoint),
        (None, Some(route)) if route != "default" => format!("The route \"{route}\""),
        _ => "The service".to_owned(),
    };
    let is_most = |count: f64| count > incident.misses() / 2.0;
    let code = all
        .codes
        .iter()
        .find(|(_, count)| is_most(**count))
        .map_or(String::new(), |(code, _)| format!(" with {code}"));
    let [present, past] = match kind {
        Kind::BrokenStreams => ["breaks streams off", "broke streams off"].map(str::to_owned),
        Kind::HangingRequests => ["hangs", "hung"].map(str::to_owned),
        _ if is_most(all.sums[Quantity::Shed]) => {
            ["has requests shed", "had requests shed"].map(str::to_owned)
        }
        _ if is_about_failures(kind) || is_most(all.sums[Quantity::QuickErrors]) => {
            ["fails", "failed"].map(|verb| format!("{verb}{code}"))
        }
        _ => ["is slow", "was slow"].map(str::to_owned),
    };
    format!("{subject} {}", if incident.ended.is_none() { present } else { past })
}

fn length(seconds: i64) -> String {
    let rounded = if seconds < 600 { seconds } else { seconds / 60 * 60 };
    humantime::format_duration(std::time::Duration::from_secs(rounded.max(1).unsigned_abs())).to_string()
}

/// How badly, and since when.
fn extent(incident: &Incident, setting: &Setting) -> String {
    let sums = &incident.during.all.sums;
    let all =
        format!("{} of {}", count(sums[Quantity::Misses] as u64), count(sums[Quantity::Requests] as u64));
    let began = Timeline::moment(incident.began);
    let (lately, last_request) = &incident.lately;
    let share = lately.share(Quantity::Misses).min(1.0);
    let since =
        if incident.is_from_start { format!("at least since {began}") } else { format!("since {began}") };
    let whose = if incident.source.is_some() { "its" } else { "all" };
    match (incident.ended, setting.now) {
        _ if !setting.has_times => format!("{all} requests missed the objective."),
        (Some(ended), _) => format!(
            "It is over: from {began} for {}, {all} requests missed the objective.",
            length(ended - incident.began)
        ),
        (None, None) => format!("{all} requests missed the objective, {since} and until the data ends."),
        (None, Some(now)) if now - last_request >= STALE_SECONDS => format!(
            "{all} requests missed the objective {since}, and none has come for {}.",
            length(now - last_request)
        ),
        (None, Some(_)) if share == 0.0 => format!(
            "{all} requests missed the objective {since}. None does now, but too few like them have come to tell that it is over."
        ),
        (None, Some(now)) => format!(
            "{} of {whose} requests miss the objective now. It has gone on {since}, for {}.",
            percent(share),
            length(now - incident.began)
        ),
    }
}

fn recurrence(earlier: &[&Incident]) -> String {
    earlier.first().map_or(String::new(), |first| {
        let misses: f64 = earlier.iter().map(|each| each.misses()).sum();
        let since = Timeline::moment(first.began);
        format!(
            " It keeps coming back: {} more times since {since}, with {} misses.",
            earlier.len(),
            count(misses as u64)
        )
    })
}

/// What became of the misses, and where they were if no one endpoint has most of them. All times are real.
fn symptoms(incident: &Incident) -> String {
    let all = &incident.during.all;
    let busiest = |counts: Vec<(String, f64)>| {
        let mut counts: Vec<(String, f64)> = counts.into_iter().filter(|(_, count)| *count >= 1.0).collect();
        counts.sort_by(|a, b| b.1.total_cmp(&a.1));
        let named =
            counts.iter().take(NAMED).map(|(name, number)| format!("{name} ({})", count(*number as u64)));
        named.collect::<Vec<String>>().join(", ")
    };
    let open = ("still waiting".to_owned(), all.sums[Quantity::Overdue]);
    let fates = busiest(all.reasons.clone().into_iter().chain([open]).collect());
    let endpoints = all.endpoints.iter().filter(|(name, _)| incident.endpoint.is_none() && *name != OTHER);
    let places = busiest(endpoints.map(|(name, count)| (readable(name), *count)).collect());
    let waited = all.sums[Quantity::MissSeconds] / incident.misses();
    let sentences = [
        (waited > 0.0).then(|| format!(" The misses took {} on average.", time(waited))),
        (!fates.is_empty()).then(|| format!(" Not served: {fates}.")),
        (!places.is_empty()).then(|| format!(" The endpoints with most misses: {places}.")),
    ];
    sentences.into_iter().flatten().collect()
}

fn times(whole: &Term) -> String {
    match whole.before {
        Some(before) => format!(
            "The mean request took {} in the calm time, and {} during this.",
            time(before),
            time(whole.during)
        ),
        None => format!("The mean request took {}.", time(whole.during)),
    }
}
