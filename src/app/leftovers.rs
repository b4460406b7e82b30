//! Ends what is left of the service after its first process: a program behind a shell, or one that has daemonised.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use tokio::time::{Instant, sleep};

use crate::sys::host;

/// How long a part of the service that has been told to stop is left alone.
pub const CLEANUP_GRACE: Duration = Duration::from_secs(10);
/// A process that has been killed is gone within this time, unless it hangs in the kernel.
const KILL_GRACE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(20);

pub struct Leftovers {
    /// The service's process group, if it has one of its own.
    pub group: Pid,
    /// These were our children before the service was started, and are no part of it.
    pub spared: Vec<Pid>,
}

impl Leftovers {
    pub fn exist(&self) -> bool {
        test_kill_process_group(self.group).is_ok() || self.outside_group().next().is_some()
    }

    pub async fn end(&self) {
        self.signal_until_gone(Signal::TERM, CLEANUP_GRACE).await;
        self.signal_until_gone(Signal::KILL, KILL_GRACE).await;
    }

    /// A process that has left the group becomes our child once its parent has ended, so more may turn up meanwhile.
    fn outside_group(&self) -> impl Iterator<Item = Pid> {
        let is_outside =
            |pid: &Pid| rustix::process::getpgid(Some(*pid)).is_ok_and(|group| group != self.group);
        host::children().into_iter().filter(|pid| !self.spared.contains(pid)).filter(is_outside)
    }

    /// Each process gets the signal once. A failure to send it means that the process is gone.
    async fn signal_until_gone(&self, signal: Signal, grace: Duration) {
        let until = Instant::now() + grace;
        let mut signalled = Vec::new();
        let _ = kill_process_group(self.group, signal);
        while self.exist() && Instant::now() < until {
            for pid in self.outside_group() {
                if !signalled.contains(&pid) {
                    signalled.push(pid);
                    let _ = kill_process(pid, signal);
                }
            }
            sleep(POLL).await;
        }
    }
}
