//! Reads the sources that a command names: URLs, files and standard input.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use super::settings::read_variable;
use crate::config::{SettingsError, keys};
use crate::diagnose::dataset::Dataset;
use crate::proxy::upstream::client::Url;
use crate::report::sources::{self, Options};
use crate::sys::runtime;
use crate::wire::token::AdminToken;

#[derive(clap::Args)]
pub struct TokenArgs {
    /// The proxies' admin_token, for endpoints and ids from beyond loopback [env: TRUETAIL_ADMIN_TOKEN]
    #[arg(long, value_name = "TOKEN", allow_hyphen_values = true)]
    admin_token: Option<String>,
}

impl TokenArgs {
    /// It is parsed here, because clap would print a value that it refuses.
    pub fn token(&self) -> Result<Option<AdminToken>, SettingsError> {
        let text = self.admin_token.clone().or_else(token_variable);
        text.map(|text| text.parse().map_err(|problem| SettingsError(format!("--admin-token: {problem}"))))
            .transpose()
    }
}

pub fn token_variable() -> Option<String> {
    read_variable(&keys::variable("admin_token")).map(|text| text.to_string_lossy().into_owned())
}

/// Also gives a sentence for each URL that could not be read. In an outage, the instances that still answer are
/// worth a report.
pub fn read_all(names: &[String], options: &Options) -> Result<(Dataset, Vec<String>)> {
    let mut dataset = Dataset::default();
    let mut unreachable = Vec::new();
    for name in names {
        if name == "-" {
            sources::read(&mut dataset, "standard input", std::io::stdin(), options)
                .context("standard input")?;
        } else if let Some(url) = as_url(name)? {
            if let Err(error) =
                runtime::build()?.block_on(sources::read_live(&mut dataset, name, &url, options))
            {
                dataset.limitations.insert(format!("{name} is missing from every figure: {error:#}."));
                dataset.unreachable.push(name.clone());
                unreachable.push(format!("{name}: {error:#}"));
            }
        } else {
            let file = File::open(name).with_context(|| name.clone())?;
            sources::read(&mut dataset, name, file, options).with_context(|| name.clone())?;
        }
    }
    ensure!(!dataset.sources.is_empty(), "cannot read {}", unreachable.join("; "));
    Ok((dataset, unreachable))
}

/// `host:port` is a URL too, unless a file has that name.
fn as_url(name: &str) -> Result<Option<Url>> {
    let has_port = name
        .split('/')
        .next()
        .and_then(|origin| origin.rsplit_once(':'))
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let is_url = name.contains("://") || (has_port && !Path::new(name).exists());
    is_url.then(|| name.parse().map_err(|problem: String| anyhow!("{name}: {problem}"))).transpose()
}
