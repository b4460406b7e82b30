//! `truetail ramp`: an open-loop test in steps, up to the knee.

use std::cell::RefCell;
use std::fs::File;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use http::{HeaderName, HeaderValue, Method};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_local;
use tokio_util::sync::CancellationToken;

use super::output::{OutputArgs, percentage};
use super::sources::TokenArgs;
use super::terminal::{progress_bar, say, warn};
use crate::base::time::{Nanos, SECOND, from_seconds, seconds};
use crate::base::{files, text};
use crate::config::{SettingsError, value};
use crate::diagnose::verdict::Objective;
use crate::formats::snapshot::Document;
use crate::load;
use crate::load::ramp::{Plan, Ramp, Readings, Step, StepRecorder};
use crate::proxy::upstream::client::{Client, Url};
use crate::report::sources;
use crate::sys::{clock, runtime};

const MAX_RATE: f64 = 1e6;
const MAX_HOLD: Nanos = 86_400 * SECOND;
const MAX_FILE_SIZE: u64 = 256 << 20;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where to send the requests: http://, https:// or h2c://
    url: Url,
    /// Requests a second for each step, rising
    #[arg(long, required = true, value_name = "N,N", value_delimiter = ',', value_parser = rate)]
    rates: Vec<f64>,
    /// How long each step lasts
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = value::positive_time)]
    hold: Nanos,
    #[command(flatten)]
    output: OutputArgs,
    /// The admin port of a truetail in front of the service, to add its view
    #[arg(long, value_name = "URL")]
    admin: Option<Url>,
    #[command(flatten)]
    token: TokenArgs,
    /// Also write the result as JSON, for a later --baseline
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Compare with an earlier result in JSON, and exit with 1 if a step is worse
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// By how many percent a p99 may pass the baseline's
    #[arg(long, value_name = "PERCENT", default_value = "25", value_parser = percentage)]
    tolerance: f64,
    /// Send at even intervals, where real users come in random clumps
    #[arg(long)]
    even: bool,
    /// Draw the requests from this log, or from lines such as "GET /users/7"
    #[arg(long, value_name = "FILE", conflicts_with = "method", help_heading = "Request")]
    requests: Option<PathBuf>,
    /// Which methods to take from it [default: GET and HEAD from a log, and all from a list]
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',', value_parser = value::method, requires = "requests", help_heading = "Request")]
    methods: Option<Vec<Method>>,
    /// That log's format: nginx's log_format, or Apache's LogFormat
    #[arg(long, value_name = "TEXT", requires = "requests", help_heading = "Request")]
    pattern: Option<String>,
    /// [default: GET, or POST with a body]
    #[arg(long, short = 'X', help_heading = "Request", value_parser = value::method)]
    method: Option<Method>,
    /// A header, as "Name: value"; may be repeated
    #[arg(long = "header", short = 'H', value_name = "HEADER", value_parser = header, help_heading = "Request")]
    headers: Vec<(HeaderName, HeaderValue)>,
    /// The body, or @FILE
    #[arg(long, short = 'd', help_heading = "Request")]
    body: Option<String>,
    /// Longest wait for an answer, and the honest view's charge for none
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = value::positive_time, help_heading = "Request")]
    timeout: Nanos,
    /// Trust these certificate authorities, in PEM
    #[arg(long, value_name = "FILE", help_heading = "Request")]
    ca: Option<PathBuf>,
}

fn rate(text: &str) -> Result<f64, String> {
    let rate = text.trim().parse().ok().filter(|rate| *rate > 0.0 && *rate <= MAX_RATE);
    rate.ok_or_else(|| format!("give a number above 0, up to {MAX_RATE}"))
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    let parsed = text
        .split_once(':')
        .and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?)));
    parsed.ok_or("write it as \"Name: value\"")
}

