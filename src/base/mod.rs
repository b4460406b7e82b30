//! What any part may use: units of time, text, and logs that never block.

pub mod spool;
pub mod text;
pub mod time;
