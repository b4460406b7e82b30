//! `truetail routes`: prints `[[route]]` tables, so that a whole fleet has the same names.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::sources::{TokenArgs, read_all};
use super::terminal::{print, warn};
use crate::base::{files, text};
use crate::proxy::route::openapi;
use crate::report::route_tables;
use crate::report::sources::Options;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// One OpenAPI file; or admin ports' URLs, snapshots and access logs
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    /// The log's format: nginx's log_format, or Apache's LogFormat
    #[arg(long, value_name = "TEXT")]
    pattern: Option<String>,
    #[command(flatten)]
    token: TokenArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let (tables, skipped) = match args.sources.iter().find_map(|name| Some((name, openapi_text(name)?))) {
        Some((name, text)) => {
            ensure!(args.sources.len() == 1, "{name} is an OpenAPI document, which must be the only source");
            let api = openapi::parse(&text).with_context(|| name.clone())?;
            (route_tables::of_api(&api), api.skipped)
        }
        None => {
            let options = Options {
                admin_token: args.token.token()?,
                pattern: args.pattern.clone(),
                ..Options::default()
            };
            let (dataset, unreachable) = read_all(&args.sources, &options)?;
            ensure!(unreachable.is_empty(), "cannot read {}", unreachable.join("; "));
            if let Some(sentence) = &dataset.withheld {
                bail!("{}", text::printable(sentence));
            }
            route_tables::of_endpoints(&dataset)
        }
    };
    skipped.iter().for_each(warn);
    ensure!(
        !tables.is_empty(),
        "no endpoint is known. That takes an OpenAPI file, or a snapshot or access log with several requests to one path"
    );
    print(&tables.join("\n"))
}

/// A file that cannot be read as an OpenAPI document is left to the readers of the other sources, which say
/// what is wrong with it.
fn openapi_text(name: &str) -> Option<String> {
    let path = Some(Path::new(name)).filter(|path| path.is_file())?;
    files::read_file(path, openapi::MAX_DOCUMENT_SIZE).ok().filter(|text| openapi::is_document(text))
}