pub fn run(args: &Args) -> Result<()> {
    let as_usage = |error: anyhow::Error| SettingsError(format!("{error:#}"));
    let (client, baseline) = prepare(args).map_err(as_usage)?;
    let plan = plan(args, &client).map_err(as_usage)?;
    plan.left_out.as_deref().inspect(|sentence| say(sentence));
    let objective = args.output.objective().unwrap_or(Objective::USUAL);
    let mut ramp = runtime::build()?.block_on(climb(args, Rc::new(client), &plan, objective))?;
    ramp.left_out = plan.left_out;
    if let Some(baseline) = &baseline {
        ramp.compare(baseline, &args.rates, args.tolerance);
    }
    args.output.print(&ramp, Ramp::page)?;
    ensure!(!ramp.interrupted, "interrupted");
    if let Some(failure) = &ramp.failure {
        bail!("the test failed: {failure}");
    }
    // A worse run never replaces its own baseline, or a second try would pass against it.
    let file_of = |path: &Option<PathBuf>| path.as_ref()?.canonicalize().ok();
    let keeps_baseline = ramp.is_worse() && file_of(&args.save) == file_of(&args.baseline);
    if let Some(path) = args.save.as_ref().filter(|_| !keeps_baseline) {
        std::fs::write(path, serde_json::to_string_pretty(&ramp)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    if let [only] = &ramp.steps[..] {
        ensure!(only.served.0[0].is_some(), "{} served no request", args.url);
    }
    ensure!(!ramp.is_worse(), "worse than the baseline");
    ensure!(args.output.objective().is_none() || ramp.steps.iter().all(|step| step.met), "a step was missed");
    Ok(())
}

/// Finds what is wrong with the arguments before any request is sent.
fn prepare(args: &Args) -> Result<(Client, Option<Ramp>)> {
    ensure!(args.rates.is_sorted_by(|a, b| a < b), "--rates must rise from step to step");
    ensure!(args.hold <= MAX_HOLD, "--hold may be at most a day");
    ensure!(
        args.rates.iter().all(|rate| rate * seconds(args.hold) >= 1.0),
        "--hold is too short for one request at the lowest rate"
    );
    ensure!(
        args.timeout > from_seconds(args.output.objective().unwrap_or(Objective::USUAL).seconds),
        "--timeout must be longer than the objective, or a request that fails would be charged a time that meets it"
    );
    if let Some(path) = &args.save {
        ensure!(files::has_folder(path), "cannot write {}: its folder does not exist", path.display());
    }
    let mut client = Client::new(&args.url, args.ca.as_deref())?;
    client.body = match args.body.as_deref().map(|body| body.strip_prefix('@').ok_or(body)) {
        Some(Ok(path)) => files::read_bytes(path.as_ref(), MAX_FILE_SIZE)?.into(),
        Some(Err(text)) => text.to_owned().into(),
        None => Default::default(),
    };
    client.method =
        args.method.clone().unwrap_or(if args.body.is_some() { Method::POST } else { Method::GET });
    client.timeout = args.timeout;
    client.headers.extend(args.headers.iter().cloned().collect::<http::HeaderMap>());
    let Some(path) = &args.baseline else { return Ok((client, None)) };
    let baseline =
        Ramp::parse(&files::read_file(path, MAX_FILE_SIZE)?).with_context(|| path.display().to_string())?;
    if !args.rates.iter().any(|rate| baseline.step_at(*rate).is_some_and(|step| step.met)) {
        bail!("{} has no step at any of these rates that met its objective", path.display());
    }
    Ok((client, Some(baseline)))
}

fn plan(args: &Args, client: &Client) -> Result<Plan> {
    let Some(path) = &args.requests else { return Ok(Plan::single(client.usual())) };
    let read = |file: File| sources::read_mix(file, args.pattern.as_deref(), args.methods.as_deref());
    let mix = File::open(path)
        .map_err(anyhow::Error::from)
        .and_then(read)
        .with_context(|| path.display().to_string())?;
    Plan::of_mix(mix, &client.usual())
}

async fn climb(args: &Args, client: Rc<Client>, plan: &Plan, objective: Objective) -> Result<Ramp> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stop = client.stop.clone();
    let mut steps = Vec::<Step>::new();
    spawn_local(async move {
        tokio::select! { _ = terminate.recv() => {} _ = interrupt.recv() => {} }
        stop.cancel();
    });
    let mut before = observe(args, &client.stop).await.transpose()?;
    for (number, rate) in (1..).zip(&args.rates) {
        if client.stop.is_cancelled() || steps.last().is_some_and(|step| !step.met) {
            break;
        }
        let mut step = run_step(args, &client, plan, number, *rate, objective).await?;
        let after = observe(args, &client.stop)
            .await
            .and_then(|after| after.inspect_err(|error| warn(format!("{error:#}"))).ok());
        step.sidecar =
            before.as_ref().zip(after.as_ref()).and_then(|(before, after)| Readings::between(before, after));
        let result = match step.met {
            true => format!("honest {} {}", objective.percentile(), text::time_or_dash(step.reached)),
            false => step.shortfall(objective),
        };
        say(&format!("step {number} of {}: {rate} a second, {result}", args.rates.len()));
        steps.push(step);
        before = after;
    }
    // The query may hold a secret, and a result is passed around.
    let url = format!("{}{}", args.url.address, args.url.target.path());
    Ok(Ramp::new(url, seconds(args.hold), objective, steps, client.stop.is_cancelled()))
}

async fn observe(args: &Args, stop: &CancellationToken) -> Option<Result<Document>> {
    let admin = args.admin.as_ref()?;
    let fetch = async {
        let token = args.token.token()?;
        sources::fetch_snapshot(admin, token.as_ref())
            .await
            .with_context(|| format!("cannot read --admin {admin}"))
    };
    stop.run_until_cancelled(fetch).await
}

async fn run_step(
    args: &Args,
    client: &Rc<Client>,
    plan: &Plan,
    number: u64,
    rate: f64,
    objective: Objective,
) -> Result<Step> {
    let calls = Rc::new(RefCell::new(StepRecorder::new(args.hold, args.timeout)));
    let progress = progress_bar(args.hold);
    progress.set_message(format!("step {number} of {}: {rate} a second", args.rates.len()));
    let gathered = calls.clone();
    let shown = progress.clone();
    let began = clock::now();
    let schedule =
        load::exactly((rate * seconds(args.hold)).round() as u64, args.hold, (!args.even).then_some(number));
    let mut random = fastrand::Rng::with_seed(number.rotate_left(32));
    let sent = load::open_loop_of(
        client,
        schedule,
        || plan.draw(&mut random),
        move |call| {
            gathered.borrow_mut().add(call);
            shown.set_position(shown.position().max(call.due));
        },
    );
    sent.await?;
    progress.finish_and_clear();
    let elapsed = if client.stop.is_cancelled() { clock::now() - began } else { args.hold };
    Ok(calls.borrow().step(rate, elapsed, objective, &plan.endpoints))
}
