//! `truetail demo`: small services of its own, with truetail in front of them.

mod database;
mod figures;
mod incident;
mod overload;
mod rig;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::sys::runtime;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    topic: Option<Topic>,
    #[command(flatten)]
    figures: figures::Args,
}

#[derive(clap::Subcommand)]
enum Topic {
    /// Show one surge of traffic without and with max_concurrency = "auto", in 35 s
    Overload,
    /// Show an incident, and the cause that truetail measures, in 25 s
    Incident(incident::Args),
}

pub fn run(args: &Args) -> Result<()> {
    let demonstration = async {
        match &args.topic {
            None => figures::demonstrate(&args.figures).await,
            Some(Topic::Incident(args)) => incident::demonstrate(args).await,
            Some(Topic::Overload) => overload::demonstrate().await,
        }
    };
    runtime::build()?.block_on(async {
        // As a container's first process it would otherwise ignore these.
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        tokio::select! {
            ended = demonstration => ended,
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    })
}
