//! One line of truetail's own access log.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::cells;
use super::reading::Reading;
use crate::base::time::{Nanos, SECOND, from_seconds, seconds};
use crate::diagnose::dataset::Dataset;
use crate::diagnose::endpoints::LoggedRequest;
use crate::diagnose::period::Coverage;
use crate::diagnose::requests::{RequestName, SlowRequest, by_phase};
use crate::diagnose::verdict::Objective;
use crate::formats::access_entry::{
    ACCESS_LOG_VERSION, AccessEntry, AccessLogFilter, EntryKind, StreamEntry,
};
use crate::measure::arrivals::{Belonging, EndedRequest};
use crate::measure::{
    Caller, Code, Ended, Figures, Group, Judgement, Mark, Method, Operation, Outcome, Phase, Phases, Reason,
    StreamTimes, Summary, Tally, Templates, teaches,
};

/// A later version may have any shape, so a line that does not parse is asked for its version alone.
fn parse_access_entry(line: &str) -> Result<AccessEntry<'_>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    let entry = serde_json::from_str::<AccessEntry<'_>>(line);
    let version = match &entry {
        Ok(entry) => entry.version,
        Err(_) => serde_json::from_str::<Versioned>(line)?.version,
    };
    ensure!(version <= ACCESS_LOG_VERSION, "an access log of version {version} needs a newer truetail");
    Ok(entry?)
}

/// What a file lacks.
#[derive(Default)]
pub struct Losses {
    /// Each line says how many its proxy had lost by then. This is the growth of that within the file.
    pub lines: u64,
    /// For some of its time, it has only slow and unserved requests.
    pub is_filtered: bool,
    latest: Option<u64>,
}

impl Losses {
    fn note(&mut self, lost_so_far: Option<u64>) {
        let count = lost_so_far.unwrap_or(0);
        self.lines = self.lines.saturating_add(self.latest.map_or(0, |latest| count.saturating_sub(latest)));
        self.latest = Some(count);
    }
}

pub fn add_line(reading: &mut Reading<'_>, line: &str, losses: &mut Losses) -> Result<()> {
    let entry = parse_access_entry(line)?;
    losses.note(entry.lines_lost);
    if entry.kind == EntryKind::Probe {
        return Ok(());
    }
    let second = cells::date(entry.time).with_context(|| format!("{:?} is no time", entry.time))?;
    if !reading.options.period.contains(Some(second))? {
        return Ok(());
    }
    Coverage::extend(&mut reading.dataset.coverage, second, second);
    losses.is_filtered |= entry.filter != AccessLogFilter::All;
    let outcome =
        Outcome::from_label(entry.outcome).with_context(|| format!("{:?} is no outcome", entry.outcome))?;
    let mut phases = Phases::default();
    for phase in Phase::ALL {
        phases[phase] = cells::duration(entry.phases.get(phase.label()).copied().unwrap_or(0.0), SECOND)?;
    }
    let stream = entry.stream.map(|stream| stream_times(stream, outcome)).transpose()?;
    let streamed = stream.map_or(0, |stream| phases.total().saturating_sub(stream.latency));
    let tally = match entry.kind {
        EntryKind::Request => Tally { streamed_seconds: seconds(streamed), ..Tally::of(outcome, &phases) },
        EntryKind::Stream | EntryKind::Probe => Tally::default(),
    };
    let reason = entry.reason.and_then(Reason::from_label);
    let judgement = Judgement {
        honest: entry.honest.map(from_seconds),
        client_time: from_seconds(entry.client_time),
        is_missed: entry.missed.unwrap_or(entry.honest.is_some_and(|time| time > entry.objective)),
        mark: entry.mark.and_then(Mark::from_label),
        ..Judgement::default()
    };
    let record = |summary: &mut Summary| {
        summary.record(&tally, judgement.honest);
        summary.remarks.record(reason, &judgement, |time| time);
    };

    let objective = Objective { seconds: entry.objective, ratio: entry.objective_ratio };
    reading.dataset.note_charge(entry.timeout);
    record(&mut reading.dataset.route(&entry.route, objective)?.summary);
    record(reading.dataset.timeline.at(second));
    record(&mut reading.source.summary);
    reading.source.has_routes = true;
    let at = from_seconds(second as f64);
    let ended = Ended { at, tally: &tally, judgement: &judgement, stream };
    let endpoint =
        (entry.kind == EntryKind::Request).then(|| add_details(reading.dataset, &entry, second, &ended));
    add_arrival(reading, &entry, &ended, endpoint);
    Ok(())
}

