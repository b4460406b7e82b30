//! truetail without a subcommand: the proxy, and the service too if its command follows `--`.

use std::ffi::OsString;
use std::net::TcpListener;
use std::process::ExitCode;

use anyhow::{Context, Result};
use rustix::process::{Resource, getpid, getrlimit};

use super::settings::{self, SettingsArgs};
use crate::app::{App, ServiceCommand, logs};
use crate::config::{Config, SettingsError};
use crate::proxy::upstream::Location;

pub fn run(args: &SettingsArgs, command: &[OsString]) -> Result<ExitCode> {
    let mut sources = args.sources()?;
    if !command.is_empty() {
        sources.defaults.push(("upstream", free_port()?.to_string()));
        if !sources.gives("listen") {
            sources.defaults.extend(public_port()?.map(|port| ("listen", format!(":{port}"))));
        }
    }
    let config = Config::load(&sources)?;
    logs::start(config.json_logs, config.log_level)?;
    settings::misspelt_variables().chain(config.doubts()).for_each(|complaint| tracing::warn!("{complaint}"));
    let service = command.split_first().map(|(program, arguments)| ServiceCommand {
        has_otlp: config.otlp.is_some(),
        program: program.clone(),
        arguments: arguments.to_vec(),
        port: match config.upstream.location {
            Location::Tcp { port, .. } => Some(port),
            Location::Unix(_) => None,
        },
        descriptors: getrlimit(Resource::Nofile),
        gets_hangup: !sources.names_a_file(),
    });
    App::bind(config, service)?.run(&sources)
}

fn free_port() -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0").context("cannot find a free port for the service")?;
    Ok(listener.local_addr()?.port())
}

/// The port on which a platform expects the service. A container's first process gets one even without PORT, because
/// nobody could reach it on loopback.
fn public_port() -> Result<Option<u16>, SettingsError> {
    let Some(text) = settings::read_variable("PORT") else {
        return Ok(getpid().is_init().then_some(8080));
    };
    let port = text.to_str().and_then(|text| text.trim().parse().ok());
    port.map(Some).ok_or_else(|| SettingsError(format!("PORT={text:?}: write a port, from 1 to 65535")))
}
