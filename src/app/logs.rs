//! Where the logs go.

use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::base::spool::{Sink, Spool};
use crate::config::LogTarget;
use crate::proxy::record::Records;
use crate::sys::clock;

pub const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static MAIN: OnceLock<Arc<Spool>> = OnceLock::new();

/// Sends tracing's events to standard error.
pub fn start(json: bool, level: Level) -> anyhow::Result<()> {
    let spool = Spool::start("log", Box::new(io::stderr()))?;
    let format = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(MAIN.get_or_init(|| spool).clone());
    // Only our own events are logged, because those of libraries can hold header values.
    let only_ours = Targets::new().with_target("truetail", level);
    if json {
        format.json().flatten_event(true).with_span_list(false).finish().with(only_ours).try_init()?;
    } else {
        format.finish().with(only_ours).try_init()?;
    }
    Ok(())
}

pub fn flush() {
    MAIN.get().inspect(|spool| spool.flush(FLUSH_TIMEOUT));
}

/// Logs how many failures were left out of the log, where no later failure has come to say so.
pub(super) async fn flush_failure_counts(records: Arc<Records>) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        records.failure_log.flush(clock::now());
    }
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