fn add_arrival(
    reading: &mut Reading<'_>,
    entry: &AccessEntry<'_>,
    ended: &Ended<'_>,
    endpoint: Option<Group>,
) {
    let reason = entry.reason.and_then(Reason::from_label);
    let objective = from_seconds(reading.options.objective.map_or(entry.objective, |given| given.seconds));
    let mut judgement = *ended.judgement;
    if reading.options.objective.is_some() && entry.kind == EntryKind::Request {
        let is_late = |honest: Nanos| honest.saturating_sub(judgement.client_time) > objective;
        judgement.is_missed = judgement
            .honest
            .is_some_and(|honest| is_late(honest) || (reason.is_some() && judgement.is_missed));
    }
    reading.has_endpoints = true;
    let routes = &mut reading.routes;
    let route =
        routes.get_index_of(&*entry.route).unwrap_or_else(|| routes.insert_full(entry.route.to_string()).0);
    let address = entry.forwarded_client.or(entry.client).map(Caller::Address);
    let request = EndedRequest {
        tally: ended.tally,
        judgement: &judgement,
        objective,
        reason,
        code: entry.code.and_then(Code::from_label),
        belonging: Belonging {
            route: Some(route),
            endpoint,
            caller: entry.caller.and_then(Caller::from_label).or(address),
        },
    };
    // The time has been cut to its second.
    reading.arrivals.add(ended.at.saturating_add(SECOND / 2), &request);
}

fn stream_times(stream: StreamEntry, ending: Outcome) -> Result<StreamTimes> {
    let latency = cells::duration(stream.latency, SECOND)?;
    Ok(StreamTimes { latency, longest_gap: cells::duration(stream.longest_gap, SECOND)?, ending })
}

/// The templates are learnt anew from the paths, so that logs of any age and instance agree.
fn add_details(dataset: &mut Dataset, entry: &AccessEntry<'_>, second: i64, ended: &Ended<'_>) -> Group {
    let Ended { tally, judgement, .. } = *ended;
    let code = entry.code.and_then(Code::from_label);
    let is_grpc = matches!(code, Some(Code::Grpc(_)));
    let reason = entry.reason.and_then(Reason::from_label);
    let path = entry.path.as_deref().unwrap_or_default();
    let method = entry.method.and_then(Method::from_label).unwrap_or(Method::Other);
    let operation = entry.operation.map(Operation::from_label);
    let group = dataset.endpoints.add_request(
        LoggedRequest { method, path, operation: operation.as_ref(), is_grpc, route: &entry.route },
        code.is_some_and(|code| teaches(code, reason, judgement)),
        Figures::Ended(ended),
    );
    let duration = tally.seconds();
    if path.is_empty() || !dataset.slowest.would_keep(duration, reason.is_some() && judgement.is_missed) {
        return group;
    }
    let template =
        entry.template.as_deref().map_or_else(|| Templates::default().whole(path, is_grpc), str::to_owned);
    dataset.slowest.add(SlowRequest {
        time: second as f64,
        name: RequestName {
            method: Some(method.label().to_owned()),
            template: Some(template),
            operation: operation.map(|name| name.label().to_owned()),
            trace_id: entry.trace_id.map(str::to_owned),
            request_id: entry.request_id.as_deref().map(str::to_owned),
        },
        route: entry.route.to_string(),
        code: entry.code.unwrap_or_default().to_owned(),
        outcome: entry.outcome.to_owned(),
        reason: entry.reason.map(str::to_owned),
        duration,
        phases: by_phase(tally.clocked_seconds()),
    });
    group
}
