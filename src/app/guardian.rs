//! A second, idle process, which ends the service if truetail is killed.
//!
//! The kernel's parent-death signal would reach only the service's first process, and not the workers or the real
//! program behind a shell. The guardian reads whom to kill from a pipe, and does so when the pipe closes.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// The hidden subcommand that runs [`watch`].
pub const SUBCOMMAND: &str = "guard-service";

/// Dropping it ends the service.
pub struct Guardian(Child);

impl Guardian {
    pub fn spawn() -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        // In a group of its own it outlives a signal to ours, and without our output it keeps no pipe open.
        command.arg(SUBCOMMAND).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().map(Guardian)
    }

    /// Nothing is left of the service, and its id may soon be another process's.
    pub fn dismiss(mut self) {
        // This fails only if the guardian has gone already.
        let _ = self.0.kill();
    }

    pub fn guard(&mut self, service: Pid) -> io::Result<()> {
        let pipe = self.0.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        pipe.write_all(service.as_raw_nonzero().to_string().as_bytes())
    }
}

pub fn watch() -> Result<()> {
    let id: u32 = io::read_to_string(io::stdin())?.parse().context("truetail runs this command itself")?;
    // To the kernel, the group 1 means every process.
    let service = Pid::from_raw(id.try_into()?).filter(|id| !id.is_init()).context("that is no service")?;
    // A service that shares our terminal leads no group.
    Ok(kill_process_group(service, Signal::KILL).or_else(|_| kill_process(service, Signal::KILL))?)
}
