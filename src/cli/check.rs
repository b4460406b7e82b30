//! `truetail check`: reads the settings as the proxy would, and opens no port.

use std::path::PathBuf;

use anyhow::Result;

use super::settings::{self, SettingsArgs};
use super::terminal::{print, warn};
use crate::admin::export::{Series, SeriesCounts};
use crate::app;
use crate::base::files;
use crate::base::text::{self, setting};
use crate::config::{Config, LogTarget, PoolConfig, RouteConfig};
use crate::proxy::admit::Concurrency;
use crate::proxy::route::Clock;

const MANY_SERIES: usize = 5000;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The settings file, as with --config
    #[arg(conflicts_with = "config")]
    file: Option<PathBuf>,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub fn run(mut args: Args) -> Result<()> {
    args.settings.file = args.file.or(args.settings.file);
    let config = Config::load(&args.settings.sources()?)?;
    settings::misspelt_variables().chain(config.doubts()).for_each(warn);
    if matches!(&config.access_log, Some(LogTarget::File(path)) if !files::has_folder(path)) {
        warn(config.error("access_log", "its folder does not exist here"));
    }
    let routes = text::table(
        ["route", "pool", "objective", "timeout", "clock"],
        config.routes.iter().map(|each| route_row(each, &config)),
    );
    let pools =
        text::table(["pool", "limit", "queue", "queue timeout", "order"], config.pools.iter().map(pool_row));
    let addresses =
        format!("{} forwards to {}; the admin port is {}", config.listen, config.upstream, config.admin);
    let is_full = config.series == Series::Full;
    let SeriesCounts { as_set, without_classic_buckets } = app::count_series(config)?;
    let advice = if is_full && as_set > MANY_SERIES {
        "With series = \"lean\" there would be far fewer series.\n"
    } else {
        ""
    };
    print(&format!(
        "The settings are valid.\n{addresses}.\n\n{routes}\n{pools}\n{advice}\
         {as_set} series at most in the text format, or {without_classic_buckets} without classic buckets, \
         and one more for each route, method and code that occurs. A route with streams has two more histograms.\n"
    ))
}

fn route_row(route: &RouteConfig, config: &Config) -> [String; 5] {
    let name = route.settings.name.clone();
    let rules = &route.settings.rules;
    let objective =
        format!("{}% in {}", (rules.objective_ratio * 1e8).round() / 1e6, setting(rules.objective));
    let pool = config.pools[route.pool].name.clone();
    let timeout = if route.settings.cuts_at_timeout { setting(rules.timeout) } else { "unset".to_owned() };
    let unused = || "-".to_owned();
    match route.settings.clock {
        _ if route.settings.probe => [name, unused(), unused(), timeout, "probe".to_owned()],
        Clock::None => [name, unused(), unused(), unused(), "none".to_owned()],
        Clock::Auto => [name, pool, objective, timeout, "auto".to_owned()],
        Clock::Headers => [name, pool, objective, timeout, "headers".to_owned()],
        Clock::LastByte => [name, pool, objective, timeout, "last_byte".to_owned()],
    }
}

fn pool_row(pool: &PoolConfig) -> [String; 5] {
    let limits = &pool.limits;
    let limit = match limits.max_concurrency {
        Concurrency::Unlimited => return [pool.name.as_str(), "none", "-", "-", "-"].map(str::to_owned),
        Concurrency::Fixed(limit) => limit.to_string(),
        Concurrency::Auto => "auto".to_owned(),
    };
    [
        pool.name.clone(),
        if limits.dry_run { format!("{limit}, dry run") } else { limit },
        limits.max_queue.to_string(),
        setting(limits.queue_timeout),
        limits.queue_order.label().to_owned(),
    ]
}
