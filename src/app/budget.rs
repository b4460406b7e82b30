//! Chooses the memory limit, and refuses settings that could not keep it even without traffic.

use bytesize::ByteSize;
use tracing::info;

use crate::admin::export::Series;
use crate::base::text;
use crate::base::time::SECOND;
use crate::config::{Config, MemoryLimit, SettingsError};
use crate::sys::clock;
use crate::sys::host;
use crate::sys::memory;
use crate::sys::runtime;

/// The rest of a cgroup's limit is for the kernel's socket buffers, which count against it too.
const CGROUP_PERCENT: usize = 80;
/// A service that truetail runs is in the same cgroup, and the limit was chosen for that service.
const SHARED_CGROUP_PERCENT: usize = 20;

// These are measured figures, rounded up. A route's windows grow with its traffic, and only so many can be busy.
const PROGRAM: usize = 16 << 20;
const EACH_WORKER: usize = 1 << 20;
const EACH_BUSY_ROUTE: usize = 400 << 10;
const EACH_QUIET_ROUTE: usize = 80 << 10;
const BUSY_ROUTES: usize = 100;
const EACH_SERIES_IN_A_SCRAPE: usize = 140;
/// The histograms that a route has: the honest one, and one for each outcome.
const ROUTE_HISTOGRAMS: usize = 7;
const OTHER_ROUTE_SERIES: usize = 100;

fn scrape_need(config: &Config) -> usize {
    let bounds = if config.classic_buckets { config.layout.buckets.bounds.len() } else { 0 };
    let histograms = if config.series == Series::Full { ROUTE_HISTOGRAMS } else { 1 };
    config.routes.len() * (histograms * bounds + OTHER_ROUTE_SERIES) * EACH_SERIES_IN_A_SCRAPE
}

/// Requests are shed from about nine tenths of the limit, so the settings must fit in four fifths.
fn least_limit(config: &Config) -> usize {
    let busy = config.routes.len().min(BUSY_ROUTES);
    let routes = busy * EACH_BUSY_ROUTE + (config.routes.len() - busy) * EACH_QUIET_ROUTE;
    let need = PROGRAM + config.workers * EACH_WORKER + routes + scrape_need(config);
    (need / 4 * 5).next_multiple_of(1 << 20)
}

fn check_fit(config: &Config, limit: usize) -> Result<(), String> {
    let least = least_limit(config);
    if least <= limit {
        return Ok(());
    }
    Err(format!(
        "with {} and their scrapes, truetail needs at least {}, and has {}; give it more, have fewer routes, or set series = \"lean\"",
        text::several(config.routes.len() as u64, "route"),
        ByteSize(least as u64),
        ByteSize(limit as u64)
    ))
}

/// Fails if the settings name a limit that they cannot keep.
pub fn check(config: &Config) -> Result<(), SettingsError> {
    let MemoryLimit::Bytes(limit) = config.max_memory else { return Ok(()) };
    check_fit(config, limit).map_err(|problem| config.error("max_memory", problem))
}

/// Settings that need more than the usual share of a shared cgroup get what they need.
fn share_of(cgroup: usize, is_shared: bool, least: usize) -> usize {
    let most = cgroup / 100 * CGROUP_PERCENT;
    if is_shared { (cgroup / 100 * SHARED_CGROUP_PERCENT).max(least).min(most) } else { most }
}

/// Sockets get as much on top of a budget as a container's limit usually leaves them, and never more than it does.
fn socket_allowance(limit: usize, cgroup: Option<usize>) -> usize {
    let usual = limit / CGROUP_PERCENT * (100 - CGROUP_PERCENT);
    cgroup.map_or(usual, |cgroup| usual.min(cgroup.saturating_sub(limit)))
}

fn limit_within(cgroup: usize, config: &Config, is_shared: bool) -> Result<usize, SettingsError> {
    let limit = share_of(cgroup, is_shared, least_limit(config));
    check_fit(config, limit).map_err(|problem| {
        let origin = format!("it is taken from the container's limit of {}", ByteSize(cgroup as u64));
        config.error("max_memory", format!("{origin}; {problem}"))
    })?;
    Ok(limit)
}

pub fn start(config: &Config, shares_cgroup: bool) -> Result<(), SettingsError> {
    check(config)?;
    let cgroup = host::memory_limit();
    let limit = match config.max_memory {
        MemoryLimit::Bytes(limit) => limit,
        MemoryLimit::None => return Ok(()),
        MemoryLimit::FromCgroup => match cgroup {
            Some(cgroup) => limit_within(cgroup, config, shares_cgroup)?,
            None => return Ok(()),
        },
    };
    memory::set_limit(limit, socket_allowance(limit, cgroup)).map_err(|error| {
        config.error("max_memory", format!("resident memory cannot be read here: {error}"))
    })?;
    make_room_for_scrapes(config);
    info!(max_memory = %ByteSize(limit as u64), "keeping memory within a budget");
    Ok(())
}

/// Fails if reloaded settings do not fit the limit that is in force.
pub fn check_reload(config: &Config) -> Result<(), SettingsError> {
    let Some(limit) = memory::limit() else { return Ok(()) };
    check_fit(config, limit).map_err(|problem| config.error("max_memory", problem))
}

pub fn make_room_for_scrapes(config: &Config) {
    memory::set_aside(scrape_need(config));
}

/// Gives back what the calling thread, and the renderings that have ended, no longer use.
pub async fn give_back() {
    let mut upkeep = memory::Upkeep::default();
    loop {
        runtime::tick(SECOND).await;
        upkeep.run(clock::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Sources;

    #[test]
    fn a_container_that_is_too_small_is_refused_with_its_limit() {
        let flags = vec![("upstream", "3000".to_owned()), ("workers", "1".to_owned())];
        let config = Config::load(&Sources { flags, ..Sources::default() }).unwrap();
        let refusal = limit_within(16 << 20, &config, false).unwrap_err().to_string();
        assert!(refusal.contains("limit of 16.0 MiB") && refusal.contains("at least"), "{refusal}");
        assert!(limit_within(64 << 20, &config, false).is_ok());
    }

    #[test]
    fn a_service_in_the_same_cgroup_keeps_most_of_it() {
        assert_eq!(share_of(1000, false, 50), 800);
        assert_eq!([50, 300, 900].map(|least| share_of(1000, true, least)), [200, 300, 800]);
    }
}
