//! From what was observed to Prometheus's formats, and to JSON.

mod course;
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
pub use family::{Families, Family, Labels, Values};
pub use negotiate::{Format, prefers_gzip};
pub use observation::{Observation, SeriesCounts};
pub use proxy_stats::{ProxyStats, PushCounts};
pub use requests::Series;
