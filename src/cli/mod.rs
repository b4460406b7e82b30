//! Arguments, and one module for each subcommand.

mod check;
mod demo;
mod output;
mod pre_stop;
mod ramp;
mod report;
mod routes;
mod settings;
mod sources;
mod terminal;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::settings::SettingsArgs;
use self::terminal::{print, say};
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
    /// Print [[route]] tables for the endpoints that were learnt, or for an OpenAPI document
    Routes(routes::Args),
    /// Find the knee: raise an open-loop load in steps, until one misses the objective
    Ramp(Box<ramp::Args>),
    /// Tell the running proxy that its service is about to stop, so that it sends its clients away
    PreStop(pre_stop::Args),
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
        Some(Command::Routes(args)) => routes::run(&args),
        Some(Command::Ramp(args)) => ramp::run(&args),
        Some(Command::PreStop(args)) => pre_stop::run(&args),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "truetail", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
    };
    logs::flush();
    let Err(error) = result else { return ExitCode::SUCCESS };
    say(&format!("error: {error:#}"));
    ExitCode::from(if error.is::<SettingsError>() { 2 } else { 1 })
}

fn run_proxy(args: &SettingsArgs) -> Result<()> {
    let sources = args.sources()?;
    let config = Config::load(&sources)?;
    logs::start(config.json_logs, config.log_level)?;
    settings::misspelt_variables().chain(config.doubts()).for_each(|complaint| tracing::warn!("{complaint}"));
    App::bind(config)?.run(&sources)
}
