//! Makes routes and pools of their tables.

use std::collections::{BTreeSet, HashSet};

use super::keys::QUEUE_KEYS;
use super::table::{Origin, Result, Table};
use super::value::{self, choice, whole};
use crate::base::{files, text};
use crate::measure::{MAX_ROUTES, Outcome, Rules};
use crate::proxy::admit::{Concurrency, Limits, Priority, QueueOrder};
use crate::proxy::route::{Clock, Pattern, PatternSet, RouteSettings, Router, openapi};

const DEFAULT: &str = "default";
/// The key, and the name of its route.
const PROBES: &str = "probe_paths";
const MAX_WAITING: usize = 1_000_000;
const RULE_KEYS: [&str; 8] = [
    "timeout",
    "objective",
    "objective_ratio",
    "unserved",
    "abandon_grace",
    "count_client_time",
    "error_codes",
    "operations",
];

#[derive(Clone, Debug)]
pub struct PoolConfig {
    pub name: String,
    pub limits: Limits,
}

#[derive(Clone, Debug)]
pub struct RouteConfig {
    pub settings: RouteSettings,
    /// An index of the pools.
    pub pool: usize,
}

/// The default pool comes first.
pub fn pools(top: &Table, tables: Vec<Table>) -> Result<Vec<PoolConfig>> {
    let mut pools = vec![pool(DEFAULT.to_owned(), top)?];
    let mut names = HashSet::new();
    for mut table in tables {
        table.inherit(top, &QUEUE_KEYS);
        pools.push(pool(new_name(&table, "pool", &mut names)?, &table)?);
    }
    Ok(pools)
}

fn pool(name: String, table: &Table) -> Result<PoolConfig> {
    let max_concurrency = table.optional("max_concurrency", concurrency)?.unwrap_or_default();
    let orders = [QueueOrder::Fifo, QueueOrder::Adaptive].map(|order| (order.label(), order));
    let usual_order =
        if max_concurrency == Concurrency::Auto { QueueOrder::Adaptive } else { QueueOrder::Fifo };
    let limits = Limits {
        max_concurrency,
        max_queue: table.one("max_queue", whole(0..=MAX_WAITING))?,
        queue_timeout: table.one("queue_timeout", value::positive_time)?,
        queue_order: table.optional("queue_order", choice(&orders))?.unwrap_or(usual_order),
        dry_run: table.one("dry_run", value::switch)?,
    };
    Ok(PoolConfig { name, limits })
}

fn concurrency(text: &str) -> Result<Concurrency, String> {
    choice(&[("auto", Concurrency::Auto), ("none", Concurrency::Unlimited)])(text)
        .or_else(|_| whole(1..=MAX_WAITING)(text).map(Concurrency::Fixed))
        .map_err(|problem| format!("{problem}, \"auto\" or \"none\""))
}

#[derive(Default)]
pub struct Routes {
    /// The default route comes last, after those that the router knows by their index.
    pub all: Vec<RouteConfig>,
    pub router: Router,
    /// A sentence for each operation of `openapi` that cannot be used.
    pub skipped: Vec<String>,
}

pub fn routes(top: &Table, tables: Vec<Table>, pools: &[PoolConfig]) -> Result<Routes> {
    let default = route(DEFAULT.to_owned(), top, pools)?;
    let mut routes = Routes::default();
    let mut names = HashSet::new();
    let mut written = PatternSet::default();
    for mut table in tables {
        table.inherit(top, &RULE_KEYS);
        let route = route(new_name(&table, "route", &mut names)?, &table, pools)?;
        add_patterns(&table, &mut written, routes.all.len())?;
        routes.all.push(route);
    }
    let probes = routes.add_probes(top, &default, &names)?;
    let operations = routes.add_operations(top, &default, &names)?;
    routes.router = Router::new([probes, written, operations]);
    routes.all.push(default);
    Ok(routes)
}

fn add_patterns(table: &Table, patterns: &mut PatternSet, route: usize) -> Result<()> {
    let mut methods = table.list("methods", value::method)?;
    methods.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    methods.dedup();
    if let Some(entry) = table.get("methods").filter(|_| methods.is_empty()) {
        return Err(entry.error("no request would match; remove the line to match every method"));
    }
    let entry = table.require("path")?;
    if entry.values.is_empty() {
        return Err(entry.error("no request would match; give at least one path"));
    }
    // A path may have commas, so only a TOML list parts several.
    for path in &entry.values {
        let pattern = Pattern { path: path.trim().to_owned(), methods: methods.clone() };
        patterns.add(&pattern, route).map_err(|problem| entry.error(problem))?;
    }
    Ok(())
}

