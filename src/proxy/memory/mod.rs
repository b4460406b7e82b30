//! What each connection and each HTTP/2 stream holds, and who is closed when the budget is near.

mod account;
mod eviction;

pub use account::Account;
pub use eviction::Accounts;
