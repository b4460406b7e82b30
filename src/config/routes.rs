//! Makes routes and pools of their tables.

use std::collections::HashSet;

use super::table::{Result, Table};
use super::value::{self, choice, or_word, whole};
use crate::admit::Limits;
use crate::measure::{Outcome, Rules};
use crate::route::{Clock, Pattern, RouteSettings, Router};
use crate::text;
use crate::time::Nanos;

const DEFAULT: &str = "default";
const MAX_WAITING: usize = 1_000_000;
const RULE_KEYS: [&str; 7] = [
    "timeout",
    "objective",
    "objective_ratio",
    "unserved",
    "abandon_grace",
    "count_client_time",
    "error_codes",
];

#[derive(Clone, Debug)]
pub struct PoolConfig {
    pub name: String,
    pub limits: Limits,
    pub queue_timeout: Nanos,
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
        table.inherit(top, &["max_queue", "queue_timeout"]);
        pools.push(pool(new_name(&table, "pool", &mut names)?, &table)?);
    }
    Ok(pools)
}

fn pool(name: String, table: &Table) -> Result<PoolConfig> {
    let limits = Limits {
        max_concurrency: table
            .optional("max_concurrency", or_word("none", whole(1..=MAX_WAITING)))?
            .flatten(),
        max_queue: table.one("max_queue", whole(0..=MAX_WAITING))?,
    };
    Ok(PoolConfig { name, limits, queue_timeout: table.one("queue_timeout", value::positive_time)? })
}

/// The default route comes last, after those that the router knows by their index.
pub fn routes(
    top: &Table,
    mut tables: Vec<Table>,
    pools: &[PoolConfig],
) -> Result<(Vec<RouteConfig>, Router)> {
    let mut routes = Vec::new();
    let mut patterns = Vec::new();
    let mut names = HashSet::new();
    let default = route(DEFAULT.to_owned(), top, pools)?;
    for table in &mut tables {
        table.inherit(top, &RULE_KEYS);
        routes.push(route(new_name(table, "route", &mut names)?, table, pools)?);
        let mut methods = table.list("methods", value::method)?;
        methods.sort_by(|a, b| a.as_str().cmp(b.as_str()));
        methods.dedup();
        if let Some(entry) = table.get("methods").filter(|_| methods.is_empty()) {
            return Err(entry.error("no request would match; remove the line to match every method"));
        }
        patterns.push(Pattern { path: table.one("path", |path| Ok(path.to_owned()))?, methods });
    }
    routes.push(default);
    match Router::new(&patterns) {
        Ok(router) => Ok((routes, router)),
        Err(bad) => Err(tables[bad.index].require("path")?.error(bad.problem)),
    }
}

fn route(name: String, table: &Table, pools: &[PoolConfig]) -> Result<RouteConfig> {
    let chargeable = [Outcome::Error, Outcome::Timeout, Outcome::Shed, Outcome::Abandoned]
        .map(|each| (each.label(), each));
    let clocks = [("last_byte", Clock::LastByte), ("headers", Clock::Headers), ("none", Clock::None)];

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
        clock: table.optional("clock", choice(&clocks))?.unwrap_or(Clock::LastByte),
        probe: table.optional("probe", value::switch)?.unwrap_or(false),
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
