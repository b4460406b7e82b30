//! Merges flags, variables, the file and the defaults, and checks them into the other modules' settings.

mod dependencies;
mod doubts;
mod file;
pub mod keys;
mod routes;
mod table;
#[cfg(test)]
mod tests;
pub mod value;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::sync::Arc;

use tokio_rustls::rustls::{ClientConfig, ServerConfig};
use tracing::Level;

pub use self::dependencies::NamedAddress;
use self::routes::Routes;
pub use self::routes::{PoolConfig, RouteConfig};
pub use self::table::SettingsError;
use self::table::{Origin, Result, Setting, Table};
use self::value::{choice, or_word, positive_time, switch, time, whole};
use crate::admin::export::Series;
use crate::admin::otlp;
use crate::base::time::{Nanos, SECOND};
use crate::formats::access_entry::AccessLogFilter;
use crate::measure::{Buckets, Layout};
use crate::proxy::route::Router;
use crate::proxy::upstream::{Address, Location, Scheme};
use crate::proxy::{self, TrustedProxies};
use crate::sys::net::tls;
use crate::wire::token::AdminToken;

const MAX_WINDOWS: usize = 8;
const MAX_BOUNDS: usize = 1000;
const MAX_WORKERS: usize = 256;
/// Docker and Cloud Run kill a container 10 s after its SIGTERM, and the service needs some of that time too.
const USUAL_SIGNAL_TIMEOUT: Nanos = 7 * SECOND;
/// Each route has some 450 full series, so this many stay below 10,000.
const MOST_FULL_ROUTES: usize = 20;
/// Without the setting, an HTTP/2 connection may have this many streams, or more if the pools admit more.
const USUAL_STREAMS: usize = 2048;
const MAX_STREAMS: usize = 1_000_000;

