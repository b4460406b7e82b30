//! What truetail writes and later reads again: the snapshot, and the access log's lines. It is pure.

pub mod access_entry;
pub mod details_json;
pub mod hdr_encoding;
pub mod snapshot;
pub mod summary_json;
