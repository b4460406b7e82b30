//! The service as our child, with the duties of a container's first process: passing signals on, and reaping.

use std::cell::Cell;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions, WaitStatus};
use tokio::signal::unix;
use tokio::sync::SetOnce;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::guardian::Guardian;
use super::leftovers::{CLEANUP_GRACE, Leftovers};
use super::signals::listen;
use crate::admin::otlp;
use crate::config::keys;
use crate::sys::host;
use crate::sys::net;

/// After this long, the log says that a service which has been told to stop is still running.
const STOP_REMINDER: Duration = Duration::from_secs(2);
const LATER_STOP_REMINDERS: Duration = Duration::from_secs(30);

pub struct ServiceCommand {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// This is `None` for a unix socket.
    pub port: Option<u16>,
    /// The limit on descriptors that we were started with. Ours is raised, which would break `select` in the service.
    pub descriptors: Rlimit,
    /// Whether SIGHUP is meant for the service. Go and Java catch it only to exit, so a reload must never reach them.
    pub gets_hangup: bool,
    /// OTLP's headers are then our secret. Otherwise they can only be meant for the service.
    pub has_otlp: bool,
}

impl ServiceCommand {
    fn passed_on(&self, shares_terminal: bool) -> Vec<Signal> {
        let mut signals =
            vec![Signal::INT, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2, Signal::WINCH];
        if self.gets_hangup {
            signals.push(Signal::HUP);
        }
        // In a terminal these stop a background job, and we must stop together with the service.
        if !shares_terminal {
            signals.extend([Signal::TTIN, Signal::TTOU]);
        }
        signals
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot run {program:?}")]
pub struct LaunchError {
    program: OsString,
    source: io::Error,
}

impl LaunchError {
    /// The status that a shell would give.
    pub fn exit_code(&self) -> u8 {
        if self.source.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

pub struct Child {
    pid: Pid,
    /// It is in our process group, so that it can read the terminal. Ctrl-C then reaches it directly.
    shares_terminal: bool,
    is_stopping: Cell<bool>,
    exit_code: SetOnce<u8>,
    guardian: Cell<Option<Guardian>>,
    leftovers: Leftovers,
}

impl Child {
    /// No other thread may be opening descriptors yet.
    pub fn spawn(command: ServiceCommand) -> Result<Rc<Self>> {
        let exits = listen(Signal::CHILD)?;
        let shares_terminal = io::stdin().is_terminal();
        let passed_on = command.passed_on(shares_terminal);
        let receivers = passed_on.iter().copied().map(listen).collect::<io::Result<Vec<unix::Signal>>>()?;
        // Orphans then come to us even where we are not the first process.
        #[cfg(target_os = "linux")]
        process::set_child_subreaper(Some(process::getpid()))?;
        // When a container's first process ends, the kernel ends all others.
        let guardian = (!process::getpid().is_init()).then(Guardian::spawn);
        let mut guardian = guardian.transpose().context("cannot start the service's guardian")?;
        let spared = host::children();
        let pid = launch(command, shares_terminal)?;
        if let Some(guardian) = &mut guardian {
            guardian.guard(pid).context("cannot reach the service's guardian")?;
        }
        info!(pid = pid.as_raw_nonzero(), "started the service");
        let child = Rc::new(Child {
            pid,
            shares_terminal,
            is_stopping: Cell::new(false),
            exit_code: SetOnce::new(),
            guardian: Cell::new(guardian),
            leftovers: Leftovers { group: pid, spared },
        });
        spawn_local(child.clone().reap(exits));
        for (signal, receiver) in passed_on.into_iter().zip(receivers) {
            spawn_local(child.clone().pass_on(signal, receiver));
        }
        Ok(child)
    }

    /// Waits for the service's end, and gives its status, or 128 plus its signal.
    pub async fn exit(&self) -> ExitCode {
        ExitCode::from(*self.exit_code.wait().await)
    }

    /// Gives the service the signal that has stopped us, unless it has had that.
    pub fn stop(self: &Rc<Self>, signal: Signal) {
        if self.is_stopping.replace(true) {
            return;
        }
        spawn_local(self.clone().remind_of_stop());
        // A stopped process would not act on any signal.
        self.send(Signal::CONT);
        if !(self.shares_terminal && signal == Signal::INT) {
            return self.send(signal);
        }
        // Ctrl-C has reached it already, and many programs take a second signal as the order to skip their clean-up.
        let child = self.clone();
        spawn_local(async move {
            sleep(CLEANUP_GRACE).await;
            child.send(Signal::TERM);
        });
    }

    /// Only the platform knows how long a clean-up may take, so it is left to kill the service.
    async fn remind_of_stop(self: Rc<Self>) {
        let mut wait = STOP_REMINDER;
        while timeout(wait, self.exit()).await.is_err() {
            warn!(
                pid = self.pid.as_raw_nonzero(),
                "the service is still running after its signal, and truetail waits for it; it is either cleaning up, or ignores SIGTERM"
            );
            wait = LATER_STOP_REMINDERS;
        }
    }

    /// Does as [`Child::exit`], and then ends the rest of the service.
    pub async fn finish(&self) -> ExitCode {
        let code = self.exit().await;
        if self.leftovers.exist() {
            if !self.is_stopping.get() {
                warn!(
                    "the service has left processes behind, which are now stopped; if it daemonises, tell it to stay in the foreground"
                );
            }
            self.leftovers.end().await;
        }
        if let Some(guardian) = self.guardian.take() {
            guardian.dismiss();
        }
        code
    }

    fn send(&self, signal: Signal) {
        // Once the service has been reaped, its id may be another process's.
        if !self.exit_code.initialized() {
            let _ = process::kill_process(self.pid, signal);
        }
    }

    async fn pass_on(self: Rc<Self>, signal: Signal, mut receiver: unix::Signal) {
        while receiver.recv().await.is_some() {
            let is_due = match signal {
                Signal::TERM | Signal::INT => self.is_stopping.get(),
                // These must not end a service that has no use for them.
                Signal::HUP | Signal::USR1 => host::handles_signal(self.pid, signal),
                _ => true,
            };
            if is_due {
                self.send(signal);
            }
        }
    }

    async fn reap(self: Rc<Self>, mut exits: unix::Signal) {
        while exits.recv().await.is_some() {
            // Several exits may have been merged into one signal.
            while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
                if pid == self.pid && self.exit_code.set(exit_code(status)).is_ok() {
                    info!(status = exit_code(status), "the service has ended");
                }
            }
        }
    }
}

fn launch(service: ServiceCommand, shares_terminal: bool) -> Result<Pid> {
    let ServiceCommand { program, arguments, port, descriptors, has_otlp, .. } = service;
    let mut command = Command::new(&program);
    command.args(arguments).env_remove("PORT");
    for secret in keys::SECRETS {
        command.env_remove(keys::variable(secret));
    }
    for secret in otlp::HEADER_VARIABLES.into_iter().filter(|_| has_otlp) {
        command.env_remove(secret);
    }
    command.envs(port.map(|port| ("PORT", port.to_string())));
    if !shares_terminal {
        command.process_group(0);
    }
    let raised = process::getrlimit(Resource::Nofile);
    process::setrlimit(Resource::Nofile, descriptors)?;
    let spawned = net::with_huge_pages(|| command.spawn());
    process::setrlimit(Resource::Nofile, raised)?;
    Ok(Pid::from_child(&spawned.map_err(|source| LaunchError { program, source })?))
}

fn exit_code(status: WaitStatus) -> u8 {
    let by_signal = status.terminating_signal().map(|signal| 128 + signal);
    status.exit_status().or(by_signal).unwrap_or(1) as u8
}
