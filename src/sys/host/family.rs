//! The service's processes: those that hold the sockets on which it listens, and their descendants.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use procfs::process::{FDTarget, Process, all_processes};

/// These listen on a service's behalf, and do none of its work.
const FORWARDERS: [&str; 8] =
    ["systemd", "docker-proxy", "rootlessport", "conmon", "kubectl", "ssh", "sshd", "socat"];
/// A search reads every descriptor on the machine, so one that failed is not soon repeated.
const SEARCH_PAUSE: Duration = Duration::from_secs(60);
const MAX_PROCESSES: usize = 16_384;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum NotFound {
    #[error("its processes are in another process namespace, or belong to another user")]
    Hidden,
    #[error("another program listens on its behalf")]
    Forwarded,
}

#[derive(Default)]
pub struct Family {
    inodes: Vec<u32>,
    /// Each stays tied to its process, even if the id is used again.
    roots: Vec<Process>,
    failure: Option<(NotFound, Instant)>,
}

impl Family {
    /// The processes that hold one of these sockets, without those whose parent holds one too.
    pub fn roots(&mut self, inodes: &[u32]) -> Result<&[Process], NotFound> {
        if self.inodes == inodes {
            match self.failure {
                Some((failure, at)) if at.elapsed() < SEARCH_PAUSE => return Err(failure),
                None if self.roots.iter().all(is_running) => return Ok(&self.roots),
                _ => {}
            }
        }
        self.inodes = inodes.to_vec();
        let found = search(inodes);
        self.failure = found.as_ref().err().map(|failure| (*failure, Instant::now()));
        self.roots = found?;
        Ok(&self.roots)
    }
}

fn is_running(process: &Process) -> bool {
    process.stat().is_ok_and(|stat| stat.state != 'Z')
}

fn search(inodes: &[u32]) -> Result<Vec<Process>, NotFound> {
    let holds = |process: &Process| sockets_of(process).any(|inode| inodes.contains(&inode));
    let holders = all_processes().into_iter().flatten().flatten().filter(holds);
    let (forwarders, holders): (Vec<_>, Vec<_>) = holders
        .filter_map(|process| process.stat().ok())
        .partition(|stat| FORWARDERS.contains(&stat.comm.as_str()));
    let eldest = holders.iter().filter(|child| holders.iter().all(|parent| parent.pid != child.ppid));
    let roots: Vec<Process> = eldest.filter_map(|stat| Process::new(stat.pid).ok()).collect();
    match (roots.is_empty(), forwarders.is_empty()) {
        (false, _) => Ok(roots),
        (true, true) => Err(NotFound::Hidden),
        (true, false) => Err(NotFound::Forwarded),
    }
}

/// Whether Docker forwards this port to a container. Only root may see its sockets, but anyone its arguments.
pub fn is_published(port: u16) -> bool {
    let wanted = ["-host-port".to_owned(), port.to_string()];
    let processes = all_processes().into_iter().flatten().flatten();
    processes
        .filter_map(|process| process.cmdline().ok())
        .any(|words| words.windows(2).any(|pair| pair == wanted))
}

/// The inodes of a process's sockets.
pub fn sockets_of(process: &Process) -> impl Iterator<Item = u32> + use<> {
    let descriptors = process.fd().into_iter().flatten().flatten();
    descriptors
        .filter_map(|each| if let FDTarget::Socket(inode) = each.target { Some(inode as u32) } else { None })
}

/// A process and all its descendants, except for us. Any of them may end while it is looked at.
pub fn members(root: &Process) -> impl Iterator<Item = Process> + use<> {
    let mut unread = vec![root.pid];
    let mut seen = HashSet::from([std::process::id()]);
    let next = move || {
        let process = std::iter::from_fn(|| unread.pop()).find_map(|pid| Process::new(pid).ok())?;
        for task in process.tasks().into_iter().flatten().flatten() {
            let children = task.children().unwrap_or_default().into_iter();
            unread.extend(children.filter(|child| seen.insert(*child)).map(u32::cast_signed));
        }
        Some(process)
    };
    std::iter::from_fn(next).take(MAX_PROCESSES)
}
