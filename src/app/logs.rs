//! Where the logs go.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tracing::{Level, warn};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::base::spool::{Sink, Spool};
use crate::base::time::{Nanos, SECOND};
use crate::config::LogTarget;
use crate::proxy::record::Records;
use crate::sys::{clock, runtime};

pub const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
const LOSS_REPORT_INTERVAL: Nanos = 10 * SECOND;

static MAIN: OnceLock<Arc<Spool>> = OnceLock::new();

/// Sends tracing's events to standard error.
pub fn start(json: bool, level: Level) -> anyhow::Result<()> {
    let spool = Spool::start("log", Sink::new(io::stderr()))?;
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

/// Logs what would else go unsaid: the failures that were left out of the log, where no later one has come to say so,
/// and the lines that the access log has lost.
pub(super) async fn report_omissions(records: Arc<Records>) {
    let mut reported = 0;
    let mut quiet_until = 0;
    loop {
        runtime::tick(SECOND).await;
        let now = clock::now();
        records.failure_log.flush(now);
        if let Some(spool) =
            records.access_log.spool().filter(|spool| spool.dropped() > reported && now >= quiet_until)
        {
            reported = spool.dropped();
            quiet_until = now + LOSS_REPORT_INTERVAL;
            warn!(lost_so_far = reported, cause = spool.cause_of_loss(), "the access log has lost lines");
        }
    }
}

pub(super) fn dropped() -> u64 {
    MAIN.get().map_or(0, |spool| spool.dropped())
}

pub(super) fn open(target: &LogTarget) -> io::Result<Sink> {
    match target {
        // The standard library would buffer standard output.
        LogTarget::Stdout => Ok(Sink::new(File::from(io::stdout().as_fd().try_clone_to_owned()?))),
        LogTarget::Stderr => Ok(Sink::new(io::stderr())),
        LogTarget::File(path) => {
            // Opening a named pipe only to write would wait for a reader.
            let is_pipe = path.metadata().is_ok_and(|file| file.file_type().is_fifo());
            let file = OpenOptions::new().create(true).append(true).read(is_pipe).mode(0o640).open(path)?;
            let is_within_line = last_byte(path).is_some_and(|byte| byte != b'\n');
            Ok(Sink { is_within_line, ..Sink::new(file) })
        }
    }
}

/// A full disk or a crash may have left a torn line at the end of a file.
fn last_byte(path: &Path) -> Option<u8> {
    let size = path.metadata().ok().filter(Metadata::is_file)?.len();
    let mut last = [0];
    File::open(path).ok()?.read_exact_at(&mut last, size.checked_sub(1)?).ok()?;
    Some(last[0])
}
