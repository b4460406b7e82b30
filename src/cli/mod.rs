//! Arguments, and one module for each subcommand.

mod check;
mod demo;
mod output;
mod pre_stop;
mod proxy;
mod ramp;
mod report;
mod routes;
mod settings;
mod sources;
mod terminal;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::settings::SettingsArgs;
use self::terminal::{print, say};
use crate::app::{LaunchError, guardian, logs};
use crate::config::SettingsError;
use crate::sys::net;

/// A latency sidecar whose p99 is the one your clients saw.
///
/// Put it in front of one service with "truetail --upstream 3000", or let it run one: "truetail -- node server.js"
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
    /// The service to run. It is told in PORT where to listen
    #[arg(last = true, value_name = "SERVICE")]
    service: Vec<OsString>,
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
    #[command(name = guardian::SUBCOMMAND, hide = true)]
    Guardian,
}

pub fn main() -> ExitCode {
    net::use_built_in_resolver();
    let cli = Cli::parse();
    let result = match cli.command {
        None => proxy::run(&cli.settings, &cli.service),
        Some(command) => run(command).map(|()| ExitCode::SUCCESS),
    };
    logs::flush();
    result.unwrap_or_else(|error| {
        say(&format!("error: {error:#}"));
        ExitCode::from(match error.downcast_ref::<LaunchError>() {
            Some(error) => error.exit_code(),
            None if error.is::<SettingsError>() => 2,
            None => 1,
        })
    })
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Check(args) => check::run(args),
        Command::Demo(args) => demo::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Routes(args) => routes::run(&args),
        Command::Ramp(args) => ramp::run(&args),
        Command::PreStop(args) => pre_stop::run(&args, &Cli::command()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "truetail", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
        Command::Guardian => guardian::watch(),
    }
}
