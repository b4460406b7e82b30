//! Adds a log's requests to a report, and accounts for the lines that are none.

use std::io::BufRead;

use anyhow::{Result, ensure};

use super::formats::{Format, unwrapped};
use super::line::Entry;
use crate::base::files;
use crate::base::text::{count, several};
use crate::base::time::{Nanos, from_seconds, seconds};
use crate::diagnose::endpoints::LoggedRequest;
use crate::diagnose::requests::{RequestName, SlowRequest};
use crate::measure::arrivals::{Belonging, EndedRequest};
use crate::measure::{Caller, Code, Ended, Figures, Method, Outcome, Reason, Tally, Templates, teaches};
use crate::report::sources::reading::Reading;

/// A file is refused if more than one in so many of its requests' lines cannot be read, and more than a cut last one.
const MOST_UNREAD: (u64, u64) = (50, 2);
/// The same for lines of no known kind, beyond what a start prints.
const MOST_UNKNOWN: (u64, u64) = (4, 20);
/// These mark the proxy's own messages. In an outage, there is one for each request.
const MESSAGES: [&str; 14] = [
    "SSL handshake failure",
    "Connection closed during SSL",
    "[error]",
    "[warn]",
    "[crit]",
    "[alert]",
    "[info]",
    "[notice]",
    "[warning]",
    ":error]",
    "[WARNING]",
    "[ALERT]",
    "\"level\":",
    "http.log.error",
];
/// Logs in JSON may give their requests a level too.
const REQUESTS: [&str; 4] = ["http.log.access", "DownstreamStatus", "request_time", "response_code"];
/// No proxy answers in less time, so a smaller whole number is in another unit.
const FEWEST_NANOS: Nanos = 2000;
const NO_DURATIONS: &str = "it has no durations that truetail knows of. Add $request_time to nginx's log_format, or %D to \
    Apache's LogFormat, and give that format with --pattern";

#[derive(Default)]
pub struct Lines {
    read: u64,
    messages: u64,
    /// These look like requests.
    unread: u64,
    unknown: u64,
    first_skipped: Option<u64>,
    malformed: u64,
    tunnels: u64,
    statusless: u64,
}

impl Lines {
    fn skip(&mut self, number: u64, line: &str) {
        let is_message = MESSAGES.iter().any(|sign| line.contains(sign))
            && !REQUESTS.iter().any(|sign| line.contains(sign));
        // HAProxy's lines for a TCP frontend have its counts of connections, and no request.
        let is_message =
            is_message || (!line.contains('"') && line.split(' ').any(|word| word.matches('/').count() == 4));
        let looks_like_request = ["HTTP/", "GET", "POST"].iter().any(|sign| line.contains(sign));
        *match () {
            () if is_message => &mut self.messages,
            () if looks_like_request => &mut self.unread,
            () => &mut self.unknown,
        } += 1;
        self.first_skipped = self.first_skipped.or((!is_message).then_some(number));
    }

    fn check(&self, format: &Format) -> Result<()> {
        let is_many =
            |lines: u64, (one_in, fewest): (u64, u64)| lines > fewest && lines * one_in > self.read + lines;
        let skipped = self.unread + self.unknown;
        ensure!(
            !is_many(self.unread, MOST_UNREAD)
                && !is_many(self.unknown, MOST_UNKNOWN)
                && (self.read > 0 || skipped == 0),
            "{} of its {} lines do not read as {}, the first at line {}. Take them out with grep, or, for nginx or \
             Apache, give --pattern the format that wrote them",
            count(skipped),
            count(skipped + self.read + self.messages),
            format.name,
            self.first_skipped.unwrap_or(1)
        );
        Ok(())
    }

    /// Whether the requests that were not read could be a tenth of the usual budget.
    fn may_hide_failures(&self) -> bool {
        let hidden = self.unread + self.statusless;
        hidden > MOST_UNREAD.1 && hidden * 1000 > self.read
    }

    fn notes(&self) -> impl Iterator<Item = String> {
        let skipped = self.messages + self.unread + self.unknown;
        let unread = match self.unread {
            0 => String::new(),
            lines => format!(", of which {} may be requests that every figure lacks", count(lines)),
        };
        let notes = [
            (
                self.statusless,
                format!(
                    "it left out {} without a status. Traefik's JSON format has them all.",
                    several(self.statusless, "request")
                ),
            ),
            (skipped, format!("{} of another kind had to be skipped{unread}.", several(skipped, "line"))),
            (
                self.malformed,
                format!("it left out {} without a valid request.", several(self.malformed, "connection")),
            ),
            (
                self.tunnels,
                format!("it left out {}, whose length is no latency.", several(self.tunnels, "WebSocket")),
            ),
        ];
        notes.into_iter().filter(|(lines, _)| *lines > 0).map(|(_, note)| note)
    }
}

/// rsyslog writes lines that are alike only once.
fn repeats(line: &str) -> u16 {
    let counted = line
        .ends_with(']')
        .then(|| line.split_once("message repeated ")?.1.split_once(" times: ["))
        .flatten();
    counted.and_then(|(count, _)| count.parse().ok()).unwrap_or(1)
}

