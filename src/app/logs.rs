//! Where the logs go.

use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::config::LogTarget;
use crate::spool::{Sink, Spool};

pub const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

static MAIN: OnceLock<Arc<Spool>> = OnceLock::new();

/// Sends tracing's events to standard error.
pub fn start(json: bool, level: Level) -> anyhow::Result<()> {
    let spool = Spool::start("log", Box::new(io::stderr()))?;
    let format = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(MAIN.get_or_init(|| spool).clone());
    // Libraries log header values.
    let only_ours = Targets::new().with_target("truetail", LevelFilter::TRACE);
    match json {
        true => format.json().flatten_event(true).finish().with(only_ours).try_init()?,
        false => format.finish().with(only_ours).try_init()?,
    }
    Ok(())
}

pub fn flush() {
    MAIN.get().inspect(|spool| spool.flush(FLUSH_PATIENCE));
}

pub(super) fn dropped() -> u64 {
    MAIN.get().map_or(0, |spool| spool.dropped())
}

pub(super) fn open(target: &LogTarget) -> io::Result<Sink> {
    Ok(match target {
        LogTarget::Stdout => Box::new(io::stdout()),
        LogTarget::Stderr => Box::new(io::stderr()),
        LogTarget::File(path) => {
            // Opening a named pipe only to write would wait for a reader.
            let is_pipe =
                path.metadata().is_ok_and(|file| std::os::unix::fs::FileTypeExt::is_fifo(&file.file_type()));
            Box::new(OpenOptions::new().create(true).append(true).read(is_pipe).mode(0o640).open(path)?)
        }
    })
}
