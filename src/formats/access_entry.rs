//! One line of the access log. The proxy writes this type and `report` reads it, so the two cannot drift apart.

use std::borrow::Cow;
use std::net::IpAddr;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// A new field that is optional needs no new version. Any other change does.
pub const ACCESS_LOG_VERSION: u32 = 1;

/// Times are in seconds.
#[derive(Serialize, Deserialize)]
pub struct AccessEntry<'a> {
    pub version: u32,
    pub time: &'a str,
    pub kind: EntryKind,
    #[serde(borrow)]
    pub route: Cow<'a, str>,
    #[serde(borrow)]
    pub pool: Cow<'a, str>,
    pub method: Option<&'a str>,
    #[serde(borrow)]
    pub path: Option<Cow<'a, str>>,
    #[serde(borrow)]
    pub template: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<&'a str>,
    pub protocol: Option<&'a str>,
    pub client: Option<IpAddr>,
    pub forwarded_client: Option<IpAddr>,
    /// The hash of `caller_header`, where the request had that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<&'a str>,
    pub code: Option<&'a str>,
    pub outcome: &'a str,
    pub reason: Option<&'a str>,
    pub duration: Option<f64>,
    /// This is set where the clock stopped before the reply's end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<StreamEntry>,
    /// What the honest view counted, if it counted the request at all.
    pub honest: Option<f64>,
    /// The part of `honest` that was spent waiting for the client, and does not count against the objective.
    #[serde(default)]
    pub client_time: f64,
    /// The first release's lines lack this.
    pub missed: Option<bool>,
    pub mark: Option<&'a str>,
    pub objective: f64,
    pub objective_ratio: f64,
    pub timeout: f64,
    pub phases: IndexMap<&'a str, f64>,
    pub trace_id: Option<&'a str>,
    #[serde(borrow)]
    pub request_id: Option<Cow<'a, str>>,
    pub filter: AccessLogFilter,
    /// How many lines this process had lost before it made this one. It is left out while there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines_lost: Option<u64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct StreamEntry {
    /// The part of `duration` until the clock stopped.
    pub latency: f64,
    pub longest_gap: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryKind {
    Request,
    Probe,
    /// A request of a route that has no clock, or a stream that broke after its request had been logged.
    Stream,
}

/// Which requests the log holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AccessLogFilter {
    All,
    /// Requests that were not `ok`, or slower than their objective.
    Slow,
}
