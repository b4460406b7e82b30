//! `truetail report`: merges sources, and says what they show.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::output::OutputArgs;
use crate::config::value;
use crate::load::Url;
use crate::report::sources::{self, Options};
use crate::report::{Dataset, Grouping, Report, ReportOptions};
use crate::time::Nanos;
use crate::verdict::State;
use crate::{runtime, text};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Decimal {
    Point,
    Comma,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// An admin port's URL, or a file: a snapshot, an access log, k6's JSON, an HdrHistogram log or CSV. - is standard input
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    #[command(flatten)]
    output: OutputArgs,
    /// What the parts are [default: the minutes of one file, and else the sources]
    #[arg(long)]
    by: Option<Grouping>,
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
    /// The decimal mark, where the numbers do not show it
    #[arg(long, help_heading = "Reading")]
    decimal: Option<Decimal>,
    /// What the honest view charges for a failed request of k6 or CSV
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
        decimal_mark,
        window: args.window,
        timeout: args.timeout,
    };
    let mut dataset = Dataset::default();
    let mut unreachable = Vec::new();
    for name in &args.sources {
        if name == "-" {
            sources::read(&mut dataset, "standard input", std::io::stdin(), &options)
                .context("standard input")?;
        } else if let Some(url) = as_url(name)? {
            // In an outage, the instances that still answer are worth a report.
            if let Err(error) =
                runtime::build()?.block_on(sources::read_live(&mut dataset, name, &url, &options))
            {
                dataset.limitations.insert(format!("{name} is missing from every figure: {error:#}."));
                dataset.unreachable.push(name.clone());
                unreachable.push(format!("{name}: {error:#}"));
            }
        } else {
            let read = File::open(name)
                .map_err(Into::into)
                .and_then(|file| sources::read(&mut dataset, name, file, &options));
            read.with_context(|| name.clone())?;
        }
    }
    ensure!(!dataset.sources.is_empty(), "cannot read {}", unreachable.join("; "));
    ensure!(
        args.by != Some(Grouping::Route) || !dataset.routes.is_empty(),
        "only snapshots and access logs have routes"
    );
    let objective = args.output.objective();
    let report = Report::of(
        &dataset,
        &ReportOptions {
            by: args.by,
            objective,
            calls: args.calls,
            expected_interval: args.expected_interval,
        },
    );
    let verdict = report.verdict.clone();
    args.output.print(report, Report::page)?;
    ensure!(unreachable.is_empty(), "the report lacks {}", unreachable.join("; "));
    match objective {
        Some(objective) if verdict.state != State::Well => {
            bail!("the objective, {objective}, is not met. {}", text::printable(&verdict.sentence))
        }
        _ => Ok(()),
    }
}

/// `host:port` is a URL too, unless a file has that name.
fn as_url(name: &str) -> Result<Option<Url>> {
    let has_port = name
        .split('/')
        .next()
        .and_then(|origin| origin.rsplit_once(':'))
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let is_url = name.contains("://") || (has_port && !Path::new(name).exists());
    is_url.then(|| name.parse().map_err(|problem: String| anyhow!("{name}: {problem}"))).transpose()
}