/// Where the settings come from. A reload reads the file again.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub file: Option<PathBuf>,
    /// Each value comes with the name of its key.
    pub flags: Vec<(&'static str, String)>,
    pub variables: Vec<(&'static str, String)>,
    /// These take the place of the keys' own defaults.
    pub defaults: Vec<(&'static str, String)>,
    /// A reload keeps the kind of series that the proxy started with, however many routes it brings.
    pub series_in_force: Option<Series>,
}

impl Sources {
    /// Whether a flag or a variable sets this key.
    pub fn gives(&self, key: &str) -> bool {
        self.flags.iter().chain(&self.variables).any(|(given, _)| *given == key)
    }

    /// Whether a reload has anything to read or to open again.
    pub fn names_a_file(&self) -> bool {
        self.file.is_some()
            || ["access_log", "openapi", "tls_cert", "upstream_ca"].iter().any(|key| self.gives(key))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum LogTarget {
    Stdout,
    Stderr,
    File(PathBuf),
}

#[derive(Clone, Copy, Debug)]
pub struct Drain {
    pub delay: Nanos,
    pub timeout: Nanos,
    /// How long open requests may keep the signal from a service that truetail runs.
    pub signal_timeout: Nanos,
    pub final_scrape: Nanos,
}

#[derive(Clone, Copy, Debug)]
pub enum MemoryLimit {
    FromCgroup,
    None,
    Bytes(usize),
}

pub struct Config {
    pub upstream: Address,
    pub listen: SocketAddr,
    pub admin: SocketAddr,
    pub admin_token: Option<AdminToken>,
    pub workers: usize,
    pub max_connections: usize,
    pub max_memory: MemoryLimit,
    pub proxy: proxy::Settings,
    pub layout: Layout,
    pub classic_buckets: bool,
    pub series: Series,
    pub endpoints: bool,
    pub dependencies: bool,
    pub dependency_names: Vec<NamedAddress>,
    pub service_workers: Option<u32>,
    pub pools: Vec<PoolConfig>,
    pub routes: Vec<RouteConfig>,
    pub router: Router,
    pub server_tls: Option<Arc<ServerConfig>>,
    pub upstream_tls: Option<ClientConfig>,
    pub drain: Drain,
    pub json_logs: bool,
    pub log_level: Level,
    pub access_log: Option<LogTarget>,
    pub access_log_filter: AccessLogFilter,
    pub otlp: Option<otlp::Settings>,
    skipped_operations: Vec<String>,
    top: Table,
}

impl Config {
    pub fn load(sources: &Sources) -> Result<Self> {
        Config::merge(sources.file.as_deref().map(file::read).transpose()?.unwrap_or_default(), sources)
    }

    fn merge(file: file::File, sources: &Sources) -> Result<Self> {
        let mut top = Table::default();
        let defaults = keys::all()
            .filter_map(|key| Some((key.name, key.default?.to_owned())))
            .chain(sources.defaults.clone())
            .map(|(key, value)| Setting::new(key, value, Origin::Default));
        defaults.chain(file.top.entries.into_values()).for_each(|entry| top.insert(entry));
        for (given, origin) in [(&sources.variables, Origin::Variable), (&sources.flags, Origin::Flag)] {
            for (key, value) in given {
                top.insert(Setting::new(key, value.clone(), origin.clone()));
            }
        }
        let pools = routes::pools(&top, file.pools)?;
        let Routes { all: routes, router, skipped } = routes::routes(&top, file.routes, &pools)?;
        let series = series(&top, &routes)?;
        let series = sources.series_in_force.unwrap_or(series);
        let proxy = proxy_settings(&top, &pools)?;
        let layout = layout(&top, &routes, &pools, series)?;
        let no_upstream = "no service to forward to; give --upstream 127.0.0.1:3000, TRUETAIL_UPSTREAM or `upstream` in a --config file, or its command after --";
        let upstream: Address =
            top.optional("upstream", str::parse)?.ok_or(SettingsError(no_upstream.to_owned()))?;
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_WORKERS));
        let levels =
            [("error", Level::ERROR), ("warn", Level::WARN), ("info", Level::INFO), ("debug", Level::DEBUG)];
        let filters = [("all", AccessLogFilter::All), ("slow", AccessLogFilter::Slow)];
        let drain_timeout = top.one("drain_timeout", time)?;
        let mut config = Config {
            listen: top.one("listen", value::listen_address)?,
            admin: top.one("admin", value::listen_address)?,
            admin_token: top.optional("admin_token", str::parse)?,
            workers: top.one("workers", or_word("auto", whole(1..=MAX_WORKERS)))?.unwrap_or_else(cores),
            max_connections: top.one("max_connections", whole(1..=10_000_000))?,
            max_memory: match top.optional("max_memory", or_word("none", value::size(1 << 20..=1 << 40)))? {
                Some(limit) => limit.map_or(MemoryLimit::None, MemoryLimit::Bytes),
                None => MemoryLimit::FromCgroup,
            },
            classic_buckets: top.one("classic_buckets", switch)?,
            service_workers: top.optional("service_workers", or_word("auto", whole(1..=100_000)))?.flatten(),
            server_tls: server_tls(&top)?,
            upstream_tls: upstream_tls(&top, &upstream)?,
            drain: Drain {
                delay: top.one("drain_delay", time)?,
                timeout: drain_timeout,
                signal_timeout: match top.require("drain_timeout")?.origin {
                    Origin::Default => USUAL_SIGNAL_TIMEOUT,
                    _ => drain_timeout,
                },
                final_scrape: top.one("final_scrape", time)?,
            },
            json_logs: top.one("log_format", choice(&[("text", false), ("json", true)]))?,
            log_level: top.one("log_level", choice(&levels))?,
            access_log: access_log(top.require("access_log")?)?,
            access_log_filter: top.one("access_log_filter", choice(&filters))?,
            upstream,
            proxy,
            layout,
            pools,
            routes,
            router,
            series,
            endpoints: top.one("endpoints", switch)?,
            dependencies: top.one("dependencies", switch)?,
            dependency_names: dependencies::named_addresses(&file.dependencies)?,
            otlp: top.optional("otlp", otlp_settings)?.flatten(),
            skipped_operations: skipped,
            top,
        };
        config.check_addresses()?;
        // If we listen on the same port, a search for the service on other addresses would find us.
        if let Location::Tcp { port, .. } = config.upstream.location {
            config.upstream.is_bare_port &= ![config.listen.port(), config.admin.port()].contains(&port);
        }
        Ok(config)
    }

    /// A complaint about a top-level key, which points to where it was set.
    pub fn error(&self, key: &str, problem: impl std::fmt::Display) -> SettingsError {
        self.top
            .get(key)
            .map_or_else(|| SettingsError(format!("{key}: {problem}")), |entry| entry.error(&problem))
    }

    /// The top-level keys that are set differently in `other`.
    pub fn differences(&self, other: &Config) -> impl Iterator<Item = &'static str> {
        let value = |config: &Config, key: &str| config.top.get(key).map(|entry| entry.values.join(","));
        keys::all().map(|key| key.name).filter(move |key| value(self, key) != value(other, key))
    }

    /// What is allowed, but probably not meant.
    pub fn doubts(&self) -> impl Iterator<Item = String> {
        doubts::of_routes(&self.routes, &self.pools)
            .chain(doubts::of_pools(&self.top, &self.routes, &self.pools))
            .chain(self.skipped_operations())
    }

    pub fn skipped_operations(&self) -> impl Iterator<Item = String> {
        self.skipped_operations.iter().map(|sentence| format!("openapi: {sentence}"))
    }

    fn check_addresses(&self) -> Result<()> {
        if reaches(self.admin, self.listen) || reaches(self.listen, self.admin) {
            return Err(
                self.error("admin", "`listen` has the same port; the admin routes need one of their own")
            );
        }
        let Location::Tcp { host, port } = &self.upstream.location else { return Ok(()) };
        let ips: Vec<IpAddr> = match host.as_str() {
            "localhost" => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            host => host.parse().into_iter().collect(),
        };
        for (key, own) in [("listen", self.listen), ("admin", self.admin)] {
            if ips.iter().any(|ip| reaches((*ip, *port).into(), own)) {
                return Err(self.error(
                    "upstream",
                    format!("that is truetail's own `{key}` address; give one of the two another port"),
                ));
            }
        }
        Ok(())
    }
}

fn otlp_settings(text: &str) -> std::result::Result<Option<otlp::Settings>, String> {
    let url = or_word("off", str::parse)(text)?;
    let settings = url.map(|url| otlp::Settings::new(url, |name| std::env::var(name).ok()));
    settings.transpose().map_err(|error| error.to_string())
}

/// Whether a connection to `target` would end at `listener`.
fn reaches(target: SocketAddr, listener: SocketAddr) -> bool {
    let is_local = || UdpSocket::bind((target.ip(), 0)).is_ok();
    let same_host = || {
        target.ip() == listener.ip()
            || target.ip().is_unspecified()
            || (listener.ip().is_unspecified() && is_local())
    };
    target.port() != 0 && target.port() == listener.port() && same_host()
}

fn proxy_settings(top: &Table, pools: &[PoolConfig]) -> Result<proxy::Settings> {
    let admitted: usize = pools
        .iter()
        .filter_map(|pool| Some(pool.limits.max_concurrency.fixed()? + pool.limits.max_queue))
        .sum();
    let header_name = |text: &str| {
        text.parse().map_err(|_| "write a header's name, such as \"X-Request-Start\"".to_owned())
    };
    Ok(proxy::Settings {
        client_timeout: top.one("client_timeout", positive_time)?,
        client_idle_timeout: top.one("client_idle_timeout", positive_time)?,
        upstream_idle_timeout: top.one("upstream_idle_timeout", time)?,
        max_head_size: top.one("max_head_size", value::size(1 << 10..=4 << 20))?,
        max_streams: top
            .optional("max_streams", whole(1..=MAX_STREAMS))?
            .unwrap_or((admitted + 1).clamp(USUAL_STREAMS, MAX_STREAMS)),
        request_start_header: top.optional("request_start_header", or_word("off", header_name))?.flatten(),
        request_id_header: top.one("request_id_header", or_word("off", header_name))?,
        caller_header: top.optional("caller_header", or_word("off", header_name))?.flatten(),
        preserve_header_case: top.one("preserve_header_case", switch)?,
        proxy_protocol: top.one("proxy_protocol", switch)?,
        send_request_start: top.one("send_request_start", switch)?,
        half_close: top.one("half_close", switch)?,
        server_timing: top.one("server_timing", switch)?,
        trusted_proxies: TrustedProxies(top.list("trusted_proxies", value::address_ranges)?.concat()),
    })
}

fn series(top: &Table, routes: &[RouteConfig]) -> Result<Series> {
    let chosen = top.one(
        "series",
        choice(&[("auto", None), ("full", Some(Series::Full)), ("lean", Some(Series::Lean))]),
    )?;
    // The default route is always there, and a probe has next to no series.
    let named = routes.iter().filter(|route| !route.settings.probe).count() - 1;
    Ok(chosen.unwrap_or(if named <= MOST_FULL_ROUTES { Series::Full } else { Series::Lean }))
}

fn layout(top: &Table, routes: &[RouteConfig], pools: &[PoolConfig], series: Series) -> Result<Layout> {
    let mut windows = top.list("windows", |text| match time(text)? {
        length @ SECOND.. => Ok((length, text.replace(' ', ""))),
        _ => Err("the shortest window is \"1s\"".to_owned()),
    })?;
    windows.sort();
    windows.dedup_by_key(|(length, _)| *length);
    if !(1..=MAX_WINDOWS).contains(&windows.len()) {
        return Err(top.require("windows")?.error(format!("give 1 to {MAX_WINDOWS} windows")));
    }
    let bounds = match top.get("buckets") {
        Some(entry) => Some(entry.list(positive_time)?)
            .filter(|bounds| (1..=MAX_BOUNDS).contains(&bounds.len()) && bounds.is_sorted_by(|a, b| a < b))
            .ok_or_else(|| {
                entry.error(format!(
                    "give 1 to {MAX_BOUNDS} rising times; for none, set classic_buckets = false"
                ))
            })?,
        None => {
            let timed = || routes.iter().filter(|route| !route.settings.probe);
            let waits = timed().map(|route| {
                route.settings.rules.timeout.saturating_add(pools[route.pool].limits.queue_timeout)
            });
            let longest_wait = waits.max().unwrap_or_default();
            let times = |route: &RouteConfig| [route.settings.rules.objective, route.settings.rules.timeout];
            match series {
                Series::Full => Buckets::default_bounds(longest_wait, timed().flat_map(times)),
                Series::Lean => Buckets::lean_bounds(longest_wait, routes.last().into_iter().flat_map(times)),
            }
        }
    };
    if bounds.len() > MAX_BOUNDS {
        let problem = format!(
            "the routes' objectives and timeouts make more than {MAX_BOUNDS} bucket bounds; set `buckets`"
        );
        return Err(SettingsError(problem));
    }
    let (windows, window_labels) = windows.into_iter().unzip();
    Ok(Layout {
        buckets: Buckets { bounds, native_schema: top.one("native_schema", whole(-4..=8))? },
        windows,
        window_labels,
    })
}

fn server_tls(top: &Table) -> Result<Option<Arc<ServerConfig>>> {
    match (top.get("tls_cert"), top.get("tls_key")) {
        (Some(cert), Some(key)) => tls::server(&cert.path()?, &key.path()?)
            .map(Some)
            .map_err(|error| cert.error(format!("{error:#}"))),
        (Some(only), None) | (None, Some(only)) => Err(only.error("TLS needs both `tls_cert` and `tls_key`")),
        (None, None) => Ok(None),
    }
}

fn upstream_tls(top: &Table, upstream: &Address) -> Result<Option<ClientConfig>> {
    match (top.get("upstream_ca"), upstream.scheme) {
        (Some(ca), Scheme::Https) => {
            tls::client(Some(&ca.path()?)).map(Some).map_err(|error| ca.error(format!("{error:#}")))
        }
        (Some(ca), _) => Err(ca.error("the service is not reached by TLS; begin `upstream` with https://")),
        (None, Scheme::Https) => {
            tls::client(None).map(Some).map_err(|error| SettingsError(format!("{error:#} in `upstream_ca`")))
        }
        (None, _) => Ok(None),
    }
}

fn access_log(entry: &Setting) -> Result<Option<LogTarget>> {
    let word = entry.one(|text| Ok(text.to_ascii_lowercase()))?;
    Ok(match (switch(&word), word.as_str()) {
        (Ok(false), _) => None,
        (Ok(true), _) | (_, "stdout" | "-" | "all") => Some(LogTarget::Stdout),
        (_, "stderr") => Some(LogTarget::Stderr),
        (_, "slow") => {
            return Err(entry.error(
                "this says where the log goes; write \"stdout\", and set access_log_filter to \"slow\"",
            ));
        }
        _ => Some(LogTarget::File(entry.path()?)),
    })
}
