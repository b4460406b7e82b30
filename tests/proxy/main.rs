//! The built binary, driven through real sockets on loopback.

mod admin;
#[cfg(target_os = "linux")]
mod arrivals;
#[cfg(target_os = "linux")]
mod budget;
mod bursts;
mod client_time;
#[cfg(target_os = "linux")]
mod closing;
#[cfg(target_os = "linux")]
mod dependencies;
#[cfg(target_os = "linux")]
mod differential;
mod endpoints;
mod exposition;
mod fairness;
mod faults;
mod framing;
mod goaway;
mod grpc;
mod honesty;
mod http1;
mod http2;
#[cfg(target_os = "linux")]
mod incidents;
mod large_bodies;
mod lifecycle;
mod limits;
mod logs;
mod long_polls;
#[cfg(target_os = "linux")]
mod lost_lines;
#[cfg(target_os = "linux")]
mod memory;
mod operations;
mod otlp;
mod outages;
mod overload;
mod privacy;
mod proxy_protocol;
mod ramp;
mod report;
mod rollout;
#[cfg(target_os = "linux")]
mod saturation;
mod service_connections;
mod settings;
mod streams;
mod support;
mod tls;
mod tokens;
mod transparency;
#[cfg(target_os = "linux")]
mod wrapper;
