//! The request logs of other proxies. docs/other-logs.md lists them.
//!
//! A [`Format`] splits a line into fields, by a `pattern` or as `json`. `line` makes a request of those.

mod endings;
mod formats;
mod json;
mod line;
mod moments;
mod pattern;
mod record;
mod syntax;
#[cfg(test)]
mod tests;

pub use self::formats::recognise;
pub use self::line::target_of;
pub use self::record::{read, scan};
