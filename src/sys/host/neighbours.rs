//! The processes beside this one: other proxies, our children, the signals that they handle and where they listen.
//!
//! It all comes from those parts of `/proc` that gVisor has too.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use procfs::net::TcpState;
use procfs::process::{Process, all_processes};
use rustix::process::{Pid, Signal, getpid};

/// The ids of the processes that run this program as a proxy, in our own container. A proxy has no subcommand.
pub fn running_proxies(is_subcommand: impl Fn(&str) -> bool) -> Result<Vec<i32>> {
    let own = Process::myself().context("cannot read /proc")?;
    let own_program = own.exe()?;
    let own_groups = std::fs::read("/proc/self/cgroup").ok();
    let is_proxy = |process: &Process| {
        process.exe().is_ok_and(|program| program == own_program)
            && process.cmdline().is_ok_and(|words| !words.get(1).is_some_and(|first| is_subcommand(first)))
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

/// This includes the orphans that we have adopted.
pub fn children() -> Vec<Pid> {
    let all = all_processes().into_iter().flatten().flatten();
    let ours = all.filter(|process| process.stat().is_ok_and(|stat| stat.ppid == getpid().as_raw_pid()));
    ours.filter_map(|process| Pid::from_raw(process.pid)).collect()
}

/// Every address on which something listens for TCP in our network namespace.
pub fn listening_addresses() -> Vec<SocketAddr> {
    let sockets = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
    sockets.filter(|socket| socket.state == TcpState::Listen).map(|socket| socket.local_address).collect()
}

/// Whether the process catches the signal, or blocks it in order to read it. If that cannot be seen, it is assumed.
pub fn handles_signal(pid: Pid, signal: Signal) -> bool {
    let status = Process::new(pid.as_raw_nonzero().get()).and_then(|process| process.status());
    status.map_or(true, |status| is_in(status.sigcgt | status.sigblk, signal))
}

fn is_in(mask: u64, signal: Signal) -> bool {
    mask & (1 << (signal.as_raw() - 1)) != 0
}
