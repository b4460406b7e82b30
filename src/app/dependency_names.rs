//! Keeps the dependencies' names up to date with the settings, and with the addresses of the hosts that those name.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::lookup_host;
use tokio::sync::Notify;
use tokio::time::timeout;
use tracing::warn;

use crate::config::NamedAddress;
use crate::measure::dependencies::{History, Names, Place};

const RESOLVE_EVERY: Duration = Duration::from_secs(30);
/// A connection outlives the answer that it was opened by, so this many of a host's earlier addresses keep its name.
const ADDRESSES_KEPT: usize = 64;

pub struct DependencyNames {
    given: RefCell<Vec<NamedAddress>>,
    changed: Notify,
}

impl DependencyNames {
    pub fn new(given: Vec<NamedAddress>) -> Self {
        DependencyNames { given: RefCell::new(given), changed: Notify::new() }
    }

    pub fn set(&self, given: Vec<NamedAddress>) {
        self.given.replace(given);
        self.changed.notify_one();
    }

    pub async fn keep_applying(&self, history: &Mutex<History>) {
        let mut resolved = HashMap::<String, Vec<IpAddr>>::new();
        loop {
            let given = self.given.borrow().clone();
            resolved.retain(|host, _| given.iter().any(|each| each.host.as_ref() == Some(host)));
            history.lock().set_names(names(&given, &resolved));
            for host in given.iter().filter_map(|each| each.host.as_ref()) {
                resolve(host, &mut resolved).await;
                history.lock().set_names(names(&given, &resolved));
            }
            let _ = timeout(RESOLVE_EVERY, self.changed.notified()).await;
        }
    }
}

async fn resolve(host: &str, resolved: &mut HashMap<String, Vec<IpAddr>>) {
    let is_new = !resolved.contains_key(host);
    let known = resolved.entry(host.to_owned()).or_default();
    match lookup_host((host, 0)).await {
        Ok(found) => {
            for address in found.map(|address| address.ip().to_canonical()) {
                known.retain(|each| *each != address);
                known.insert(0, address);
            }
            known.truncate(ADDRESSES_KEPT);
        }
        Err(error) if is_new => warn!(host, %error, "a [[dependency]] names a host that cannot be resolved"),
        Err(_) => {}
    }
}

fn names(given: &[NamedAddress], resolved: &HashMap<String, Vec<IpAddr>>) -> Names {
    let mut names = Names::default();
    for NamedAddress { name, host, port } in given {
        let hosts: Vec<Option<IpAddr>> = match host {
            Some(host) => resolved.get(host).into_iter().flatten().copied().map(Some).collect(),
            None => vec![None],
        };
        names.0.extend(hosts.into_iter().map(|host| (Place { host, port: *port }, name.clone())));
    }
    names
}
