//! The label of a dependency: from the settings, else from a well-known port, else from its port's number.

use core::net::{IpAddr, SocketAddr};

#[rustfmt::skip]
const WELL_KNOWN: [(u16, &str); 32] = [
    (25, "smtp"), (53, "dns"), (80, "http"), (389, "ldap"), (443, "https"), (465, "smtp"), (587, "smtp"), (636, "ldap"),
    (1433, "sqlserver"), (1521, "oracle"), (1883, "mqtt"), (2181, "zookeeper"), (2379, "etcd"), (3306, "mysql"),
    (4222, "nats"), (4317, "otlp"), (4318, "otlp"), (5432, "postgres"), (5671, "amqp"), (5672, "amqp"), (6379, "redis"),
    (6380, "redis"), (6432, "pgbouncer"), (7687, "neo4j"), (8123, "clickhouse"), (8883, "mqtt"), (9042, "cassandra"),
    (9092, "kafka"), (9200, "elasticsearch"), (11211, "memcached"), (26257, "cockroachdb"), (27017, "mongodb"),
];
/// On these, a consumer's acknowledgement and the next delivery look just like a call and its reply.
const BROKERS: [&str; 4] = ["amqp", "kafka", "mqtt", "nats"];

/// An address from the settings. Without a host, it stands for that port on every host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub host: Option<IpAddr>,
    pub port: u16,
}

/// The names that the settings give.
#[derive(Clone, Debug, Default)]
pub struct Names(pub Vec<(Place, String)>);

impl Names {
    pub fn of(&self, address: SocketAddr) -> String {
        let given = |host: Option<IpAddr>| {
            let place = Place { host, port: address.port() };
            self.0.iter().find(|(each, _)| *each == place).map(|(_, name)| name.as_str())
        };
        let name = given(Some(address.ip())).or(given(None)).or(well_known(address.port()));
        name.map_or_else(|| format!("port-{}", address.port()), str::to_owned)
    }
}

fn well_known(port: u16) -> Option<&'static str> {
    WELL_KNOWN.iter().find(|(each, _)| *each == port).map(|(_, name)| *name)
}

pub fn is_broker(address: SocketAddr) -> bool {
    well_known(address.port()).is_some_and(|name| BROKERS.contains(&name))
}
