//! The series about the proxy itself and its surroundings.

use super::family::{Families, labels};
use crate::base::time::Nanos;

#[derive(Clone, Debug, Default)]
pub struct ProxyStats {
    pub started: Nanos,
    /// The start in seconds since 1970. It is read once, so that it names the process in every snapshot.
    pub started_at: f64,
    pub upstream: String,
    /// The traffic port as a URL, until the drain closes it.
    pub listen: Option<String>,
    pub stalled_seconds: f64,
    pub client_connections: u64,
    pub client_connection_limit: u64,
    pub memory_limit: Option<u64>,
    pub upstream_up: bool,
    pub upstream_outages: u64,
    pub service_restarts: u64,
    pub upstream_connections: u64,
    pub upstream_connects: u64,
    pub upstream_connect_failures: u64,
    pub upstream_retries: u64,
    pub request_starts_ignored: u64,
    pub arrivals_estimated: u64,
    pub has_receive_stamps: bool,
    pub log_lines_dropped: u64,
    pub access_log_lines_dropped: u64,
    pub reloads: u64,
    pub reload_failures: u64,
    pub settings_are_stale: bool,
    /// By OTLP's signals. This is empty while nothing is pushed.
    pub pushes: Vec<(&'static str, PushCounts)>,
}

/// The pushes that failed, and the data points or spans that were dropped.
#[derive(Clone, Copy, Debug, Default)]
pub struct PushCounts {
    pub failures: u64,
    pub rejected: u64,
    pub undelivered: u64,
    pub over_limit: u64,
}

fn add_pushes(families: &mut Families, pushes: &[(&str, PushCounts)]) {
    let failures =
        pushes.iter().map(|(signal, counts)| (labels([("signal", signal)]), counts.failures as f64));
    families.numbers("otlp_failures_total", "Pushes that the OTLP receiver did not take whole.", failures);
    let dropped = pushes.iter().flat_map(|(signal, counts)| {
        [
            ("rejected", counts.rejected),
            ("undelivered", counts.undelivered),
            ("over_limit", counts.over_limit),
        ]
        .map(|(reason, count)| (labels([("signal", signal), ("reason", reason)]), count as f64))
    });
    families.numbers(
        "otlp_dropped_total",
        "Data points and spans that never reached the OTLP receiver.",
        dropped,
    );
}

pub fn add(families: &mut Families, stats: &ProxyStats) {
    let version = labels([("version", env!("CARGO_PKG_VERSION"))]);
    families.numbers("build_info", "Always 1; the label has truetail's version.", [(version, 1.0)]);
    add_pushes(families, &stats.pushes);
    if let Some(limit) = stats.memory_limit {
        families.number("max_memory_bytes", "The budget for resident memory.", limit as f64);
    }
    families.number(
        "stalled_seconds_total",
        "Time for which the proxy's own workers could not run.",
        stats.stalled_seconds,
    );
    for (name, help, value) in [
        ("client_connections", "Open connections from clients.", stats.client_connections),
        (
            "client_connection_limit",
            "Most of them, by the setting and the file descriptors.",
            stats.client_connection_limit,
        ),
        (
            "upstream_connections",
            "Open connections to the service, busy or idle.",
            stats.upstream_connections,
        ),
        (
            "upstream_up",
            "1 while the service accepts connections; known also without traffic.",
            stats.upstream_up.into(),
        ),
        ("upstream_outages_total", "Times that the service stopped listening.", stats.upstream_outages),
        (
            "service_restarts_total",
            "Times that the service came back, or its processes were replaced.",
            stats.service_restarts,
        ),
        (
            "arrivals_estimated_total",
            "Requests whose arrival the kernel gave only as a range.",
            stats.arrivals_estimated,
        ),
        ("upstream_connects_total", "Connections opened to the service.", stats.upstream_connects),
        ("upstream_connect_failures_total", "Failed attempts to open one.", stats.upstream_connect_failures),
        ("upstream_retries_total", "Requests sent again after a stale connection.", stats.upstream_retries),
        (
            "request_start_ignored_total",
            "Values of request_start_header that were unusable.",
            stats.request_starts_ignored,
        ),
        (
            "config_last_reload_successful",
            "0 while the last reload was refused.",
            (!stats.settings_are_stale).into(),
        ),
    ] {
        families.number(name, help, value as f64);
    }
    let split = |label: &'static str, parts: [(&str, u64); 2]| {
        parts.map(|(value, count)| (labels([(label, value)]), count as f64))
    };
    let reloads = split("result", [("success", stats.reloads), ("failure", stats.reload_failures)]);
    families.numbers("config_reloads_total", "Reloads of the settings.", reloads);
    let dropped =
        split("log", [("main", stats.log_lines_dropped), ("access", stats.access_log_lines_dropped)]);
    families.numbers(
        "log_lines_dropped_total",
        "Lines lost because a log was blocked or could not be written.",
        dropped,
    );
}
