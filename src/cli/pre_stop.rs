//! `truetail pre-stop`: has the proxy take the drain's first step. It needs neither a shell nor `kill`.

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, kill_process};

use crate::app::PRE_STOP;
use crate::sys::host;

#[derive(clap::Args)]
pub struct Args {
    /// The proxy's process id [default: that of the one proxy which runs here]
    #[arg(long, value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
}

pub fn run(args: &Args, program: &clap::Command) -> Result<()> {
    let pid = args.pid.map_or_else(|| only_proxy(program), Ok)?;
    let process = Pid::from_raw(pid).context("a process id must be above 0")?;
    kill_process(process, PRE_STOP).with_context(|| format!("cannot signal process {pid}"))
}

fn only_proxy(program: &clap::Command) -> Result<i32> {
    match host::running_proxies(|word| program.find_subcommand(word).is_some())?[..] {
        [only] => Ok(only),
        [] => bail!("no truetail runs here as a proxy, as far as this user can see; give --pid"),
        ref several => bail!("several proxies run here; choose one of {several:?} with --pid"),
    }
}
