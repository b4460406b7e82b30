//! What any part may use: units of time, text, files, and logs that never block.

pub mod files;
pub mod quota;
pub mod spool;
pub mod text;
pub mod time;
