//! Reads and changes the heads of messages. All of it is pure: it takes values, and knows no connection.

pub mod grpc;
pub mod hop_by_hop;
pub mod own_reply;
pub mod request;
pub mod request_start;
pub mod response;
pub mod summary;
pub mod trace;
