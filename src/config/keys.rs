//! Every top-level setting. This one table gives the flags, the variables, the file's keys and the defaults.

/// How many values a key takes.
#[derive(Clone, Copy)]
pub enum Arity {
    /// The key takes one value, for which the help text shows this placeholder.
    One(&'static str),
    List(&'static str),
    /// A flag that may stand alone, which means `true`.
    Switch(&'static str),
}

pub struct Key {
    pub name: &'static str,
    pub arity: Arity,
    pub default: Option<&'static str>,
    pub help: &'static str,
}

pub fn flag(key: &str) -> String {
    key.replace('_', "-")
}

pub fn variable(key: &str) -> String {
    format!("TRUETAIL_{}", key.to_uppercase())
}

const fn key(name: &'static str, arity: Arity, default: &'static str, help: &'static str) -> Key {
    Key { name, arity, default: if default.is_empty() { None } else { Some(default) }, help }
}

const ADDRESS: Arity = Arity::One("ADDRESS");
const TIME: Arity = Arity::One("TIME");
const COUNT: Arity = Arity::One("N");
const FILE: Arity = Arity::One("FILE");
const SWITCH: Arity = Arity::Switch("BOOL");

#[rustfmt::skip]
pub const GROUPS: [(&str, &[Key]); 8] = [
    ("Addresses", &[
        key("upstream", ADDRESS, "", "The service: a port, host:port, http://, https://, h2c:// or unix:PATH"),
        key("listen", ADDRESS, "127.0.0.1:8080", "Where clients connect; :8080 means every interface"),
        key("admin", ADDRESS, "127.0.0.1:9925", "Where /metrics, the health checks and the live page are"),
        key("admin_token", Arity::One("TOKEN"), "", "Lets callers beyond loopback see endpoints and ids on the admin port"),
        key("tls_cert", FILE, "", "Certificate chain in PEM; makes the traffic port speak TLS"),
        key("tls_key", FILE, "", "Its private key in PEM"),
        key("trusted_proxies", Arity::List("RANGES"), "loopback", "Peers whose X-Forwarded headers are believed: ranges such as 10.0.0.0/8, private, all or none"),
        key("proxy_protocol", SWITCH, "false", "Connections begin with a PROXY header, version 1 or 2, which names the client"),
        key("upstream_ca", FILE, "", "Authorities to trust for an https:// service, instead of the system's"),
    ]),
    ("Objective", &[
        key("timeout", TIME, "60s", "The charge for an unserved request. If you set it, also the longest wait on the service without progress"),
        key("objective", TIME, "500ms", "A slower request misses the objective"),
        key("objective_ratio", Arity::One("RATIO"), "0.99", "The share of requests that should meet it"),
        key("unserved", Arity::List("OUTCOMES"), "error,timeout,shed,abandoned", "Outcomes that the honest view charges"),
        key("abandon_grace", TIME, "", "A client that leaves sooner is not held against the service [default: one that is merely impatient]"),
        key("count_client_time", SWITCH, "false", "Count the wait for a slow client's upload or download against the objective"),
        key("error_codes", Arity::List("CODES"), "", "Statuses that are errors, besides 5xx"),
    ]),
    ("Routes and endpoints", &[
        key("openapi", FILE, "", "A Swagger 2.0 or OpenAPI 3 document, whose operations become routes"),
        key("probe_paths", Arity::List("PATHS"), "", "Health checks, which are counted and not timed"),
        key("endpoints", SWITCH, "true", "Learn path templates from traffic; false keeps all paths off the admin port"),
        key("operations", SWITCH, "true", "Read GraphQL's and JSON-RPC's operations and failures from the beginning of bodies"),
        key("request_id_header", Arity::One("NAME"), "X-Request-Id", "Header whose value is shown and logged with a request, or off"),
        key("caller_header", Arity::One("NAME"), "", "Header that tells callers apart, such as X-Api-Key; shown only as a hash [default: their addresses]"),
    ]),
    ("Admission", &[
        key("max_concurrency", COUNT, "", "Most requests at the service at once, or auto for a limit only in an overload [default: none]"),
        key("max_queue", COUNT, "1024", "Most requests that wait for a slot"),
        key("queue_timeout", TIME, "10s", "Longest wait for a slot, from the request's arrival"),
        key("queue_order", Arity::One("ORDER"), "", "fifo, or adaptive to refuse those that would be late [default: adaptive with auto, else fifo]"),
        key("dry_run", SWITCH, "false", "Let every request through, and count those that max_concurrency would shed"),
        key("service_workers", COUNT, "", "The service's worker count, where it is known; auto infers it [default: auto]"),
    ]),
    ("Measurement", &[
        key("windows", Arity::List("TIMES"), "10s,1m,5m", "Lengths of the sliding windows"),
        key("series", Arity::One("WHICH"), "auto", "full, lean for coarser buckets and less detail by route, or auto for lean above 20 routes"),
        key("buckets", Arity::List("TIMES"), "", "Classic histogram bounds [default: eight a decade, and reaching far past the timeouts]"),
        key("classic_buckets", SWITCH, "true", "Export classic buckets; false leaves only native histograms"),
        key("native_schema", COUNT, "5", "Native histograms have 2^N buckets for each doubling"),
        key("dependencies", SWITCH, "true", "Time the service's calls to databases and other services, from the kernel's view of its connections"),
        key("request_start_header", Arity::One("NAME"), "", "Header in which a load balancer stamps a request's arrival"),
        key("send_request_start", SWITCH, "false", "Tell the service when each request arrived, in X-Request-Start"),
        key("server_timing", SWITCH, "false", "Add the phases to responses, as Server-Timing"),
    ]),
    ("Connections", &[
        key("workers", COUNT, "1", "Threads that carry traffic, or auto to follow the CPU quota"),
        key("max_connections", COUNT, "65536", "Most connections from clients"),
        key("max_memory", Arity::One("SIZE"), "", "Shed new requests to keep resident memory below this, or none [default: 80% of the cgroup's limit, or 20% if truetail runs the service]"),
        key("max_streams", COUNT, "", "Most requests at once on one HTTP/2 connection [default: 2048, or all pools' limits and queues]"),
        key("max_head_size", Arity::One("SIZE"), "64KiB", "Largest request line and headers"),
        key("client_timeout", TIME, "60s", "Longest wait for a whole head, or on a client's body or reading without progress"),
        key("client_idle_timeout", TIME, "620s", "How long a client's connection stays open between requests"),
        key("upstream_idle_timeout", TIME, "1s", "How long an unused connection to the service is kept"),
        key("preserve_header_case", SWITCH, "false", "Keep the letter case of HTTP/1 header names"),
        key("half_close", SWITCH, "false", "Answer a client that closes its sending side, however late it does"),
    ]),
    ("Shutdown", &[
        key("drain_delay", TIME, "0s", "After SIGTERM, keep accepting for this long"),
        key("drain_timeout", TIME, "25s", "Then wait this long for open requests"),
        key("final_scrape", TIME, "0s", "Then wait this long for one more scrape"),
    ]),
    ("Logs and telemetry", &[
        key("log_format", Arity::One("FORMAT"), "text", "text or json"),
        key("log_level", Arity::One("LEVEL"), "info", "error, warn, info or debug"),
        key("access_log", Arity::Switch("FILE"), "off", "Where to log each request as JSON: off, stdout, stderr or a file"),
        key("access_log_filter", Arity::One("WHICH"), "all", "all, or slow for only the slow and the unserved"),
        key("otlp", Arity::One("URL"), "", "Push metrics, and spans for the misses, to this OTLP/HTTP receiver; OTEL_* variables set the rest"),
    ]),
];

pub fn all() -> impl Iterator<Item = &'static Key> {
    GROUPS.iter().flat_map(|(_, keys)| keys.iter())
}

/// The keys of a pool's queue. A pool inherits them from the top level.
pub const QUEUE_KEYS: [&str; 4] = ["max_queue", "queue_timeout", "queue_order", "dry_run"];

/// Their values are never printed, and never passed on to a service that truetail runs. A receiver's URL may hold a key.
pub const SECRETS: [&str; 2] = ["admin_token", "otlp"];

pub const DEPENDENCY_KEYS: [&str; 2] = ["name", "address"];

pub const POOL_KEYS: [&str; 6] =
    ["name", "max_concurrency", "max_queue", "queue_timeout", "queue_order", "dry_run"];

#[rustfmt::skip]
pub const ROUTE_KEYS: [&str; 15] = [
    "name", "path", "methods", "pool", "timeout", "objective", "objective_ratio", "unserved", "abandon_grace",
    "count_client_time", "error_codes", "operations", "clock", "probe", "priority",
];

/// The top-level keys that SIGHUP applies, besides all routes, pools and dependencies.
#[rustfmt::skip]
pub const RELOADABLE: [&str; 25] = [
    "tls_cert", "tls_key", "upstream_ca", "timeout", "objective", "objective_ratio", "unserved", "abandon_grace",
    "count_client_time", "error_codes", "max_concurrency", "max_queue", "queue_timeout", "service_workers", "buckets",
    "drain_delay", "drain_timeout", "final_scrape", "openapi", "probe_paths", "access_log", "access_log_filter",
    "queue_order", "dry_run", "operations",
];