/// Shows each request. Fails if many lines are none.
pub fn scan(
    format: &mut Format,
    input: impl BufRead,
    mut see: impl FnMut(&Entry<'_>) -> Result<()>,
) -> Result<Lines> {
    let mut lines = Lines::default();
    let has_requests = format.has_requests();
    for line in files::lines(input) {
        let (number, line) = line?;
        let line = unwrapped(&line);
        let Some(entry) = format.read(&line) else {
            lines.skip(number, &line);
            continue;
        };
        lines.read += 1;
        match entry.status {
            _ if entry.lacks_status => lines.statusless += 1,
            Some(101) => lines.tunnels += 1,
            _ if has_requests && entry.is_malformed() => lines.malformed += 1,
            _ => (0..repeats(&line)).try_for_each(|_| see(&entry))?,
        }
    }
    lines.check(format)?;
    Ok(lines)
}

pub fn read(reading: &mut Reading<'_>, mut format: Format, input: impl BufRead) -> Result<()> {
    ensure!(format.has_durations, NO_DURATIONS);
    reading.dataset.note_charge(seconds(reading.options.timeout));
    reading.dataset.endpoints.lacks_phases = true;
    reading.has_endpoints = format.has_requests();
    let (mut is_early, mut has_only_upstream_times) = (false, false);
    let mut has_times = false;
    let unit = reading.options.unit;
    let (mut are_all_whole, mut has_too_few_nanos) = (true, false);
    let lines = scan(&mut format, input, |entry| {
        is_early |= entry.is_early;
        has_only_upstream_times |= entry.has_only_upstream_time();
        has_times |= entry.ended().is_some();
        let whole = entry.guessed.parse::<Nanos>();
        are_all_whole &= whole.is_ok();
        has_too_few_nanos |= whole.is_ok_and(|number| (1..FEWEST_NANOS).contains(&number));
        add(reading, entry, entry.duration_in(unit).unwrap_or(0))
    })?;
    ensure!(
        unit.is_some() || !(are_all_whole && has_too_few_nanos),
        "its durations are whole numbers that may be milliseconds; give --unit"
    );
    reading.note(&format!(
        "it was read as {}. {} It lacks the requests that still hang or were never accepted, and counts a stream or a slow \
         client's download at its whole length.",
        format.name, format.clock
    ));
    if is_early {
        reading.note("with `option logasap`, its times end at the reply's headers.");
    }
    if has_only_upstream_times {
        reading.note("its times are only the service's, without any wait in the proxy. Add $request_time to its log_format.");
    }
    if !has_times {
        reading.note("it has no time stamps that truetail can read, so nothing is shown over time.");
    }
    reading.dataset.lacks_statuses |= lines.may_hide_failures();
    lines.notes().for_each(|note| reading.note(&note));
    Ok(())
}

fn add(reading: &mut Reading<'_>, entry: &Entry<'_>, time: Nanos) -> Result<()> {
    let ended_at = entry.ended();
    let second = ended_at.map(|at| at as i64);
    if !reading.options.period.contains(second)? {
        return Ok(());
    }
    let code = Code::Http(entry.status.filter(|status| *status >= 100).unwrap_or(499));
    // A wait in that proxy's queue is a failure like any other. The advice for truetail's own would mislead.
    let reason = entry.reason().filter(|reason| reason.outcome() != Outcome::Shed);
    let outcome = reason.map_or(code.outcome(), Reason::outcome);
    let objective = from_seconds(reading.objective().seconds);
    let judgement = &reading.judge(outcome, time);
    let has_failed = judgement.is_missed && outcome != Outcome::Ok;
    let tally = &Tally::of_time(outcome, time);
    reading.dataset.record(&mut reading.source, second, tally, judgement.honest);

    let at = from_seconds(ended_at.unwrap_or(0.0));
    let method = Method::from_label(entry.method).unwrap_or(Method::Other);
    let endpoint = reading.has_endpoints.then(|| {
        let request =
            LoggedRequest { method, path: entry.path(), operation: None, is_grpc: false, route: "default" };
        let ended = Ended { at, tally, judgement, stream: None };
        // A path that only ever failed in the proxy is still one that its callers use.
        let teaches = teaches(code, None, judgement) || has_failed;
        reading.dataset.endpoints.add_request(request, teaches, Figures::Ended(&ended))
    });
    if second.is_some() {
        let belonging = Belonging { route: None, endpoint, caller: entry.client.map(Caller::Address) };
        reading
            .arrivals
            .add(at, &EndedRequest { tally, judgement, objective, reason, code: Some(code), belonging });
    }
    let slowest = &mut reading.dataset.slowest;
    if second.is_some() && endpoint.is_some() && slowest.would_keep(seconds(time), has_failed) {
        let name = RequestName {
            method: Some(method.label().to_owned()),
            template: Some(Templates::default().whole(entry.path(), false)),
            request_id: entry.request_id.map(|id| id.chars().take(128).collect()),
            ..RequestName::default()
        };
        slowest.add(SlowRequest {
            time: seconds(at),
            name,
            route: "default".to_owned(),
            code: code.to_string(),
            outcome: outcome.label().to_owned(),
            reason: reason.map(|reason| reason.label().to_owned()),
            duration: seconds(time),
            phases: Default::default(),
        });
    }
    Ok(())
}
