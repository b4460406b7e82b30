//! Reads what the proxy needs of a body as it passes: a request's operation, a reply's tokens, and a failure inside a
//! 200. All of it is pure. It is shown bytes that are already on their way, so it can neither delay nor change one.

mod call;
mod coding;
mod document;
mod failures;
mod fault;
mod format;
mod graphql;
mod json;
mod json_rpc;
mod lines;
mod messages;
#[cfg(any(test, fuzzing))]
mod oracle;
mod stop;
#[cfg(test)]
mod tests;
mod tokens;

pub use call::{Call, CallReader};
pub use coding::Coding;
pub use failures::FailureReader;
pub use fault::Fault;
pub use format::{Envelope, Format};
pub use messages::{End, MessageScanner};
#[cfg(fuzzing)]
pub use oracle::check_body;
pub use stop::{Question, Stop};
pub use tokens::{Piece, TokenScanner};
