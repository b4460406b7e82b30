//! Finds the proxies that run beside this process, and which signals a process is ready for.

use anyhow::{Context, Result};
use procfs::process::{Process, all_processes};
use rustix::process::{Pid, Signal};

/// The ids of the processes that run this program as a proxy, in our own container.
pub fn running_proxies() -> Result<Vec<i32>> {
    let own = Process::myself().context("cannot read /proc")?;
    let own_program = own.exe()?;
    let own_groups = std::fs::read("/proc/self/cgroup").ok();
    // Only a proxy catches the signal. Any other command, such as a `report`, would be ended by it.
    let is_proxy = |process: &Process| {
        process.exe().is_ok_and(|program| program == own_program)
            && process.status().is_ok_and(|status| is_in(status.sigcgt, Signal::USR1))
    };
    let mut proxies: Vec<i32> =
        all_processes()?.flatten().filter(is_proxy).map(|process| process.pid).collect();
    // The containers of a pod may see each other's processes.
    let is_ours = |pid: &i32| std::fs::read(format!("/proc/{pid}/cgroup")).ok() == own_groups;
    if proxies.iter().any(is_ours) {
        proxies.retain(is_ours);
    }
    Ok(proxies)
}

/// Whether the process catches the signal, or blocks it in order to read it. If that cannot be seen, it is assumed.
pub fn handles_signal(pid: Pid, signal: Signal) -> bool {
    let status = Process::new(pid.as_raw_nonzero().get()).and_then(|process| process.status());
    status.map_or(true, |status| is_in(status.sigcgt | status.sigblk, signal))
}

fn is_in(mask: u64, signal: Signal) -> bool {
    mask & (1 << (signal.as_raw() - 1)) != 0
}
