//! From what was observed to Prometheus's formats, and to JSON.

mod dependencies;
mod encode;
mod family;
mod incidents;
mod limits;
mod negotiate;
mod observation;
mod proxy_stats;
mod requests;
mod saturation;
pub mod snapshot;

pub use encode::encode;
pub use negotiate::{Format, prefers_gzip};
pub use observation::{Observation, SeriesCounts};
pub use proxy_stats::ProxyStats;
pub use requests::Series;
