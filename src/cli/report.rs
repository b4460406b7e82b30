//! `truetail report`: merges sources, and says what they show.

use anyhow::{Result, bail, ensure};

use super::output::{OutputArgs, percentage};
use super::sources::{TokenArgs, read_all};
use crate::base::text;
use crate::base::time::Nanos;
use crate::config::value;
use crate::diagnose::period::{Moment, Period};
use crate::diagnose::verdict::{State, WALL_CLOCK_FROM};
use crate::report::sources::{self, Options};
use crate::report::{Comparison, Grouping, Report, ReportOptions};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Decimal {
    Point,
    Comma,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// An admin port's URL, or a file: a snapshot, an access log of ours or of another proxy, k6's JSON, an HdrHistogram log or CSV. - is standard input
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    token: TokenArgs,
    /// What the parts are [default: the minutes of one file, and else the sources]
    #[arg(long)]
    by: Option<Grouping>,
    /// Read only from this moment on, such as "2026-12-25 14:30" in UTC, or 15m for so long ago
    #[arg(long, value_name = "WHEN", value_parser = moment, conflicts_with = "window")]
    since: Option<Moment>,
    /// Read only up to this moment
    #[arg(long, value_name = "WHEN", value_parser = moment, conflicts_with = "window")]
    until: Option<Moment>,
    /// Compare with this earlier source, and exit with 1 if anything is surely worse. It may be given several times
    #[arg(long, value_name = "SOURCE")]
    baseline: Vec<String>,
    /// By how many percent a figure may pass the baseline's
    #[arg(long, value_name = "PERCENT", default_value = "10", value_parser = percentage, requires = "baseline")]
    tolerance: f64,
    /// How many calls a page makes
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    calls: u32,
    /// Add a view corrected for a closed-loop tester that meant to send this often
    #[arg(long, value_name = "TIME", value_parser = value::positive_time)]
    expected_interval: Option<Nanos>,
    /// Which of a snapshot's windows to read [default: the longest]
    #[arg(long, value_name = "TIME", value_parser = value::positive_time, help_heading = "Reading")]
    window: Option<Nanos>,
    /// The unit of durations that do not name theirs: s, ms, us or ns
    #[arg(long, value_parser = |word: &str| sources::unit(word).ok_or("give s, ms, us or ns"), help_heading = "Reading")]
    unit: Option<Nanos>,
    /// The durations' column, by name or from 1; or an interval log's tag, or k6's metric
    #[arg(long, value_name = "NAME", help_heading = "Reading")]
    column: Option<String>,
    /// The log's format: nginx's log_format, or Apache's LogFormat
    #[arg(long, value_name = "TEXT", help_heading = "Reading")]
    pattern: Option<String>,
    /// The decimal mark, where the numbers do not show it
    #[arg(long, help_heading = "Reading")]
    decimal: Option<Decimal>,
    /// What the honest view charges for a failed request of a load tester or another proxy
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = value::positive_time, help_heading = "Reading")]
    timeout: Nanos,
}

pub fn run(args: &Args) -> Result<()> {
    let decimal_mark = args.decimal.map(|decimal| match decimal {
        Decimal::Point => '.',
        Decimal::Comma => ',',
    });
    let options = Options {
        unit: args.unit,
        column: args.column.clone(),
        pattern: args.pattern.clone(),
        decimal_mark,
        window: args.window,
        period: Period { since: args.since, until: args.until },
        timeout: args.timeout,
        objective: args.output.objective(),
        admin_token: args.token.token()?,
    };
    if let (Some(Moment::At(since)), Some(Moment::At(until))) = (args.since, args.until) {
        ensure!(since < until, "--since must be earlier than --until");
    }
    let (dataset, unreachable) = read_all(&args.sources, &options)?;
    if let Some(sentence) = dataset.withheld.as_ref().filter(|_| args.by == Some(Grouping::Endpoint)) {
        bail!("{}", text::printable(sentence));
    }
    ensure!(
        args.by != Some(Grouping::Endpoint)
            || dataset.total().ended() == 0
            || !dataset.endpoints.all().is_empty(),
        "the sources have no endpoints. Access logs have them, and so has a snapshot, unless endpoints = false or \
         --window, --since or --until takes a part of it"
    );
    ensure!(
        args.by != Some(Grouping::Route) || dataset.sources.iter().any(|source| source.has_routes),
        "the sources have no routes. Access logs have them, and so has a snapshot, unless --since or --until takes a \
         part of it"
    );
    ensure!(
        args.by != Some(Grouping::Caller) || dataset.total().ended() == 0 || !dataset.callers.is_empty(),
        "the sources have no callers. Access logs have them, and so has a whole snapshot that withholds nothing"
    );
    let objective = args.output.objective();
    let mut report = Report::of(
        &dataset,
        &ReportOptions {
            by: args.by,
            objective,
            calls: args.calls,
            expected_interval: args.expected_interval,
        },
    );
    if !args.baseline.is_empty() {
        let (baseline, missing) =
            read_all(&args.baseline, &Options { period: Period::default(), ..options })?;
        ensure!(missing.is_empty(), "the baseline lacks {}", missing.join("; "));
        for (name, side) in [("the baseline has", &baseline), ("the sources have", &dataset)] {
            ensure!(side.total().honest.count() > 0, "{name} no requests to compare");
            ensure!(
                !side.is_filtered,
                "{name} only slow and unserved requests; a comparison needs access_log_filter = \"all\""
            );
        }
        report.comparison = Some(Comparison::of(&baseline, &dataset, args.tolerance));
    }
    let worse = report.comparison.as_ref().filter(|comparison| comparison.worse).map(Comparison::sentence);
    let verdict = report.verdict.clone();
    args.output.print(report, Report::page)?;
    ensure!(unreachable.is_empty(), "the report lacks {}", unreachable.join("; "));
    if let Some(sentence) = worse {
        bail!("{}", text::printable(&sentence));
    }
    match objective {
        Some(objective) if verdict.state != State::Well => {
            bail!("the objective, {objective}, is not met. {}", text::printable(&verdict.sentence))
        }
        _ => Ok(()),
    }
}

fn moment(text: &str) -> Result<Moment, String> {
    let at = sources::date(text.trim_end_matches(" UTC"))
        .or_else(|| text.parse().ok().filter(|second| *second >= WALL_CLOCK_FROM));
    let now = jiff::Timestamp::now().as_second();
    let span = || {
        Some(Moment::Span { seconds: humantime::parse_duration(text).ok()?.as_secs().try_into().ok()?, now })
    };
    at.map(Moment::At).or_else(span).ok_or_else(|| "write a moment such as \"2026-12-25 14:30\", in UTC unless it has an offset, or a time such as 15m".to_owned())
}