impl Routes {
    fn add_like(&mut self, default: &RouteConfig, name: &str, probe: bool) {
        let settings = RouteSettings { name: name.to_owned(), probe, ..default.settings.clone() };
        self.all.push(RouteConfig { settings, pool: default.pool });
    }

    fn add_probes(
        &mut self,
        top: &Table,
        default: &RouteConfig,
        names: &HashSet<String>,
    ) -> Result<PatternSet> {
        let mut patterns = PatternSet::default();
        let paths = top.list(PROBES, |path| Ok(path.to_owned()))?;
        let Some(entry) = top.get(PROBES).filter(|_| !paths.is_empty()) else { return Ok(patterns) };
        if names.contains(PROBES) {
            return Err(entry.error("its route has that name, and so has a [[route]]; rename that"));
        }
        for path in paths.into_iter().collect::<BTreeSet<String>>() {
            patterns
                .add(&Pattern { path, methods: Vec::new() }, self.all.len())
                .map_err(|problem| entry.error(problem))?;
        }
        self.add_like(default, PROBES, true);
        Ok(patterns)
    }

    fn add_operations(
        &mut self,
        top: &Table,
        default: &RouteConfig,
        names: &HashSet<String>,
    ) -> Result<PatternSet> {
        let mut patterns = PatternSet::default();
        let Some(entry) = top.get("openapi") else { return Ok(patterns) };
        let read = files::read_file(&entry.path()?, openapi::MAX_DOCUMENT_SIZE)
            .and_then(|text| openapi::parse(&text));
        let api = read.map_err(|error| entry.error(format!("{error:#}")))?;
        for operation in api.operations.into_iter().filter(|operation| !names.contains(&operation.name)) {
            for path in operation.paths {
                let pattern = Pattern { path, methods: vec![operation.method.clone()] };
                patterns.add(&pattern, self.all.len()).map_err(|problem| entry.error(problem))?;
            }
            self.add_like(default, &operation.name, false);
        }
        if self.all.len() > MAX_ROUTES {
            return Err(entry.error(format!("with its operations there are more than {MAX_ROUTES} routes")));
        }
        self.skipped = api.skipped;
        Ok(patterns)
    }
}

fn route(name: String, table: &Table, pools: &[PoolConfig]) -> Result<RouteConfig> {
    let chargeable = [Outcome::Error, Outcome::Timeout, Outcome::Shed, Outcome::Abandoned]
        .map(|each| (each.label(), each));
    let clocks = [
        ("auto", Clock::Auto),
        ("last_byte", Clock::LastByte),
        ("headers", Clock::Headers),
        ("none", Clock::None),
    ];
    let priorities = [("critical", Priority::Critical), ("normal", Priority::Normal), ("low", Priority::Low)];

    let rules = Rules {
        timeout: table.one("timeout", value::positive_time)?,
        objective: table.one("objective", value::positive_time)?,
        objective_ratio: table.one("objective_ratio", value::ratio)?,
        unserved: table.list("unserved", choice(&chargeable))?,
        abandon_grace: table.optional("abandon_grace", value::time)?,
        count_client_time: table.one("count_client_time", value::switch)?,
    };
    let settings = RouteSettings {
        name,
        rules,
        error_codes: table.list("error_codes", value::code)?,
        cuts_at_timeout: !matches!(table.require("timeout")?.origin, Origin::Default),
        clock: table.optional("clock", choice(&clocks))?.unwrap_or(Clock::Auto),
        operations: table.one("operations", value::switch)?,
        probe: table.optional("probe", value::switch)?.unwrap_or(false),
        priority: table.optional("priority", choice(&priorities))?.unwrap_or_default(),
    };
    let find_pool = |wanted: &str| {
        pools.iter().position(|pool| pool.name == wanted).ok_or_else(|| {
            let near = text::nearest(wanted, pools.iter().map(|pool| pool.name.as_str()));
            let guess = near.map(|near| format!("did you mean {near:?}? Otherwise ")).unwrap_or_default();
            format!("there is no such pool; {guess}add a [[pool]] with that name")
        })
    };
    Ok(RouteConfig { settings, pool: table.optional("pool", find_pool)?.unwrap_or(0) })
}

fn new_name(table: &Table, kind: &str, taken: &mut HashSet<String>) -> Result<String> {
    let entry = table.require("name")?;
    match entry.one(value::name)? {
        name if name == DEFAULT => {
            Err(entry.error(format!("the top-level keys define that {kind}; choose another name")))
        }
        name if !taken.insert(name.clone()) => {
            Err(entry.error(format!("an earlier {kind} has that name; choose another")))
        }
        name => Ok(name),
    }
}
