//! Finds the service's processes from the socket on which it listens.

use anyhow::{Result, ensure};
use procfs::process::{FDTarget, Process, all_processes};

/// These listen on a service's behalf, and do none of its work.
const FORWARDERS: [&str; 8] =
    ["systemd", "docker-proxy", "rootlessport", "conmon", "kubectl", "ssh", "sshd", "socat"];

/// The processes that hold one of these sockets, without those whose parent holds one too.
pub fn find(inodes: &[u32]) -> Result<Vec<Process>> {
    let is_listener =
        |target: &FDTarget| matches!(target, FDTarget::Socket(inode) if inodes.contains(&(*inode as u32)));
    let holds =
        |process: &Process| process.fd().is_ok_and(|all| all.flatten().any(|fd| is_listener(&fd.target)));
    let mut holders = Vec::new();
    for process in all_processes()?.flatten().filter(holds) {
        if let Ok(stat) = process.stat()
            && !FORWARDERS.contains(&stat.comm.as_str())
        {
            holders.push((process.pid, stat.ppid));
        }
    }
    ensure!(!holders.is_empty(), "its processes are in another process namespace, or belong to another user");
    let eldest = holders.iter().filter(|(_, parent)| holders.iter().all(|(pid, _)| pid != parent));
    Ok(eldest.filter_map(|(pid, _)| Process::new(*pid).ok()).collect())
}
