//! How the end of a request reaches the ledger and the logs.

mod journal;

pub use journal::{Journal, SharedLedger};
