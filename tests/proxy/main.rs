//! The built binary, driven through real sockets on loopback.

mod admin;
#[cfg(target_os = "linux")]
mod arrivals;
mod client_time;
mod exposition;
mod faults;
mod grpc;
mod honesty;
mod http1;
mod http2;
mod lifecycle;
mod limits;
mod logs;
mod outages;
mod ramp;
mod report;
#[cfg(target_os = "linux")]
mod saturation;
mod settings;
mod streams;
mod support;
mod tls;
