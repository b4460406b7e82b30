//! Arguments, and one module for each subcommand.

mod check;
mod demo;
mod output;
mod ramp;
mod report;
mod settings;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};

use self::settings::SettingsArgs;
use crate::app::{App, logs};
use crate::config::{Config, SettingsError};

/// A latency sidecar whose p99 is the one your clients saw.
///
/// Put it in front of one service: truetail --upstream 127.0.0.1:3000
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, max_term_width = 120)]
#[command(
    after_help = "Each flag is also a variable (TRUETAIL_MAX_QUEUE) and a key of the --config file (max_queue).\n\
                        A flag beats a variable, which beats the file."
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    settings: SettingsArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Check the settings, and say what they amount to
    Check(check::Args),
    /// Show, on a small service of its own, how far the usual latency figures are from the truth
    Demo(demo::Args),
    /// Merge snapshots, logs and load-test results, and say what they show
    Report(report::Args),
    /// Find the knee: raise an open-loop load in steps, until one misses the objective
    Ramp(Box<ramp::Args>),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let result = match cli.command {
        None => run_proxy(&cli.settings),
        Some(Command::Check(args)) => check::run(args),
        Some(Command::Demo(args)) => demo::run(&args),
        Some(Command::Report(args)) => report::run(&args),
        Some(Command::Ramp(args)) => ramp::run(&args),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "truetail", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
    };
    logs::flush();
    let Err(error) = result else { return ExitCode::SUCCESS };
    // With standard error gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::from(if error.is::<SettingsError>() { 2 } else { 1 })
}

fn run_proxy(args: &SettingsArgs) -> Result<()> {
    let sources = args.sources()?;
    let config = Config::load(&sources)?;
    logs::start(config.json_logs, config.log_level)?;
    settings::misspelt_variables().chain(config.doubts()).for_each(|complaint| tracing::warn!("{complaint}"));
    App::bind(config)?.run(&sources)
}

/// Writes a result. A reader that has seen enough, such as `head`, is no failure.
fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Tells the person what is going on, beside the results.
fn say(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// Drawn only on a terminal.
fn progress_bar(length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:32} {percent:>3}%  {msg}");
    ProgressBar::new(length).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
