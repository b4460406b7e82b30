//! Settings of routes and pools that are allowed, but probably not meant.

use super::keys::QUEUE_KEYS;
use super::routes::{PoolConfig, RouteConfig};
use super::table::{Origin, Table};
use crate::base::text::setting;
use crate::proxy::admit::{Concurrency, Priority, QueueOrder};
use crate::proxy::route::Clock;

fn timed(routes: &[RouteConfig]) -> impl Iterator<Item = &RouteConfig> {
    routes.iter().filter(|route| !route.settings.probe && route.settings.clock != Clock::None)
}

fn is_unlimited(pool: &PoolConfig) -> bool {
    pool.limits.max_concurrency == Concurrency::Unlimited
}

pub fn of_routes(routes: &[RouteConfig], pools: &[PoolConfig]) -> impl Iterator<Item = String> {
    timed(routes).flat_map(|route| {
        let settings = &route.settings;
        let is_cheap = settings.rules.timeout <= settings.rules.objective;
        let is_idle = settings.priority != Priority::Normal && is_unlimited(&pools[route.pool]);
        let doubts = [
            is_cheap.then_some(
                "its timeout is within its objective, so an unserved request is charged a time that looks fine",
            ),
            is_idle.then_some("its priority does nothing, because its pool has no max_concurrency"),
        ];
        doubts.into_iter().flatten().map(|doubt| format!("route {:?}: {doubt}", settings.name))
    })
}

pub fn of_pools(top: &Table, routes: &[RouteConfig], pools: &[PoolConfig]) -> impl Iterator<Item = String> {
    let idle = QUEUE_KEYS
        .into_iter()
        .filter_map(|key| top.get(key))
        .filter(|entry| pools.iter().all(is_unlimited) && !matches!(entry.origin, Origin::Default))
        .map(|entry| entry.error("without max_concurrency nothing is queued").0);
    let patient = pools.iter().enumerate().filter_map(|(index, pool)| {
        let limits = &pool.limits;
        let own_routes = timed(routes).filter(|route| route.pool == index);
        let objective = own_routes.map(|route| route.settings.rules.objective).min()?;
        let is_patient = limits.queue_order == QueueOrder::Fifo && limits.queue_timeout > objective;
        (is_patient && limits.max_queue > 0 && !is_unlimited(pool)).then(|| {
            format!(
                "pool {:?}: its queue_timeout of {} outlasts the objective of {}, so in an overload every request \
                 would be late; set queue_order = \"adaptive\", or a shorter queue_timeout",
                pool.name,
                setting(limits.queue_timeout),
                setting(objective),
            )
        })
    });
    idle.chain(patient)
}
