//! What truetail writes and later reads again: the snapshot, and the access log's lines.

pub mod access_entry;
pub mod dependency_json;
pub mod endpoint_json;
pub mod hdr_encoding;
pub mod policy;
pub mod snapshot;
pub mod summary_json;
